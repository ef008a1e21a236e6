import json
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from lm_eval.api.registry import get_aggregation, get_metric
from lm_eval.models.huggingface import HFLM
from scipy.special import softmax
from sklearn.metrics import accuracy_score, f1_score
from support.harness import FakeLM, gold_and_pred, manager, prompts, signature, simple_evaluate
from support.models import plain_logprob, random_model, tokenizer
from support.servers import serve

from textclf_tasks import TextclfError


@pytest.mark.slow
def test_the_real_command_finds_the_task_and_agrees_with_scikit_learn(tiny_model, tmp_path):
    flags = (
        "--tasks textclf_demo --model hf --num_fewshot 2 --seed 7 --log_samples --output_path out"
    )
    command = [sys.executable, "-m", "lm_eval", *flags.split()]
    command += ["--model_args", f"pretrained={tiny_model}", "--metadata", '{"template": "cloze"}']
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    results = json.loads(next(tmp_path.rglob("results_*.json")).read_text())
    samples = list(map(json.loads, next(tmp_path.rglob("samples_*")).read_text().splitlines()))
    gold = [int(sample["target"]) for sample in samples]
    pred = [np.argmax([float(score) for score, _ in each["filtered_resps"]]) for each in samples]
    scores = results["results"]["textclf_demo"]
    assert len(samples) == 100
    assert scores["acc,none"] == scores["score,none"] == pytest.approx(accuracy_score(gold, pred))
    assert scores["macro_f1,none"] == pytest.approx(f1_score(gold, pred, average="macro"))
    errors = {key: value for key, value in scores.items() if "stderr" in key}
    assert set(errors) == {f"{each}_stderr,none" for each in ("acc", "macro_f1", "auc_mu", "score")}
    assert all(0 < error < 0.1 for error in errors.values())
    assert "shots:2|sampler:balanced|seed:7|shot_labels:gold|template:cloze" in signature(results)
    assert "predictions collapse" in finished.stderr


def test_our_metrics_are_registered():
    results = simple_evaluate(FakeLM())
    outcomes = [
        get_metric("macro_f1")(each["macro_f1"]) for each in results["samples"]["textclf_demo"]
    ]
    expected = f1_score(*gold_and_pred(results), average="macro")
    assert get_aggregation("textclf_macro_f1")(outcomes) == pytest.approx(expected)


@pytest.mark.slow
def test_the_group_is_the_unweighted_mean_of_the_headline_metrics(real_data):
    results = simple_evaluate(FakeLM(), "textclf", limit=0.01, num_fewshot=2)
    headlines = []
    for task in results["samples"]:
        gold, pred = gold_and_pred(results, task)
        if task == "textclf_20ng":  # Its last three words are further words for rec, class 2.
            samples = results["samples"][task]
            odds = np.exp([[score for score, _ in each["filtered_resps"]] for each in samples])
            odds[:, 2] += odds[:, 4:].sum(axis=1)
            pred = odds[:, :4].argmax(axis=1)
        macro = f1_score(gold, pred, labels=sorted(set(gold)), average="macro", zero_division=0)
        headlines.append(macro if task == "textclf_20ng" else accuracy_score(gold, pred))
    assert len(headlines) == 6
    assert results["results"]["textclf"]["score,none"] == pytest.approx(np.mean(headlines))
    assert 0 < results["results"]["textclf"]["score_stderr,none"] < 0.1


@pytest.mark.parametrize("sampler", ["balanced", "random", "per_item"])
def test_a_prompt_depends_on_neither_the_limit_nor_the_process_count(sampler):
    flags = {"options": {"sampler": sampler}, "num_fewshot": 3}
    whole = prompts(simple_evaluate(FakeLM(), **flags))
    for part in ({"limit": 7}, {"samples": {"textclf_demo": [50, 3]}}):
        assert prompts(simple_evaluate(FakeLM(), **flags, **part)).items() < whole.items()
    by_rank = {}
    for rank in range(3):
        task = manager({"sampler": sampler}).load(["textclf_demo"])["tasks"]["textclf_demo"]
        task.set_config("num_fewshot", 3)
        task.build_all_requests(rank=rank, world_size=3)
        by_rank |= {request.doc["id"]: request.args[0] for request in task.instances}
    assert by_rank == whole


@pytest.mark.slow
def test_a_prompt_does_not_depend_on_the_other_tasks(real_data):
    alone, together = (
        prompts(simple_evaluate(FakeLM(), tasks, limit=20, num_fewshot=3), "textclf_trec")
        for tasks in ("textclf_trec", "textclf_mr,textclf_trec")
    )
    assert alone == together


def test_the_request_cache_replays_no_stale_prompt():
    first, second = (
        prompts(
            simple_evaluate(FakeLM(), num_fewshot=2, fewshot_random_seed=seed, cache_requests=True)
        )
        for seed in (1, 2)
    )
    assert first != second


def test_predict_only_logs_the_responses():
    assert len(gold_and_pred(simple_evaluate(FakeLM(), limit=5, predict_only=True))[1]) == 5


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (None, []),
        (lambda _, word: -len(word), ["collapse"]),
        (lambda *_: -1.0, ["collapse", "the same top score"]),
        (lambda *pair: FakeLM().score(*pair) - 500, ["almost no probability"]),
    ],
)
def test_a_suspect_run_warns(caplog, score, expected):
    simple_evaluate(FakeLM(score))
    signs = ["collapse", "the same top score", "almost no probability"]
    assert [sign for sign in signs if sign in caplog.text] == expected


def test_scores_that_are_not_numbers_stop_the_run():
    with pytest.raises(TextclfError, match="float32"):
        simple_evaluate(FakeLM(lambda *_: math.nan))


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("seq2seq", [False, True])
def test_scores_equal_a_plain_forward_pass(tiny_model, seq2seq, chat):
    lm = HFLM(tiny_model, device="cpu")
    if seq2seq:
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        auto = transformers.AutoModelForSeq2SeqLM
        model = random_model("t5", auto, decoder_start_token_id=2, **sizes)
        lm = HFLM(model, tokenizer=tokenizer(), backend="seq2seq")
    results = simple_evaluate(lm, limit=2, num_fewshot=2, apply_chat_template=chat)
    assert ("|chat:" in signature(results)) == chat
    for sample in results["samples"]["textclf_demo"]:
        for (context, word), score in zip(
            sample["arguments"], sample["score"]["scores"], strict=True
        ):
            assert context.endswith("<s>assistant\n") == chat
            parts = (context[:-1], f"\n{word}") if chat else (context, word)
            expected = plain_logprob(lm.model, *map(tokenizer().encode, parts))
            assert score == pytest.approx(expected, abs=1e-3)


def test_local_completions_gives_the_scores_of_hf(tiny_model):
    lm = HFLM(tiny_model, device="cpu")

    def complete(_, body):
        batch = body["prompt"] if isinstance(body["prompt"][0], list) else [body["prompt"]]
        choices = []
        for index, tokens in enumerate(batch):
            rows = lm._model_call(torch.tensor([tokens]))[0].log_softmax(-1)
            scores = [None, *rows[range(len(tokens) - 1), tokens[1:]].tolist(), 0.0]
            top = [None, *({"best": float(row.max())} for row in rows)]
            choices.append(
                {"index": index, "logprobs": {"token_logprobs": scores, "top_logprobs": top}}
            )
        return 200, {"choices": choices}

    with serve(complete) as url:
        arguments = f"model={tiny_model},base_url={url}/v1/completions"
        served = simple_evaluate("local-completions", model_args=arguments, limit=8, num_fewshot=1)
    local = simple_evaluate(lm, limit=8, num_fewshot=1)
    rows = [
        [each["score"]["scores"] for each in run["samples"]["textclf_demo"]]
        for run in (served, local)
    ]
    np.testing.assert_allclose(*rows, atol=1e-3)


@pytest.mark.parametrize("sampler", ["balanced", "per_item"])
@pytest.mark.parametrize("option", ["contextual", "pmi", "batch", "per_char"])
def test_calibrations_follow_their_papers(option, sampler):
    lm = FakeLM()
    options = {"scoring" if option == "per_char" else "calibration": option, "sampler": sampler}
    results = simple_evaluate(lm, options=options | {"template": "minimal"}, num_fewshot=2)
    samples = results["samples"]["textclf_demo"]
    words = ["food", "sports", "technology", "travel"]

    def logprobs(context):
        return np.array([lm.score(context, f" {word}") for word in words])

    raw = np.array([logprobs(sample["arguments"][0][0]) for sample in samples])
    if option == "contextual":  # Zhao et al.: softmax(diag(p_cf)^-1 p)
        content_free = [
            [np.exp(logprobs(sample["arguments"][0][0].replace(sample["doc"]["text"], text)))
             for text in ("N/A", "[MASK]", "")]
            for sample in samples
        ]  # fmt: skip
        adjusted = softmax(raw, axis=1) / np.mean(content_free, axis=1)
        if sampler == "balanced":
            assert len(lm.seen) == 4 * (100 + 3)
    elif option == "pmi":  # Holtzman et al.: P(y | x) / P(y | domain)
        adjusted = np.exp(raw) / np.exp(logprobs("Topic:"))
    elif option == "batch":  # Zhou et al.: p(y | x) - E[p(y | x)]
        adjusted = softmax(raw, axis=1) - softmax(raw, axis=1).mean(axis=0)
    else:
        adjusted = raw / [len(word) for word in words]
    assert (adjusted.argmax(axis=1) != raw.argmax(axis=1)).any()
    gold, pred = [sample["target"] for sample in samples], adjusted.argmax(axis=1)
    scores = results["results"]["textclf_demo"]
    assert scores["acc,none"] == pytest.approx(accuracy_score(gold, pred))
    assert scores["macro_f1,none"] == pytest.approx(f1_score(gold, pred, average="macro"))


def test_chosen_items_are_logged_under_their_own_numbers():
    whole = simple_evaluate(FakeLM(), limit=10)["samples"]["textclf_demo"]
    chosen = simple_evaluate(FakeLM(), samples={"textclf_demo": [5, 1, 9]})["samples"]
    assert [each["doc"] == whole[each["doc_id"]]["doc"] for each in chosen["textclf_demo"]] == [
        True
    ] * 3


def test_other_tasks_run_beside_ours_with_their_own_standard_errors(tmp_path):
    rows = [{"q": f"question {n}", "options": ["a", "b"], "gold": n % 2} for n in range(20)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "other.yaml").write_text(
        "task: other\ndataset_path: json\ntest_split: test\noutput_type: multiple_choice\n"
        f"dataset_kwargs: {{data_files: {{test: {tmp_path / 'rows.jsonl'}}}}}\n"
        "doc_to_text: q\ndoc_to_choice: options\ndoc_to_target: gold\n"
        "metric_list: [{metric: acc}]\n"
    )
    scores = simple_evaluate(FakeLM(), "textclf_demo,other", folder=tmp_path)["results"]["other"]
    accuracy = scores["acc,none"]
    assert scores["acc_stderr,none"] == pytest.approx(math.sqrt(accuracy * (1 - accuracy) / 19))
