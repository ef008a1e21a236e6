"""Sorts runs into systems (a model, used one way) and item sets, and names them."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.runs.run import RELEASES, Run
from textclf_tasks.spec.catalog import LEARNING_GROUP, default_block_size, suite
from textclf_tasks.spec.checkpoints import LOCAL
from textclf_tasks.spec.labels import LabelSpace, one_starts_another
from textclf_tasks.spec.options import DEFAULTS, OPTIONS, UNSET, Affects
from textclf_tasks.spec.plugins import unversioned
from textclf_tasks.spec.seams import MARGIN, SAMPLERS, SHUFFLED, TRAINED
from textclf_tasks.spec.signature import DERIVED_FIELDS, FIELDS, PER_BLOCK

# Tags of a row.
FIXED_TEMPLATE, ONE_SHOT_SET, _SINGLE_TURN = "fixed template", "one shot set", "single turn"
_LEARNING_TASKS = suite(LEARNING_GROUP)
Names = dict[Hashable, str]  # by system
# Signed fields that no option sets, and that differ from task to task within one row.
_METHOD_FIELDS = ("shots_per", "reads", "classes", "parser")
# The options that make another row. A row's name starts with its mode.
_IN_ROWS = sorted((name for name in OPTIONS if OPTIONS[name].row), key=lambda name: name != "mode")


class ItemSet(NamedTuple):
    """The items that a run scored, and its metric. Only runs that share one can be paired."""

    task: str
    version: int
    data: str
    split: str
    n: int
    items: str
    items_per_block: int
    metric: str
    labels: LabelSpace

    @classmethod
    def of(cls, run: Run) -> "ItemSet":
        signed = (getattr(run.signature, name) for name in cls._fields[:-3])
        return cls._make(
            [*signed, asked_block_size(run), run.description.metric, run.description.labels]
        )

    def __str__(self) -> str:
        blocks = f" in blocks of {self.items_per_block}" if self.items_per_block else ""
        return f"{self.task}: {self.metric} in % on {self.n:,} {self.split} items{blocks}"


def asked_block_size(run: Run) -> int:
    """Returns the size of a run's blocks, or 0 for those that a plain task's shots bring.

    Such blocks change only the shots, so the run is ranked with that task's other runs.
    """
    signature = run.signature
    is_default = signature.items_per_block == default_block_size(signature.task)
    only_shots_vary = signature.shots_per == PER_BLOCK and not run.description.templates
    return 0 if is_default and only_shots_vary else signature.items_per_block


def _has_one_shot_set(run: Run) -> bool:
    """Whether all the items had the same shots, on a task that draws them for each block."""
    config = run.config
    sampler = SAMPLERS.builtin_signed(run.signature.sampler or "")
    has_no_blocks = default_block_size(config.task) and not config.options.get("items_per_block")
    return bool(config.shots and has_no_blocks and sampler and sampler.shared)


def non_default_options(run: Run) -> dict[str, object]:
    """Returns the options that are not at their defaults, except the shots, seed and template."""
    signed = run.signature.as_dict()
    words = run.description.words_by_template
    if signed.get("label_end") and any(map(one_starts_another, words)):
        del signed["label_end"]  # It is this task's default.
    if run.signature.task in _LEARNING_TASKS and signed.get("label_words") == SHUFFLED:
        del signed["label_words"]
    known = {*FIELDS, *OPTIONS, *DERIVED_FIELDS}
    names = [*_IN_ROWS, *(key for key in signed if key not in known)]
    return {
        name: signed[name]
        for name in names
        if name in signed and signed[name] not in (DEFAULTS.get(name), TRAINED, MARGIN)
    }


def needs_shots(option: str) -> bool:
    return OPTIONS[option].affects is Affects.SHOTS or OPTIONS[option].min_shots > 0


def option_of(run: Run, name: str) -> str | None:
    """Returns an option's value as it is typed, or None where the run has nothing for it to set."""
    signature, affects = run.signature, OPTIONS[name].affects
    has_no_prompt = not signature.template and affects in (Affects.PROMPT, Affects.DECISION)
    if name == "template":
        return signature.template
    if has_no_prompt or (needs_shots(name) and not signature.shots):
        return None
    value = run.config.options.get(name, DEFAULTS[name])
    if value is None or isinstance(value, bool):
        return UNSET if value is None else str(value).lower()
    return unversioned(str(value))


def variant_tags(run: Run) -> list[str]:
    """Returns the tags that say how a run used its model, such as "chat"."""
    options = [
        OPTIONS[name].row.format(unversioned(str(value))) if name in OPTIONS else f"{name}={value}"
        for name, value in non_default_options(run).items()
    ]
    return [*options, *_other_tags(run)]


def setting_tags(run: Run, has_shots: bool = True) -> list[str]:
    """Returns the tags that stand for no option or template; or those left with no shots."""
    hidden = (FIXED_TEMPLATE,) if has_shots else (FIXED_TEMPLATE, ONE_SHOT_SET, _SINGLE_TURN)
    return [tag for tag in _other_tags(run) if tag not in hidden]


def _other_tags(run: Run) -> list[str]:
    config = run.config
    is_fixed = "template" in config.options and not run.description.templates
    is_fixed = is_fixed and not run.signature.per_class  # Shuffled numbers have one template.
    tags = {
        "chat": config.chat,
        _SINGLE_TURN: not config.multiturn,
        "system": config.has_system_instruction,
        FIXED_TEMPLATE: is_fixed and asked_block_size(run),
        ONE_SHOT_SET: _has_one_shot_set(run),
        run.wording: run.wording,
        run.variant: run.variant,
    }
    return [tag for tag, applies in tags.items() if applies]


def system_key(run: Run) -> tuple[object, ...]:
    """Returns what the runs of one system share: the model, and how it was used."""
    signature = run.signature
    digests = signature.chat, signature.system, signature.generation
    return run.model.key, *non_default_options(run).items(), *digests, *variant_tags(run)


def with_variants(runs: Sequence[Run]) -> list[Run]:
    """Tags the runs that would share a row with others that were made in another way."""
    latest = {system_key(run): run.release for run in sorted(runs, key=lambda run: run.release)}
    runs = [
        _of_its_release(run) if run.is_outdated and run.release < latest[system_key(run)] else run
        for run in runs
    ]
    tagged: dict[Run, Run] = {}
    for alike in grouped(runs, lambda r: (system_key(r), ItemSet.of(r), r.config.shots)).values():
        newest = max(run.release for run in alike)
        ways = [_how_it_was_made(run) for run in alike if run.release == newest]
        common = set.intersection(*ways)
        for run in alike:
            if (way := _how_it_was_made(run)) not in ways:
                tagged[run] = _of_its_release(run)
            elif way != common:
                tags = filter(None, [run.variant, *sorted(way - common)])
                tagged[run] = replace(run, variant=", ".join(tags))
    return [tagged.get(run, run) for run in runs]


def _of_its_release(run: Run) -> Run:
    return replace(run, variant=RELEASES[run.release])


def _how_it_was_made(run: Run) -> set[str]:
    return {f"{key}={value}" for key, value in run.signature.more if key in _METHOD_FIELDS}


def _generation(run: Run) -> str:
    return ", ".join(f"{key}={value}" for key, value in run.details.gen_kwargs.items())


def _versions(run: Run) -> str:
    signed = (str(value).partition("@")[2] for value in non_default_options(run).values())
    versions = " and ".join(filter(None, signed))
    return versions and f"version {versions}"


def _naming_order(run: Run) -> tuple[bool, str]:
    """Returns a sort key. Of a system's runs, the last to be given a name names them all."""
    return bool(run.model.display_name), run.details.renamed or run.created


def _shown_arguments(run: Run) -> list[str]:
    """Returns tags for arguments such as an adapter, unless the user has named the model."""
    # A server's client needs a tokenizer, which is no change to the model.
    hidden = ("base_url", "tokenize") if "base_url" in run.model.arguments else ()
    return [
        f"{key}={value.partition('@')[0]}"
        for key, value in run.model.arguments.items()
        if not (run.model.display_name or run.details.stage or key.startswith(hidden))
    ]


def model_name(run: Run, renamed: Sequence[Run] = ()) -> str:
    """Returns the model's short name, after any later renaming of it among `renamed`."""
    name = run.model.display_name
    for other in renamed:
        is_later = _naming_order(other) > _naming_order(run)
        if is_later and (other.model.key, other.details.was) == (run.model.key, name):
            name = other.model.display_name
    if not name and run.details.stage:
        return run.details.stage.label
    return name or run.model.name.rstrip("/").rpartition("/")[2]


def _revision(run: Run) -> str:
    return f"revision {run.model.revision.removeprefix(LOCAL)[:8] or 'unknown'}"


def _argument(key: str, run: Run) -> str:
    return f"{key}={run.model.arguments[key]}" if key in run.model.arguments else ""


def _thresholds(run: Run) -> str:
    return "/".join(f"{each:g}" for each in (run.signature.thresholds or ())[:6])


def model_names(runs: Sequence[Run]) -> Names:
    """Returns the name of each system's model alone, however that is used."""
    names = _names({run.model.key: run for run in sorted(runs, key=_naming_order)}, lambda _: [])
    return {system_key(run): names[run.model.key] for run in runs}


def system_names(runs: Sequence[Run]) -> Names:
    """Returns a distinct name for each system, by `system_key`."""
    systems: dict[Hashable, Run] = {system_key(r): r for r in sorted(runs, key=_naming_order)}
    return _names(systems, variant_tags, (_versions, _generation, _thresholds))


def _names(
    systems: dict[Hashable, Run],
    tags: Callable[[Run], list[str]],
    others: Sequence[Callable[[Run], str]] = (),
) -> Names:
    """Returns short names, lengthened only where two systems would share one."""
    renamed = [run for run in systems.values() if run.details.was]
    models = {key: model_name(run, renamed) for key, run in systems.items()}
    details = {key: [*_shown_arguments(run), *tags(run)] for key, run in systems.items()}

    # Or a change of weights could pass for the effect of an option.
    for namesakes in grouped(systems, lambda key: (models[key], systems[key].model.name)).values():
        if len({systems[key].model.revision for key in namesakes} - {""}) > 1:
            for key in namesakes:
                details[key].append(_revision(systems[key]))

    def name(key: Hashable) -> str:
        return models[key] + (f" [{', '.join(details[key])}]" if details[key] else "")

    def numbered(noun: str, value_of: Callable[[Run], object]) -> Callable[[Run], str]:
        """Numbers the values in the order of their runs, since a digest tells a reader nothing."""
        ordered = sorted(systems.values(), key=lambda run: run.created)
        values = list(dict.fromkeys(map(value_of, ordered)))
        return lambda run: f"{noun} {values.index(value_of(run)) + 1}"

    arguments = sorted({key for run in systems.values() for key in run.model.arguments})
    distinctions: tuple[Callable[[Run], str], ...] = (
        lambda run: run.model.name,
        lambda run: run.model.backend,
        lambda run: run.model.dtype,
        lambda run: run.model.doubt,
        *(partial(_argument, key) for key in arguments),
        _revision,
        *others,
        numbered("system instruction", lambda run: run.signature.system),
        numbered("chat template", lambda run: run.signature.chat),
        numbered("generation settings", lambda run: run.signature.generation),
        numbered("variant", system_key),
    )
    for distinction in distinctions:
        for namesakes in grouped(systems, name).values():
            values = {key: distinction(systems[key]) for key in namesakes}
            if len(set(values.values())) > 1:
                for key in filter(values.get, namesakes):
                    details[key].append(values[key])
    return {key: name(key) for key in systems}


def wording_key(run: Run) -> Hashable:
    """Returns a key whose runs have the same prompt, unless their template was edited."""
    signature, signed = run.signature, run.signature.as_dict()
    asked = (signed.get(name) for name, option in OPTIONS.items() if option.rewords)
    whose = signature.template or (run.model.name, signature.shots, bool(signature.prompt))
    task = signature.task, signature.version, signature.data
    return (
        *task,
        whose,
        *asked,
        signature.scoring_info.label_first,
        signature.scoring_info.is_plain,
    )


def template_namer(runs: Sequence[Run]) -> Callable[[Run], str]:
    """Returns a function that names a run's template, with a digest if it was edited."""
    wordings = Counter(key for key, _ in {(wording_key(run), run.signature.prompt) for run in runs})

    def name(run: Run) -> str:
        is_edited = wordings[wording_key(run)] > 1
        return run.template_name + (f"@{run.signature.prompt}"[:7] if is_edited else "")

    return name
