"""The settings of our baselines, each of which is a flag."""

from typing import NamedTuple


class Setting(NamedTuple):
    kind: type
    help: str


SETTINGS = {
    "class_weights": Setting(bool, "weigh items by items / (classes x class size)"),
    "ngrams": Setting(int, "the longest run of words that is a feature"),
    "c": Setting(float, "the inverse strength of regularisation"),
    "chains": Setting(bool, "multi-label: classifier chains, not binary relevance"),
    "variant": Setting(str, "rand, static, non-static or multichannel; 2dcnn, 2dpooling or blstm"),
    "vectors": Setting(str, "word vectors in GloVe's text format"),
    "cased": Setting(bool, "keep the case of words"),
    "focal": Setting(float, "the exponent of focal loss; 0 is cross-entropy"),
    "epochs": Setting(int, "the most passes over the data"),
    "patience": Setting(int, "stop after this many epochs with no better dev score"),
    "batch_size": Setting(int, "items per step"),
    "learning_rate": Setting(float, "for finetune, that of the top layer"),
    "max_tokens": Setting(int, "cut texts to this length"),
    "encoder": Setting(str, "a Hugging Face encoder's name or folder"),
    "pairs": Setting(int, "for setfit, each shot's partners of its own class, and of others"),
    "tuning": Setting(str, "full, lora or prompt"),
    "warmup": Setting(float, "the share of steps over which the learning rate rises"),
    "layer_decay": Setting(float, "each layer's learning rate, over that of the one above"),
    "penalty": Setting(str, "toward the pretrained weights: none, l2 or ewc"),
    "penalty_strength": Setting(float, "the penalty's weight in the loss"),
}
