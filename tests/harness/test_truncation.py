"""Runs whose score says less than it seems to: lost shots, improbable labels, the wrong model."""

import json
from dataclasses import replace

import pytest
import transformers
from lm_eval.models.huggingface import HFLM
from support.families import SMALL
from support.harness import simple_evaluate
from support.models import random_model, tokenizer
from support.runs import make_run, save

from textclf_tasks import PromptPlan, TextclfError, load_task, read_run, sweep
from textclf_tasks.backends.local.model import PackedHFLM
from textclf_tasks.harness.truncation import ShotsFit
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.systems.language_models import loading
from textclf_tasks.prompting.framing import Framing

TASK = load_task("textclf_demo")


def whole_shots(lm, plan, item):
    """The reference: decode what the model reads, and look for each shot in it."""
    tokens = max((lm.tok_encode("".join(request)) for request in plan.requests(item)), key=len)
    read = lm.tokenizer.decode(tokens[-(lm.max_length + 1) :])
    return sum(f"Text: {shot.text}" in read for shot in plan.shots.for_item(item))


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("backend", ["hf", "textclf_hf"])
def test_the_shots_that_fit_are_foreseen_and_recorded(textclf, tiny_model, tmp_path, backend, chat):
    flags = ["sweep", "--model", backend, f"--model_args=pretrained={tiny_model},max_length=300"]
    flags += ["--tasks=textclf_demo", "--shots=2,20", "--limit=12", "--output", tmp_path]
    flags += ["--apply_chat_template"] if chat else []
    lm = HFLM(tiny_model, max_length=300, device="cpu")
    plan = PromptPlan(TASK, shots=20, framing=Framing(lm.apply_chat_template if chat else None))
    counts = [whole_shots(lm, plan, item) for item in plan.items[:12]]
    fit = ShotsFit(min(counts), max(counts), 1)
    foreseen = textclf(*flags, "--dry_run")[1]
    assert f"Only {fit} shots fit" in foreseen and foreseen.count("shots fit") == 1
    assert f"only {fit} shots fit" in textclf(*flags)[1]
    runs = {run.signature.shots: run for run in map(read_run, tmp_path.rglob("*.parquet"))}
    assert (runs[2].shots_fit, runs[20].shots_fit) == (None, fit)
    results = simple_evaluate(lm, num_fewshot=20, limit=12, apply_chat_template=chat)
    stored = results["configs"]["textclf_demo"]["metadata"]["textclf_cuts"]
    assert stored == {"share": 1, "shots_fit": fit._asdict()}


def test_a_cell_that_lost_shots_is_marked_and_not_ranked(textclf, tmp_path):
    def cut(run, *fit):
        return replace(run, share_cut=1.0, details={"shots_fit": ShotsFit(*fit)._asdict()})

    save(
        tmp_path,
        make_run("short", 0.5, shots=2),
        cut(make_run("short", 0.9, shots=8), 3, 4, 1.0),
        replace(make_run("older", 0.8, shots=8), share_cut=1.0),
        cut(make_run("instruction cut", 0.6, shots=8), 8, 8, 0.0),
        make_run("whole", 0.3, shots=8),
    )
    entries = build_report([tmp_path]).boards[1].tasks["textclf_demo"].entries
    assert [(name, entry.rank) for name, entry in entries.items()] == [
        *(("instruction cut", 1), ("whole", 2), ("short", None), ("older", None))
    ]
    _, output = textclf("report", tmp_path, "--output", tmp_path / "report")
    assert "90.0\u2020\u00a7" in output and "(only 3 to 4 shots fit)" in " ".join(output.split())
    for plot in ("board-2", "shots-1"):
        assert "Hollow" in (tmp_path / "report" / "plots" / f"{plot}.svg").read_text()


def test_improbable_labels_are_flagged_in_summaries_and_reports(textclf, tmp_path):
    run = make_run("damaged", 0.5)
    save(tmp_path, replace(run, scores=run.scores - 30), make_run("sound", 0.5))
    assert textclf("summary", tmp_path)[1].count("labels improbable") == 1
    _, output = textclf("report", tmp_path, "--output", tmp_path / "report")
    assert "suit the model: damaged on Demo." in " ".join(output.split())
    scores = json.loads((tmp_path / "report" / "report.json").read_text())["scores"]
    assert [row["flags"] for row in scores] == ["labels improbable", ""]


@pytest.mark.parametrize(
    ("family", "auto", "kind"),
    [
        ("gpt2", transformers.AutoModelForSequenceClassification, "a classifier"),
        ("bert", transformers.AutoModelForMaskedLM, "an encoder"),
        ("bert", transformers.AutoModel, "an encoder"),
    ],
)
def test_a_model_that_is_no_language_model_is_refused(tmp_path, monkeypatch, family, auto, kind):
    folder = tmp_path / "other"
    random_model(family, auto, **SMALL).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    monkeypatch.setattr(loading, "load_model", None)
    attempts = (
        lambda: sweep(model_args=f"pretrained={folder}", tasks="textclf_demo", output=tmp_path),
        lambda: PackedHFLM(str(folder), device="cpu"),
        lambda: simple_evaluate(HFLM(str(folder), device="cpu"), limit=1),
    )
    for attempt in attempts:
        with pytest.raises(TextclfError, match=f"other is {kind}"):
            attempt()
