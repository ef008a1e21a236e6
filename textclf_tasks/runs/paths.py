"""Where a run's record lies."""

import re
from dataclasses import asdict, replace
from pathlib import Path

from textclf_tasks.runs.identity import Model
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.signature import Description


def record_path(output: Path, model: Model, description: Description) -> Path:
    """A name that changes with anything that could change the run."""
    signature = description.signature
    scoring = "direct" if signature.scoring == "per_char" else signature.scoring
    undecided = replace(
        signature, scoring=scoring, calibration=None, decoding=None, thresholds=None
    )
    scores = digest([model.backend, model.key, undecided.as_dict(), description.labels.names], 16)
    decision = digest([signature.as_dict(), description.metric, asdict(description.labels)], 8)
    shots = "full" if signature.shots is None else f"{signature.shots}shot"
    name = f"{_file_name(signature.task)}-{shots}-{scores}-{decision}.parquet"
    return output / _file_name(model.name) / name


def _file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("._")[-80:] or "unnamed"
