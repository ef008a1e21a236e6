"""Where data lives on disk, by Hugging Face's conventions."""

import os
from pathlib import Path

from textclf_tasks.errors import TextclfError


def cache_folder() -> Path:
    # Asking `datasets` would cost a second of imports.
    from huggingface_hub.constants import HF_HOME

    root = os.environ.get("HF_DATASETS_CACHE") or Path(HF_HOME) / "datasets"
    return Path(root).expanduser() / "textclf"


def local_folder() -> Path | None:
    """The folder that `TEXTCLF_DATA` names."""
    name = os.environ.get("TEXTCLF_DATA")
    if not name:
        return None
    folder = Path(name).expanduser()
    if not folder.is_dir():
        raise TextclfError(f"TEXTCLF_DATA is {name!r}, which is not a folder; correct or unset it")
    return folder


def offline_switch() -> str | None:
    """The environment variable that forbids downloads, if one does."""
    for name in ("HF_DATASETS_OFFLINE", "HF_HUB_OFFLINE"):
        if os.environ.get(name, "").upper() in ("1", "ON", "YES", "TRUE"):
            return name
    return None
