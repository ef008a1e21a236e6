"""Under `--model hf`, our tasks score a checkpoint's own weights, or stop and name the fault."""

import json
from pathlib import Path

import peft
import pytest
import torch
import transformers
from lm_eval.models.huggingface import HFLM
from safetensors.torch import load_file, save_file
from support.command import lm_eval
from support.families import LLAMA, PACKED, SMALL, T5
from support.harness import simple_evaluate
from support.models import plain_logprob, random_model, tokenizer

from textclf_tasks import TextclfError, evaluate, sweep
from textclf_tasks.backends.local.model import PackedHFLM
from textclf_tasks.lab.systems.language_models import loading

SEQ2SEQ, CAUSAL = transformers.AutoModelForSeq2SeqLM, transformers.AutoModelForCausalLM
LIMIT = "--limit=3"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(model, kind="bytes"):
    model.save_pretrained("model")
    tokenizer(kind).save_pretrained("model")
    return "pretrained=model"


def with_its_own_head(family, **settings):
    """Saves a model whose config says that the head is tied, and returns transformers' reading."""
    auto = SEQ2SEQ if family == "t5" else CAUSAL
    settings |= T5 | {"decoder_start_token_id": 2} if family == "t5" else LLAMA
    model = random_model(family, auto, tie_word_embeddings=True, **settings)
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    saved(model, "ended" if family == "t5" else "bytes")
    return auto.from_pretrained("model")


def assert_scores_are_those_of(model, output):
    def score(context, label):
        if model.config.is_encoder_decoder:
            encode = tokenizer("ended").encode
            return plain_logprob(model, encode(context), encode(label)[:-1])
        before, whole = tokenizer().encode(context), tokenizer().encode(context + label)
        return plain_logprob(model, before, whole[len(before) :])

    expected = [score(*request) for item in output.requests() for request in item]
    assert output.column("scores").ravel() == pytest.approx(expected, abs=1e-3)


def rewrite(path, change):
    save_file(change(load_file(path)), path, metadata={"format": "pt"})


def add_adapter(model, targets, **settings):
    config = peft.LoraConfig(target_modules=targets, init_lora_weights=False, **settings)
    adapted = peft.get_peft_model(model, config).eval()
    adapted.save_pretrained("adapter")
    return adapted


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_a_head_of_its_own_under_a_tied_config_is_restored(family):
    model = with_its_own_head(family)
    assert_scores_are_those_of(model, lm_eval("pretrained=model", LIMIT))


@pytest.mark.parametrize("backend", ["hf", "textclf_hf"])
@pytest.mark.parametrize("vocabulary", [600, 640], ids=["as it is", "resized, as flan-t5 is"])
def test_that_head_is_restored_under_an_adapter(backend, vocabulary):
    model = add_adapter(with_its_own_head("t5", vocab_size=vocabulary), ["q"])
    head = model.get_output_embeddings()
    head.weight.data = head.weight.data[:600]  # `hf` drops the rows that no token has.
    output = lm_eval("pretrained=model,peft=adapter", LIMIT, model=backend)
    assert_scores_are_those_of(model, output)


def test_a_tied_head_stays_tied_when_an_adapter_brings_more_tokens():
    model = random_model("llama", tie_word_embeddings=True, vocab_size=590, **LLAMA)
    saved(model)
    model.resize_token_embeddings(600)
    model.get_input_embeddings().weight.data.normal_(std=0.2)
    model = add_adapter(model, ["q_proj"])
    model.save_pretrained("adapter", save_embedding_layers=True)
    assert_scores_are_those_of(model, lm_eval("pretrained=model,peft=adapter", LIMIT))


def test_an_adapter_that_writes_a_head_and_embeddings_that_hf_has_tied_stops_the_run():
    model = with_its_own_head("llama", vocab_size=640)
    for part in (model.lm_head, model.get_input_embeddings()):
        part.weight.data = part.weight.data[:600]
    add_adapter(model, ["q_proj"]).save_pretrained("adapter", save_embedding_layers=True)
    with pytest.raises(TextclfError, match="Merge the adapter"):
        lm_eval("pretrained=model,peft=adapter", LIMIT)


def test_a_loaded_model_is_scored_by_its_own_head_and_hf_keeps_the_tied_one():
    model = with_its_own_head("llama")
    head = model.lm_head.weight
    (expected,) = evaluate(model, tokenizer(), tasks="textclf_demo", limit=3).runs
    assert model.lm_head.weight is head
    samples = simple_evaluate(HFLM(model, tokenizer=tokenizer()), limit=3)["samples"]
    assert [each["score"]["scores"] for each in samples["textclf_demo"]] == expected.scores.tolist()
    assert model.lm_head.weight is model.get_input_embeddings().weight


def test_a_head_that_cannot_be_restored_stops_the_run():
    class Subclass(HFLM):
        pass

    model = with_its_own_head("llama")
    model.tie_weights()  # as `hf` does, with our hook off
    for lm in (Subclass("model", device="cpu"), HFLM(model, tokenizer=tokenizer())):
        with pytest.raises(TextclfError, match=r"its own lm_head\.weight, which was overwritten"):
            simple_evaluate(lm, limit=1)


@pytest.mark.parametrize("backend", ["hf", "textclf_hf"])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda all: {f"_orig_mod.{k}": v for k, v in all.items()}, "It has _orig_mod.lm_head"),
        (lambda all: {k: v for k, v in all.items() if "1.mlp.up" not in k}, "1.mlp.up_proj.weight"),
        (
            lambda all: all | {"model.norm.lora_A.weight": torch.ones(2)},
            "lora_A.weight, which stay",
        ),
    ],
)
def test_weights_that_stay_random_or_unused_stop_the_run(backend, change, named):
    arguments = saved(random_model("llama", **LLAMA))
    rewrite("model/model.safetensors", change)
    with pytest.raises(TextclfError, match=named):
        lm_eval(arguments, LIMIT, model=backend)
    (result,) = sweep(model=backend, model_args=arguments, tasks="textclf_demo", limit=3)
    assert named in result.error and not result.path.exists()


def test_weights_of_another_shape_stop_the_run():
    arguments = saved(random_model("llama", **LLAMA))
    rewrite("model/model.safetensors", lambda all: all | {"model.norm.weight": torch.ones(3)})
    with pytest.raises(TextclfError, match=r"model\.norm\.weight, so those weights are random"):
        lm_eval(f"{arguments},ignore_mismatched_sizes=True", LIMIT)


@pytest.mark.filterwarnings("ignore:.*adapter keys")
@pytest.mark.parametrize("fault", ["wrapped", "fewer targets", "more targets"])
def test_an_adapter_that_does_not_fit_stops_the_run(fault):
    model = random_model("llama", **LLAMA)
    arguments = saved(model)
    add_adapter(model, ["q_proj", "v_proj"])
    config = Path("adapter/adapter_config.json")
    if fault == "wrapped":
        wrap = lambda key: key.replace(".layers", ".module.layers")  # noqa: E731
        rewrite("adapter/adapter_model.safetensors", lambda all: {wrap(k): all[k] for k in all})
    else:
        targets = ["q_proj"] if fault == "fewer targets" else ["q_proj", "k_proj", "v_proj"]
        config.write_text(json.dumps(json.loads(config.read_text()) | {"target_modules": targets}))
    ending = "are not in its file" if fault == "more targets" else "stay unused"
    with pytest.raises(TextclfError, match=f"adapter does not fit it: .*_proj.lora_A.* {ending}"):
        lm_eval(f"{arguments},peft=adapter", LIMIT)


@pytest.mark.filterwarnings("ignore:.*adapter keys")
def test_a_value_head_stops_nothing():
    model = random_model("llama", **LLAMA)
    arguments, adapted = saved(model), add_adapter(model, ["q_proj"])
    extra = {f"{start}v_head.summary.weight": torch.ones(2) for start in ("", "base_model.model.")}
    for path in ("model/model.safetensors", "adapter/adapter_model.safetensors"):
        rewrite(path, lambda all: all | extra)
    assert_scores_are_those_of(adapted, lm_eval(f"{arguments},peft=adapter", LIMIT))


def test_a_missing_vision_tower_stops_nothing():
    model = random_model("gemma3", **dict(PACKED)["gemma3"])
    arguments = saved(model)
    rewrite("model/model.safetensors", lambda all: {k: all[k] for k in all if "vision" not in k})
    assert_scores_are_those_of(model, lm_eval(arguments, LIMIT))
    rewrite("model/model.safetensors", lambda all: {k: all[k] for k in all if "up_proj" not in k})
    with pytest.raises(TextclfError, match="up_proj"):
        lm_eval(arguments, LIMIT)


@pytest.mark.parametrize(
    ("family", "auto", "kind"),
    [
        ("gpt2", transformers.AutoModelForSequenceClassification, "a classifier"),
        ("bert", transformers.AutoModelForMaskedLM, "an encoder"),
        ("bert", transformers.AutoModel, "an encoder"),
    ],
)
def test_a_model_that_is_no_language_model_is_refused(tmp_path, monkeypatch, family, auto, kind):
    folder = tmp_path / "other"
    random_model(family, auto, **SMALL).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    monkeypatch.setattr(loading, "load_model", None)
    attempts = (
        lambda: sweep(model_args=f"pretrained={folder}", tasks="textclf_demo", output=tmp_path),
        lambda: PackedHFLM(str(folder), device="cpu"),
        lambda: simple_evaluate(HFLM(str(folder), device="cpu"), limit=1),
    )
    for attempt in attempts:
        with pytest.raises(TextclfError, match=f"other is {kind}"):
            attempt()
