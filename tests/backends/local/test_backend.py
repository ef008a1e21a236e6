import copy
from contextlib import contextmanager, nullcontext

import hypothesis
import numpy as np
import peft
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from lm_eval.api.instance import Instance
from support.families import FORKED, GPT_NEO, LLAMA, LONGROPE, MAMBA, PACKED, T5, UNSHARED, WINDOWED
from support.harness import signature, simple_evaluate
from support.models import plain_logprob, random_model, save_tiny_model, shared_start, tokenizer

from textclf_tasks import Options, PromptPlan, load_task
from textclf_tasks.backends.local import attention, families, forks, kernels, packs, sharing
from textclf_tasks.backends.local.encoding import encode_pairs
from textclf_tasks.backends.local.model import PackedHFLM, PlainHFLM
from textclf_tasks.backends.local.runner import InexactPath
from textclf_tasks.lm_eval_workarounds import TaskArguments
from textclf_tasks.prompting.framing import Framing

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PLAN = PromptPlan(load_task("textclf_demo"), shots=2)
PAIRS = [tuple(request) for item in PLAN.items[:5] for request in PLAN.requests(item)]


@pytest.fixture(autouse=True, scope="module")
def several_blocks_in_a_pack():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packs, "BLOCK", 20)
        patch.setattr(attention, "SHORTEST_RUN", 8)
        yield


def requests(pairs):
    return [
        Instance("loglikelihood", {}, pair, 0, ("task", index // 4, 1))
        for index, pair in enumerate(pairs)
    ]


def backends(model, kind="bytes", token_budget=48, **settings):
    settings = {"tokenizer": tokenizer(kind), "max_length": 512, "backend": "causal"} | settings
    model = model.to(DEVICE)
    return PackedHFLM(model, token_budget=token_budget, **settings), PlainHFLM(model, **settings)


def assert_agree(fast, plain, pairs=PAIRS, path="packed", tolerance=1e-3):
    ours, theirs = (np.array(lm.loglikelihood(requests(pairs), True)) for lm in (fast, plain))
    assert (fast.path, fast.sharing.failed) == (path, {}) or path is None
    np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=1e-6)
    return ours


def assert_equals_a_forward_pass(model, path):
    fast, plain = backends(model)
    scores = [score for score, _ in fast.loglikelihood(requests(PAIRS), True)]
    assert (fast.path, fast.sharing.failed) == (path, {})
    expected = [plain_logprob(model.cpu(), *plain._encode_pair(*pair)) for pair in PAIRS]
    np.testing.assert_allclose(scores, expected, atol=1e-3)


@contextmanager
def tokens_fed(model):
    fed = []
    embedding = model.get_input_embeddings()
    with embedding.register_forward_hook(lambda _, ids, __: fed.append(ids[0].numel())):
        yield fed


def test_every_family_on_the_fast_path_is_tested_here():
    assert {family for family, _ in PACKED} == families.PROVEN


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "settings", "path"),
    [
        pytest.param(*case, path, id=f"{case[0]}-{path}")
        for path, cases in {"packed": PACKED, "forked": FORKED, "unshared": UNSHARED}.items()
        for case in cases
    ],
)
def test_each_family_takes_its_path_and_equals_a_forward_pass(family, settings, path, caplog):
    assert_equals_a_forward_pass(random_model(family, **settings), path)
    assert caplog.text.count("cannot resume from a prefix") == (path == "unshared")


def test_past_the_length_where_longrope_switches_it_takes_hfs_path(caplog):
    settings = {"rope_parameters": LONGROPE, "original_max_position_embeddings": 32}
    assert_agree(*backends(random_model("phi3", **LLAMA, **settings)), PAIRS[:6], "plain")
    assert caplog.text.count("took the plain path") == 1


def test_an_unknown_family_that_cannot_be_called_our_way_takes_hfs_path(caplog):
    model = random_model("starcoder2", **WINDOWED)
    forward = model.forward
    model.forward = lambda tokens: forward(tokens)
    assert_agree(*backends(model), path=None)
    assert "took the plain path" in caplog.text


def test_attention_that_takes_no_mask_is_forked():
    from transformers.integrations.sdpa_attention import sdpa_attention_forward
    from transformers.masking_utils import sdpa_mask

    transformers.AttentionInterface.register("another", sdpa_attention_forward)
    transformers.AttentionMaskInterface.register("another", sdpa_mask)
    model = random_model("llama", **LLAMA)
    model.set_attn_implementation("another")
    assert_equals_a_forward_pass(model, "forked")


@pytest.mark.parametrize("packed", [True, False], ids=["lora", "prompt_tuning"])
def test_adapters(packed):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    if packed:
        config = peft.LoraConfig(
            task_type="CAUSAL_LM", target_modules=["q_proj", "lm_head"], init_lora_weights=False
        )
    model = peft.get_peft_model(random_model("llama", **LLAMA), config)
    assert_agree(*backends(model), path="packed" if packed else "plain")


pieces = st.sampled_from(
    ["The", " soup", "Topic:", " food", "\n", "\n\n", " ", "...", ",", "?!", "é", "<s>", "ing",
     " The coach benched his captain after a third straight defeat.", "a" * 50, " " * 45,
     " We took the night train, and slept until the border." * 4, "1234567" * 9, "\t", "日本語"]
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


@hypothesis.settings(max_examples=300)
@given(request_sets, st.sampled_from(["bytes", "pieces", "ended"]), st.sampled_from([None, False]))
def test_token_boundaries_are_those_of_hf(llama, pairs, kind, add_bos_token):
    _, plain = backends(llama, kind, add_bos_token=add_bos_token)
    ours = [(list(each.context), list(each.ending)) for each in encode_pairs(plain, pairs)]
    if kind == "ended":  # The reference appends no end token.
        _, plain = backends(llama, kind, add_bos_token=False)
    plain._loglikelihood_tokens = lambda encoded, **_: [tuple(each[1:]) for each in encoded]
    assert ours == plain.loglikelihood(requests(pairs), True)


@hypothesis.settings(max_examples=300)
@given(
    st.lists(texts.map("A{}".format), min_size=1, max_size=4),
    st.lists(pieces.map("{}x".format), min_size=1, max_size=3, unique=True),
    st.sampled_from(["bytes", "pieces"]),
)
def test_our_labels_are_scored_from_the_last_token_that_all_share(llama, contexts, labels, kind):
    _, plain = backends(llama, kind)
    for text in contexts:
        wholes = [plain.tok_encode(text + label) for label in labels]
        shared = shared_start([plain.tok_encode(text.rstrip()), *wholes])
        hypothesis.assume(shared)
        encoded = encode_pairs(plain, TaskArguments.of((text, label) for label in labels))
        assert [list(each.context) for each in encoded] == [shared] * len(labels)
        assert [list(each.context + each.ending) for each in encoded] == wholes


@pytest.mark.slow
@pytest.mark.parametrize("path", ["packed", "forked", "unshared"])
@given(request_sets, st.sampled_from(["bytes", "pieces"]), st.integers(3, 80), st.integers(70, 320))
def test_any_set_of_requests_equals_hf(llama, path, pairs, kind, budget, max_length):
    fast, plain = backends(llama, kind, budget, max_length=max_length)
    split = forks.unshared if path == "unshared" else forks.groups_of
    fast.sharing.choose = lambda _, trie: (
        families.ScoringPath(path),
        split(trie),
    )  # however little it saves
    scorable = [
        pair
        for pair, each in zip(pairs, encode_pairs(plain, pairs), strict=True)
        if each.context and 0 < len(each.ending) <= max_length
    ]
    assert_agree(fast, plain, [*scorable, ("", "<s>The")], path)


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("kind", ["bytes", "pieces"])
def test_shots_are_tokenised_once_for_all_the_items_of_each_seed(llama, monkeypatch, kind, chat):
    _, plain = backends(llama, kind)
    framing = Framing(plain.apply_chat_template if chat else None)
    plans = [PromptPlan(PLAN.task, shots=32, seed=seed, framing=framing) for seed in range(3)]
    pairs = [each for item in PLAN.items[:30] for plan in plans for each in plan.requests(item)]
    expected = [plain._encode_pair(*pair) for pair in pairs[::7]]
    read, encode = [], plain.tokenizer._encode_plus

    def counting(text, *arguments, **named):
        read.extend([text] if isinstance(text, str) else text)
        return encode(text, *arguments, **named)

    monkeypatch.setattr(plain.tokenizer, "_encode_plus", counting)
    encoded = encode_pairs(plain, pairs)
    assert [(list(each.context), list(each.ending)) for each in encoded[::7]] == expected
    assert sum(len(text) > 1000 for text in read) == 3


def test_is_greedy_is_true_for_what_the_model_would_write(llama):
    fast, plain = backends(llama)
    words = [tokenizer().decode(token) for token in range(3, len(tokenizer()))]
    answers = assert_agree(
        fast, plain, [(start, w) for start in ("1", "7", "Q") for w in words], None
    )
    assert 1 <= answers[:, 1].sum() < 20


def test_each_distinct_token_is_computed_once(llama):
    fast, plain = backends(llama)
    inputs = [sum(plain._encode_pair(*pair), [])[:-1] for pair in PAIRS]  # noqa: RUF017
    prefixes = {tuple(tokens[: n + 1]) for tokens in inputs for n in range(len(tokens))}
    fast.loglikelihood(requests(PAIRS))
    with tokens_fed(llama) as fed:
        fast.loglikelihood(requests(PAIRS))
    assert sum(fed) == len(prefixes)
    assert max(fed) <= fast.token_budget


@pytest.mark.parametrize("family", ["llama", "gptj"])
@pytest.mark.parametrize("items", [1, 2, 3])
def test_a_tiny_run_computes_no_more_tokens_than_hf(family, items):
    fast, plain = backends(random_model(family, **dict(PACKED + FORKED)[family]), token_budget=512)
    plan = PromptPlan(PLAN.task, Options.parse(PLAN.task, {"sampler": "per_item"}), 4)
    pairs = [(plan.requests(item)[0].context, " a") for item in plan.items[:items]]
    counts = []
    for lm in (fast, plain):
        with tokens_fed(lm.model) as fed:
            lm.loglikelihood(requests(pairs), True)
        counts.append((sum(fed), len(fed)))
    (ours, our_calls), (theirs, their_calls) = counts
    assert ours - theirs <= forks.CALL_COST * (their_calls - our_calls)


def test_the_self_check_catches_a_family_that_packs_wrongly(monkeypatch):
    monkeypatch.setattr(families, "PROVEN", {"gpt_neo"})
    monkeypatch.setattr(sharing, "is_proven", lambda _: False)
    fast, plain = backends(random_model("gpt_neo", **GPT_NEO), token_budget=256)
    assert_agree(fast, plain, path=None)
    assert (fast.path, "nats from a plain forward pass" in fast.sharing.failed["packed"]) == (
        "forked",
        True,
    )


@pytest.mark.parametrize(("family", "settings"), UNSHARED, ids=[name for name, _ in UNSHARED])
def test_a_family_that_forks_wrongly_is_right_even_if_nobody_listed_it(
    monkeypatch, family, settings
):
    monkeypatch.setattr(families, "NEVER_FORKED", set())
    assert_agree(*backends(random_model(family, **settings)), path=None)


@pytest.mark.parametrize("fault", [None, "leak", "no window", "lost prefix"])
def test_the_self_check_catches_a_wrong_mask_in_bfloat16(monkeypatch, fault):
    def causal(runner, visible, ends, size):
        hidden = torch.arange(len(visible)) > torch.arange(len(visible))[-size:, None]
        return torch.zeros(hidden.shape).masked_fill(hidden, -1e30).bfloat16().to(DEVICE)

    tree = packs.PackRunner._tree_mask

    def without_the_prefix(runner, visible, ends, size):
        mask = tree(runner, visible, ends, size).clone()
        mask[-sharing.READS :, : -sharing.READS] = -1e30
        return mask

    if fault == "no window":
        monkeypatch.setattr(packs, "spans_within", lambda *_: {None: None})
    elif fault:
        wrong = causal if fault == "leak" else without_the_prefix
        monkeypatch.setattr(packs.PackRunner, "_tree_mask", wrong)
    fast, _ = backends(random_model("mistral", **WINDOWED).bfloat16())
    fast.loglikelihood(requests(PAIRS))
    assert fast.path == ("forked" if fault else "packed")


@pytest.mark.parametrize("family", ["llama", "gptj", "mamba", "t5"])
def test_half_precision_makes_no_ties(family):
    auto = (
        transformers.AutoModelForSeq2SeqLM if family == "t5" else transformers.AutoModelForCausalLM
    )
    settings = dict(
        [*PACKED, *FORKED, ("mamba", MAMBA), ("t5", T5 | {"decoder_start_token_id": 2})]
    )
    model = random_model(family, auto, tie_word_embeddings=False, **settings[family])
    head = model.get_output_embeddings()
    head.weight.data = head.weight[:1] * 5 + head.weight / 100  # close logits
    fast, plain = backends(model.bfloat16(), backend="seq2seq" if family == "t5" else "causal")
    pairs = [(context, word) for context, _ in PAIRS[::4] for word in "abcd"]
    ours, theirs = (np.array(lm.loglikelihood(requests(pairs), True))[:, 0] for lm in (fast, plain))
    assert min(len(set(row)) for row in theirs.reshape(-1, 4)) < 4
    assert min(len(set(row)) for row in ours.reshape(-1, 4)) == 4
    assert "|head:float32" in signature(simple_evaluate(fast, limit=1))
    assert "head" not in signature(simple_evaluate(plain, limit=1))
    assert "forward" not in vars(head)


def test_the_host_reads_nothing_back_until_the_last_pack(llama, monkeypatch):
    # Only on a CPU is a pack's mask read, to plan its attention.
    monkeypatch.setattr(packs, "pack_attention", lambda *_: nullcontext())

    class Reads(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, _, args=(), kwargs=None):
            if func.__name__ in (
                "cpu",
                "numpy",
                "item",
                "tolist",
                "__bool__",
                "__int__",
                "nonzero",
            ):
                steps_before.append(len(fed))
            return func(*args, **kwargs or {})

    fast, _ = backends(llama)
    fast.loglikelihood(requests(PAIRS))
    steps_before = []
    with tokens_fed(llama) as fed, Reads():
        fast.loglikelihood(requests(PAIRS))
    assert set(steps_before) == {len(fed)} and len(fed) > 3


def test_scoring_labels_with_thinking_on_is_refused(llama):
    fast, _ = backends(llama, enable_thinking=True, think_end_token="</think>")
    with pytest.raises(ValueError, match="enable_thinking=True is not compatible"):
        fast.loglikelihood(requests(PAIRS))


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


def test_the_cut_prompts_of_another_task_equal_hf_and_are_counted(llama, caplog):
    fast, plain = backends(llama, max_length=40)
    assert_agree(fast, plain, PAIRS[:4] + [("Hi", " there")] * 12, None)
    assert "4 requests are cut" in caplog.text


def test_half_and_mixed_precision_stay_close_to_hf(llama):
    assert_agree(*backends(copy.deepcopy(llama).bfloat16()), tolerance=0.3)
    mixed = assert_agree(*backends(llama, mixed_precision_dtype="bfloat16"), tolerance=0.3)
    assert np.abs(mixed - assert_agree(*backends(llama))).max() > 1e-3


@pytest.mark.parametrize(("batch_size", "onednn"), [(1, False), (6, False), (6, True)])
def test_an_untied_head_survives_loading_as_in_flan_t5(tmp_path, monkeypatch, batch_size, onednn):
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: onednn)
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


@pytest.mark.parametrize("in_memory", [True, False])
def test_use_cache_is_filled_and_read_by_one_model_only(tmp_path, in_memory):
    def run(seed, backend=PackedHFLM, **settings):
        folder = save_tiny_model(tmp_path / "model", seed)
        model = transformers.AutoModelForCausalLM.from_pretrained(folder) if in_memory else folder
        lm = backend(model, tokenizer=tokenizer(), device=DEVICE, **settings)
        with tokens_fed(lm.model) as fed:
            results = simple_evaluate(lm, limit=5, use_cache=str(tmp_path / "cache"))
        return bool(fed), [each["score"]["scores"] for each in results["samples"]["textclf_demo"]]

    run(2, PlainHFLM)
    computed, first = run(0)
    assert computed and run(0) == (False, first)
    for computed, scores in (run(1), run(0, mixed_precision_dtype="bfloat16")):
        assert computed and scores != first


def test_the_check_allows_for_the_rounding_of_large_logits(llama):
    lm, (logits, noise) = backends(llama)[0], torch.randn(2, 6, 500, generator=torch.Generator())
    sharing._compare(lm, logits + 1000 + noise / 1000, logits + 1000)
    for offset, error in ((0, 0.001), (1000, 0.01)):
        with pytest.raises(InexactPath):
            sharing._compare(lm, logits + offset + error * noise, logits + offset)


@pytest.mark.parametrize("onednn", [False, True])
@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_long_prefix_gets_no_mask_and_the_scores_of_a_plain_pass(monkeypatch, family, onednn):
    masked, flash = [], attention._flash

    def noting(query, keys, values, attn_mask=None, **others):
        masked.append(0 if attn_mask is None else keys.shape[2])
        return flash(query, keys, values, attn_mask=attn_mask, **others)

    monkeypatch.setattr(attention, "_flash", noting)
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: onednn)
    task = load_task("textclf_demo")
    plan = PromptPlan(
        task, Options.parse(task, {"label_words": "shuffled", "items_per_block": 3}), 3
    )
    pairs = [tuple(request) for item in plan.items[:9] for request in plan.requests(item)]
    settings = dict(PACKED)[family] | {"max_position_embeddings": 2048}
    fast, plain = backends(random_model(family, **settings))
    fast.token_budget = 64
    found, expected = (np.array(lm.loglikelihood(requests(pairs)))[:, 0] for lm in (fast, plain))
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert (fast.path, len(fast.tok_encode(pairs[0][0])) > 4 * 64) == ("packed", True)
    # Only a block of queries that spans two prefixes gathers one of them.
    assert sum(keys > 2 * 64 for keys in masked) <= 3 * fast.config.num_hidden_layers
    assert not any("forward" in vars(layer) for layer in fast.model.modules())
    assert attention.ALL_ATTENTION_FUNCTIONS["sdpa"].__name__ == "sdpa_attention_forward"
