"""Finds options that are each valid, but mean nothing together."""

from collections.abc import Iterable
from string import ascii_uppercase
from typing import TYPE_CHECKING

from textclf_tasks.spec.seams import CALIBRATIONS, DECODINGS, IN_TURN, LETTERS, SAMPLERS, SCORINGS
from textclf_tasks.spec.task import TaskSpec

if TYPE_CHECKING:
    from textclf_tasks.spec.options import Options

_CROSS_VALIDATED = ("mr", "subj")


def lacks_split(task: TaskSpec, splits: Iterable[str]) -> bool:
    is_train = {each.casefold() for each in splits} == {"train"}
    return (
        is_train and isinstance(task.dataset, str) and task.dataset.casefold() in _CROSS_VALIDATED
    )


def conflict_in(options: "Options", task: TaskSpec) -> str | None:
    """Returns a message on the first conflict among the options, or None."""
    if not options.takes_turns and options.template not in task.templates:
        return f"the templates take turns by block, so {IN_TURN} needs items_per_block"
    if lacks_split(task, [options.split]):
        return "a cross-validated task has no training split to score"
    checks = _in_scoring, _in_asking, _in_shots, _in_wording
    found = (check(turn, task) for turn in options.turns(task) for check in checks)
    return next(filter(None, found), None)


def _in_scoring(options: "Options", task: TaskSpec) -> str | None:
    scoring, calibration = SCORINGS[options.scoring], CALIBRATIONS.get(options.calibration)
    if options.generates and (options.is_rescored or options.thresholds):
        return "generate mode has no scores for scoring, calibration, decoding or thresholds"
    if task.labels.multilabel and options.is_rescored:
        return "a multi-label task takes thresholds, not scoring, calibration or decoding"
    if calibration.is_probed and not scoring.is_plain:
        return f"{options.calibration} calibration needs direct scoring, not {options.scoring}"
    if DECODINGS[options.decoding].by_level and not task.labels.parents:
        return f"{options.decoding} decoding needs a task with a class tree"
    if options.per_class and not SAMPLERS.get(options.sampler).balanced:
        ours = " or ".join(name for name, each in SAMPLERS.builtins().items() if each.balanced)
        return f"per_class needs a balanced sampler, such as {ours}, not {options.sampler}"
    template = options.resolved_template(task)
    needs_cue = scoring.label_first or (calibration.probes_cue and not template.probe)
    if needs_cue and not template.split_prompt(template.prompt)[-1]:
        return "channel scoring and pmi need a template with a cue after {text}"
    return None


def _in_asking(options: "Options", task: TaskSpec) -> str | None:
    template, line = options.resolved_template(task), options.generate_line(task)
    lists_labels = "{labels}" in line + template.instruction + template.prompt
    is_lettered = options.ask_for == LETTERS
    needs_list = is_lettered or ((options.generates or options.ask_for) and not template.generate)
    if needs_list and not (line and lists_labels):
        asking = "generate mode" if options.generates else "ask_for"
        return f"{asking} needs a `generate:` line with {{labels}} in the task's YAML file"
    if is_lettered and (task.labels.multilabel or len(task.labels) > len(ascii_uppercase)):
        return "letters need a single-label task of at most 26 classes; use --mode generate"
    if (is_lettered or options.mode_info.lists_tokens) and not SCORINGS[options.scoring].is_plain:
        return f"{options.scoring} scoring needs whole label words, in logprob mode"
    if options.constrain and not options.generates:
        return "constrain needs --mode generate"
    return None


def _in_shots(options: "Options", task: TaskSpec) -> str | None:
    if options.is_set("percent_correct") and options.is_set("shot_labels"):
        return f"percent_correct starts from gold labels, not {options.shot_labels} ones"
    if options.mode_info.model_writes and options.chosen_by_model:
        return f"{options.chosen_by_model} needs logprob mode"
    if not options.is_set("ordering"):
        return None
    if options.order:
        return f"{options.ordering} chooses the order itself; drop order"
    if not SAMPLERS.get(options.sampler).shared:
        return f"{options.ordering} needs one set of shots for all items, not {options.sampler}"
    return f"{options.ordering} needs a single-label task" if task.labels.multilabel else None


def _in_wording(options: "Options", task: TaskSpec) -> str | None:
    scoring = SCORINGS[options.scoring]
    if options.is_set("label_words") and options.ask_for == LETTERS:
        return "letters would stand for unrelated words; keep one of the two"
    if options.prompt_format and scoring.label_first:
        return f"{options.scoring} scoring lays the prompt out itself, so it takes no format"
    return None
