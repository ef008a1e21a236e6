"""The baselines, their options and their defaults."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from textclf_tasks.errors import TextclfError, choose, require_extra
from textclf_tasks.spec.fields import as_flag, as_integer

if TYPE_CHECKING:
    from textclf_tasks.systems.baselines.interface import Trainer

# Raise it when a baseline's scores can change, so that no saved run is taken for a new one.
BASELINES_VERSION = "1"


class Option(NamedTuple):
    kind: type
    help: str


OPTIONS = {
    "class_weights": Option(bool, "weigh items by items / (classes x class size)"),
    "ngrams": Option(int, "the longest run of words that is a feature"),
    "c": Option(float, "the inverse strength of regularisation"),
    "chains": Option(bool, "multi-label: classifier chains, not binary relevance"),
    "variant": Option(str, "rand, static, non-static or multichannel; 2dcnn, 2dpooling or blstm"),
    "vectors": Option(str, "word vectors in GloVe's text format"),
    "cased": Option(bool, "keep the case of words"),
    "focal": Option(float, "the exponent of focal loss; 0 is cross-entropy"),
    "epochs": Option(int, "the most passes over the data"),
    "patience": Option(int, "stop after this many epochs with no better dev score"),
    "batch_size": Option(int, "items per step"),
    "learning_rate": Option(float, "for finetune, that of the top layer"),
    "max_tokens": Option(int, "cut texts to this length"),
    "encoder": Option(str, "a Hugging Face encoder's name or folder"),
    "tuning": Option(str, "full, lora or prompt"),
    "warmup": Option(float, "the share of steps over which the learning rate rises"),
    "layer_decay": Option(float, "each layer's learning rate, over that of the one above"),
    "penalty": Option(str, "toward the pretrained weights: none, l2 or ewc"),
    "penalty_strength": Option(float, "the penalty's weight in the loss"),
}


@dataclass(frozen=True)
class Baseline:
    trainer: str  # module and function, imported on use
    defaults: Mapping[str, Any]  # a tuple lists the choices, the default first
    gives_margins: bool = False

    @property
    def is_neural(self) -> bool:
        return self.trainer.startswith("neural.")

    def load(self) -> "Trainer":
        if self.is_neural:
            require_extra("hf", "A neural baseline", "torch", "transformers", "peft")
        module, _, function = self.trainer.rpartition(".")
        return getattr(import_module(f"{__package__}.{module}"), function)


_LINEAR = {"class_weights": False, "chains": False, "ngrams": 2}
_NEURAL = {"class_weights": False, "focal": 0.0}
_WORDS = _NEURAL | {"vectors": "", "cased": False, "learning_rate": 1.0, "patience": 5}
BASELINES = {
    "majority": Baseline("classical.majority", {}),
    "naive_bayes": Baseline("classical.naive_bayes", _LINEAR | {"ngrams": 1}),
    "tfidf_logreg": Baseline("classical.tfidf_logreg", _LINEAR | {"c": 10.0}),
    "tfidf_svm": Baseline("classical.tfidf_svm", _LINEAR | {"c": 1.0}, gives_margins=True),
    "nbsvm": Baseline("classical.nbsvm", _LINEAR | {"c": 1.0}, gives_margins=True),
    "textcnn": Baseline(
        "neural.textcnn.train_textcnn",
        _WORDS
        | {"variant": ("rand", "static", "non-static", "multichannel")}
        | {"epochs": 25, "batch_size": 50, "max_tokens": 400},
    ),
    "blstm_2dcnn": Baseline(
        "neural.blstm.train_blstm",
        _WORDS
        | {"variant": ("2dcnn", "2dpooling", "blstm")}
        | {"epochs": 25, "batch_size": 10, "max_tokens": 100},
    ),
    "finetune": Baseline(
        "neural.finetune.train_encoder",
        _NEURAL
        | {"encoder": "distilbert/distilbert-base-uncased", "tuning": ("full", "lora", "prompt")}
        | {"epochs": 3, "patience": 3, "batch_size": 32, "max_tokens": 256, "learning_rate": 5e-5}
        | {"warmup": 0.1, "layer_decay": 0.9}
        | {"penalty": ("none", "l2", "ewc"), "penalty_strength": 0.01},
    ),
}
_ADAPTER_LEARNING_RATES = {"lora": 5e-4, "prompt": 1e-2}


def settings_for(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option of the baseline: the defaults, with what was given checked and on top."""
    defaults = BASELINES[name].defaults
    settings = {key: each[0] if isinstance(each, tuple) else each for key, each in defaults.items()}
    for key, value in given.items():
        if key not in defaults:
            raise TextclfError(
                f"{name} has no option {key!r}; it has: {', '.join(defaults) or 'none'}"
            )
        choices = defaults[key]
        is_choice = isinstance(choices, tuple)
        settings[key] = (
            choose(key, value, choices, f"for {name}") if is_choice else _parsed(key, value)
        )
    if name == "textcnn":
        if settings["vectors"] and "variant" not in given:
            settings["variant"] = "non-static"
        if bool(settings["vectors"]) == (settings["variant"] == "rand"):
            raise TextclfError(
                "textcnn's rand variant takes no --vectors, and the others need them"
            )
    if settings.get("tuning") in _ADAPTER_LEARNING_RATES:
        if settings["penalty"] != "none":
            raise TextclfError(
                "a penalty needs --tuning full: adapters leave the weights as they are"
            )
        if "learning_rate" not in given:
            settings["learning_rate"] = _ADAPTER_LEARNING_RATES[settings["tuning"]]
    return settings


def _parsed(key: str, value: Any) -> Any:
    kind = OPTIONS[key].kind
    if kind is bool:
        return as_flag(key, value)
    if kind is int:
        return as_integer(key, value, minimum=1)
    if kind is str:
        return str(value)
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    most = 1 if key in ("warmup", "layer_decay") else 1e9
    may_be_zero = key in ("focal", "warmup")
    if not 0 <= number <= most or not (number or may_be_zero):
        least = "from 0" if may_be_zero else "above 0 and up"
        raise TextclfError(f"{key} must be a number {least} to {most:g}, not {value!r}")
    return number
