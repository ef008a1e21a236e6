"""The datasets of ours that a model's makers say it was trained on."""

import re

from textclf_tasks.lab.runs.run import Run

SHARE_SENTENCES = ("sst1", "sst2", "mr")
# By the model's name. The sources are the Flan collection's list of tasks, and T5's model card.
_DECLARED = {
    r"flan-(t5|ul2).*": (*SHARE_SENTENCES, "trec"),
    r"t5-(small|base|large|3b|11b)": SHARE_SENTENCES,
}


def has_declared_training(run: Run) -> bool:
    """Whether the run's model was trained on its built-in task's data, or on sentences of it."""
    model = run.model.name.rpartition("/")[2].lower()
    return any(
        re.fullmatch(name, model) and re.match(rf"textclf_{dataset}(_|$)", run.signature.task)
        for name, datasets in _DECLARED.items()
        for dataset in datasets
    )
