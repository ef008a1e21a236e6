import importlib
import itertools
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from support.harness import FakeLM, simple_evaluate

import textclf_tasks
from textclf_tasks import (
    Options,
    Predictions,
    PromptPlan,
    TextclfError,
    load_corpus,
    load_task,
    read_run,
    register_calibration,
    register_sampler,
    register_system,
    sweep,
)
from textclf_tasks.corpora.corpus import Example
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.systems.language_models import loading

TASK = load_task("textclf_demo")
TRAIN, ITEMS = (load_corpus(TASK).items(split) for split in ("train", "test"))


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch, own_plugins):
    monkeypatch.chdir(tmp_path)


def cell(**settings):
    model = {} if "baselines" in settings else {"model": "dummy"}
    return sweep(**model | {"tasks": "textclf_demo", "limit": 8, "shots": 2} | settings)[-1]


def shots(sampler, item=ITEMS[0], seed=1, **traits):
    register_sampler("mine", **traits)(sampler)
    return PromptPlan(TASK, Options.parse(TASK, {"sampler": "mine"}), 3, seed).shots.for_item(item)


def test_a_sampler_sees_neither_the_items_label_nor_its_copies():
    seen = []
    copy = ITEMS[0]._replace(text=TRAIN[0].text.upper())
    assert shots(lambda pool, item, k, rng: seen.append(item) or pool[:k], copy) == tuple(
        TRAIN[1:4]
    )
    assert (seen[0].text, hasattr(seen[0], "label")) == (copy.text, False)


def test_a_samplers_generator_follows_the_seed_and_on_request_the_item():
    def alike(pool, item, k, rng):
        return rng.sample(pool, k)

    def own(pool, item, k, rng):
        return rng.for_item(item).sample(pool, k)

    assert shots(alike) == shots(alike, ITEMS[1]) != shots(alike, seed=2)
    assert shots(own) == shots(own) != shots(own, ITEMS[1])


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (lambda pool, item, k, rng: pool[: k + 1], "returned 4 shots, not 3"),
        (lambda pool, item, k, rng: None, "returned NoneType"),
        (lambda pool, item, k, rng: range(k), "returned int"),
        (lambda pool, item, k, rng: [item, *pool[:2]], "the item itself"),
        (lambda pool, item, k, rng: [Example("x", item.text, "food", ""), *pool[:2]], "a copy"),
        (lambda pool, item, k, rng: ITEMS[1:4], "not in the pool"),
        (lambda pool, item, k, rng: [each._replace(text="?") for each in pool[:k]], "changed"),
        (lambda pool, item, k, rng: [pool[0]] * k, "twice"),
        (lambda pool, item, k, rng: random.sample(pool, k), "take all randomness from `rng`"),
        (lambda pool, item, k, rng: item.label, r"AttributeError at line \d+ of test_plugins.py"),
    ],
)
def test_a_faulty_sampler_is_named(sampler, message):
    with pytest.raises(TextclfError, match=f"the sampler 'mine' .*{message}"):
        shots(sampler)


def test_a_new_version_runs_again_and_has_its_own_row():
    for version in (1, 2):
        register_sampler("mine", version)(lambda pool, item, k, rng: pool[:k])
        assert [cell(samplers="mine").status for _ in range(2)] == ["ran", "kept"]
    assert set(build_report(["runs"]).boards[0].systems()) == {
        "dummy [mine shots, version 1]",
        "dummy [mine shots, version 2]",
    }
    assert cell(samplers="mine@2").status == "kept"
    with pytest.raises(TextclfError, match="at version 2 here"):
        cell(samplers="mine@1")


def test_an_edit_under_the_same_version_runs_again():
    @register_sampler("mine")
    def first(pool, item, k, rng):
        return pool[:k]

    assert [cell(samplers="mine").status for _ in range(2)] == ["ran", "kept"]

    @register_sampler("mine")
    def last(pool, item, k, rng):
        return pool[-k:]

    with pytest.warns(UserWarning, match="sampler mine@1 has been edited"):
        statuses = [cell(samplers="mine", calibration=c).status for c in ("batch", "none", "none")]
    assert statuses == ["ran", "derived", "kept"]


HELPER = """
def extra():
    from rules_more import deep
    return 0 + deep.DEEP
"""
RULES = """
import textclf_tasks
import rules_helper
ANSWERS = {"any": [0]}
ANSWERS["any"].append(0)
CALLS = []
class Rule:
    offset = 0
@textclf_tasks.register_system("mine", seeded=False)
def mine(job):
    CALLS.append(1)
    return [sum(ANSWERS["any"]) + Rule.offset + rules_helper.extra()] * len(job.test)
UNUSED = 0
"""


@pytest.mark.filterwarnings("ignore:.*has been edited")
@pytest.mark.parametrize(
    ("old", "new", "pred"),
    [
        ("[0]", "[1]", 1),
        ("append(0)", "append(1)", 1),
        ("offset = 0", "offset = 1", 1),
        ("return 0", "return 1", 1),
        ("DEEP = 0", "DEEP = 1", 1),
        ("UNUSED = 0", "UNUSED = 1  # and a comment", 0),
    ],
)
def test_an_edit_to_what_a_function_names_runs_again(old, new, pred, tmp_path, monkeypatch):
    statuses = []
    for folder, edit in (("before", old), ("again", old), ("after", new)):
        (place := tmp_path / folder).mkdir()
        (place / "rules.py").write_text(RULES.replace(old, edit))
        (place / "rules_helper.py").write_text(HELPER.replace(old, edit))
        (place / "rules_more").mkdir()
        (place / "rules_more/deep.py").write_text("DEEP = 0".replace(old, edit))
        monkeypatch.syspath_prepend(place)
        for name in ("rules", "rules_helper", "rules_more", "rules_more.deep"):
            sys.modules.pop(name, None)
        importlib.import_module("rules")
        statuses.append((result := cell(baselines="mine")).status)
    assert statuses == ["ran", "kept", "ran" if pred else "kept"]
    assert set(read_run(result.path).pred) == {pred}


@pytest.mark.parametrize("per_item", [False, True])
def test_a_calibration_gets_its_probes_in_a_sweep_as_in_lm_eval(monkeypatch, per_item):
    @register_calibration(
        "mine", probes=["a", "b"], combine=lambda rows: rows.max(0), per_item=per_item
    )
    def in_place(scores, prior):
        scores -= 2 * prior
        return scores

    lm = FakeLM()
    monkeypatch.setattr(loading, "load_model", lambda *_: lm)
    plain, run = (read_run(cell(calibration=name).path) for name in ("none", "mine"))
    assert len(lm.seen) == 4 * (8 + 2)
    plan = PromptPlan(TASK, shots=2)
    probes = [plan.requests(ITEMS[0]._replace(text=text)) for text in "ab"]
    expected = plain.scores - 2 * np.max(
        [[lm.score(*each) for each in probe] for probe in probes], 0
    )
    np.testing.assert_array_equal(run.scores, plain.scores)
    np.testing.assert_allclose(run.probabilities(), softmax(expected, axis=1), atol=1e-5)
    results = simple_evaluate(lm, options={"calibration": "mine"}, num_fewshot=2, limit=8)
    logged = [sample["score"]["pred"] for sample in results["samples"]["textclf_demo"]]
    assert logged == run.pred.tolist() == expected.argmax(1).tolist() != plain.pred.tolist()


@pytest.mark.parametrize(
    ("calibration", "message"),
    [
        (lambda scores, prior: scores.T, "returned the shape (4, 8)"),
        (lambda scores, prior: None, "returned NoneType"),
        (lambda scores, prior: scores * np.nan, "returned NaN"),
        (lambda scores, prior: scores - prior, "raised TypeError"),
    ],
)
def test_a_faulty_calibration_is_named(calibration, message):
    register_calibration("mine")(calibration)
    assert f"the calibration 'mine' {message}" in cell(calibration="mine").error


def system_cell(system, settings=None, **traits):
    register_system("mine", **traits)(system)
    return cell(baselines=[{"baseline": "mine", "shots": 2, **(settings or {})}])


@pytest.mark.parametrize(
    ("answer", "traits", "pred"),
    [
        ("Sports", {}, 1),
        (np.int64(3), {}, 3),
        (None, {}, -1),
        ([0, 0, 2, 1], {}, 2),
        ([0.1, 0.7, 0.2, 0], {"scores": "probabilities"}, 1),
    ],
)
def test_a_system_answers_with_classes_or_scores(answer, traits, pred):
    run = read_run(system_cell(lambda job: (answer for _ in job.test), **traits).path)
    assert run.pred.tolist() == [pred] * 8
    if traits:
        np.testing.assert_allclose(run.probabilities()[0], answer, atol=1e-6)


def test_a_system_gets_no_scored_label_and_its_columns_follow_the_items():
    jobs = []

    @register_system("mine")
    def lengths(job):
        jobs.append(job)
        return Predictions(answers=[0] * len(job.test), columns={"size": list(map(len, job.test))})

    run = read_run(
        cell(baselines=[{"baseline": "mine", "shots": 1}], samplers="per_item", limit=40).path
    )
    assert run.columns["size"].tolist() == [len(item.text) for item in ITEMS[:40]]
    assert 1 < len(jobs) < 40
    assert {type(text) for job in jobs for text in job.test} == {str}  # with no label


def test_a_system_that_needs_no_shots_is_ranked_with_zero_shot_models():
    register_system("mine", zero_shot=True)(lambda job: [len(job.train)] * len(job.test))
    cell(model="dummy", shots=0, baselines=[{"baseline": "mine", "shots": 0}])
    (board,) = build_report(["runs"]).boards
    assert (board.title, set(board.systems())) == ("0-shot", {"dummy", "mine"})


def test_a_systems_settings_and_files_are_its_identity_and_its_key_is_not():
    traits = {"settings": {"k": 1, "words": "", "api_key": ""}, "checkpoints": ["words"]}

    def status(**settings):
        given = {"words": "words.txt"} | settings
        register_system("mine", **traits)(lambda job: [job.settings["k"]] * len(job.test))
        result = cell(baselines=[{"baseline": "mine", "shots": 2, **given}])
        assert b"sk-123" not in result.path.read_bytes()
        return result.status

    Path("words.txt").write_text("a")
    assert [status(api_key="sk-123"), status(), status(k="2")] == ["ran", "kept", "ran"]
    Path("words.txt").write_text("b")
    assert status() == "ran"


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "neither scores nor classes"),
        ([0] * 7, "7 predictions for 8 items"),
        (["sport"] * 8, "did you mean 'sports'"),
        ([4] * 8, "nor an index under 4"),
        ([0.5] * 8, "no class's name"),
        (np.zeros((8, 3)), "it needs (8, 4)"),
        (np.full((8, 4), np.nan), "NaN"),
        (Predictions(np.zeros((8, 4)), [0] * 8), "both"),
        (Predictions(answers=[0] * 8, columns={"gold": [0] * 8}), "a column named 'gold'"),
        (Predictions(answers=[0] * 8, columns={"text": ["a"] * 8}), "not a number"),
    ],
)
def test_a_faulty_system_is_named(returned, message):
    error = system_cell(lambda job: returned).error
    assert error.startswith("the system 'mine' gave") and message in error


def test_the_folds_of_a_system_that_failed_are_not_mixed_with_the_mended_ones():
    calls = itertools.count()

    def failing(job):
        return [0] * len(job.test) if next(calls) < 2 else 1 / 0

    def mended(job):
        return [1] * len(job.test)

    for system in (failing, mended):
        register_system("mine")(system)
        result = cell(baselines=[{"baseline": "mine", "shots": 2}], samplers="per_item")
    assert set(read_run(result.path).pred) == {1}


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("sampler", ["Balanced"], "textclf-tasks already has the sampler 'balanced'"),
        ("calibration", ["batch"], "already has"),
        ("system", ["majority"], "already has"),
        ("sampler", ["a,b"], "a letter and then"),
        ("sampler", [len], 'write @register_sampler\\("NAME"'),
        ("sampler", ["mine", "1.0"], "whole number"),
    ],
)
def test_a_bad_registration_is_refused(kind, arguments, message):
    with pytest.raises(TextclfError, match=message):
        getattr(textclf_tasks, f"register_{kind}")(*arguments)(lambda *_: None)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (None, "is not a Python file"),
        ("def (", "raised SyntaxError"),
        ("\nimport absent", "raised ModuleNotFoundError at line 2 of json.py"),
        ("import json; json.loads('1')", "unknown sampler 'mine'"),
    ],
)
def test_a_plugin_file_that_does_not_serve_is_named(textclf, code, message):
    if code:
        Path("json.py").write_text(code)  # It must not hide the library.
    status, output = textclf("show", "textclf_demo", "--plugin=json.py", "--sampler=mine")
    assert (status, message in output) == (2, True)


def test_a_task_file_in_a_study_cannot_import_code():
    Path("mine.py").write_text("open('imported', 'w')")
    Path("mine.yaml").write_text(
        "task: mine\nclass: !function textclf_tasks.harness.task.ClassificationTask\n"
        "extends: textclf_demo\nmetadata: {plugin: mine.py}\n"
    )
    assert cell(tasks="mine.yaml").status == "ran"
    build_report(["runs"])
    assert not Path("imported").exists()


def test_a_changed_constant_is_an_edit_and_a_report_says_so():
    share = 0

    @register_calibration("mine")
    def centred(scores, prior):
        return scores - share * scores.mean(axis=0)

    cell(calibration="mine")
    share = 1
    assert cell(calibration="mine", seeds=[2]).status == "ran"
    assert "may average" in " ".join(build_report(["runs"]).notes)


def test_what_a_plugin_declares_is_made_true_or_refused():
    def uniform(pool, item, k, rng):
        return rng.sample(pool, k)

    assert shots(uniform, seeded=False) == shots(uniform, seed=2, seeded=False)
    register_sampler("mine", balanced=True)(uniform)
    assert "unequal size" in cell(samplers="mine", per_class=True).error
    register_calibration("mine", per_item=True)(lambda scores, prior: scores - scores.mean(0))
    assert "drop per_item" in cell(calibration="mine").error
    with pytest.raises(TextclfError, match="drop per_item"):
        simple_evaluate(FakeLM(), options={"calibration": "mine"}, limit=4)
    register_system("mine", seeded=False)(lambda job: [job.seed % 4] * len(job.test))
    runs = (cell(baselines="mine", seeds=[seed], output=f"runs{seed}") for seed in (1, 2))
    assert len({read_run(each.path).pred[0] for each in runs}) == 1
