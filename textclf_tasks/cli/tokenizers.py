"""The `--tokenizer` flag."""

from typing import Any

from textclf_tasks.errors import TextclfError, require_extra


def load_tokenizer(name: str) -> Any:
    require_extra("hf", "--tokenizer", "transformers")
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise TextclfError(f"cannot load the tokenizer {name!r}: {reason}") from error
