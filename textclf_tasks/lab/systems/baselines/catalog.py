"""Our baselines, registered as anyone's are. Raise a version when its scores can change."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from textclf_tasks.errors import TextclfError, require_extra
from textclf_tasks.lab.systems.baselines.registry import ALL_IF_ASKED, SHOTS, register_system
from textclf_tasks.lab.systems.baselines.training_data import TrainingJob
from textclf_tasks.lab.systems.predictions import LOG_PROBABILITIES, MARGINS
from textclf_tasks.spec.fields import as_integer
from textclf_tasks.spec.seams import SENTENCE_ENCODER
from textclf_tasks.spec.task import TaskSpec

Settings = dict[str, Any]
Tasks = Sequence[TaskSpec]

_ADAPTER_LEARNING_RATES = {"lora": 5e-4, "prompt": 1e-2}


class SettingInfo(NamedTuple):
    kind: type
    help: str


SETTINGS = {
    "class_weights": SettingInfo(bool, "weigh items by items / (classes x class size)"),
    "ngrams": SettingInfo(int, "the longest run of words that is a feature"),
    "c": SettingInfo(float, "the inverse strength of regularisation"),
    "chains": SettingInfo(bool, "multi-label: classifier chains, not binary relevance"),
    "variant": SettingInfo(
        str, "rand, static, non-static or multichannel; 2dcnn, 2dpooling or blstm"
    ),
    "vectors": SettingInfo(str, "word vectors in GloVe's text format"),
    "cased": SettingInfo(bool, "keep the case of words"),
    "focal": SettingInfo(float, "the exponent of focal loss; 0 is cross-entropy"),
    "epochs": SettingInfo(int, "the most passes over the data"),
    "patience": SettingInfo(int, "stop after this many epochs with no better dev score"),
    "batch_size": SettingInfo(int, "items per step"),
    "learning_rate": SettingInfo(float, "for finetune, that of the top layer"),
    "max_tokens": SettingInfo(int, "cut texts to this length"),
    "encoder": SettingInfo(str, "a Hugging Face encoder's name or folder"),
    "pairs": SettingInfo(int, "for setfit, each shot's partners of its own class, and of others"),
    "tuning": SettingInfo(str, "full, lora or prompt"),
    "warmup": SettingInfo(float, "the share of steps over which the learning rate rises"),
    "layer_decay": SettingInfo(float, "each layer's learning rate, over that of the one above"),
    "penalty": SettingInfo(str, "toward the pretrained weights: none, l2 or ewc"),
    "penalty_strength": SettingInfo(float, "the penalty's weight in the loss"),
}


def _check(settings: Settings, given: Mapping[str, Any], tasks: Tasks) -> None:
    for key, value in given.items():
        if SETTINGS[key].kind is int:
            as_integer(key, value, minimum=1)
        elif SETTINGS[key].kind is float:
            most = 1 if key in ("warmup", "layer_decay") else 1e9
            may_be_zero = key in ("focal", "warmup")
            if not 0 <= settings[key] <= most or not (settings[key] or may_be_zero):
                least = "from 0" if may_be_zero else "above 0 and up"
                raise TextclfError(f"{key} must be a number {least} to {most:g}, not {value!r}")
    for task in tasks:
        if settings.get("chains") and not task.labels.multilabel:
            raise TextclfError(f"--chains needs a multi-label task, and {task.name} is not one")


def _check_neural(settings: Settings, given: Mapping[str, Any], tasks: Tasks) -> None:
    require_extra("hf", "A neural baseline", "torch", "transformers", "peft")
    _check(settings, given, tasks)
    if settings.get("vectors") and not Path(settings["vectors"]).is_file():
        raise TextclfError(f"--vectors {settings['vectors']} is not a file")


def _check_textcnn(settings: Settings, given: Mapping[str, Any], tasks: Tasks) -> None:
    _check_neural(settings, given, tasks)
    if settings["vectors"] and "variant" not in given:
        settings["variant"] = "non-static"
    if bool(settings["vectors"]) == (settings["variant"] == "rand"):
        raise TextclfError("textcnn's rand variant takes no --vectors, and the others need them")


def _check_finetune(settings: Settings, given: Mapping[str, Any], tasks: Tasks) -> None:
    _check_neural(settings, given, tasks)
    if settings["tuning"] in _ADAPTER_LEARNING_RATES:
        if settings["penalty"] != "none":
            raise TextclfError(
                "a penalty needs --tuning full: adapters leave the weights as they are"
            )
        if "learning_rate" not in given:
            settings["learning_rate"] = _ADAPTER_LEARNING_RATES[settings["tuning"]]


def _check_encoder(settings: Settings, given: Mapping[str, Any], tasks: Tasks) -> None:
    require_extra("encoders", "An encoder", "torch", "transformers", "sentence_transformers")
    _check(settings, given, tasks)


def _register(name: str, function: str, settings: Settings, **traits: Any) -> None:
    """Registers a function by its path, to import when it runs: its libraries take seconds."""
    module, _, attribute = function.rpartition(".")
    traits.setdefault("scores", LOG_PROBABILITIES)
    traits.setdefault("uses_gpu", True)

    @register_system(name, settings=settings, **traits)
    def train(job: TrainingJob) -> Any:
        return getattr(import_module(f"{__package__}.{module}"), attribute)(job)


def _classical(name: str, settings: Settings, **traits: Any) -> None:
    traits |= {"seeded": False, "fits": True, "uses_gpu": False}
    _register(name, f"classical.{name}", settings, check=_check, **traits)


_LINEAR = {"class_weights": False, "chains": False, "ngrams": 2}
_NEURAL = {"class_weights": False, "focal": 0.0}
_WORDS = _NEURAL | {"vectors": "", "cased": False, "learning_rate": 1.0, "patience": 5}

_classical("majority", {}, reads_text=False)
_classical("naive_bayes", _LINEAR | {"ngrams": 1})
_classical("tfidf_logreg", _LINEAR | {"c": 10.0})
_classical("tfidf_svm", _LINEAR | {"c": 1.0}, scores=MARGINS)
_classical("nbsvm", _LINEAR | {"c": 1.0}, scores=MARGINS)
_register(
    "textcnn",
    "textcnn.train_textcnn",
    _WORDS
    | {"variant": ("rand", "static", "non-static", "multichannel")}
    | {"epochs": 25, "batch_size": 50, "max_tokens": 400},
    checkpoints=["vectors"],
    check=_check_textcnn,
    needs_dev=True,
    per_block=False,
)
_register(
    "blstm_2dcnn",
    "blstm.train_blstm",
    _WORDS
    | {"variant": ("2dcnn", "2dpooling", "blstm")}
    | {"epochs": 25, "batch_size": 10, "max_tokens": 100},
    checkpoints=["vectors"],
    check=_check_neural,
    version=3,
    version_for=lambda settings: {"blstm": 1, "2dpooling": 2}.get(settings["variant"], 3),
    needs_dev=True,
    per_block=False,
)
_register(
    "finetune",
    "finetune.train_encoder",
    _NEURAL
    | {"encoder": "distilbert/distilbert-base-uncased", "tuning": ("full", "lora", "prompt")}
    | {"epochs": 3, "patience": 3, "batch_size": 32, "max_tokens": 256, "learning_rate": 5e-5}
    | {"warmup": 0.1, "layer_decay": 0.9}
    | {"penalty": ("none", "l2", "ewc"), "penalty_strength": 0.01},
    checkpoints=["encoder"],
    check=_check_finetune,
    fits=True,
    needs_dev=True,
    per_block=False,
)


def _encoder(name: str, module: str, settings: Settings, **traits: Any) -> None:
    traits = {"seeded": False, "zero_shot": True, "learns_from": ()} | traits
    function = f"{module}.{name}"
    _register(name, function, settings, checkpoints=["encoder"], check=_check_encoder, **traits)


_SENTENCES = {"encoder": SENTENCE_ENCODER, "class_weights": False}
_encoder("nli", "encoders", {"encoder": "facebook/bart-large-mnli"})
_encoder("masked_lm", "encoders", {"encoder": "FacebookAI/roberta-base"})
_encoder(
    "embedding",
    "sentences",
    _SENTENCES | {"c": 100.0},
    learns_from=[SHOTS, ALL_IF_ASKED],
    fits=True,
)
_encoder(
    "setfit",
    "sentences",
    _SENTENCES | {"c": 1.0, "pairs": 20, "batch_size": 16, "learning_rate": 2e-5, "warmup": 0.1},
    learns_from=[SHOTS],
    fits=True,
    zero_shot=False,
    seeded=True,
    per_block=False,
)
