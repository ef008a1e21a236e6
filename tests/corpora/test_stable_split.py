"""Correcting labels is cheap: no other row moves, and no answer is bought again."""

import random
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats
from support.api import Api

from textclf_tasks import Options, PromptPlan, load_corpus, load_task, read_run, sweep
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.report.page_data import page_data

LABELS = ["food", "sports", "travel"]


@pytest.fixture
def new(textclf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(rows, *flags):
        save(rows)
        status, output = textclf("new", "own", "--force", "--train=data.csv", *flags)
        assert status == 0, output

    return make


def save(rows):
    pd.DataFrame(list(dict(rows).items()), columns=["text", "label"]).to_csv("data.csv")


def corpus():
    return load_corpus(load_task("own.yaml"))


def sides():
    return {each.text: (name, each.id) for name in corpus().names for each in corpus().items(name)}


def plain(count):
    return {f"note {n}": LABELS[n % 3] for n in range(count)}


@pytest.mark.parametrize("seed", range(12))
def test_corrections_insertions_and_shuffles_move_no_other_row(new, seed):
    rng = random.Random(seed)
    rows = plain(rng.randrange(9, 200)) | {f"odd {n}": "rare" for n in range(3)}
    new(rows, f"--seed={seed}")
    before = sides()
    assert {before[f"odd {n}"][0] for n in range(3)} == {"train", "dev", "test"}
    for step in range(4):
        rows |= {text: rng.choice(LABELS) for text in rng.sample(sorted(rows), 5)}
        rows |= {f"added {step} {n}": rng.choice(LABELS) for n in range(rng.randrange(20))}
        save(rng.sample(list(rows.items()), len(rows)))
        assert sides().items() >= before.items()
        before = sides()


@pytest.mark.parametrize("flags", [[], ["--multilabel"]])
def test_a_tiny_class_goes_to_train_first_and_copies_stay_together(new, flags):
    new(plain(30) | {"one": "a", "two": "b", "2": "b", "NOTE 1!": "sports"}, *flags)
    side = {text: name for text, (name, _) in sides().items()}
    assert (side["one"], {side["two"], side["2"]}) == ("train", {"train", "test"})
    assert side["NOTE 1!"] == side["note 1"]


def test_the_shares_are_the_users(new, textclf):
    new(plain(3000), "--dev_share=30%", "--test_share=0.1")
    sizes = Counter(name for name, _ in sides().values())
    assert stats.chisquare([sizes[s] for s in ("train", "dev", "test")], [1800, 900, 300])[1] > 0.01
    for flags, said in (("--dev_share=30", "under 1"), ("--dev_share=0.9", "nothing to train on")):
        assert said in textclf("new", "other", "--train=data.csv", flags)[1]


def test_a_task_file_without_the_key_keeps_its_stratified_split(new):
    new(plain(300))
    task = Path("own.yaml")
    task.write_text(task.read_text().replace("stable_split: true", "keep_copies_together: true"))
    assert Counter(each.label for each in corpus().items("test")) == dict.fromkeys(LABELS, 20)


def corrected(rows, examples):
    return rows | {each.text: LABELS[LABELS.index(each.label) - 1] for each in examples}


def test_five_corrected_labels_buy_nothing_and_the_report_opens_on_todays_data(new):
    new(rows := plain(400))
    with Api().running() as api:
        settings = {"tasks": "own.yaml", "mode": "generate", "shots": 6, "limit": 40}
        sweep(**api.settings(), **settings)
        before = corpus().digest
        save(reversed(corrected(rows, corpus().items("test")[:5]).items()))
        (cell,) = sweep(**api.settings(), **settings)
    assert (cell.status, len(api.bodies)) == ("ran", 40)
    report = build_report(["runs"])
    assert [board.columns[0].items.data for board in report.boards] == [corpus().digest, before]
    assert page_data(report)[0]["first"] + ", older data" == report.boards[1].title


def test_a_corrected_training_label_changes_only_shots_that_it_joins_or_leaves(new):
    def shots():
        plans = (PromptPlan(load_task("own.yaml"), shots=6, seed=seed) for seed in range(40))
        return [set(plan.shots.for_item(plan.items[0])) for plan in plans]

    new(rows := plain(400))
    before, wrong = shots(), random.Random(0).sample(corpus().items("train"), 5)
    save(corrected(rows, wrong))
    changes = [old ^ now for old, now in zip(before, shots(), strict=True) if old != now]
    assert 0 < len(changes) < 15
    assert all({s.id for s in change} & {each.id for each in wrong} for change in changes)


def test_shots_by_text_are_distinct_nested_and_can_take_every_example(new):
    new(plain(60))
    task, everything = load_task("own.yaml"), corpus().items("train")
    for sampler in ("balanced", "random"):
        options = Options.parse(task, {"sampler": sampler})
        plans = [PromptPlan(task, options, k) for k in (4, 5, len(everything))]
        few, more, every = (set(plan.shots.for_item(plan.items[0])) for plan in plans)
        assert few < more < every == set(everything)


@pytest.mark.parametrize(("first", "second"), [("दाल", "दिल"), ("ข่าว", "ข้าว"), ("ma\u0301", "ma")])
def test_a_vowel_sign_makes_another_text(new, first, second):
    pd.DataFrame({"text": [first, "other"], "label": LABELS[:2]}).to_csv("test.csv")
    new({second: "food", "note": "food", "word": "sports"}, "--test=test.csv", "--dev=test.csv")
    seen = set()
    for seed in range(12):
        plan = PromptPlan(load_task("own.yaml"), shots=2, seed=seed)
        (item,) = (each for each in plan.items if each.text == first)
        seen.add(second in [shot.text for shot in plan.shots.for_item(item)])
    assert seen == {True, False}


@pytest.mark.parametrize("name", ["naive_bayes", "tfidf_logreg", "tfidf_svm", "nbsvm"])
def test_word_counts_see_the_characters_of_a_script_without_spaces(new, name):
    rng = random.Random(0)
    starts = ("".join(rng.choices("今天昨晚食堂面条米饭", k=6)) for _ in range(200))
    new({s + ("好吃", "失望")[n % 2]: "ab"[n % 2] for n, s in enumerate(starts)})
    own, demo = (read_run(c.path) for c in sweep(baselines=[name], tasks="own.yaml,textclf_demo"))
    assert own.headline[0] > 0.95
    assert ["features" in run.signature.as_dict() for run in (own, demo)] == [True, False]
