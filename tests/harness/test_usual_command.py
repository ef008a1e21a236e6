"""`lm_eval --model hf` gives the right number for our tasks, and its own for any other."""

import copy
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch
from lm_eval.api.registry import model_registry
from lm_eval.models.huggingface import HFLM
from scipy import stats
from support.command import HEAD, arguments_for, lm_eval
from support.families import LLAMA
from support.harness import FakeLM, simple_evaluate
from support.models import plain_logprob, random_model, shared_start, tokenizer
from support.runs import save_as_of_0_3
from support.servers import serve

from textclf_tasks import Options, PromptPlan, TextclfError, load_task, read_run, sweep
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.naming import system_names
from textclf_tasks.lab.runs.record import write_run
from textclf_tasks.lab.systems.language_models import loading
from textclf_tasks.prompting.replies import Reason

PLAN = PromptPlan(load_task("textclf_demo"))
LIMIT, HERE = "--limit=12", "--include_path=tasks"


class Subclass(HFLM):
    """Like `steered`, or any other backend that tokenises as lm-eval does."""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tasks").mkdir()
    if "subclass" not in model_registry:
        model_registry.register("subclass", target=Subclass)


@pytest.fixture
def llama():
    return random_model("llama", **LLAMA)


def saved(model, tokens=None, name="model"):
    model.save_pretrained(name)
    (tokens or tokenizer()).save_pretrained(name)
    return f"pretrained={name}"


def by_transformers(model, encode, requests):
    """The reference: each whole text's tokens, scored after those that the item's all share."""
    rows = []
    for item in requests:
        wholes = [encode(context + label) for context, label in item]
        shared = shared_start([encode(item[0][0].rstrip()), *wholes])
        rows.append([plain_logprob(model, shared, whole[len(shared) :]) for whole in wholes])
    return np.array(rows)


def write_task(name, body=""):
    Path(f"tasks/{name}.yaml").write_text(f"task: {name}\n{HEAD}extends: textclf_demo\n{body}")


def write_native_tasks():
    """Tasks of lm-eval's own kind, with the very prompts of the demo task."""
    rows = ({"prompt": PLAN.requests(item)[0].context, "gold": 0} for item in PLAN.items[:12])
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    common = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": "rows.jsonl"}}}
    common |= {"test_split": "test", "doc_to_text": "prompt", "doc_to_target": "gold"}
    chosen = {"output_type": "multiple_choice", "doc_to_choice": PLAN.task.labels.names}
    sampled = {"do_sample": True, "temperature": 1.0, "max_gen_toks": 4, "until": ["\n\n"]}
    written = {"output_type": "generate_until", "generation_kwargs": sampled}
    for name, config in (("chosen", chosen), ("written", written | {"doc_to_target": "prompt"})):
        Path(f"tasks/{name}.yaml").write_text(json.dumps(common | config | {"task": name}))


def test_our_scorer_answers_and_says_so_once(llama, caplog):
    write_task("twin")
    output = lm_eval(saved(llama), LIMIT, HERE, "--num_fewshot=2", tasks="textclf_demo,twin")
    expected = by_transformers(llama, tokenizer().encode, output.requests())
    assert output.column("scores") == pytest.approx(expected, abs=1e-3)
    assert output.results["config"]["textclf_path"] == "packed"
    assert caplog.text.count("The textclf scorer took the packed path") == 1


@pytest.mark.parametrize("model", ["hf_plain", "subclass"])
def test_the_switch_and_a_subclass_keep_hfs_code(llama, caplog, monkeypatch, model):
    monkeypatch.setattr("textclf_tasks.backends.local.model.PackedHFLM.loglikelihood", None)
    output = lm_eval(saved(llama), LIMIT, model=model)
    expected = by_transformers(llama, tokenizer().encode, output.requests())
    assert output.column("scores") == pytest.approx(expected, abs=1e-3)
    assert "answers by its own code" in caplog.text
    assert load_runs([output.folder])[0][0].model.backend == model


@pytest.mark.slow
def test_other_tasks_in_the_run_get_what_they_get_with_the_hook_off():
    """The model has all that we mend: its own head under a tied config, and half precision."""
    model = random_model("llama", tie_word_embeddings=True, **LLAMA).bfloat16()
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) / 5)
    arguments = saved(model)
    write_native_tasks()
    write_task("writes", "metadata: {mode: generate}")

    def command(tasks, **environment):
        flags = LIMIT, HERE, "--batch_size=5", "--use_cache=cache" + "".join(environment)
        output, given = arguments_for(arguments, *flags, tasks=tasks)
        program = Path(sys.executable).with_name("lm_eval")
        subprocess.run([program, *given], env=os.environ | environment, check=True)
        return output

    ours = command("textclf_demo,chosen,writes,written")
    theirs = command("chosen,written", TEXTCLF_NO_HOOK="1")
    for task in ("chosen", "written"):
        assert ours.samples(task) == theirs.samples(task)
    expected = by_transformers(model.float(), tokenizer().encode, ours.requests())
    of_hf = [
        [float(score) for score, _ in each["filtered_resps"]] for each in ours.samples("chosen")
    ]
    assert np.abs(ours.column("scores") - expected).max() < 0.2 < np.abs(of_hf - expected).max()


def test_use_cache_replays_our_own_scores_and_none_of_hfs(llama, monkeypatch):
    write_native_tasks()
    arguments, cache = saved(llama.bfloat16()), "--use_cache=cache"
    of_hf = lm_eval(arguments, LIMIT, cache, model="hf_plain").column("scores")
    fresh = lm_eval(arguments, LIMIT).column("scores")
    assert (lm_eval(arguments, LIMIT, cache).column("scores") == fresh).all()
    assert (fresh != of_hf).all()
    with monkeypatch.context() as patch:
        patch.setattr(type(llama), "forward", None)
        both = lm_eval(arguments, LIMIT, HERE, cache, tasks="textclf_demo,chosen")
    assert (both.column("scores") == fresh).all()
    native = [[float(score) for score, _ in s["filtered_resps"]] for s in both.samples("chosen")]
    assert (native == of_hf).all()
    other = saved(random_model("llama", seed=1, **LLAMA).bfloat16(), name="other")
    assert (lm_eval(other, LIMIT, cache).column("scores") != fresh).all()


@pytest.mark.parametrize("mode", ["logprob", "generate"])
def test_hf_and_textclf_hf_share_a_row_and_stored_runs_of_hf_do_not(llama, mode):
    arguments, flags = saved(llama), (LIMIT, "--num_fewshot=1", "--gen_kwargs=max_gen_toks=2")
    lm_eval(arguments, *flags, "--seed=1", mode=mode)
    lm_eval(arguments, *flags, "--seed=2", mode=mode, model="textclf_hf")
    earlier = next(lm_eval(arguments, *flags, "--seed=3", mode=mode).folder.rglob("results*"))
    earlier.write_text(earlier.read_text().replace("has_our_scorer", "unknown"))
    settings = {"tasks": "textclf_demo", "limit": 12, "shots": 1, "seeds": [4], "mode": mode}
    (result,) = sweep(model="hf", model_args=arguments, gen_kwargs="max_gen_toks=2", **settings)
    run = read_run(result.path)
    save_as_of_0_3(
        replace(run, model=replace(run.model, backend="hf")), Path("runs/earlier.parquet")
    )
    runs, _ = load_runs([path for path in Path().iterdir() if path.name != "model"])
    assert len(system_names(runs)) == 2
    assert sorted((run.model.backend, run.signature.seed) for run in runs) == [
        *(("hf_plain", seed) for seed in (3, 4)),
        *(("textclf_hf", seed) for seed in (1, 2, 4)),
    ]


def test_half_precision_makes_no_ties_and_a_backend_that_makes_them_is_refused():
    model = random_model("llama", **LLAMA)
    model.lm_head.weight.data = model.lm_head.weight[:1] * 30 + model.lm_head.weight / 50
    arguments = saved(model.bfloat16())
    write_task(
        "t", f"templates: {{instruction: {{prompt: '{{text}}', before_label: '', words: {WORDS}}}}}"
    )
    run = lambda backend: lm_eval(arguments, HERE, tasks="t", model=backend)  # noqa: E731

    def ties(scores):
        return ((scores == scores.max(axis=1, keepdims=True)).sum(axis=1) > 1).mean()

    assert ties(run("hf").column("scores", "t")) == 0 < ties(run("hf_plain").column("scores", "t"))
    with pytest.raises(TextclfError, match=r"tie for the top label.*dtype=float32"):
        run("subclass")
    (result,) = sweep(model="subclass", model_args=arguments, tasks="tasks/t.yaml")
    assert "tie for the top label" in result.error


WORDS = "{food: a, sports: b, technology: c, travel: d}"
SPANNED = """templates:
  instruction:
    prompt: "{text}\\nPolarity:"
    before_label: ""
    words: {food: "-1", sports: "0", technology: "1", travel: "2"}
"""


def spanning_tokenizer():
    tokens = copy.deepcopy(tokenizer())
    tokens.add_tokens([":-", ":\n"])
    tokens.chat_template = (
        "{% for m in messages %}{{ m.role }}:\n{{ m.content }}</s>{% endfor %}"
        "{% if add_generation_prompt %}assistant:\n{% endif %}"
    )
    return tokens


@pytest.mark.parametrize("chat", [False, True])
def test_a_token_that_spans_the_join_is_scored(chat):
    model, tokens = random_model("llama", vocab_size=602, **LLAMA), spanning_tokenizer()
    write_task("t", SPANNED)
    flags = saved(model, tokens), LIMIT, HERE, *["--apply_chat_template"] * chat
    output = lm_eval(*flags, tasks="t")
    context, label = output.requests("t")[0][0]
    assert tokens.encode(context.rstrip())[-1] not in tokens.encode(context + label)[-4:]
    expected = by_transformers(model, tokens.encode, output.requests("t"))
    assert output.column("scores", "t") == pytest.approx(expected, abs=1e-3)
    lengths = [
        len(tokens.encode(context[-2:] + word)) - (not chat) for _, word in output.requests("t")[0]
    ]
    per_token = lm_eval(*flags, tasks="t", scoring="per_token").column("scores", "t")
    assert per_token == pytest.approx(expected / lengths, abs=1e-3)
    with pytest.raises(TextclfError, match="a token spans the prompt's end"):
        lm_eval(*flags, tasks="t", model="subclass")


def test_an_end_token_that_the_tokenizer_appends_is_left_out(llama):
    arguments, ended = saved(llama, tokenizer("ended")), tokenizer("ended")
    output = lm_eval(arguments, LIMIT, "--num_fewshot=4")
    expected = by_transformers(llama, lambda text: ended.encode(text)[:-1], output.requests())
    assert output.column("scores") == pytest.approx(expected, abs=1e-3)
    for settings in ("", ",no_repeat_ngram_size=200"):  # on the packed path, and the plain one
        output = lm_eval(
            arguments, LIMIT, f"--gen_kwargs=max_gen_toks=3{settings}", mode="generate"
        )
        for sample, ((prompt, _),) in zip(output.samples(), output.requests(), strict=True):
            tokens = torch.tensor([ended.encode(prompt)[:-1]])
            written = llama.generate(tokens, max_new_tokens=3)[0, tokens.shape[1] :]
            text = ended.decode(written, skip_special_tokens=True)
            assert sample["filtered_resps"] == [text.partition("\n\n")[0]]
    with pytest.raises(TextclfError, match="the tokenizer appends an end token"):
        lm_eval(arguments, LIMIT, model="subclass")


def test_labels_that_are_the_same_tokens_are_refused(llama):
    write_task("t", "templates: {instruction: {prompt: '{text}', words: {food: 食, sports: 走}}}")
    with pytest.raises(TextclfError, match="'食' and '走' are the same tokens"):
        lm_eval(saved(llama, tokenizer("pieces")), LIMIT, HERE, tasks="t")


def reciting(words):
    """Saves a model that follows a colon with these words, a token each, and then ends."""
    tokens = copy.deepcopy(tokenizer())
    tokens.add_tokens([word for word in words if len(tokens.encode(word)) > 1])
    size = len(tokens)
    settings = LLAMA | {"hidden_size": 640, "num_hidden_layers": 1, "vocab_size": size}
    model = random_model("llama", **settings).requires_grad_(False)
    for weight in model.model.layers.parameters():
        weight.zero_()
    model.get_input_embeddings().weight.copy_(torch.eye(size, 640))
    chain = [*(tokens.encode(word)[0] for word in (":", *words)), tokens.eos_token_id]
    model.lm_head.weight.zero_()[chain[1:], chain[:-1]] = 1
    return saved(model, tokens), tokens


@pytest.mark.parametrize(
    ("model", "settings", "as_number"),
    [("hf", "", False), ("hf", ",num_beams=2", True), ("subclass", "", False)],
)
def test_an_answer_that_the_limit_cuts_after_its_reasoning_is_invalid(model, settings, as_number):
    words = [*(f" hm{n}m" for n in range(9)), "</think>", " Surely", " food", "."]
    arguments, tokens = reciting(words)
    arguments += f",think_end_token={tokens.encode('</think>')[0] if as_number else '</think>'}"

    def reasons(limit):
        flags = "--limit=2", f"--gen_kwargs=max_gen_toks={limit}{settings}", "--use_cache=cache"
        return set(lm_eval(arguments, *flags, model=model, mode="generate").column("invalid"))

    assert (reasons(12), reasons(12), reasons(32)) == ({Reason.CUT_OFF}, {Reason.CUT_OFF}, {0})


@pytest.mark.parametrize(
    ("mode", "settings"),
    [("logprob", ""), ("generate", ""), ("generate", ",temperature=1,min_new_tokens=1")],
)
def test_a_prompt_that_overflows_stops_the_run_and_is_named(llama, mode, settings):
    plan = PromptPlan(PLAN.task, Options.parse(PLAN.task, {"mode": mode}))
    tokens = [set(tokenizer().encode(plan.requests(item)[0].context)) for item in plan.items[:12]]
    rare = min(tokens[7].difference(*tokens[:7], *tokens[8:]))
    llama.get_input_embeddings().weight.data[rare] = torch.inf
    arguments, generation = saved(llama), f"max_gen_toks=1{settings}"
    said = f"item {PLAN.items[7].id} of textclf_demo are not numbers"
    with pytest.raises(TextclfError, match=said):
        lm_eval(arguments, LIMIT, f"--gen_kwargs={generation}", "--batch_size=4", mode=mode)
    given = {"gen_kwargs": generation} if mode == "generate" else {}
    (result,) = sweep(model_args=arguments, tasks="textclf_demo", limit=12, mode=mode, **given)
    assert said in result.error and not result.path.exists()


@pytest.mark.parametrize(
    ("metadata", "said"),
    [
        ({"splits": "dev"}, "did you mean 'split'"),
        ({"num_fewshot": 4}, "use --num_fewshot"),
        ({"seed": 7}, "use --seed"),
    ],
)
def test_metadata_that_would_be_ignored_stops_the_run(metadata, said):
    with pytest.raises(TextclfError, match=said):
        lm_eval("", LIMIT, model="dummy", **metadata)


def test_a_backends_own_arguments_are_no_near_misses(caplog):
    arguments = "model=m,seed=7,encoding=x,max_workers=2,templates=t,scoring_fn=f"
    assert "split:test" in lm_eval(arguments, LIMIT, "--num_fewshot=1", model="dummy").signature()
    assert "did you mean" not in caplog.text


@pytest.mark.parametrize("metric", ["acc", "macro_f1", "score", "auc_mu"])
@pytest.mark.parametrize("options", [{}, {"items_per_block": 6}])
def test_shared_items_count_once_in_any_group(metric, options):
    write_task("twin")
    Path("tasks/pair.yaml").write_text(
        f"group: pair\ntask: [twin, textclf_demo]\naggregate_metric_list: [{{metric: {metric}}}]\n"
    )
    lm = FakeLM()
    scores = simple_evaluate(lm, "pair", options, "tasks", num_fewshot=2)["results"]
    errors = [scores[name][f"{metric}_stderr,none"] for name in ("pair", "twin")]
    assert errors[0] == pytest.approx(errors[1])


def test_a_group_weighs_its_tasks_and_takes_other_tasks_as_independent(llama):
    write_native_tasks()
    write_task("twin")
    Path("tasks/all.yaml").write_text(
        "group: all\ntask: [twin, textclf_demo, chosen]\naggregate_metric_list: [{metric: acc}]\n"
    )
    output = lm_eval(saved(llama), HERE, tasks="all")
    ours, other = ([each["acc"] for each in output.samples(name)] for name in ("twin", "chosen"))
    parts = 2 * len(ours) * stats.sem(ours), len(other) * stats.sem(other)
    expected = np.hypot(*parts) / (2 * len(ours) + len(other))
    assert output.results["results"]["all"]["acc_stderr,none"] == pytest.approx(expected)


@pytest.mark.parametrize("backend", ["vllm", "sglang"])
def test_a_sweep_leaves_batching_to_a_backend_that_has_its_own(monkeypatch, backend):
    class Engine(FakeLM):
        sizes: ClassVar = []

        def __init__(self, batch_size, **_):
            super().__init__()
            self.sizes.append(batch_size)

    monkeypatch.setattr(loading, "get_model", lambda _: Engine)
    for number, given in enumerate([{}, {"batch_size": 4}]):
        sweep(model=backend, tasks="textclf_demo", limit=2, output=str(number), **given)
    assert Engine.sizes == ["auto", "4"]


def test_the_signature_says_whether_the_backend_adds_a_bos_token(llama):
    tokens, starts = copy.deepcopy(tokenizer()), set()
    tokens.add_bos_token = True
    arguments = saved(llama, tokens)

    def echo(_, body):
        tokens = body["prompt"][0]
        starts.add(tokens[0] == 0)
        scores = [-(token % 97) / 10 for token in (*tokens, 0)]
        logprobs = {"token_logprobs": scores, "top_logprobs": [{"a": 0}] * len(scores)}
        return 200, {"choices": [{"index": 0, "logprobs": logprobs}]}

    signed = lm_eval(arguments, "--limit=2").signature()
    assert signed.endswith("|bos:True")
    with serve(echo) as url:
        for adds in (False, True):
            starts.clear()
            served = f"model=model,base_url={url}/v1/completions" + ",add_bos_token=True" * adds
            signature = lm_eval(served, "--limit=2", model="local-completions").signature()
            assert (starts, signature == signed) == ({adds}, adds)
    for flags in (["--apply_chat_template"], []):  # The template, or nobody, writes the token.
        more = "" if flags else ",add_bos_token=False"
        assert "bos" not in lm_eval(arguments + more, "--limit=2", *flags).signature()


def test_a_stored_run_that_signed_no_bos_token_stays_good(llama, textclf):
    arguments = saved(llama, tokenizer("pieces"))
    settings = {"model_args": arguments, "tasks": "textclf_demo", "limit": 4}
    run = read_run(sweep(**settings)[0].path)
    assert run.signature.more == (("bos", True),)
    description = replace(run.description, signature=replace(run.signature, more=()))
    write_run(replace(run, description=description), run.path)
    assert sweep(**settings)[0].status == "kept"
    assert textclf("verify", "runs", "--rescore=2", f"--model_args={arguments}")[0] == 0
    assert len(load_runs(["runs", lm_eval(arguments, "--limit=4").folder])[0]) == 1


@pytest.mark.parametrize("chat", [False, True])
def test_a_warning_advises_nothing_that_is_on(caplog, chat):
    lm = FakeLM(lambda *pair: FakeLM().score(*pair) - 500)
    simple_evaluate(lm, apply_chat_template=chat, num_fewshot=2 * chat)
    advice = caplog.text.partition("may not suit it.")[2]
    assert "another template" in advice
    assert ("--apply_chat_template" in advice, "Try shots" in advice) == (not chat, not chat)
