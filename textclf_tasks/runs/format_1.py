"""Records of format 1: their models in today's terms, and the names of their files."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from textclf_tasks.runs.identity import BASELINE, Model, backend_name
from textclf_tasks.runs.paths import file_name
from textclf_tasks.spec.credentials import storable
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.signature import Description

DOUBT = "format 1"
FILE_NAME = re.compile(r".*-[0-9a-f]{16}-[0-9a-f]{8}\.parquet")
_DECIMAL = re.compile(r"\d+\.\d+")


def lost_spelling(arguments: Mapping[str, Any]) -> bool:
    """Whether an argument such as 1.1 may have been typed as 1.10."""
    return any(_DECIMAL.fullmatch(str(value)) for value in arguments.values())


def upgraded(stored: Model) -> Model:
    """The format kept some credentials, and dropped a URL's query and the headers sent to it."""
    if stored.backend == BASELINE:
        return stored
    values = {**stored.arguments, "model": stored.name, "revision": stored.revision}
    is_doubtful = lost_spelling(values) or any("://" in value for value in values.values())
    return replace(
        stored,
        backend=backend_name(stored.backend),
        arguments=storable(stored.arguments),
        doubt=DOUBT if is_doubtful else "",
    )


def name_for(stored: Model, dtype: str, description: Description, instruction: str | None) -> str:
    """`dtype` is the one that was asked for, and `instruction` the system message."""
    signed = description.signature.as_dict()
    if "chat" in signed:  # The name held a digest of these messages, and not of the template.
        turns = [("system", instruction), ("user", "a"), ("assistant", "b"), ("user", "c")]
        signed["chat"] = digest(str([{"role": r, "content": text} for r, text in turns if text]))
    key = (stored.name, stored.revision, dtype, *sorted(stored.arguments.items()))
    return file_name((stored.backend, key), description, signed, 16)
