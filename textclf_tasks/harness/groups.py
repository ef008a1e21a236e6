"""The standard errors of an lm-eval group, in which items that our tasks share count once."""

import math
from collections.abc import Mapping
from typing import Any

import lm_eval.api.metrics  # noqa: F401  Its metrics must register before ours.

from textclf_tasks.scoring.estimates import sum_over_tasks, text_clusters


def group_errors(group: Any, by_task: Mapping[str, Any], result: Mapping[str, Any]) -> Any:
    """Returns the errors that replace those in lm-eval's `result`, by its keys."""
    errors = {}
    for entry in group.aggregate_metric_list or ():
        value, error = f"{entry.metric},none", f"{entry.metric}_stderr,none"
        tasks = [t for t in group.get_all_tasks() if value in by_task.get(t.task_name, ())]
        ours = [task for task in tasks if hasattr(task, "estimate_by_text")]
        if len(ours) < 2 or not isinstance(result.get(error), float):
            continue
        sizes = [by_task[t.task_name]["sample_len"] if entry.weight_by_size else 1 for t in tasks]
        parts, texts, apart = [], [], []
        for task, size in zip(tasks, sizes, strict=True):
            if task in ours:
                estimate, task_texts = task.estimate_by_text(entry.metric)
                parts.append(estimate * (size / sum(sizes)))
                texts.append(task_texts)
            else:
                apart.append(by_task[task.task_name][error] * size / sum(sizes))
        errors[error] = math.hypot(sum_over_tasks(parts, text_clusters(texts)).stderr, *apart)
    return errors
