"""Makes a run's cell again, from its configuration and its model's identity.

A record is not trusted to load code, or to name a server or a folder: the user must give those.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from textclf_tasks.backends.hosted.budget import Budget
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.harness.models import BACKENDS
from textclf_tasks.lab.runs.formatting import as_command_line
from textclf_tasks.lab.runs.identity import BASELINE, ELSEWHERE
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.lab.runs.store import RecordStore
from textclf_tasks.lab.sweeps.model_configs import language_models
from textclf_tasks.lab.sweeps.runner import Cell
from textclf_tasks.lab.systems.baselines.baseline import Baseline
from textclf_tasks.lab.systems.baselines.registry import BASELINES
from textclf_tasks.lab.systems.interface import System
from textclf_tasks.prompting.generation import HAS_A_NONE, LIMITS, for_the_api, token_limit
from textclf_tasks.scoring.diagnostics import CUT_OFF_ABOVE
from textclf_tasks.spec.checkpoints import CHECKPOINT_FILES, LOCAL
from textclf_tasks.spec.credentials import is_plain
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.plugins import unversioned
from textclf_tasks.spec.signature import DERIVED_FIELDS, MODEL_FIELDS
from textclf_tasks.spec.task import TaskSpec

_DIGEST = re.compile(r"#[0-9a-f]{10}")  # stands for a value that a record does not keep
_LITERAL = re.compile(r"True|False|None|[-+.\de]+")


@dataclass(frozen=True)
class Overrides:
    """What the user gives in place of a record's values, or in addition to them."""

    model: Mapping[str, Any] = field(default_factory=dict)  # by a study's keys
    settings: Mapping[str, str] = field(default_factory=dict)  # --set, for a baseline
    budget: Budget = field(default_factory=Budget)

    @property
    def generation(self) -> dict[str, Any]:
        from textclf_tasks.lab.systems.language_models.loading import parse_arguments

        return parse_arguments("gen_kwargs", self.model.get("gen_kwargs", ""))

    def check(self, runs: Iterable[Run]) -> None:
        """Refuses a --set that none of these runs takes."""
        known = {key for run in runs for key in _settings_of(run)}
        if self.settings and not known:
            raise TextclfError("--set is for a baseline; a language model takes --model_args")
        for key in sorted(self.settings.keys() - known):
            raise unknown("setting", key, known, "in --set")


class Replay:
    """Rebuilds a run's system from its model's identity and its configuration."""

    def __init__(self, run: Run) -> None:
        self.run, self.is_baseline = run, run.model.backend == BASELINE
        self.missing: list[str] = []  # what the record does not hold, in words
        # A baseline's settings, or a language model by a study's keys.
        self.system = self._baseline_settings() if self.is_baseline else self._model_keys()

    @property
    def is_served(self) -> bool:
        """Whether texts may leave this machine."""
        backend = BACKENDS.get(self.run.model.backend)
        is_local = backend and not backend.remote and "base_url" not in self.run.model.arguments
        return not (self.is_baseline or is_local)

    def cell(self, task: TaskSpec, overrides: Overrides, output: Path) -> Cell:
        """Returns the run's cell, whose system has not loaded. It stores answers in `output`."""
        if self.run.model.backend in ELSEWHERE:
            raise TextclfError("predictions from Inspect, or imported ones, cannot be made again")
        system = self._baseline(task, overrides) if self.is_baseline else self._model(overrides)
        config, store = self.run.config, RecordStore(output, system.identity)
        corpus, options = load_corpus(task), Options.parse(task, config.options_for(task))
        return Cell(system, store, task, corpus, options, config.shots, config.seed, config.limit)

    def _baseline(self, task: TaskSpec, overrides: Overrides) -> System:
        plugin = BASELINES.get(self.run.model.name)
        if not plugin.takes(self.run.config.shots):
            raise TextclfError(f"{plugin} no longer learns from what this run gave it")
        given = {key: value for key, value in overrides.settings.items() if key in plugin.declared}
        settings = plugin.settings(self.system | given, [task])
        return Baseline(plugin, settings, overrides.model.get("device", ""))

    def _model(self, overrides: Overrides) -> System:
        from textclf_tasks.lab.systems.language_models.loading import parse_arguments

        given, recorded, revision = overrides.model, dict(self.system), self.run.model.revision
        arguments = dict(recorded.pop("model_args", {}))
        if self.is_served:
            if absent := [f"--{key}" for key in ("model", "model_args") if key not in given]:
                said = as_command_line({"model": recorded["model"], "model_args": arguments})
                raise TextclfError(
                    f"give its {' and '.join(absent)}: a record is not trusted to name a server. "
                    f"This one says {said}"
                )
            arguments = {}
        elif "pretrained" in parse_arguments("model_args", given.get("model_args", "")):
            arguments.pop("revision", None)
        elif not revision or revision.startswith(LOCAL):
            raise TextclfError(
                "give its --model_args, with pretrained=PATH: a record is not trusted to name a "
                "folder"
            )
        if not str(arguments.get("attn_implementation", "eager")).isidentifier():
            del arguments["attn_implementation"]  # It would fetch a kernel's code from the Hub.
        recorded |= {"model_args": arguments, "gen_kwargs": self._kept_generation(overrides)}
        (config,) = language_models(recorded, given, "the command", overrides.budget)
        return config.system()

    def _kept_generation(self, overrides: Overrides) -> dict[str, Any]:
        """Returns the record's generation settings, unless the user gives more than a limit."""
        given, recorded = overrides.generation, _harmless(self.system.get("gen_kwargs", {}))
        if given.keys() - set(LIMITS):
            return {}
        return {key: value for key, value in recorded.items() if not (given and key in LIMITS)}

    def only_adds_a_limit(self, overrides: Overrides) -> bool:
        """Whether the user's generation settings are the run's, with a limit where it had none."""
        from textclf_tasks.lab.systems.language_models.loading import parse_arguments

        given = (
            parse_arguments("gen_kwargs", self._kept_generation(overrides)) | overrides.generation
        )
        others = {key: value for key, value in given.items() if key not in LIMITS}
        if others == given or digest(for_the_api(others)) != self.run.signature.generation:
            return False
        lengths, limit = self.run.reply_column("tokens_out"), token_limit(for_the_api(given))
        requests = self.run.pred[:1].size  # of an item
        if lengths is not None and limit and (lengths >= limit * requests).mean() > CUT_OFF_ABOVE:
            raise TextclfError(
                f"a limit of {limit:,} tokens would cut off answers like the run's, of which the "
                f"longest had {np.nanmax(lengths) / requests:,.0f}; raise it"
            )
        return True

    def _arguments(self) -> dict[str, str]:
        """Returns the arguments that the record holds whole, and lists the others as missing."""
        arguments = {}
        for key, value in self.run.model.arguments.items():
            if _DIGEST.search(value) or LOCAL in value or not (self.is_baseline or is_plain(key)):
                self.missing.append(f"the argument {key}")
            else:
                has_revision = key in CHECKPOINT_FILES or self.is_baseline
                arguments[key] = unversioned(value) if has_revision else value
        return arguments

    def _baseline_settings(self) -> dict[str, Any]:
        arguments, hub_names = self._arguments(), self.run.details.hub_names
        return {key: str(hub_names.get(key, value)) for key, value in arguments.items() if value}

    def _model_keys(self) -> dict[str, Any]:
        model, config, arguments = self.run.model, self.run.config, self._arguments()
        is_hosted = model.backend in BACKENDS and BACKENDS[model.backend].remote
        named = {}
        if model.name != model.backend:
            named["model" if is_hosted else "pretrained"] = model.name
        if model.revision.startswith(LOCAL):
            self.missing.append(f"the path of the folder {model.name}")
        elif model.revision:
            named["revision"] = model.revision
        if model.dtype:
            named["dtype"] = model.dtype
        generation = {
            key: value
            for key, value in self.run.details.gen_kwargs.items()
            if value != "None" or not HAS_A_NONE.fullmatch(key)  # That one was not sent.
        }
        for key in [key for key, value in generation.items() if _DIGEST.search(str(value))]:
            self.missing.append(f"the value of {key} in --gen_kwargs")
            del generation[key]
        if config.has_system_instruction:
            self.missing.append("the --system_instruction")
        keys = {
            "model": model.backend,
            "model_args": named | arguments,
            "gen_kwargs": generation,
            "apply_chat_template": config.chat,
            "fewshot_as_multiturn": "" if config.multiturn else "false",
        }
        return {key: value for key, value in keys.items() if value}


def _settings_of(run: Run) -> Iterable[str]:
    """Returns the names of a baseline's settings. A record lacks those that hold a credential."""
    if run.model.backend != BASELINE:
        return ()
    with suppress(TextclfError):
        return BASELINES.get(run.model.name).declared
    return run.model.arguments


def _harmless(generation: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the generation settings that cannot name code to run."""
    return {
        key: value
        for key, value in generation.items()
        if key == "reasoning_effort"
        or (key != "trust_remote_code" and _LITERAL.fullmatch(str(value)))
    }


def changes(run: Run, cell: Cell, is_loaded: bool) -> Iterator[str]:
    """Yields, in words, what of the cell is known to be no longer as the run had it."""
    then, now = run.model, cell.system.identity
    has_moved = then.revision.startswith(LOCAL) and then.revision == now.revision
    if not has_moved and (then.name, then.revision) != (now.name, now.revision):
        yield "the baseline's version" if then.backend == BASELINE else "the model's weights"
    if then.backend != now.backend:
        yield "the backend"
    if is_loaded and then.dtype and then.dtype != now.dtype:
        yield "the dtype"
    yield from (f"the argument {key}" for key in _differing(then.arguments, now.arguments))
    for key in changed_fields(run, cell):
        if is_loaded or key not in MODEL_FIELDS:
            yield DERIVED_FIELDS.get(key, f"the signature's {key}")
    if run.description.labels != cell.task.labels:
        yield "the task's classes"
    yield from (f"the code of the {plugin}" for plugin in cell.edited_since(run))


def changed_fields(run: Run, cell: Cell) -> list[str]:
    """Returns the signature's fields that differ between the run and the cell, items aside."""
    differing = _differing(run.signature.settings(), cell.describe().signature.settings())
    return [key for key in differing if key not in ("n", "items")]


def _differing(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [key for key in {**then, **now} if then.get(key) != now.get(key)]
