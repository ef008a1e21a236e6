"""Records from other people."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.api import Api
from support.runs import make_run, save

from textclf_tasks import read_run, sweep
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.record import write_run
from textclf_tasks.lab.sweeps.rerun import rerun_command
from textclf_tasks.spec.digest import digest

FORGER = Model("forger", "fake")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def signed(run, **fields):
    signature = replace(run.signature, **fields)
    return replace(run, description=replace(run.description, signature=signature))


@pytest.mark.parametrize(
    ("forged", "said"),
    [
        (lambda run: {"pred": run.gold}, "60 of its predictions do not follow from its scores"),
        (lambda run: {"pred": run.gold, "scores": None}, "lacks the scores"),
        (lambda run: {"pred": run.gold, "adjusted": np.eye(4)[run.gold]}, "no plug-in"),
        (lambda run: {"gold": run.pred}, "60 of its gold labels are not the data's"),
    ],
)
def test_a_forged_record_is_named_and_left_out(textclf, tmp_path, forged, said):
    honest = make_run("honest", 0.4)
    _, path = save(tmp_path, honest, replace(honest, model=FORGER, **forged(honest)))
    runs, (note,) = load_runs([tmp_path])
    assert ([run.model.name for run in runs], str(path) in note, said in note) == (
        ["honest"],
        True,
        True,
    )
    assert build_report([tmp_path]).boards[0].columns[0].majority == 0.25
    status, output = textclf("verify", tmp_path)
    assert (status, said in output, "1 passed" in output, "1 failed" in output) == (
        1,
        True,
        True,
        True,
    )
    assert textclf("compare", "forger", "honest")[0] == 2


def test_a_report_checks_even_a_lone_run_against_the_data(textclf, tmp_path):
    run = make_run("a", 0.4)
    save(tmp_path, replace(run, gold=run.pred))
    assert "gold labels are not the data's" in textclf("report", tmp_path)[1]


def test_without_the_data_all_that_disagree_are_flagged(textclf, tmp_path):
    honest, other = (signed(make_run("a", 0.4, limit=n), data="0" * 12) for n in (100, 50))
    save(tmp_path, honest, replace(other, model=FORGER, gold=other.pred))
    report = build_report([tmp_path])
    for board in report.boards:
        (column,) = board.columns
        assert (column.tested, column.majority) == ([], None)
    assert textclf("summary", tmp_path)[1].count("gold labels disputed") == 2
    assert textclf("report", tmp_path, "--output=.report")[0] == 0
    assert textclf("verify", tmp_path)[1].count("unchecked") == 3


def test_a_date_in_the_future_replaces_no_run(textclf, tmp_path):
    save(tmp_path / "a", make_run("a", 0.4))
    save(tmp_path / "b", replace(make_run("a", 1), created="2999-01-01T00:00:00+00:00"))
    (run,), notes = load_runs([tmp_path])
    assert (run.headline[0], "date in the future" in notes[0]) == (0.4, True)
    assert "its date is in the future" in textclf("verify", tmp_path)[1]


def test_verify_sees_picked_items(textclf, tmp_path):
    run = make_run("a", 0.5)
    picked = {name: getattr(run, name)[:50][::-1] for name in ("ids", "gold", "pred", "scores")}
    save(tmp_path, signed(replace(run, **picked), n=50, items=digest(picked["ids"])))
    assert "its items were picked" in textclf("verify", tmp_path)[1]


def test_rescoring_finds_forged_scores(textclf, tiny_model):
    arguments = f"pretrained={tiny_model}"
    settings = {"shots": 2, "calibration": "contextual", "baselines": "naive_bayes", "limit": 30}
    cells = sweep(model_args=arguments, tasks="textclf_demo", **settings)
    status, output = textclf("verify", "runs", "--rescore=5")
    assert (status, "2 passed" in output, "give its --model_args" in output) == (1, True, True)
    command = "verify", "runs", "--rescore=5", f"--model_args={arguments}"
    status, output = textclf(*command)
    assert (status, output.count("5 items came out the same"), "cannot prove" in output) == (
        0,
        3,
        True,
    )
    for cell in cells:
        run = read_run(cell.path)
        write_run(replace(run, pred=run.gold, scores=99.0 * np.eye(4)[run.gold]), cell.path)
    assert textclf("verify", "runs")[0] == 0
    assert textclf(*command)[1].count("5 of 5 items came out otherwise") == 3


def test_rescoring_asks_for_a_baselines_files_and_takes_them(textclf, encoders):
    blocks = [{"baseline": "embedding", "encoder": encoders["plain"]}, "majority"]
    sweep(baselines=blocks, tasks="textclf_demo", limit=9)
    given = f"--set=encoder={encoders['plain']}"
    assert textclf("verify", "runs", "--rescore=4", given)[1].count("came out the same") == 2
    status, output = textclf("verify", "runs", "--rescore=4", f"--set=encoder={encoders['nli']}")
    assert (status, "the argument encoder" in output, "--set KEY=PATH" in output) == (1, True, True)


def test_a_record_cannot_make_verify_call_a_server(textclf):
    with Api().running() as api:
        settings = api.settings()
        sweep(**settings, tasks="textclf_demo", mode="generate", limit=9)
        assert (textclf("verify", "runs", "--rescore=4")[0], len(api.bodies)) == (1, 9)
        given = f"--model_args={settings['model_args']}"
        assert (textclf("verify", "runs", "--rescore=4", given)[0], len(api.bodies)) == (0, 13)


def test_a_records_command_holds_no_code_and_no_markup():
    arguments = {"trust_remote_code": "True", "subfolder": "a,trust_remote_code=True; rm x"}
    run = replace(make_run("a", 0.5), model=Model("$(a)", "hf", arguments=arguments))
    rerun = rerun_command([run], None)
    given = '--model_args={"pretrained": "$(a)", "subfolder": "a,trust_remote_code=True; rm x"}'
    assert given in shlex.split(rerun.command)
    assert rerun.missing == ["the argument trust_remote_code"]


@pytest.mark.parametrize(
    "flags",
    [
        "--mode=generate --gen_kwargs=max_tokens=9,temperature=0.5 --seeds=2 --constrain",
        "--mode=top_logprobs --calibration=batch --shots=2 --orders=2 --seed=7 --ask_for=letters",
        "--mode=generate --shots=1 --per_class --fewshot_as_multiturn=false --max_words=all",
        "--mode=generate --split=dev --templates=cloze --samplers=nearest --shots=2",
    ],
)
def test_a_runs_command_makes_that_run(textclf, flags):
    with Api().running() as api:
        model = (f"--{key}={value}" for key, value in api.settings().items())
        textclf("sweep", *model, "--tasks=textclf_demo", "--limit=3", *flags.split())
    textclf(
        "baseline", "tfidf_svm", "--set=c=2", "--shots=4,all", "--tasks=textclf_demo", "--limit=3"
    )
    records = sorted(Path("runs").rglob("*.parquet"))
    entries = [e for b in build_report(["runs"]).boards for e in b.columns[0].entries.values()]
    assert sum(len(entry.runs) for entry in entries) == len(records) > 2
    for entry in entries:
        status, output = textclf(*shlex.split(rerun_command(entry.runs, None).command)[1:])
        assert (status, f": {len(entry.runs)} kept." in output) == (0, True)
