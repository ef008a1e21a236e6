"""The bill before a sweep, its limits, and what summaries say of it."""

import csv
import json
from pathlib import Path

import pytest
from support.api import completion

from textclf_tasks import read_run
from textclf_tasks.lab.sweeps.grid import build_grid
from textclf_tasks.lab.sweeps.runner import run_cells
from textclf_tasks.lab.sweeps.study import read_study

PRICED = "--prices=1000,5000", "--gen_kwargs=max_tokens=10"
AN_ITEM = (40 * 1000 + 2 * 5000) / 1e6  # as the mock counts tokens


def test_a_dry_run_counts_what_a_run_then_sends(api, flags, textclf):
    shared = "--mode=top_logprobs", "--shots=0,2"
    grid = flags(*shared, "--calibration=none,batch,contextual")
    textclf(*flags(*shared, "--limit=5"))
    sent = len(api.bodies)
    _, output = textclf(*grid, "--dry_run", "--prices=1,1000000")
    assert len(api.bodies) == sent
    textclf(*grid)
    assert len(api.bodies) - sent == 2 * (15 + 3)
    assert "m: 36 requests" in output
    assert "the answers at most 36.00" in output
    assert "requests" not in textclf(*grid, "--dry_run")[1]


def test_a_dry_run_counts_each_label_of_a_multi_label_task(api, flags, textclf):
    rows = "".join(f"text {n},{'abc'[n % 3]};d\n" for n in range(30))
    Path("own.csv").write_text(f"text,label\n{rows}")
    assert textclf("new", "own", "--data", "own.csv", "--multilabel", ";")[0] == 0
    grid = flags("--tasks=own.yaml", "--limit=5", "--mode=top_logprobs")
    assert "m: 20 requests" in textclf(*grid, "--dry_run")[1]
    assert not Path("runs").exists()
    api.fault = lambda *_: completion("Yes", "length", {"Yes": 0.6, "no": 0.3})
    assert textclf(*grid)[0] == 0
    assert len(api.bodies) == 20
    (record,) = Path("runs").rglob("*.parquet")
    assert read_run(record).probabilities() == pytest.approx(2 / 3)
    assert textclf("answers", record)[1].count("'Yes' 60.0%") == 20


@pytest.mark.parametrize("model", ["textclf_api", "local-chat-completions"])
def test_max_requests_counts_retries_and_those_in_flight(api, flags, textclf, model):
    api.latency, api.fault = 0.02, lambda _, tries: (500, {}) if tries == 1 else None
    grid = flags("--shots=0,1", model=model, arguments="num_concurrent=8")
    status, output = textclf(*grid, "--max_requests=27")
    assert (status, len(api.bodies), "2 stopped" in output) == (1, 27, True)
    assert 1 < api.most_at_once <= 8
    assert textclf(*grid)[0] == 0
    assert api.bought.total() == 40


def test_max_cost_is_never_passed(api, flags, textclf):
    api.latency = 0.02
    status, output = textclf(*flags(*PRICED, "--max_cost=1", arguments="num_concurrent=32"))
    spent = len(api.bodies) * AN_ITEM
    assert (status, "max_cost is 1.00" in output) == (1, True)
    assert 0.5 < spent <= 1
    assert f"They cost {spent:.2f}" in output


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (["--max_cost=1"], "needs the prices"),
        (["--max_cost=1", "--prices=1,2"], "max_tokens=N"),
        (["--prices=1"], "two numbers"),
        (["--prices=1,nan"], "must be a number"),
        (["--model=dummy", "--max_requests=1"], "applies to a hosted model"),
    ],
)
def test_a_limit_that_could_not_hold_is_refused(api, flags, textclf, more, said):
    status, output = textclf(*flags(*more))
    assert (status, said in output, api.bodies) == (2, True, [])


def test_cost_and_latency_stand_beside_the_score(api, flags, textclf):
    api.latency = 0.02
    textclf(*flags(PRICED[1]))
    assert "Cost per" not in textclf("summary", "runs")[1]
    _, output = textclf(*flags(*PRICED))  # Prices can come later.
    assert (len(api.bodies), "Cost per 1,000 items" in output, " 50.00 " in output) == (
        20,
        True,
        True,
    )
    textclf("summary", "runs", "--json", "rows.json")
    (row,) = json.loads(Path("rows.json").read_text())
    assert row["cost_per_1000"] == pytest.approx(1000 * AN_ITEM)
    assert row["seconds_per_item"] >= 0.02
    assert textclf("report", "runs", "--output", "report")[0] == 0
    for suffix in ("html", "md", "tex"):
        (file,) = Path("report").glob(f"*.{suffix}")
        assert "Cost per 1,000 items" in file.read_text()
        assert "50.00" in file.read_text()


def test_cut_off_answers_name_the_users_own_setting(api, flags, textclf):
    api.fault = lambda *_: completion("", "length", reasoning="Let me see")
    _, output = textclf(*flags("--gen_kwargs=max_completion_tokens=16"))
    assert "100% cut off: raise max_completion_tokens" in output


def test_answers_lie_beside_the_record_and_can_be_listed(api, flags, textclf):
    texts = iter(["=1+1 \x1b[2J \ud800 secret", *["food"] * 19])
    api.fault = lambda *_: completion(next(texts))
    textclf(*flags(arguments="num_concurrent=1"))
    (record,) = Path("runs").rglob("*.parquet")
    assert all(column.dtype.kind in "if" for column in read_run(record).columns.values())
    status, output = textclf("answers", record, "--invalid")
    assert (status, "(unreadable)" in output, "\x1b" in output) == (0, True, False)
    assert len(output.splitlines()) == 6
    textclf("answers", "runs", "--csv", "answers.csv")
    rows = list(csv.DictReader(Path("answers.csv").read_text().splitlines()))
    assert (len(rows), rows[0]["answer"][:5], rows[1]["predicted"]) == (20, "'=1+1", "food")
    record.with_name("answers.sqlite").unlink()
    assert "which is missing" in textclf("answers", record)[1]


def test_a_bound_on_the_cost_is_not_called_the_cost(api, flags, textclf):
    api.fault = lambda *_: completion("food", usage=None)
    output = textclf(*flags(*PRICED))[1]
    assert "no count of tokens for 20 of them" in output
    assert "They cost" not in output


def test_a_dry_run_warns_of_what_would_waste_money(flags, textclf):
    grid = flags("--mode=top_logprobs", "--templates=minimal", "--dry_run")
    output = textclf(*grid, *PRICED, "--ask_for=none", "--max_cost=0.01", "--max_requests=20")[1]
    assert "minimal of textclf_demo does not name the labels" in output
    assert "max_cost is lower" in output
    assert "max_requests is lower" not in output
    assert "does not name" not in textclf(*grid)[1]


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"prompt_tokens": 50, "completion_tokens": 1, "total_tokens": 551}, (50, 501, 0, 0)),
        (
            {"prompt_tokens": 50, "completion_tokens": 501, "total_tokens": 551}
            | {"completion_tokens_details": {"reasoning_tokens": 500}}
            | {"prompt_tokens_details": {"cached_tokens": 30, "cache_write_tokens": 10}},
            (50, 501, 30, 10),
        ),
        (
            {"prompt_tokens": 50, "completion_tokens": 1, "prompt_cache_hit_tokens": 30}
            | {"completion_tokens_details": {"reasoning_tokens": 500}},
            (50, 501, 30, 0),
        ),
        (
            {"input_tokens": 10, "output_tokens": 2}
            | {"cache_read_input_tokens": 30, "cache_creation_input_tokens": 10},
            (50, 2, 30, 10),
        ),
    ],
)
def test_every_billed_token_is_counted_at_its_own_price(api, flags, textclf, usage, counts):
    api.fault = lambda *_: completion("food", usage=usage)
    output = textclf(*flags("--prices=1000,5000,100,1250"))[1]
    prompt, answer, read, written = counts
    cost = ((prompt - read - written) * 1000 + answer * 5000 + read * 100 + written * 1250) / 1e6
    assert f"They cost {20 * cost:.2f}" in output
    textclf("summary", "runs", "--json", "rows.json")
    (row,) = json.loads(Path("rows.json").read_text())
    assert row["cost_per_1000"] == pytest.approx(1000 * cost)


@pytest.mark.parametrize(
    ("usage", "prices", "an_item"),
    [
        ({"total_tokens": 551}, "1000,100", 0.1001),  # reasoning that the limit does not hold
        ({"prompt_tokens_details": {"cache_write_tokens": 50}}, "10,0,1,2000", 0.1),
        ({"prompt_tokens": 9000}, "10,0", 0.09),  # a prompt of the server's own
    ],
)
def test_max_cost_holds_for_hidden_reasoning_and_dear_caching(
    api, flags, textclf, usage, prices, an_item
):
    usage = {"prompt_tokens": 50, "completion_tokens": 1} | usage
    api.latency, api.fault = 0.02, lambda *_: completion("food", usage=usage)
    grid = flags(f"--prices={prices}", PRICED[1], "--max_cost=1", arguments="num_concurrent=32")
    assert textclf(*grid)[0] == 1
    assert 0.2 < len(api.bodies) * an_item <= 1


@pytest.mark.parametrize("model", ["textclf_api", "local-chat-completions"])
def test_a_server_that_bills_past_the_limit_gets_one_request_at_a_time(api, flags, textclf, model):
    def reasons_ever_longer(*_):
        billed.append(20 if len(api.bodies) == 1 else 2000)
        return completion("food", usage={"prompt_tokens": 50, "completion_tokens": billed[-1]})

    billed, api.latency, api.fault = [], 0.02, reasons_ever_longer
    priced = "--prices=0,10", PRICED[1], "--max_cost=0.05", "--limit=60"
    assert textclf(*flags(*priced, model=model, arguments="num_concurrent=40"))[0] == 1
    assert (api.most_at_once, sum(billed) * 10 / 1e6 <= 0.05) == (1, True)


def test_a_sweep_stops_buying_when_an_answer_cannot_be_stored(api, cells):
    def lose_the_disk(*_):
        Path("runs/m/answers.sqlite").mkdir(exist_ok=True)

    def and_find_it_again():
        if Path("runs/m/answers.sqlite").is_dir():
            Path("runs/m/answers.sqlite").rmdir()

    api.fault = lose_the_disk
    study = read_study(**api.settings(more="num_concurrent=1"), tasks="textclf_demo", shots="0,1,2")
    results = [and_find_it_again() or each for each in run_cells(build_grid(study).cells)]
    assert [each.status for each in results] == ["failed", "stopped", "stopped"]
    assert (len(api.bodies), "could not be stored" in results[-1].error) == (1, True)
