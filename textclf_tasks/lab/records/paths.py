"""Where a run's record lies. Its name changes with anything that could change the run."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from textclf_tasks.lab.records.identity import Model
from textclf_tasks.prompting.framing import AWAITED
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.options import OPTIONS, Affects
from textclf_tasks.spec.signature import FROM_THE_MODEL, Description, Signature

_DECISIONS = {name for name, option in OPTIONS.items() if option.affects is Affects.DECISION}


def record_path(output: Path, model: Model, description: Description) -> Path:
    signed = before_loading(description.signature)
    return output / folder_name(model) / file_name(model.key, description, signed, 20)


def before_loading(signature: Signature) -> dict[str, Any]:
    """The signature as far as it is known without the model."""
    signed = {key: value for key, value in signature.as_dict().items() if key not in FROM_THE_MODEL}
    return signed | ({"chat": AWAITED} if signature.chat else {})


def folder_name(model: Model) -> str:
    return _plain(model.name)


def file_name(
    model: Sequence[object], description: Description, signed: dict[str, Any], digits: int
) -> str:
    signature = description.signature
    undecided = {key: value for key, value in signed.items() if key not in _DECISIONS}
    if signature.scoring_info.reuses:
        undecided["scoring"] = signature.scoring_info.reuses
    scores = digest([*model, undecided, description.labels.names], digits)
    decision = digest([signed, description.metric, asdict(description.labels)], 8)
    shots = "full" if signature.shots is None else f"{signature.shots}shot"
    return f"{_plain(signature.task)}-{shots}-{scores}-{decision}.parquet"


def scores_stem(path: Path) -> str:
    """Shared by the records that differ only in what they make of the same scores."""
    return path.name.rpartition("-")[0]


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("._")[-80:] or "unnamed"
