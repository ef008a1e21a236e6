import csv
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
from support.harness import signature, simple_evaluate
from support.models import save_tiny_model
from support.runs import make_run, save

from textclf_tasks import TextclfError, read_run, sweep
from textclf_tasks.backends.local.model import PackedHFLM
from textclf_tasks.lab.analysis.summary import variance_components
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.systems.language_models import loading

HEAD = "class: !function textclf_tasks.harness.task.ClassificationTask\nextends: textclf_demo\n"


@pytest.fixture
def run(tiny_model, tmp_path):
    def run_sweep(**settings):
        defaults = {"model_args": f"pretrained={tiny_model}", "device": "cpu", "limit": 12}
        return sweep(**defaults | {"tasks": "textclf_demo", "output": tmp_path / "runs"} | settings)

    return run_sweep


def statuses(results):
    assert not [result.error for result in results if result.error]
    return dict(Counter(result.status for result in results))


def scores_in(folder):
    runs, notes = load_runs([folder])
    assert not notes
    return {str(run.signature): (run.scores.tolist(), run.pred.tolist()) for run in runs}


@pytest.mark.parametrize(
    ("axes", "options", "flags"),
    [
        ({"samplers": "per_item", "orders": [3]}, {"sampler": "per_item", "order": 3}, {}),
        (
            {"samplers": "nearest", "shot_labels": "random"},
            {"sampler": "nearest", "shot_labels": "random"},
            {},
        ),
        (
            {"per_class": True, "shot_labels": "flipped"},
            {"per_class": True, "shot_labels": "flipped"},
            {},
        ),
        ({"scoring": "channel"}, {"scoring": "channel"}, {}),
        ({"scoring": "direct,per_char"}, {"scoring": "per_char"}, {}),
        ({"calibration": "none,batch"}, {"calibration": "batch"}, {"apply_chat_template": True}),
        ({"calibration": "batch,contextual"}, {"calibration": "contextual"}, {}),
        ({"calibration": "none,pmi"}, {"calibration": "pmi"}, {"system_instruction": "Hi."}),
        ({}, {}, {"apply_chat_template": True, "fewshot_as_multiturn": False}),
    ],
)
def test_a_cell_equals_the_plain_lm_eval_run(run, tiny_lm, axes, options, flags):
    record = read_run(run(shots=2, seeds=[5], **axes, **flags)[-1].path)
    plain = simple_evaluate(
        tiny_lm, options=options, num_fewshot=2, fewshot_random_seed=5, limit=12, **flags
    )
    assert str(record.signature) == signature(plain)
    outcomes = [sample["score"] for sample in plain["samples"]["textclf_demo"]]
    np.testing.assert_allclose(record.scores, [each["scores"] for each in outcomes], atol=1e-3)
    for metric in ("acc", "macro_f1"):
        assert record.estimate(metric).value == plain["results"]["textclf_demo"][f"{metric},none"]


def test_only_new_cells_run_and_saved_scores_need_no_model(run, monkeypatch):
    assert statuses(run(shots="0,1", seeds=2)) == {"ran": 3}
    assert statuses(run(shots="0,1", seeds=3, batch_size=4)) == {"kept": 3, "ran": 1}
    monkeypatch.setattr(loading, "load_model", None)
    wider = run(shots="0,1", seeds=3, calibration="none,batch", scoring="direct,per_char")
    assert statuses(wider) == {"kept": 4, "derived": 12}


def test_calibrating_saved_scores_sends_only_the_probes(run, monkeypatch):
    run(shots=1)
    sent = []
    score = PackedHFLM.loglikelihood
    monkeypatch.setattr(
        PackedHFLM, "loglikelihood", lambda lm, asked: sent.extend(asked) or score(lm, asked)
    )
    run(shots=1, calibration="contextual")
    assert len(sent) == 3 * 4


def test_a_changed_model_or_template_is_not_reused(run, tmp_path):
    task = tmp_path / "mine.yaml"

    def status(seed, prompt, arguments=""):
        task.write_text(f"task: mine\n{HEAD}templates: {{instruction: {{prompt: '{prompt}'}}}}")
        folder = save_tiny_model(tmp_path / "model", seed)
        return run(tasks=[task], model_args=f"pretrained={folder}{arguments}")[0].status

    assert [status(0, "{text} A:"), status(0, "{text} A:")] == ["ran", "kept"]
    changed = [
        status(1, "{text} A:"),
        status(0, "{text} B:"),
        status(0, "{text} A:", ",max_length=999"),
    ]
    assert changed == ["ran"] * 3


def test_a_damaged_cell_runs_again(run):
    run()[0].path.write_bytes(b"PAR1")
    assert statuses(run()) == {"ran": 1}


def test_shards_merged_equal_one_run(run, tmp_path):
    grid = {"shots": "0,1,2", "seeds": 2, "calibration": "none,batch"}
    whole = run(**grid, output=tmp_path / "whole")
    parts = [run(**grid, shard=f"{part}/2") for part in (1, 2)]
    assert [statuses(part) for part in parts] == [
        {"ran": 3, "derived": 3},
        {"ran": 2, "derived": 2},
    ]
    assert len(whole) == 10
    assert scores_in(tmp_path / "runs") == scores_in(tmp_path / "whole")


@pytest.mark.slow
def test_a_killed_sweep_resumes_to_the_same_scores(run, tiny_model, tmp_path):
    flags = f"sweep --model_args pretrained={tiny_model} --tasks textclf_demo --limit 12 --shots 2"
    command = [sys.executable, "-c", "from textclf_tasks.cli.main import main; main()"]
    process = subprocess.Popen(
        [*command, *flags.split(), "--seeds=200", "--device=cpu"], cwd=tmp_path
    )
    while len(list(tmp_path.glob("runs/*/*.parquet"))) < 3 and process.poll() is None:
        time.sleep(0.01)
    os.kill(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    done = len(list(tmp_path.rglob("*.parquet")))
    assert statuses(run(shots=2, seeds=done + 2)) == {"kept": done, "ran": 2}
    run(shots=2, seeds=done + 2, output=tmp_path / "unbroken")
    assert scores_in(tmp_path / "runs") == scores_in(tmp_path / "unbroken")


def test_a_failing_cell_is_reported_and_the_rest_go_on(textclf, tiny_model, tmp_path, monkeypatch):
    calls, score = itertools.count(), PackedHFLM.loglikelihood
    monkeypatch.setattr(PackedHFLM, "loglikelihood", lambda *a: score(*a) if next(calls) else 1 / 0)
    flags = ["--model_args", f"pretrained={tiny_model}", "--tasks=textclf_demo", "--limit=4"]
    status, output = textclf("sweep", *flags, "--shots=0,1,2", "--output", tmp_path)
    assert status == 1
    assert "1 failed, 2 ran" in output
    assert "shots=0" in output and "ZeroDivisionError" in output
    assert (
        "Cells: 3. To do: 1, with 4 items"
        in textclf("sweep", *flags, "--shots=0,1,2", "--output", tmp_path, "--dry-run")[1]
    )


def test_a_model_may_have_its_own_shots(tmp_path):
    study = tmp_path / "study.yaml"
    study.write_text(
        "tasks: textclf_demo\nshots: [0, 2]\nlimit: 4\noutput: runs\nmodel: dummy\nmodels:\n"
        "  - {name: long, model_args: revision=long}\n"
        "  - {name: short, model_args: revision=short, shots: 0}\n"
    )
    cells = [(each.cell.name, each.cell.shots) for each in sweep(study)]
    assert cells == [("long", 0), ("long", 2), ("short", 0)]
    with pytest.raises(TextclfError, match="--shots would not apply"):
        sweep(study, shots=4)


def test_a_study_file_gives_each_model_its_own_flags(tiny_model, tmp_path):
    (tmp_path / "study.yaml").write_text(
        f"tasks: [textclf_demo]\nShots: 1\nlimit: 4\ndevice: cpu\noutput: out\nmodels:\n"
        f"  - model_args: {{pretrained: {tiny_model}, max_length: 999}}\n"
        f"  - model: hf\n    model_args: pretrained={tiny_model}\n"
        "    apply_chat_template: yes\n    name: Chat\n"
    )
    first, second = (read_run(result.path) for result in sweep(tmp_path / "study.yaml"))
    assert first.path.is_relative_to(tmp_path / "out")
    assert (first.model.arguments, first.signature.chat) == ({"max_length": "999"}, None)
    assert (second.model.display_name, bool(second.signature.chat)) == ("Chat", True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"templates": "quesiton"}, "did you mean 'question'"),
        ({"shots": "0,-1"}, "0 or more"),
        ({"shots": 33}, "too many"),
        ({"shoots": 1}, "did you mean 'shots'"),
        ({"seeds": 1234}, "is a count"),
        ({"shard": "0/2"}, "from 1 to n"),
        ({"model": "gpt2"}, "unknown backend"),
        ({"model_args": "gpt2"}, "must look like"),
        ({"model_args": "pretrained=no/such"}, "check the name"),
        ({"scoring": "channel", "calibration": "pmi"}, "needs direct scoring"),
        ({"model": "dummy", "model_args": "enable_thinking=True"}, "no reasoning before it"),
        ({"model": "local-chat-completions", "mode": "logprob"}, "--mode generate"),
    ],
)
def test_a_bad_grid_is_refused_before_the_model_loads(run, monkeypatch, settings, message):
    monkeypatch.setattr(loading, "load_model", None)
    with pytest.raises(TextclfError, match=message):
        run(**settings)


def test_the_summary_gives_mean_spread_majority_and_flags(textclf, tmp_path):
    runs = [make_run("=m", score, shots=2, seed=seed) for seed, score in enumerate((0.5, 0.6, 0.7))]
    stuck = make_run("stuck", 1)
    stuck.pred[:] = 0
    stuck.scores[:, 0] = stuck.scores.max() + 1
    save(tmp_path / "runs", *runs, stuck)
    _, output = textclf(
        "summary", tmp_path / "runs", "--csv", tmp_path / "a.csv", "--json", tmp_path / "a.json"
    )
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert "majority class 25.0" in lines[0]
    auc = 100 * np.mean([run.auc_mu[0] for run in runs])
    assert f"=m 2 instruction 3 60.0 10.0 50.0 to 70.0 4.9 {auc:.1f} \u00b15.4" in lines
    assert (
        f"stuck 0 instruction 1 25.0 4.4 {100 * stuck.auc_mu[0]:.1f} \u00b10.0 collapsed" in lines
    )
    assert "=m 2 4.9 (19%) 10.0 (81%)" in lines
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [(row["model"], row["score"]) for row in rows[:2]] == [("'=m", "0.5"), ("'=m", "0.6")]
    assert json.loads((tmp_path / "a.json").read_text())[0]["model"] == "=m"


def test_variance_components_recover_what_was_put_in():
    generator = np.random.default_rng(0)
    found = []
    for _ in range(300):
        table = sum(
            generator.normal(0, sd, shape)
            for sd, shape in [(3, (4, 1, 1)), (2, (1, 4, 1)), (1, (4, 4, 3))]
        )
        found.append(variance_components(dict(np.ndenumerate(table)), [0.5]))
    means = {key: np.mean([each[key] for each in found]) for key in found[0]}
    assert means == pytest.approx({"items": 0.25, "templates": 9, "shots": 4, "order": 1}, rel=0.12)


def test_repeated_orders_run_once_and_a_lone_seed_is_not_a_count(textclf, tiny_model):
    flags = ["--model_args", f"pretrained={tiny_model}", "--tasks=textclf_demo", "--shots=2"]
    _, output = textclf("sweep", *flags, "--orders=6", "--seed=42", "--dry-run")
    assert output.count("seed=42") == 2
    assert "Cells: 2." in output


def test_shared_model_arguments_reach_each_model_or_are_refused(run, tiny_model):
    models = [{"model_args": f"pretrained={tiny_model}"}]
    (cell,) = run(models=models, model_args="dtype=bfloat16")
    assert read_run(cell.path).model.dtype == "bfloat16"
    with pytest.raises(TextclfError, match="would not apply"):
        run(models=models, model_args="pretrained=other")


def test_a_backend_that_counts_no_tokens_leaves_the_share_cut_unknown(run):
    (result,) = run(model="dummy", model_args="")
    assert read_run(result.path).share_cut is None
