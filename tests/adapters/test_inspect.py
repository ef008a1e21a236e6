"""Inspect sends what `textclf_api` sends, and its logs give the same runs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score
from support.api import FILTER, WORDS, Api, completion, prompt_of
from support.servers import serve
from support.tasks import extended

from textclf_tasks import TextclfError, read_run, sweep
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.naming import system_key
from textclf_tasks.prompting.replies import Reason
from textclf_tasks.spec.catalog import builtin_paths

inspect_ai = pytest.importorskip("inspect_ai", reason="Inspect needs Python 3.11")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:No mode was given")]

MODEL = "openai-api/mock/m"
TOO_LONG = {"message": "This food prompt is too long.", "code": "context_length_exceeded"}
# llama.cpp's words, which Inspect does not know.
OVERFLOW = {"message": "the request exceeds the available context size, try increasing it"}


@pytest.fixture
def api(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Api().running() as server:
        for name, value in {"MOCK_API_KEY": "k", "MOCK_BASE_URL": server.url}.items():
            monkeypatch.setenv(name, value)
        for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
            monkeypatch.setenv(name, str(tmp_path / ".home"))
        yield server


def run(task="demo", arguments=None, **flags):
    defaults = {"model": MODEL, "limit": 12, "display": "none", "log_dir": "logs", "max_retries": 0}
    defaults["model_base_url"] = os.environ["MOCK_BASE_URL"]  # Inspect reuses an equal model.
    (log,) = inspect_ai.eval(f"textclf_tasks/{task}", task_args=arguments or {}, **defaults | flags)
    return log


def metrics_of(log):
    return {name: each.value for name, each in log.results.scores[0].metrics.items()}


def sent(api):
    bodies = sorted(json.dumps(body, sort_keys=True) for body in api.bodies)
    api.bodies.clear()
    return [each.replace('"description": null, ', "") for each in bodies]


def assert_as_a_sweep(api, log, **settings):
    asked = sent(api)
    (cell,) = sweep(**api.settings(), **{"tasks": "textclf_demo", "limit": 12} | settings)
    ((theirs,), notes), ours = load_runs([log.location]), read_run(cell.path)
    assert (asked, theirs.signature, notes) == (sent(api), ours.signature, [])
    for name in ("ids", "gold", "pred", "scores", "prior"):
        np.testing.assert_array_equal(getattr(theirs, name), getattr(ours, name))
    metrics, headline = metrics_of(log), ours.description.metric
    assert next(iter(metrics)) == headline
    assert (metrics[headline], metrics[f"{headline}_stderr"]) == pytest.approx(ours.headline)
    return theirs


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shots": 4, "template": "question", "sampler": "nearest"},
        {"shots": 3, "fewshot_as_multiturn": False, "constrain": True},
        {"shots": 2, "items_per_block": 2},
        {"mode": "top_logprobs", "shots": 2, "items_per_block": 4, "calibration": "contextual"},
        {"mode": "top_logprobs", "calibration": "batch"},
    ],
    ids=str,
)
def test_the_requests_the_signature_and_the_scores_are_a_sweeps(api, options):
    plural = {"template": "templates", "sampler": "samplers"}
    settings = {plural.get(key, key): value for key, value in options.items()}
    assert_as_a_sweep(api, run(arguments=options), **settings)


def test_inspects_flags_are_signed_as_a_sweep_signs_ours(api):
    flags = {"system_message": "Be {brief}.", "max_tokens": 9, "temperature": 0.5}
    log = run(arguments={"shots": 2, "seed": 7}, stop_seqs=["x"], **flags)
    generation = {"max_tokens": 9, "temperature": 0.5, "stop": ["x"]}
    settings = {"system_instruction": "Be {brief}.", "gen_kwargs": generation}
    assert_as_a_sweep(api, log, shots=2, seeds=[7], **settings)


def test_20ng_has_scikit_learns_macro_f1(api, real_data):
    words = "computers", "politics", "religion", "none of them"
    api.fault = lambda body, _: completion(words[len(prompt_of(body)) % 4])
    log = run("20ng_robust", limit=45)
    ours = assert_as_a_sweep(api, log, tasks="textclf_20ng_robust", limit=45)
    expected = f1_score(ours.gold, ours.pred, average="macro", labels=range(4))
    assert metrics_of(log)["macro_f1"] == pytest.approx(expected) and expected > 0


def test_a_users_multi_label_task_asks_about_each_label(api, textclf):
    rows = (f"note {n},{'a' * (n % 2)};{'b' * (n % 3 > 0)}" for n in range(90))
    Path("d.csv").write_text("\n".join(["text,label", *rows]))
    assert textclf("new", "own", "--train=d.csv", "--multilabel")[0] == 0
    api.fault = lambda body, _: completion(("yes", "no")[len(prompt_of(body)) % 2])
    assert_as_a_sweep(api, run("custom", {"path": "own.yaml"}), tasks="own.yaml")
    failed = run("custom", {"path": "own.yaml"}, solver=inspect_ai.solver.generate())
    assert "needs its solver" in failed.error.message


def test_whatever_changes_the_question_makes_another_row(api):
    solvers = inspect_ai.solver

    @solvers.solver
    def own():
        async def solve(state, generate):
            return await generate(state)

        return solve

    changes = [{}, {"system_message": "a"}, {"system_message": "b"}, {"reasoning_effort": "low"}]
    changes += [{"solver": [solvers.system_message(each), solvers.generate()]} for each in "ab"]
    changes += [{"solver": own()}, {"solver": own()}, {"model": "openai-api/mock/other"}]
    for flags in [
        *changes,
        {"max_connections": 2, "max_transient_retries": 3, "log_format": "json"},
    ]:
        run(limit=2, **flags)
    api.fault = lambda *_: (200, completion("food")[1] | {"model": "m-of-march"})
    run(limit=2)
    runs, (note,) = load_runs(["logs"])
    assert len({system_key(each) for each in runs}) == len(changes) + 1
    assert "twice with one signature" in note


def test_epochs_are_averaged_and_an_item_is_one_unit_of_the_error(api):
    once = metrics_of(run(log_dir="once"))
    assert metrics_of(run(log_dir="same", epochs=3)) == pytest.approx(once)
    api.fault = lambda body, tries: completion(WORDS[(tries + len(prompt_of(body))) % 4])
    metrics = metrics_of(run(epochs=3))
    (entry,) = build_report(["logs"]).boards[0].entries
    means = np.mean([each.is_right for each in entry.runs], axis=0)
    expected = means.mean(), means.std(ddof=1) / np.sqrt(12)
    assert len(entry.runs) == 3 and 0 < expected[0] < 1
    assert (metrics["acc"], metrics["acc_stderr"]) == pytest.approx(expected)
    assert (entry.value, entry.error) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ((400, {"error": TOO_LONG}), Reason.TOO_LONG),
        ((400, {"error": OVERFLOW}), Reason.TOO_LONG),
        (FILTER, Reason.REFUSED),
        (completion(None, refusal="No food."), Reason.REFUSED),
        (completion("It may be food, but", "length"), Reason.CUT_OFF),
        (completion(""), Reason.EMPTY),
    ],
)
@pytest.mark.parametrize("mode", ["generate", "top_logprobs"])
def test_an_answer_with_no_label_says_why(api, response, reason, mode):
    if mode == "top_logprobs" and reason is Reason.CUT_OFF:
        response, reason = completion("It", top={"It": 0.9}), Reason.UNREADABLE
    api.fault = lambda body, _: response if len(api.bodies) == 1 else None
    log = run(arguments={"mode": mode}, limit=4, max_connections=1)
    assert [each.scores["textclf_tasks/label"].value for each in log.samples].count("N") == 1
    assert metrics_of(log)[f"{reason.name.lower()}_rate"] == 0.25
    ((logged,), _) = load_runs(["logs"])
    assert sorted(logged.columns["invalid"]) == [0, 0, 0, reason]


def test_refusing_everything_or_sending_no_logprobs_gives_no_score(api, textclf):
    api.fault = lambda *_: FILTER
    assert np.isnan(list(metrics_of(run(limit=2)).values())).all()
    assert "refused every request" in textclf("report", "logs")[1]
    api.fault = lambda *_: completion("food")
    assert "-T mode=generate" in run(arguments={"mode": "top_logprobs"}, limit=1).error.message


@pytest.mark.parametrize("flags", [{}, {"fail_on_error": False}])
def test_a_log_with_errors_is_no_run_until_it_is_retried(api, textclf, flags):
    api.fault = lambda *_: (404, {"error": "gone"}) if len(api.bodies) == 5 else None
    log = run(arguments={"shots": 2}, max_connections=1, **flags)
    assert "inspect eval-retry" in textclf("report", "logs")[1]
    assert textclf("verify", "logs")[0] == 1
    inspect_ai.eval_retry(log.location, display="none", log_dir="logs")
    ((retried,), notes) = load_runs(["logs"])
    assert (len(retried.ids), notes, textclf("verify", "logs")[0]) == (12, [], 0)


def test_a_task_that_was_edited_before_a_retry_is_refused(api, textclf, tmp_path):
    extended(tmp_path, "")
    api.fault = lambda *_: (404, {"error": "gone"}) if len(api.bodies) == 5 else None
    log = run("custom", {"path": "own.yaml"}, max_connections=1, fail_on_error=False)
    extended(tmp_path, "max_words: 3")
    inspect_ai.eval_retry(log.location, display="none", log_dir="logs")
    assert "changed between its samples" in textclf("report", "logs")[1]


def test_a_log_and_a_record_meet_in_report_compare_and_verify(api, textclf):
    run(arguments={"shots": 2}, sample_shuffle=3, limit=None)
    sweep(**api.settings(), tasks="textclf_demo", shots=2)
    (board,) = build_report(["logs", "runs"]).boards
    assert len(board.systems()) == 2
    assert textclf("report", "logs", "runs", "--output=page")[0] == 0
    assert "A - B: 0.0" in textclf("compare", "logs", "runs")[1]
    assert textclf("verify", "logs")[0] == 0
    assert "cannot be made again" in textclf("verify", "logs", "--rescore=2")[1]
    run(limit=(3, 6), log_dir="picked")
    assert "items were picked" in textclf("verify", "picked")[1]
    assert "has picked items" in textclf("report", "picked")[1]
    run(limit=2, token_limit=5, log_dir="limited")
    assert "higher token limit" in textclf("report", "limited")[1]


def test_a_damaged_or_foreign_log_is_named(api, textclf):
    log = Path(run(limit=2).location)
    log.with_name("cut.eval").write_bytes(log.read_bytes()[:300])
    sample = inspect_ai.dataset.Sample("hello")
    inspect_ai.eval(inspect_ai.Task([sample]), model=MODEL, display="none", log_dir="logs")
    runs, notes = load_runs(["logs"])
    assert (len(runs), len(notes)) == (1, 2)
    assert "no textclf task" in notes[0] and "cut.eval" in notes[1]


def test_the_command_finds_each_task_and_explains_a_bad_argument(api):
    def command(*arguments):
        program = Path(sys.executable).with_name("inspect")
        words = [program, "eval", "textclf_tasks/demo", f"--model={MODEL}", *arguments]
        done = subprocess.run(words, capture_output=True, text=True, env=os.environ | wide)
        return done.stdout + done.stderr

    wide = {"COLUMNS": "300"}
    assert "acc_stderr" in command("--limit=3", "-T", "shots=2", "--display=plain")
    (log,), (before,) = Path("logs").glob("*.eval"), load_runs(["logs"])[0]
    rescore = [Path(sys.executable).with_name("inspect"), "score", log, "--overwrite"]
    subprocess.run([*rescore, "--action=overwrite", "--display=none"], check=True)
    assert load_runs(["logs"])[0][0].pred.tolist() == before.pred.tolist()
    said = command("-T", "templat=question")
    assert "did you mean 'template'" in said and "Traceback" not in said
    names = ", ".join(repr(name.replace("textclf_", "textclf_tasks/")) for name in builtin_paths())
    script = (
        "import sys; from inspect_ai._util.registry import registry_lookup as find\n"
        f"assert all(find('task', name) for name in [{names}])\n"
        "assert not {'lm_eval', 'textclf_tasks.prompting'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def responses_api(bodies):
    """OpenAI's Responses API, which takes no fewer than 16 output tokens."""

    def reply(_, body):
        bodies.append(body)
        if body.get("max_output_tokens", 16) < 16:
            return 400, {"error": {"message": "max_output_tokens: expected a value >= 16"}}
        first = {"token": "food", "logprob": -0.1, "bytes": []}
        listed = first | {"top_logprobs": [first, first | {"token": "travel", "logprob": -3.0}]}
        text = {"type": "output_text", "text": "food", "annotations": [], "logprobs": [listed]}
        message = {"type": "message", "id": "1", "role": "assistant", "content": [text]}
        usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
        usage |= {"input_tokens_details": {"cached_tokens": 0}}
        usage |= {"output_tokens_details": {"reasoning_tokens": 0}}
        return 200, {"id": "r", "model": body["model"], "output": [message], "usage": usage}

    return serve(reply)


@pytest.mark.parametrize("log_format", ["eval", "json"])
def test_a_run_whose_temperature_inspect_dropped_is_signed_as_a_sample(
    api, monkeypatch, log_format
):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    with responses_api(bodies := []) as url:
        flags = {"model": "openai/gpt-5.6-luna", "model_base_url": url, "log_format": log_format}
        for effort, temperature, seed in (("none", 0, None), ("low", None, 1234)):
            log = run(limit=2, reasoning_effort=effort, **flags)
            ((logged,), _) = load_runs([log.location])
            assert (bodies[-1].get("temperature"), logged.signature.seed) == (temperature, seed)
    assert logged.details.gen_kwargs["temperature"] == "None"


def test_top_logprobs_works_on_the_responses_api(api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    with responses_api([]) as url:
        flags = {"model": "openai/gpt-5.6-luna", "model_base_url": url, "reasoning_effort": "none"}
        log = run(arguments={"mode": "top_logprobs", "calibration": "contextual"}, limit=2, **flags)
    assert load_runs([log.location])[0][0].scores[0, [0, 3]] == pytest.approx([-0.1, -3])


def test_the_hf_provider_writes_greedily(api, tiny_model):
    from transformers import pipeline

    flags = {"model": "hf/local", "model_args": {"model_path": str(tiny_model)}, "max_tokens": 6}
    log = run(limit=1, model_base_url=None, **flags)
    (sample,) = log.samples
    chat = [{"role": "user", "content": sample.input[0].text}]
    greedy = pipeline("text-generation", str(tiny_model))(chat, do_sample=False, max_new_tokens=6)
    assert sample.output.completion == greedy[0]["generated_text"][-1]["content"]
    assert load_runs([log.location])[0][0].signature.seed is None


def test_cached_samples_are_no_new_seeds(api):
    api.fault = lambda body, tries: completion(WORDS[(tries + len(prompt_of(body))) % 4])
    for seed in (1, 2, 3):
        run(arguments={"seed": seed, "temperature": 0.7}, cache=True)
    assert len(api.bodies) == 12
    assert [len(entry.runs) for entry in build_report(["logs"]).boards[0].entries] == [1, 1]


def test_an_edited_score_counts_and_is_signed(api, textclf):
    from inspect_ai.log import edit_score, read_eval_log, write_eval_log
    from inspect_ai.scorer import ScoreEdit

    def edited(edits, **arguments):
        log = read_eval_log(run(arguments=arguments, limit=20).location)
        wrong = [each for each in log.samples if each.scores["textclf_tasks/label"].value == "I"]
        before = metrics_of(log)["acc"]
        for sample, edit in zip(wrong, edits, strict=False):
            edit_score(log, sample.id, "textclf_tasks/label", edit(sample))
        write_eval_log(log)
        return log, before

    edits = [
        lambda _: ScoreEdit(value="C", metadata={}),
        lambda sample: ScoreEdit(answer=sample.target[0]),
        lambda _: ScoreEdit(explanation="Checked."),
    ]
    log, before = edited(edits)
    ((logged,), _) = load_runs([log.location])
    assert logged.headline[0] == metrics_of(log)["acc"] == pytest.approx(before + 2 / 20)
    assert "edited_scores=2" in textclf("summary", log.location)[1]
    with pytest.raises(TextclfError, match="undo it"):
        edited(edits, mode="top_logprobs")
    with pytest.raises(TextclfError, match="make it C or I"):
        edited([lambda _: ScoreEdit(value="P")])
