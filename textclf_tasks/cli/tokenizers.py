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


def is_encoder_decoder(name: str) -> bool:
    from transformers import AutoConfig

    try:
        return bool(AutoConfig.from_pretrained(name, trust_remote_code=False).is_encoder_decoder)
    except (OSError, ValueError):  # A tokenizer may come without a model.
        return False
