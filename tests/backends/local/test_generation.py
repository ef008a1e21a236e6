"""Written answers equal those of plain transformers, and of `hf`."""

import math

import peft
import pytest
import torch
import transformers
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from scipy import stats
from support.families import FORKED, LLAMA, LONGROPE, PACKED, T5, UNSHARED
from support.models import random_model, tokenizer

from textclf_tasks import Options, PromptPlan, load_task
from textclf_tasks.backends.local import attention, families, packs, writers
from textclf_tasks.backends.local.model import PackedHFLM
from textclf_tasks.lm_eval_workarounds import TaskArguments

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TASK = load_task("textclf_demo")
OPTIONS = {"mode": "generate", "template": "instruction", "items_per_block": 3}
PLAN = PromptPlan(TASK, Options.parse(TASK, OPTIONS), shots=2)
PROMPTS = [PLAN.requests(item)[0].context for item in PLAN.items[:9]] + ["A short one:"]
GREEDY = {"until": ["\n\n"], "max_gen_toks": 16}
PATHS = pytest.mark.parametrize("path", ["packed", "forked"], indirect=True)


@pytest.fixture(autouse=True)
def several_blocks_in_a_step(monkeypatch):
    monkeypatch.setattr(packs, "BLOCK", 20)
    monkeypatch.setattr(attention, "SHORTEST_RUN", 8)
    monkeypatch.setattr(writers, "ROWS_IN_A_BLOCK", 3)


@pytest.fixture(scope="module")
def llama():
    return random_model("llama", **LLAMA).to(DEVICE)


@pytest.fixture
def path(request, monkeypatch):
    monkeypatch.setattr(families, "sharing_paths", lambda *_: [families.ScoringPath(request.param)])
    return request.param


def backend(model, kind=PackedHFLM, tokens="bytes", **more):
    more = {"max_length": 512, "backend": "causal"} | more
    more = {"token_budget": 48} | more if kind is PackedHFLM else more
    return kind(model.to(DEVICE), tokenizer=tokenizer(tokens), **more)


def written(lm, prompts=PROMPTS, are_ours=False, **generation):
    given = [(text, GREEDY | generation) for text in prompts]
    pairs = enumerate(TaskArguments.of(given) if are_ours else given)
    requests = [Instance("generate_until", {}, pair, 0, ("task", n, 1)) for n, pair in pairs]
    return lm.generate_until(requests, disable_tqdm=True)


def by_transformers(model, text):
    prompt = torch.tensor([tokenizer().encode(text)], device=DEVICE)
    mask = torch.ones_like(prompt)
    tokens = model.generate(prompt, attention_mask=mask, max_new_tokens=16, do_sample=False)
    return tokens[0, prompt.shape[1] :].tolist()


def test_every_family_that_writes_our_way_is_tested_here():
    assert {family for family, _ in PACKED + FORKED} >= families.PROVEN | families.FORKED


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "config", "taken"),
    [
        pytest.param(*case, taken, id=f"{case[0]}-{taken}")
        for taken, cases in {"packed": PACKED, "forked": FORKED[:-1]}.items()
        for case in cases
    ],
)
def test_each_family_writes_what_transformers_writes(family, config, taken):
    """The prompts differ in length, and their prefixes outgrow each window, of 12 tokens."""
    model = random_model(family, **config).to(DEVICE)
    whole = [by_transformers(model, text) for text in PROMPTS]
    # Some rows stop early, and others do not.
    ends = min(
        (set(each[2:3]) for each in whole), key=lambda end: sum(bool(end & {*e}) for e in whole)
    )
    model.generation_config.eos_token_id = [1, *ends]
    stops = (next((n for n, t in enumerate(each, 1) if t in {1, *ends}), 16) for each in whole)
    expected = [each[:stop] for each, stop in zip(whole, stops, strict=True)]
    assert len(set(map(len, expected))) > 1
    lm = backend(model)
    assert written(lm, until=[]) == tokenizer().batch_decode(expected, skip_special_tokens=True)
    assert (lm.path, lm.sharing.failed) == (taken, {})


@pytest.mark.parametrize(
    ("family", "config", "generation"),
    [
        (*FORKED[-1], {}),
        (*UNSHARED[1], {}),
        ("phi3", LLAMA | {"rope_parameters": LONGROPE, "original_max_position_embeddings": 32}, {}),
        ("llama", LLAMA, {"num_beams": 2}),
        ("llama", LLAMA, {"min_new_tokens": 3}),
        ("llama", LLAMA, {"no_repeat_ngram_size": 2}),
        ("llama", LLAMA, {"max_length": 200}),
    ],
)
def test_what_is_not_proven_takes_hfs_path_and_says_so(family, config, generation, caplog):
    model, generation = random_model(family, **config), {"max_gen_toks": 3} | generation
    lm, plain = backend(model), backend(model, HFLM)
    assert written(lm, PROMPTS[:2], **generation) == written(plain, PROMPTS[:2], **generation)
    ours = written(lm, PROMPTS[:2], are_ours=True, **generation)
    assert ours == written(plain, PROMPTS[:2], **generation)
    assert (lm.path, caplog.text.count("took the plain path")) == ("plain", 1)


pieces = st.sampled_from(["The", " soup", "Topic:", "\n", " ", "é", "<s>", PROMPTS[0], " was" * 30])


@PATHS
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    prompts=st.lists(st.lists(pieces, max_size=4).map("A b ".join), min_size=1, max_size=7),
    kind=st.sampled_from(["bytes", "pieces"]),
    budget=st.sampled_from([1, 7, 512]),
    max_length=st.sampled_from([24, 512]),
    generation=st.fixed_dictionaries(
        {"until": st.sampled_from([["e"], ["he", "in"], []]), "max_gen_toks": st.integers(1, 8)},
        optional={"repetition_penalty": st.just(1.5)},
    ),
)
def test_any_requests_equal_hf(llama, path, prompts, kind, budget, max_length, generation):
    prompts = [f"Say {text}" for text in prompts]
    lm = backend(llama, tokens=kind, token_budget=budget, max_length=max_length)
    plain = backend(llama, HFLM, kind, max_length=max_length)
    assert written(lm, prompts, **generation) == written(plain, prompts, **generation)
    assert lm.path == path


def test_chats_adapters_reasoning_and_the_models_own_settings_equal_hf():
    lora = peft.LoraConfig(
        task_type="CAUSAL_LM", target_modules=["q_proj"], init_lora_weights=False
    )
    model = random_model("llama", **LLAMA).to(DEVICE)
    model.generation_config.update(repetition_penalty=1.3, max_new_tokens=9)
    model, chats = (
        peft.get_peft_model(model, lora),
        [[{"role": "user", "content": p}] for p in PROMPTS],
    )
    prompts = list(map(backend(model).apply_chat_template, chats))
    for marker in ("e", by_transformers(model, prompts[0])[2]):
        lm, plain = (backend(model, k, "bytes", think_end_token=marker) for k in (PackedHFLM, HFLM))
        assert (written(lm, prompts), lm.path) == (written(plain, prompts), "packed")


@PATHS
def test_a_sampled_answer_follows_from_the_seed_alone(llama, path):
    def sampled(seed, prompts=PROMPTS, **more):
        torch.manual_seed(seed)
        return written(backend(llama, **more), prompts, temperature=1.0)

    assert sampled(1) == sampled(1, token_budget=5) != sampled(2)
    assert sampled(1, PROMPTS[::-1][:4]) == sampled(1)[::-1][:4]


def test_samples_have_the_models_distribution(llama):
    torch.manual_seed(0)
    lm, generation = backend(llama, token_budget=512), {"temperature": 2.0, "top_k": 4}
    answers = written(lm, ["The soup"] * 2000, max_gen_toks=1, until=[], **generation)
    with torch.no_grad():
        top = llama(torch.tensor([lm.tok_encode("The soup")], device=DEVICE)).logits[0, -1].topk(4)
    expected = {}
    for token, share in zip(top.indices, (top.values.double() / 2).softmax(0), strict=True):
        text = lm.tok_decode([token])
        expected[text] = expected.get(text, 0) + 2000 * float(share)
    assert stats.chisquare(list(map(answers.count, expected)), list(expected.values()))[1] > 0.01


@PATHS
def test_a_prefix_runs_once_and_finished_rows_leave(llama, path):
    lm, fed = backend(llama, token_budget=512), []
    prompts = [f"{PROMPTS[0]} {word} and so" for word in ("food", "I", "sports", "It", "x", "the")]
    written(lm, prompts)  # the self-check
    ends = [by_transformers(llama, prompts[0])[1]]
    embedding = llama.get_input_embeddings()
    with embedding.register_forward_hook(lambda _, ids, __: fed.append(ids[0].numel())):
        written(lm, prompts, until=[], eos_token_id=ends)
    answers = [by_transformers(llama, text) for text in prompts]
    steps = sum(each.index(ends[0]) if ends[0] in each else 15 for each in answers)
    shared = len(lm.tok_encode(PROMPTS[0]))
    own = sum(len(lm.tok_encode(text)) - shared for text in prompts)
    assert steps < 6 * 15 and sum(fed) <= shared + own + steps


def test_the_cache_stays_bounded_however_many_rows_there_are(llama, monkeypatch):
    sizes, build = [], packs.PathCache.__init__
    monkeypatch.setattr(packs.PathCache, "__init__", lambda s, n: sizes.append(n) or build(s, n))
    lm, prompts = backend(llama, token_budget=4), [f"{n} is a number:" for n in range(60)]
    assert written(lm, prompts, max_gen_toks=8) == written(
        backend(llama, HFLM), prompts, max_gen_toks=8
    )
    assert max(sizes) < 16 * 4 + 20


@PATHS
def test_the_budget_shrinks_when_memory_runs_out(llama, path):
    lm, calls = backend(llama), []
    expected = written(lm)

    def short_of_memory(*_):
        calls.append(1)
        if len(calls) in (2, 9):
            raise RuntimeError("CUDA out of memory")

    with llama.model.layers[1].register_forward_hook(short_of_memory):
        assert (written(lm), lm.token_budget) == (expected, 12)


def test_the_cut_prompts_of_another_task_are_counted(llama, caplog):
    lm = backend(llama, max_length=40)
    written(lm)
    assert "9 requests are cut" in caplog.text


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_a_batch_on_the_plain_path_writes_what_hf_writes_alone(family):
    if family == "t5":
        auto = transformers.AutoModelForSeq2SeqLM
        model, more = (
            random_model("t5", auto, decoder_start_token_id=2, **T5),
            {"backend": "seq2seq"},
        )
    else:
        model, more = random_model("llama", **LLAMA), {}
    settings = {"until": ["e"], "no_repeat_ngram_size": 2}
    ours = written(backend(model, batch_size=4, **more), are_ours=True, **settings)
    theirs = written(backend(model, HFLM, **more), **settings)
    finished = [each.reply.finish == "stop" for each in ours]
    assert any(finished)
    # `hf` lets a decoder write as many more tokens as the prompt has.
    assert all(
        b == a if done else b.startswith(a)
        for a, b, done in zip(ours, theirs, finished, strict=True)
    )


@PATHS
def test_one_prompts_overflow_touches_no_other_answer(path):
    model = random_model("llama", **LLAMA).to(DEVICE)
    prompts = [*PROMPTS[:4], PROMPTS[4].replace("Topic:", "~Topic:"), *PROMPTS[5:]]
    model.get_input_embeddings().weight.data[tokenizer().encode("~")] = torch.inf
    lm, plain = backend(model), backend(model, HFLM)
    assert written(lm, prompts) == written(plain, prompts)
    asked = [Instance("loglikelihood", {}, (text, " food"), 0) for text in prompts]
    ours, theirs = ([score for score, _ in each.loglikelihood(asked)] for each in (lm, plain))
    assert ours == pytest.approx(theirs, abs=1e-3, nan_ok=True) and sum(map(math.isnan, ours)) == 1
