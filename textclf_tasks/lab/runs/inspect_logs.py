"""Reads Inspect's logs, and signs what they show was run."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from textclf_tasks.adapters.inspect_scores import as_edited, as_scored
from textclf_tasks.errors import require_extra
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.runs.answers import run_from_logs
from textclf_tasks.lab.runs.identity import INSPECT, Model, identify
from textclf_tasks.lab.runs.record import fields_of
from textclf_tasks.lab.runs.run import Run, RunDetails
from textclf_tasks.prompting.chat_api import chat_api_framing
from textclf_tasks.prompting.generation import for_the_api, samples
from textclf_tasks.scoring.diagnostics import check_some_were_answered
from textclf_tasks.scoring.outcomes import LoggedRun
from textclf_tasks.spec.credentials import storable
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.seams import SAMPLERS
from textclf_tasks.spec.signature import Description, Signature

_OWN_SOLVER = "textclf_tasks/ask"
_UNREAD = {"events", "events_data", "messages", "attachments", "store", "timelines"}
# These change how an answer is fetched, and not what it is.
_UNSIGNED = {
    *("max_retries", "timeout", "attempt_timeout", "stream_idle_timeout", "max_connections"),
    *("adaptive_connections", "cache", "cache_prompt", "batch", "fail_on_refusal"),
    *("client_timeout", "stream", "max_transient_retries"),
}
# Providers that load weights, of which a log has only the name.
_LOCAL = ("hf", "vllm", "vllm-completions", "sglang", "transformer_lens", "nnterp")
_TEMPERATURE = re.compile(r'(?<!\\)"temperature": ([\d.]+)')  # at any depth, as providers nest it


def read_log(path: Path, notes: list[str]) -> Iterator[Run]:
    """Yields a run for each epoch of a finished log. A log that was retried since gives none."""
    require_extra("inspect", f"reading {path} takes Python 3.11 or later, and", "inspect_ai")
    from inspect_ai.log import read_eval_log

    log = read_eval_log(path, exclude_fields=_UNREAD if path.suffix == ".eval" else None)
    if "textclf" not in (log.eval.metadata or {}):
        notes.append(f"Skipped {path}: it holds no textclf task.")
        return
    stored = (log.eval.metadata or {})["textclf"]
    labels = LabelSpace.from_json(stored["labels"])
    logged = [_logged(sample, labels) for sample in log.samples or ()]
    expected = len(log.eval.dataset.sample_ids or ()) * (log.eval.config.epochs or 1)
    if missing := expected - sum(map(bool, logged)):
        if any(other.name > path.name for other in path.parent.glob(f"*_{log.eval.task_id}.*")):
            return
        cause = "erred, or were not logged and scored. Unless you have, run `inspect eval-retry`"
        if limit := next((each.limit for each in log.samples or () if each.limit), None):
            cause = f"have no answer. Run it again with a higher {limit.type} limit"
        raise ValueError(f"it is unfinished: {missing:,} of its {expected:,} samples {cause}")
    if {each["signature"] for each in logged} != {str(Signature.of(stored["signature"]))}:
        raise ValueError("its task or our parser changed between its samples; run it again")
    created = datetime.fromisoformat(log.eval.created).astimezone(timezone.utc).isoformat()
    header = {"description": stored, "model": asdict(_model(log)), "created": created}
    fields = fields_of(header | {"packages": log.eval.packages, "details": {}})
    whole: Description = fields["description"]  # of all the split, before Inspect's flags
    signed, given = _signed(log, whole.signature, _sent_temperature(log, path))
    if (
        "temperature" in given
        and given["temperature"] is None
        and whole.signature.mode_info.generates
    ):
        notes.append(
            f"{path} shows no temperature sent, so it is a sample; each needs its -T seed."
        )
    fields["details"] = RunDetails(gen_kwargs=storable(given))
    logged.sort(key=lambda each: each["position"])
    if logged[-1]["position"] >= len(log.eval.dataset.sample_ids or ()):
        notes.append(f"{path} has picked items, and not the first ones, which are a fair sample.")
    for epoch, samples_of_epoch in sorted(grouped(logged, lambda each: each["epoch"]).items()):
        rows = [each["outcome"] for each in samples_of_epoch]
        check_some_were_answered(LoggedRun(whole, rows).column("invalid"))
        items = {"n": len(rows), "items": digest([row["id"] for row in rows])}
        edited = sum(each["is_edited"] for each in samples_of_epoch) or None
        repeat = {"epoch": epoch if epoch > 1 else None, "edited_scores": edited}
        signature = Signature.of(signed | items | repeat)
        config = replace(
            whole.config,
            seed=signed.get("seed", whole.config.seed),
            limit=len(rows),
            has_system_instruction=bool(signature.system),
        )
        description = replace(whole, config=config, signature=signature)
        yield run_from_logs(fields | {"description": description}, rows, path)


def _logged(sample: Any, labels: LabelSpace) -> dict[str, Any]:
    """Returns what our scorer logged of a sample, if it had an answer that still stands."""
    ours = [score for score in (sample.scores or {}).values() if "outcome" in as_scored(score)]
    if sample.error or sample.invalidation or not ours:
        return {}
    return as_edited(ours[-1], labels) | {"position": sample.metadata["position"]}


def _sent_temperature(log: Any, path: Path) -> float | None:
    """Returns the temperature in the first request that the log kept, or None if it shows none."""
    from inspect_ai.log import read_eval_log_samples

    if log.eval.model.partition("/")[0] in _LOCAL:  # They drop none, and some log no request.
        return log.eval.model_generate_config.merge(log.plan.config).temperature
    for sample in read_eval_log_samples(path, False) if path.suffix == ".eval" else log.samples:
        for event in sample.events:
            if event.event == "model" and event.call:
                found = _TEMPERATURE.search(json.dumps(event.call.request))
                return float(found[1]) if found else None
    return None


def _signed(
    log: Any, planned: Signature, temperature: float | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the signature's fields after Inspect's flags, and the settings that those gave."""
    config = log.eval.model_generate_config.merge(log.plan.config)
    given = config.model_dump(mode="json", exclude_none=True, exclude=_UNSIGNED)
    system, stop = given.pop("system_message", None), given.pop("stop_seqs", None)
    given = {**given, "temperature": temperature, **({"stop": stop} if stop else {})}
    settings = for_the_api(given, planned.mode_info.lists_tokens)
    fields = planned.as_dict() | {"generation": digest(settings), "solver": _solver(log)}
    fields |= chat_api_framing(planned.multiturn is not False, system).signed(
        planned.shots or 0, writes=True
    )
    if planned.mode_info.generates and samples(settings):
        fields["seed"] = log.eval.metadata["textclf_seed"]
        sampler = SAMPLERS.builtin_signed(planned.sampler or "")
        # Its cache knows no seed but through the shots. A cached answer uses no tokens.
        is_cached = any(each.output.usage and not each.model_usage for each in log.samples)
        if is_cached and not (sampler and sampler.seeded):
            fields |= {"seed": None, "cached": True}
    defaults = for_the_api({}, planned.mode_info.lists_tokens).items()
    return fields, {key: value for key, value in given.items() if (key, value) not in defaults}


def _solver(log: Any) -> str | None:
    steps = [*log.plan.steps, *filter(None, [log.plan.finish])]
    if [step.solver for step in steps] == [_OWN_SOLVER]:
        return None
    names = "+".join(step.solver for step in steps)
    return f"{names}#{digest([step.params for step in steps], 6)}"


def _model(log: Any) -> Model:
    import inspect_ai.solver

    spec = log.eval
    arguments = {"base_url": spec.model_base_url, **spec.model_args, "model": spec.model}
    kept = {key: value for key, value in arguments.items() if value is not None}
    # A server may name the version that answered, which an alias hides.
    served = {sample.output.model for sample in log.samples if sample.output.usage}
    if served - {spec.model, spec.model.rpartition("/")[2]}:
        kept["revision"] = digest(sorted(served), 8)
    model = identify(INSPECT, {key: kept[key] for key in kept if key not in _UNSIGNED}, {}, "")
    # Nor does a log show the code of a user's solver.
    solvers = {step.solver for step in log.plan.steps} - {_OWN_SOLVER, *inspect_ai.solver.__all__}
    is_unknown = solvers or spec.model.partition("/")[0] in _LOCAL
    return replace(model, doubt=f"run {spec.run_id[:8]}") if is_unknown else model
