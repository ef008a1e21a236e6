"""A failed request is no wrong answer, and no answer is bought twice."""

import multiprocessing
import signal
import time
import zlib
from email.utils import formatdate
from itertools import pairwise

import pytest
from support.api import FILTER, completion, prompt_of
from support.harness import simple_evaluate

from textclf_tasks import TextclfError, read_run
from textclf_tasks.backends.hosted.responses import failure_in
from textclf_tasks.prompting.replies import Reason

BACKENDS = ("textclf_api", "local-chat-completions")
TRANSIENT = (
    (429, {"error": {"message": "slow down"}}, {"Retry-After": 0}),
    (500, b"<html>Internal error</html>"),
    (200, {"error": {"code": 502, "message": "upstream is down"}}),
    (200, {"error": "overloaded"}),
    completion(None),
    (200, b"<html>maintenance</html>"),
    (200, {"choices": []}),
    completion("foo", "error"),
    (200, b'{"choices": [', 500),
)


def one_in(count, body):
    return zlib.crc32(prompt_of(body).encode()) // 4 % count == 0


def filtered(body, _):
    return FILTER if one_in(10, body) else None


def stormy(body, tries):
    """Each prompt fails up to twice, in its own ways."""
    number = zlib.crc32(prompt_of(body).encode()) // 64
    if tries <= number % 3:
        return TRANSIENT[(number // 3 + tries) % len(TRANSIENT)]
    return filtered(body, tries)


@pytest.mark.parametrize("model", BACKENDS)
def test_faults_leave_the_scores_of_a_clean_run(api, cells, model):
    api.fault = stormy
    (rough,) = cells(model, limit=100)
    assert len(api.bodies) > 150
    assert api.bought.total() == len(api.bought_once()) + 1  # and one to confirm the refusals
    api.fault = filtered
    (clean,) = cells(model, limit=100, output="clean")
    rough, clean = read_run(rough.path), read_run(clean.path)
    assert rough.pred.tolist() == clean.pred.tolist()
    refused = rough.columns["invalid"] == Reason.REFUSED
    assert refused.tolist() == (rough.pred == -1).tolist()
    assert refused.any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("model", BACKENDS)
def test_ten_kills_in_a_storm_buy_again_only_what_was_in_flight(api, cells, model):
    def run(**settings):
        return cells(model, "num_concurrent=3", limit=100, **settings)[0]

    api.fault = filtered
    clean = read_run(run(output="clean").path)
    api.fault, api.latency = stormy, 0.01
    api.tries.clear()
    api.bought.clear()
    for kill in range(1, 11):
        process = multiprocessing.get_context("fork").Process(target=run)
        process.start()
        while len(api.bought_once()) < 7 * kill and process.is_alive():
            time.sleep(0.002)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    assert read_run(run().path).pred.tolist() == clean.pred.tolist()
    assert api.bought.total() - len(api.bought_once()) <= 10 * 3 + 1


@pytest.mark.parametrize("model", BACKENDS)
@pytest.mark.parametrize("failure", [(500, {}), TRANSIENT[2]])
def test_the_other_items_go_on_and_a_rerun_asks_for_the_rest(api, cells, model, failure):
    api.fault = lambda body, _: failure if one_in(6, body) else None
    (cell,) = cells(model, limit=40)
    missing = 40 - api.bought.total()
    assert (cell.status, cell.path.exists(), missing > 0) == ("failed", False, True)
    assert f"{missing} of 40 requests got no answer" in cell.error
    api.fault, api.bodies = lambda *_: None, []
    assert (cells(model, limit=40)[0].status, len(api.bodies)) == ("ran", missing)


@pytest.mark.parametrize("model", BACKENDS)
@pytest.mark.parametrize("failure", TRANSIENT[:5])
def test_a_run_in_which_everything_fails_stops_early(api, cells, model, failure):
    api.fault = lambda *_: failure
    results = cells(model, limit=100, shots="0,1,2")
    assert [each.status for each in results] == ["failed"] * 3
    assert len(api.tries) <= 8
    assert "stopped early" in results[-1].error


def test_a_prompt_that_is_too_long_does_not_halt_the_shorter_ones(api, cells):
    too_long = 400, {"error": {"code": "context_length_exceeded", "message": "max_tokens too"}}
    api.fault = lambda body, _: too_long if len(body["messages"]) > 1 else None
    many, none = cells(shots="4,0")
    assert (many.status, none.status, "fewer --shots" in many.error) == ("failed", "ran", True)


def test_an_item_that_is_always_blank_is_an_empty_answer(api, cells):
    api.fault = lambda body, _: completion(None) if one_in(15, body) else None
    run = read_run(cells(limit=60)[0].path)
    assert (run.columns["invalid"] == Reason.EMPTY).sum() == 60 - len(api.bought_once()) > 0


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (completion(None, "length", reasoning_content="Hm, food or"), Reason.CUT_OFF),
        (completion("<think>It is food", "length"), Reason.CUT_OFF),
        (completion(""), Reason.EMPTY),
        (completion("food", "content_filter"), Reason.REFUSED),
        (completion(None, refusal="I cannot discuss food."), Reason.REFUSED),
        ((200, {"choices": [{"finish_reason": "content_filter"}]}), Reason.REFUSED),
        (
            (200, {"choices": [{"finish_reason": "content_filter", "message": None}]}),
            Reason.REFUSED,
        ),
        (completion("It could be food or travel."), Reason.UNREADABLE),
    ],
)
@pytest.mark.parametrize("model", BACKENDS)
def test_an_invalid_answer_keeps_its_reason_and_is_bought_once(api, cells, model, response, reason):
    api.fault = lambda *_: response if len(api.bodies) < 6 else None
    run = read_run(cells(model, "num_concurrent=1", limit=6)[0].path)
    assert (run.columns["invalid"].tolist(), run.pred.tolist()[:5]) == (
        [*[reason] * 5, 0],
        [-1] * 5,
    )
    assert len(api.bodies) == 6


@pytest.mark.parametrize("model", BACKENDS)
def test_retry_after_holds_back_every_request(api, cells, model):
    times = []

    def busy_at_first(*_):
        times.append(time.monotonic())
        return (429, {}, {"Retry-After": "0.4"}) if len(times) == 1 else None

    api.fault = busy_at_first
    assert cells(model, "num_concurrent=1", limit=3)[0].status == "ran"
    assert next(later - earlier for earlier, later in pairwise(times)) >= 0.4


def test_retry_after_may_be_a_date_and_a_long_one_ends_the_run(api, cells):
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert failure_in(429, {}, headers, {}).wait == pytest.approx(3600, abs=60)
    api.fault = lambda *_: (429, {}, headers)
    assert "asks for a pause of 3," in cells()[0].error
    assert len(api.bodies) <= 4


@pytest.mark.parametrize(
    ("message", "settings", "fix"),
    [
        (
            "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
            {"gen_kwargs": "max_tokens=9"},
            "--gen_kwargs max_completion_tokens=N",
        ),
        ("'temperature' does not support 0 with this model.", {}, "temperature=None"),
        ("You may not request logprobs here", {"mode": "top_logprobs"}, "--mode generate"),
        ("top_logprobs must be at most 5", {"mode": "top_logprobs"}, "top_logprobs=5"),
        ("json_schema is not supported", {"constrain": True}, "drop --constrain"),
        ("Unknown parameter: 'top_k'", {"gen_kwargs": "top_k=4"}, "refuses top_k"),
    ],
)
def test_a_refused_setting_names_its_fix(api, cells, message, settings, fix):
    api.fault = lambda *_: (400, {"error": {"message": message}})
    assert fix in cells(**settings)[0].error
    assert len(api.bodies) <= 4


def test_a_server_without_log_probabilities_is_not_scored(api, cells):
    api.fault = lambda *_: completion("food", "length")
    assert "use --mode generate" in cells(mode="top_logprobs")[0].error
    assert set(api.tries.values()) == {1}


@pytest.mark.parametrize("model", BACKENDS)
def test_lm_eval_scores_no_outage(api, model):
    api.fault = lambda *_: TRANSIENT[2]
    flags = {"options": {"mode": "generate"}, "limit": 3, "apply_chat_template": True}
    with pytest.raises(TextclfError, match="upstream is down"):
        simple_evaluate(**api.settings(model), **flags)


def test_a_larger_limit_a_new_gold_label_and_a_new_parser_buy_nothing(
    api, cells, monkeypatch, textclf, tmp_path
):
    cells(limit=10)
    cells(limit=30)
    assert len(api.bodies) == 30
    monkeypatch.setattr("textclf_tasks.prompting.plan.PARSER_VERSION", 99)
    assert (cells(limit=30)[0].status, len(api.bodies)) == ("ran", 30)

    def own_task(first_label):
        labels = [first_label, *["food", "travel"] * 3]
        rows = "".join(f"text {n},{label}\n" for n, label in enumerate(labels))
        (tmp_path / "own.csv").write_text(f"text,label\n{rows}")
        (tmp_path / "own.yaml").write_text(
            "task: own\nclass: !function textclf_tasks.harness.task.ClassificationTask\n"
            "dataset: {train: own.csv, test: own.csv, text: text, label: label, "
            "keep_overlap: true}\nlabels: [food, travel]\n"
            "generate: 'Say {labels}.'\ntemplates: {a: {prompt: '{text}'}}\n"
        )
        return read_run(cells(tasks="own.yaml")[0].path)

    before, count = own_task("food"), len(api.bodies)
    after = own_task("travel")
    assert (after.gold.sum() - before.gold.sum(), len(api.bodies)) == (1, count)


def test_each_seed_buys_its_own_sample_and_greedy_seeds_share_one(api, cells):
    assert (len(cells(seeds=3)), len(api.bodies)) == (1, 20)
    assert (len(cells(seeds=3, gen_kwargs="temperature=0.7")), len(api.bodies)) == (3, 80)
    cells("local-chat-completions", seeds=2, gen_kwargs="temperature=0.7")
    assert {body["seed"] for body in api.bodies[80:]} == {1234, 1235}


def test_another_model_shares_no_answer(api, cells):
    cells()
    cells(more="revision=june")
    assert len(api.bodies) == 40
    cells(more="num_concurrent=2,timeout=9,key_env=OTHER_KEY")
    assert len(api.bodies) == 40
