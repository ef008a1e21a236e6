import copy

import numpy as np
import peft
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from support.harness import simple_evaluate
from support.models import plain_logprob, random_model, tokenizer

from textclf_tasks import PromptPlan, load_task
from textclf_tasks.harness.backend import block_attention, families, packs
from textclf_tasks.harness.backend.encoding import encode_pairs
from textclf_tasks.harness.backend.model import PackedHFLM

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA = SMALL | {"intermediate_size": 48, "num_key_value_heads": 2}
WINDOWED = LLAMA | {"sliding_window": 12, "head_dim": 8}
MIXED = WINDOWED | {"layer_types": ["sliding_attention", "full_attention"]}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
PACKED = [
    ("gpt2", SMALL),
    ("llama", LLAMA),
    ("qwen2", LLAMA),
    ("qwen2", MIXED | {"use_sliding_window": True}),
    ("qwen3", LLAMA | {"head_dim": 8}),
    ("gpt_neox", SMALL | {"intermediate_size": 48}),
    ("opt", SMALL | {"ffn_dim": 48, "word_embed_proj_dim": 32}),
    ("falcon", SMALL),
    ("falcon", SMALL | {"new_decoder_architecture": True, "num_kv_heads": 2}),
    ("phi3", LLAMA),
    ("phi3", LLAMA | {"sliding_window": 12}),
    ("mixtral", WINDOWED | {"num_local_experts": 4}),
    ("mistral", WINDOWED),
    ("gemma2", MIXED | {"final_logit_softcapping": 2.0}),
    ("gemma3_text", MIXED),
    ("cohere", LLAMA | {"logit_scale": 0.5}),
    ("granite", LLAMA | {"logits_scaling": 2.0}),
]
GPT_NEO = SMALL | {"attention_types": [[["global", "local"], 1]], "window_size": 12}
PLAIN = [
    ("gpt_neo", GPT_NEO),
    ("mpt", SMALL),
    ("lfm2", LLAMA | {"layer_types": ["conv", "full_attention"]}),
    (
        "jamba",
        LLAMA
        | {
            "attn_layer_period": 2,
            "attn_layer_offset": 1,
            "use_mamba_kernels": False,
            "num_experts": 2,
        },
    ),
    ("phi3", LLAMA | {"rope_parameters": LONGROPE, "original_max_position_embeddings": 32}),
    ("bloom", SMALL),
    ("falcon", SMALL | {"alibi": True}),
    ("mamba", {"hidden_size": 16, "num_hidden_layers": 1, "state_size": 4}),
]
PLAN = PromptPlan(load_task("textclf_demo"), shots=2)
PAIRS = [tuple(request) for item in PLAN.items[:5] for request in PLAN.requests(item)]


@pytest.fixture(autouse=True, scope="module")
def several_blocks_in_a_pack():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(block_attention, "BLOCK", 20)
        yield


def requests(pairs):
    return [
        Instance("loglikelihood", {}, pair, 0, ("task", index // 4, 1))
        for index, pair in enumerate(pairs)
    ]


def backends(model, kind="bytes", token_budget=48, **settings):
    settings = {"tokenizer": tokenizer(kind), "max_length": 512, "backend": "causal"} | settings
    model = model.to(DEVICE)
    return PackedHFLM(model, token_budget=token_budget, **settings), HFLM(model, **settings)


def assert_agree(fast, plain, pairs=PAIRS, packed=True, tolerance=1e-3):
    before = fast.packed_tokens
    ours, theirs = (np.array(lm.loglikelihood(requests(pairs), True)) for lm in (fast, plain))
    assert (fast.packed_tokens > before, fast.plain_reason is None) == (packed, packed)
    np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=1e-6)
    return ours


def test_every_family_on_the_fast_path_is_tested_here():
    assert {family for family, _ in PACKED} == families.PROVEN


@pytest.mark.parametrize(("family", "settings"), PACKED, ids=[family for family, _ in PACKED])
def test_proven_families_are_packed_and_equal_hf(family, settings):
    assert_agree(*backends(random_model(family, **settings)))


@pytest.mark.parametrize(("family", "settings"), PLAIN, ids=[family for family, _ in PLAIN])
def test_other_families_take_the_plain_path_and_say_so(family, settings, caplog):
    assert_agree(*backends(random_model(family, **settings)), PAIRS[:6], packed=False)
    assert caplog.text.count("takes hf's path") == 1


@pytest.mark.parametrize("packed", [True, False], ids=["lora", "prompt_tuning"])
def test_adapters(packed):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    if packed:
        config = peft.LoraConfig(
            task_type="CAUSAL_LM", target_modules=["q_proj", "lm_head"], init_lora_weights=False
        )
    assert_agree(
        *backends(peft.get_peft_model(random_model("llama", **LLAMA), config)), packed=packed
    )


pieces = st.sampled_from(
    ["The", " soup", "Topic:", " food", "\n", "\n\n", " ", "...", ",", "?!", "é", "<s>", "ing",
     " The coach benched his captain after a third straight defeat.", "a" * 50, " " * 45]
)  # fmt: skip
texts = st.lists(pieces, max_size=6).map("".join)
request_sets = st.builds(
    lambda prefixes, rests: [
        (prefixes[n % len(prefixes)] + a, b) for n, (a, b) in enumerate(rests)
    ],
    st.lists(texts, min_size=1, max_size=3),
    st.lists(st.tuples(texts, texts.map(lambda text: text[:12] + " x")), min_size=1, max_size=10),
)


@pytest.fixture(scope="module")
def llama():
    return random_model("llama", **LLAMA)


@given(request_sets, st.sampled_from(["bytes", "pieces", "ended"]), st.sampled_from([None, False]))
def test_token_boundaries_are_those_of_hf(llama, pairs, kind, add_bos_token):
    _, plain = backends(llama, kind, add_bos_token=add_bos_token)
    plain._loglikelihood_tokens = lambda encoded, **_: [tuple(each[1:]) for each in encoded]
    ours = [(context.tolist(), ending) for context, ending in encode_pairs(plain, pairs)]
    assert ours == plain.loglikelihood(requests(pairs), True)


@given(request_sets, st.sampled_from(["bytes", "pieces"]), st.integers(3, 80), st.integers(70, 120))
def test_any_set_of_requests_equals_hf(llama, pairs, kind, budget, max_length):
    fast, plain = backends(llama, kind, budget, max_length=max_length)
    encoded = encode_pairs(plain, pairs)
    scorable = [
        pair
        for pair, (context, ending) in zip(pairs, encoded, strict=True)
        if len(context) and 0 < len(ending) <= max_length
    ]
    assert_agree(fast, plain, [*scorable, ("", "<s>The")])


def test_is_greedy_is_true_for_what_the_model_would_write(llama):
    fast, plain = backends(llama)
    words = [tokenizer().decode(token) for token in range(3, len(tokenizer()))]
    answers = assert_agree(fast, plain, [(start, w) for start in ("1", "7", "Q") for w in words])
    assert 1 <= answers[:, 1].sum() < 20


def test_each_distinct_token_is_computed_once(llama):
    fast, plain = backends(llama)
    inputs = [sum(plain._encode_pair(*pair), [])[:-1] for pair in PAIRS]  # noqa: RUF017
    prefixes = {tuple(tokens[: n + 1]) for tokens in inputs for n in range(len(tokens))}
    fast.loglikelihood(requests(PAIRS))
    fed = []
    with llama.model.embed_tokens.register_forward_hook(
        lambda _, ids, __: fed.append(ids[0].numel())
    ):
        fast.loglikelihood(requests(PAIRS))
    assert sum(fed) == len(prefixes)
    assert max(fed) <= fast.token_budget


def test_the_self_check_catches_a_family_that_packs_wrongly(monkeypatch, caplog):
    monkeypatch.setattr(families, "PROVEN", {"gpt_neo"})
    fast, plain = backends(random_model("gpt_neo", **GPT_NEO), token_budget=256)
    assert fast.plain_reason is None
    assert_agree(fast, plain, packed=False)
    assert "nats from a plain forward pass" in caplog.text


def test_the_budget_shrinks_when_memory_runs_out(llama, monkeypatch):
    update = packs.PathCache.update

    def short_of_memory(cache, keys, values, layer, *args, **kwargs):
        if layer == 1 and keys.shape[2] > 20 and cache.get_seq_length():
            raise torch.OutOfMemoryError("CUDA out of memory")
        return update(cache, keys, values, layer)

    monkeypatch.setattr(packs.PathCache, "update", short_of_memory)
    fast, plain = backends(llama, token_budget=64)
    assert_agree(fast, plain)
    assert fast.token_budget == 16


def test_cut_prompts_equal_hf_and_are_counted(llama, caplog):
    fast, plain = backends(llama, max_length=40)
    assert_agree(fast, plain, PAIRS[:4] + [("Hi", " there")] * 12)
    assert fast.get_model_info()["textclf_prompts_cut"] == {"task": 0.25}
    assert "1 of 4 prompts were cut" in caplog.text


def test_half_and_mixed_precision_stay_close_to_hf(llama):
    assert_agree(*backends(copy.deepcopy(llama).bfloat16()), tolerance=0.3)
    mixed = assert_agree(*backends(llama, mixed_precision_dtype="bfloat16"), tolerance=0.3)
    assert np.abs(mixed - assert_agree(*backends(llama))).max() > 1e-3


@pytest.mark.parametrize("batch_size", [1, 6])
def test_an_untied_head_survives_loading_as_in_flan_t5(tmp_path, batch_size):
    auto = transformers.AutoModelForSeq2SeqLM
    model = random_model("t5", auto, decoder_start_token_id=2, tie_word_embeddings=False, **T5)
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    model.save_pretrained(tmp_path)
    tokenizer("ended").save_pretrained(tmp_path)
    fast = PackedHFLM(str(tmp_path), device=DEVICE, batch_size=batch_size)
    encode = tokenizer("ended").encode
    expected = [plain_logprob(model, encode(text), encode(word)[:-1]) for text, word in PAIRS]
    assert [score for score, _ in fast.loglikelihood(requests(PAIRS))] == pytest.approx(
        expected, abs=1e-3
    )
    assert "encoder-decoder" in fast.plain_reason


def test_use_cache_is_filled_and_read(llama, tmp_path):
    first, second = backends(llama)[0], backends(llama)[0]
    runs = [
        simple_evaluate(lm, limit=5, use_cache=str(tmp_path / "cache")) for lm in (first, second)
    ]
    assert runs[0]["results"] == runs[1]["results"]
    assert (first.packed_tokens > 0, second.packed_tokens) == (True, 0)
