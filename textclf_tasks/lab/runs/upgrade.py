"""Upgrades a stored run's header where it is read. No other code knows a header's past."""

import re
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from textclf_tasks.harness.models import KEYED_SPEED_ARGUMENTS
from textclf_tasks.lab.runs.identity import BASELINE, backend_name
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.spec.config import RunConfig
from textclf_tasks.spec.credentials import storable
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.plugins import unversioned
from textclf_tasks.spec.seams import SIGNED_MODES
from textclf_tasks.spec.signature import DESCRIPTION_FORMAT

_FIRST, _VERSION_0_1, _VERSION_0_3 = range(3)  # places in RELEASES
_DETAILS = {each.name for each in fields(RunDetails)}
_WEIGH_CLASSES = (
    *("naive_bayes", "tfidf_logreg", "tfidf_svm", "nbsvm"),
    *("textcnn", "blstm_2dcnn", "finetune", "embedding", "setfit"),
)
_DECIMAL = re.compile(r"\d+\.\d+")

Header = dict[str, Any]


def upgraded(header: Header) -> Header:
    """Returns the header of a record, an lm-eval result or an Inspect log in today's format.

    To an older one it adds the `release` that stored it, `is_outdated` and any `caveat`.
    """
    description, model = header["description"], header["model"]
    if description["format"] > DESCRIPTION_FORMAT:
        raise ValueError("a newer textclf-tasks wrote it; upgrade to read it")
    if description["format"] == DESCRIPTION_FORMAT:
        return header
    release = _VERSION_0_3
    if description["format"] == 1:
        release = _FIRST
    elif header["packages"].get("textclf-tasks") == "0.1.0":
        release = _VERSION_0_1
    description = _description(description)
    if model["backend"] != BASELINE:
        kept = model["arguments"].keys() - KEYED_SPEED_ARGUMENTS
        model = model | {"arguments": {k: v for k, v in model["arguments"].items() if k in kept}}
    details = {key: value for key, value in header.get("details", {}).items() if key in _DETAILS}
    header = header | {
        "description": description,
        "model": model | {"backend": backend_name(model["backend"])},
        "details": details,
        "release": release,
        "is_outdated": release < _VERSION_0_3 or _was_corrected(description, model),
    }
    return _of_format_1(header) if release == _FIRST and model["backend"] != BASELINE else header


def _description(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a description with today's signature, and the configuration that this implies."""
    signed = {key: value for key, value in stored["signature"].items() if key != "copies"}
    labels = LabelSpace.from_json(stored["labels"])
    if "chat" in signed:
        signed["chat"] = unversioned(signed["chat"])
    if signed.get("parser") == 2:  # Version 3 reads only some label words differently.
        is_listed = SIGNED_MODES[signed["mode"]].lists_tokens
        affected = re.compile(r"[^\x00-\x7f]" if is_listed else r"(?<!\w)\d|^[AI]$")
        # A multi-label task's answers are yes and no, whatever its words.
        words = [] if labels.multilabel else stored["words"]
        signed["parser"] = 2 if any(map(affected.search, words)) else 3
    names = {key: unversioned(signed[key]) for key in ("sampler", "calibration") if key in signed}
    config = RunConfig.of(signed | names, labels)
    return {"templates": [], **stored, "config": asdict(config), "signature": signed}


def _was_corrected(description: Mapping[str, Any], model: Mapping[str, Any]) -> bool:
    """Whether an older parser read its answers, or a baseline leant to a class with more shots."""
    signed, labels = description["signature"], LabelSpace.from_json(description["labels"])
    shots, classes = signed.get("shots") or 0, len(labels)
    is_ours = model["backend"] == BASELINE and model["name"] in _WEIGH_CLASSES
    can_weigh = is_ours and model["arguments"].get("class_weights") == "False"
    is_balanced = signed.get("sampler") in ("balanced", "per_item")
    is_uneven = is_balanced and shots > classes and shots % classes > 0
    return signed.get("parser", 3) < 3 or (can_weigh and is_uneven and not labels.multilabel)


def _of_format_1(header: Header) -> Header:
    """Drops the credentials that a record kept, and marks a model that the format confused."""
    model, is_record = header["model"], "format" in header
    values = [*model["arguments"].values()]
    if is_record:
        values += model["name"], model["revision"]
        model = model | {"arguments": storable(model["arguments"])}
    is_lossy = any(_DECIMAL.fullmatch(each) or (is_record and "://" in each) for each in values)
    if model.get("doubt") or not is_lossy:
        return header | {"model": model}
    caveat = (
        f"Runs of {model['name']} in format 1 are kept apart from newer ones, and may mix models: "
        "that format lost a URL's query, its headers, and the difference between 1.1 and 1.10."
    )
    return header | {"model": model | {"doubt": "format 1"}, "caveat": caveat}
