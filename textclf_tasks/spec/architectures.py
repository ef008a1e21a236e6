"""Tells a language model from the other kinds that transformers would load as one."""

from collections.abc import Mapping
from typing import Any

from textclf_tasks.errors import TextclfError

_OTHER_HEADS = {
    "ForSequenceClassification": "a classifier",
    "ForTokenClassification": "a classifier",
    "ForMultipleChoice": "a classifier",
    "ForQuestionAnswering": "a question-answering model",
    "ForMaskedLM": "an encoder",
    "EncoderModel": "an encoder",
}
_ENCODERS = {
    *("bert", "roberta", "distilbert", "xlm-roberta", "camembert", "albert", "electra", "mpnet"),
    *("deberta", "deberta-v2", "modernbert", "big_bird", "longformer", "nomic_bert", "ernie"),
}


def check_is_a_language_model(name: object, config: Mapping[str, Any]) -> None:
    """Refuses other models, which transformers would score with a head that was never trained."""
    classes = [str(each) for each in config.get("architectures") or ()]
    kinds = [kind for end, kind in _OTHER_HEADS.items() for each in classes if each.endswith(end)]
    if config.get("model_type") in _ENCODERS and not config.get("is_decoder"):
        kinds.append("an encoder")
    if kinds:
        raise TextclfError(
            f"{name} is {kinds[0]} ({', '.join(classes) or config['model_type']}), not a language "
            "model, so its scores for label words would mean nothing. Run an encoder with "
            "`textclf baseline NAME --encoder MODEL`, where NAME is nli, embedding, masked_lm, "
            "setfit or finetune; or run it by its own pipeline and `textclf import` its predictions"
        )
