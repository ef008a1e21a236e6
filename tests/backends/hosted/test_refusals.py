"""What a server refuses, cuts or delays: an item's own trouble, or the whole run's."""

import json
import multiprocessing
import random
import socket
import sqlite3
import threading
import time
import zlib
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from support.api import completion, prompt_of
from support.harness import simple_evaluate

from textclf_tasks import TextclfError, read_run, sweep
from textclf_tasks.backends.hosted.responses import failure_in
from textclf_tasks.prompting.replies import Reason

BACKENDS = ("textclf_api", "local-chat-completions")
RISK = 400, {"error": {"message": "Content Exists Risk", "code": "invalid_request_error"}}
TOO_LONG = 400, {"error": {"message": "the request exceeds the available context size"}}
NOT_SET_UP = 400, {"error": {"message": "the moderation service is not configured for this key"}}
CHAT = {"apply_chat_template": True}
OWN_TROUBLES = [
    (RISK, Reason.REFUSED),
    ((403, {"error": "Content violates usage guidelines."}), Reason.REFUSED),
    (completion("", "sensitive"), Reason.REFUSED),
    (completion(None), Reason.EMPTY),
    ((400, {"error": {"message": "model output limit was reached"}}), Reason.CUT_OFF),
]


def number_of(body):
    return zlib.crc32(prompt_of(body).encode()) // 4


@pytest.mark.parametrize("model", BACKENDS)
@pytest.mark.parametrize(("response", "reason"), OWN_TROUBLES)
def test_a_request_that_fails_while_others_succeed_is_an_invalid_item(
    api, cells, textclf, model, response, reason
):
    api.fault = lambda body, _: None if number_of(body) % 3 else response
    run = read_run(cells(model, limit=100, prices="1,2")[0].path)
    failed = 100 - len(api.bought_once())
    assert (run.columns["invalid"] == reason).sum() == (run.pred < 0).sum() == failed > 25
    assert f"{failed}% {reason}" in textclf("summary", "runs")[1]
    api.fault, api.bodies = lambda *_: None, []
    assert (cells(model, limit=100)[0].status, api.bodies) == ("kept", [])
    if reason is not Reason.CUT_OFF:
        mended = read_run(cells(model, limit=100, retry_refused=True)[0].path)
        assert (len(api.bodies), (mended.pred < 0).sum()) == (failed, 0)
        assert mended.details.prices.stored == [1, 2]


def test_the_last_item_may_be_the_refused_one_under_lm_eval_too(api, flags, textclf, caplog):
    api.fault = lambda body, _: RISK if api.bodies[19:20] == [body] else None
    status, output = textclf(*flags(arguments="num_concurrent=1"))
    assert (status, "Content Exists Risk" in output, "--retry_refused" in output) == (0, 1, 1)
    results = simple_evaluate(**api.settings(more="num_concurrent=1"), limit=20)
    assert results["results"]["textclf_demo"]["invalid_rate,none"] == 0.05
    assert ("refused 5.0%" in caplog.text, "Content Exists Risk" in caplog.text) == (True, True)


@pytest.mark.parametrize("model", BACKENDS)
@pytest.mark.parametrize(("limit", "good"), [(3, 0), (100, 0), (100, 30), (40, 30)])
def test_an_account_that_refuses_everything_gives_no_score_and_stores_no_refusal(
    api, cells, model, limit, good
):
    api.fault = lambda *_: NOT_SET_UP if len(api.bodies) > good else None
    (cell,) = cells(model, "num_concurrent=1", limit=limit)
    assert ("is not configured" in cell.error, cell.path.exists()) == (True, False)
    api.fault = lambda *_: None
    assert read_run(cells(model, limit=limit)[0].path).pred.min() >= 0
    assert api.bought.total() == limit


@pytest.mark.parametrize("model", BACKENDS)
@pytest.mark.parametrize("error", ["Key limit exceeded (total limit).", "Access is denied."])
@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_key_that_runs_out_near_the_end_refuses_no_item(api, cells, model, error, concurrency):
    more = f"num_concurrent={concurrency}"
    api.fault = lambda *_: (403, {"error": error}) if api.bought.total() >= 21 else None
    (cell,) = cells(model, more, limit=25)
    assert (error in cell.error, cell.path.exists()) == (True, False)
    api.bought.clear()
    with pytest.raises(TextclfError, match=error[:10]):
        simple_evaluate(**api.settings(model, more), **CHAT, limit=25)
    api.fault = lambda *_: None
    assert read_run(cells(model, limit=25)[0].path).pred.min() >= 0


def test_an_error_that_passes_is_no_refusal(api, cells):
    api.fault = lambda *_: NOT_SET_UP if 5 < len(api.bodies) < 9 else None
    assert read_run(cells(more="num_concurrent=1")[0].path).pred.min() >= 0


@pytest.mark.parametrize("wrap", [json.dumps, dict])
def test_the_providers_own_words_are_read_inside_openrouters_error(api, cells, wrap):
    raw = wrap({"error": {"message": "'temperature' does not support 0", "param": "temperature"}})
    error = {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}
    api.fault = lambda *_: (400, {"error": error})
    said = cells()[0].error
    assert ("does not support 0" in said, "temperature=None" in said) == (True, True)


@pytest.mark.parametrize("inner", [{"type": "overloaded_error"}, {"code": 503, "message": "Down."}])
def test_a_providers_outage_inside_that_error_is_no_refusal(api, cells, inner):
    raw = json.dumps({"error": inner})
    error = {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}
    api.fault = lambda body, _: None if number_of(body) % 4 else (400, {"error": error})
    assert "requests got no answer" in cells()[0].error


def test_geminis_wait_is_read_from_the_body():
    body = [{"error": {"code": 429, "details": [{"retryDelay": "37s"}]}}]
    assert failure_in(429, body, {}, {}).wait == 37


@pytest.mark.parametrize("model", BACKENDS)
def test_a_model_that_refuses_everything_gives_no_score(api, cells, model):
    api.fault = lambda *_: completion(None, refusal="No.")
    assert "refused every request" in cells(model)[0].error
    with pytest.raises(TextclfError, match="refused every request"):
        simple_evaluate(**api.settings(model), limit=2, apply_chat_template=True)


@pytest.mark.parametrize("counted", [1000, 40])
def test_a_likely_count_of_tokens_is_no_cut(api, cells, counted):
    api.fault = lambda *_: completion("food", usage={"prompt_tokens": counted})
    assert cells(shots=32, limit=4)[0].status == "ran"


@pytest.mark.parametrize("model", BACKENDS)
@pytest.mark.parametrize("response", [TOO_LONG, completion("food", usage={"prompt_tokens": 256})])
def test_a_prompt_that_the_server_refuses_or_cuts_for_its_length_stops_the_run(
    api, cells, model, response
):
    api.fault = lambda body, _: None if number_of(body) % 3 else response
    (result,) = cells(model, shots=32, limit=20)
    count = 20 - api.bought.total()
    said = f"the prompts of {count} of the 20 items are too long for the server"
    assert (said in result.error, result.path.exists()) == (True, False)
    with pytest.raises(TextclfError, match=r"too long for the server"):
        simple_evaluate(**api.settings(model, "max_retries=1"), **CHAT, limit=20, num_fewshot=32)
    api.fault, api.bodies = lambda *_: None, []
    assert cells(model, shots=32, limit=20, retry_refused=True)[0].status == "ran"
    assert len(api.bodies) == count


@pytest.mark.parametrize("model", BACKENDS)
def test_timeout_limits_a_reply_that_trickles_in(tmp_path, model):
    done = threading.Event()

    def trickle(server):
        with suppress(OSError), server.accept()[0] as client:
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 200\r\n\r\n")
            for _ in range(200):
                client.sendall(b" ")
                done.wait(0.05)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, args=(server,), daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}/v1"
        arguments = f"model=m,base_url={url},timeout=1,max_retries={int(model != 'textclf_api')}"
        settings = {"tasks": "textclf_demo", "mode": "generate", "limit": 1, "output": tmp_path}
        (cell,) = sweep(model=model, model_args=arguments, **settings)
        done.set()
    assert "no answer came in 1 seconds" in cell.error


@pytest.mark.parametrize("damage", ["page", "end", "header", "row"])
def test_a_damaged_store_keeps_what_can_be_read(api, cells, damage):
    api.fault = lambda *_: completion("food", reasoning="Hm. " * 100)
    store = cells(limit=99)[0].path.with_name("answers.sqlite")
    data = store.read_bytes()
    if damage == "row":
        with closing(sqlite3.connect(store)) as database, database:
            database.execute("UPDATE answers SET reply = '{' WHERE key % 10 = 0")
    else:
        at = {"page": 4096 * 4, "end": len(data) - 8192, "header": 0}[damage]
        store.write_bytes(data[:at] + (b"" if damage == "end" else b"?" * 99 + data[at + 99 :]))
    damaged, api.bodies = store.read_bytes(), []
    assert "that could be read are kept" in cells(limit=100)[0].error
    assert next(store.parent.glob("answers.sqlite.damaged-*")).read_bytes() == damaged
    assert cells(limit=100)[0].status == "ran"
    assert 1 < len(api.bodies) <= (100 if damage == "header" else 30)


def forked(target):
    process = multiprocessing.get_context("fork").Process(target=target)
    process.start()
    return process


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_two_equal_sweeps_at_once_buy_each_answer_once(api, cells):
    api.latency = 0.01
    for process in [forked(lambda limit=limit: cells(limit=limit)) for limit in (100, 100, 90)]:
        process.join()
    assert (len(api.bodies), len(list(Path("runs").rglob("*.parquet")))) == (100, 2)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("seed", range(6))
def test_faults_kills_and_reruns_buy_nothing_twice_and_keep_to_the_budget(api, cells, seed):
    rng, model, spent = random.Random(seed), BACKENDS[seed % 2], []
    troubles = rng.sample([response for response, _ in OWN_TROUBLES[:4]], 3)
    clean = read_run(cells(model, limit=60, gen_kwargs="max_tokens=200", output="clean")[0].path)
    api.tries.clear()
    api.bought.clear()
    is_set_up = True

    def fault(body, tries):
        own = random.Random(number_of(body) + seed)
        if not is_set_up:
            return NOT_SET_UP
        if tries <= own.randrange(3):
            return own.choice([(500, {}), (429, {}), (200, {"error": "overloaded"})])
        if own.random() < 0.2:
            response = own.choice(troubles)
            spent.append(40 + 2 * 4 if response[0] == 200 else 0)
            return response
        # Reasoning lies outside `completion_tokens`, and the cache has its own prices.
        thought, read, written = own.randrange(199), own.randrange(20), own.randrange(20)
        spent.append(40 - read - written + (1 + thought) * 4 + read * 0.1 + written * 3)
        cached = {"cached_tokens": read, "cache_write_tokens": written}
        usage = {"prompt_tokens": 40, "completion_tokens": 1, "total_tokens": 41 + thought}
        api.bill(usage | {"prompt_tokens_details": cached})
        return None

    def run(**more):
        settings = {"limit": 60, "gen_kwargs": "max_tokens=200", "prices": "1e6,4e6,1e5,3e6"}
        return cells(model, "num_concurrent=3", **settings | more)[0]

    api.fault, api.latency, lost = fault, 0.003, 0
    for step in range(8):
        spent.clear()
        most, is_set_up = rng.uniform(2000, 6000), step > 0 or seed % 3 > 0
        process, stop = forked(lambda most=most: run(max_cost=most)), rng.randrange(3, 25)
        while process.is_alive() and len(spent) < stop:
            time.sleep(0.002)
        lost += 3 * process.is_alive()  # Those in flight die with it.
        process.kill()
        process.join()
        time.sleep(0.03)
        assert sum(spent) <= most
    api.fault = lambda *_: (200, completion("food")[1] | {"model": "swapped"})
    assert "revision=NAME" in run(limit=70).error
    api.fault = fault
    final = read_run(run().path)
    answered = final.pred >= 0
    assert 35 < answered.sum() == len(api.bought_once()) < 60
    np.testing.assert_array_equal(final.pred[answered], clean.pred[answered])
    assert api.bought.total() - answered.sum() <= lost + 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("seed", range(4))
def test_lm_eval_goes_on_after_faults_kills_and_a_swap_and_then_starts_anew(api, seed):
    rng, model = random.Random(seed), BACKENDS[seed % 2]
    arguments = api.settings(model, "num_concurrent=3,max_retries=4")

    def predictions():
        results = simple_evaluate(**arguments, **CHAT, limit=80)
        return np.array([each["score"]["pred"] for each in results["samples"]["textclf_demo"]])

    def fault(body, tries):
        own = random.Random(number_of(body) + seed)
        if len(api.bought_once()) >= lasts_until:
            return ending
        if tries <= own.randrange(3):
            return own.choice([(500, {}), (429, {}), (200, {"error": "overloaded"})])
        return own.choice(OWN_TROUBLES[:4])[0] if own.random() < 0.15 else None

    clean, lost = predictions(), 0
    api.tries.clear()
    api.bought.clear()
    api.fault, api.latency = fault, 0.003
    swapped = 200, completion("food")[1] | {"model": "swapped"}
    for step, ending in enumerate(rng.sample([None, None, (503, {}), NOT_SET_UP, swapped], 5), 1):
        lasts_until = 10 * step if ending else 99
        if ending:
            with pytest.raises(
                TextclfError, match="revision=" if ending is swapped else "are kept"
            ):
                predictions()
            continue
        process, lost = forked(predictions), lost + 3
        while process.is_alive() and len(api.bought_once()) < 10 * step:
            time.sleep(0.002)
        process.kill()
        process.join()
    lasts_until = 99
    final = predictions()
    answered = final >= 0
    assert 55 < answered.sum() == len(api.bought_once()) < 80
    np.testing.assert_array_equal(final[answered], clean[answered])
    assert api.bought.total() - answered.sum() <= lost + 1
    api.fault = lambda *_: swapped
    assert set(predictions()) == {0}
    assert not list(Path(".cache").rglob("answers.sqlite"))
