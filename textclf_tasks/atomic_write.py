"""Writes a file whole or not at all."""

import os
import tempfile
from pathlib import Path

from textclf_tasks.errors import TextclfError


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the whole new one, whenever the writer dies."""
    if path.is_dir():
        raise TextclfError(f"{path} is a folder; name a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        partial = Path(folder) / "partial"
        with partial.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
