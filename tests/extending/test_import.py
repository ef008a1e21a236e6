import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score
from support.own_data import by_hand, noise, save_rows

from textclf_tasks import PromptPlan, load_task, read_run
from textclf_tasks.lab.report.contents import build_report

TASK = load_task("textclf_demo")
NAMES = TASK.labels.names
ITEMS = PromptPlan(TASK).items
SCORES = np.random.default_rng(0).dirichlet(np.ones(4), len(ITEMS)).round(6)
PREDICTED = [NAMES[index] for index in SCORES.argmax(axis=1)]
FRAME = pd.DataFrame({"id": [item.id for item in ITEMS], "prediction": PREDICTED})
BY_CLASS = pd.concat([FRAME.id, pd.DataFrame(SCORES, columns=NAMES)], axis=1)
AS_OBJECTS = BY_CLASS[list(NAMES)[::-1]].to_dict("records")


@pytest.fixture
def bring(textclf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *flags, name="a.csv", task="textclf_demo"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return textclf("import", name, "--task", task, "--name=Mine", *flags)

    return run


def record():
    (path,) = Path("runs").rglob("*.parquet")
    return read_run(path)


def as_csv(frame, **settings):
    return frame.to_csv(index=False, **settings)


def as_lines(frame):
    return frame.to_json(orient="records", lines=True)


def test_items_have_the_shots_of_the_prompt_and_no_label(textclf):
    _, output = textclf("items", "textclf_demo", "--shots=3", "--seed=7", "--limit=5")
    shots = PromptPlan(TASK, shots=3, seed=7).shots.for_item(ITEMS[0])
    shown = [{"id": shot.id, "text": shot.text, "label": shot.label} for shot in shots]
    rows = list(map(json.loads, output.splitlines()))
    assert {row["text"]: row["shots"] for row in rows} == {item.text: shown for item in ITEMS[:5]}
    assert set(rows[0]) == {"id", "text", "shots"}


@pytest.mark.parametrize("flags", [[], ["--items_per_block=1", "--shots=2"], ["--prompts=text"]])
def test_neither_the_ids_nor_the_order_of_items_give_a_label_away(textclf, bring, flags):
    save_rows("data.csv", rows := sorted(noise(1000), key=lambda row: row[1]))
    task = Path(by_hand())
    task.write_text(f'{task.read_text()}generate: "Say one of {{labels}}."\n')
    lines = list(map(json.loads, textclf("items", task, *flags)[1].splitlines()))
    texts = [line.get("text") or line["prompt"].split("Text: ")[1].split("\n")[0] for line in lines]
    frame = pd.DataFrame(lines).assign(is_a=[dict(rows)[text] == "a" for text in texts])
    orders = [
        frame,
        frame.sort_values("id", key=lambda ids: ids.str.extract(r"(\d+)")[0].astype(int)),
    ]
    orders += [frame.sort_values("block")] if "block" in frame else []
    for is_a in (each.is_a.to_numpy() for each in orders):
        assert 0.35 < (is_a[1:] == is_a[:-1]).mean() < 0.65


def test_import_takes_the_ids_that_items_wrote_and_the_record_keeps_its_own(textclf, bring):
    rows = pd.DataFrame(map(json.loads, textclf("items", "textclf_demo")[1].splitlines()))
    assert not set(rows.id) & set(FRAME.id)
    by_text = dict(zip((item.text for item in ITEMS), PREDICTED, strict=True))
    assert bring(as_csv(rows.assign(prediction=rows.text.map(by_text))))[0] == 0
    assert record().ids == list(FRAME.id)
    assert record().pred.tolist() == SCORES.argmax(axis=1).tolist()


def test_a_file_without_a_header_is_read_as_the_message_advises(bring):
    content = as_csv(FRAME, header=False)
    assert "add --no_header" in bring(content)[1]
    assert bring(content, "--no_header")[0] == 0
    assert record().pred.tolist() == SCORES.argmax(axis=1).tolist()


def test_a_system_is_ranked_only_once_its_shots_are_stated(bring):
    for flags, is_ranked in (([], False), (["--shots=0"], True)):
        assert bring(as_csv(FRAME), *flags)[0] == 0
        (board,) = build_report(["runs"]).boards
        (entry,) = board.columns[0].entries.values()
        assert entry.is_ranked == is_ranked
        assert (entry.rank is not None) == is_ranked


@pytest.mark.parametrize(
    ("low", "high", "kind"),
    [
        (1e-60, 1e-50, "probabilities"),
        (0, 1e-300, "probabilities"),
        (0.25, 0.25 + 1e-12, "probabilities"),
        (1e-60, 1e-50, "margins"),
        (1e9, 1e9 + 1, "margins"),
        (1e50, 1e60, "margins"),
        (-1000.000001, -1000, "log_probabilities"),
    ],
)
def test_small_or_close_scores_keep_their_order(bring, low, high, kind):
    scores = [[high if name == item.label else low for name in NAMES] for item in ITEMS]
    assert bring(as_csv(FRAME[["id"]].assign(scores=scores)), f"--scores={kind}")[0] == 0
    assert record().headline[0] == record().auc_mu[0] == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", as_csv(FRAME[::-1])),
        ("a.csv", "\ufeffMy run\r\n\r\n" + as_csv(FRAME, sep=";", header=["ID", "Label"])),
        ("a.tsv", as_csv(FRAME.assign(prediction=FRAME.prediction.str.upper()), sep="\t")),
        ("a.csv", as_csv(BY_CLASS[["travel", "id", "food", "technology", "sports"]])),
        ("a.csv", as_csv(pd.DataFrame({"id": FRAME.id, "scores": SCORES.tolist()}))),
        ("a.csv", as_csv(pd.DataFrame({"id": FRAME.id, "scores": list(np.log(SCORES))}))),
        ("a.jsonl", as_lines(FRAME)),
        ("a.jsonl", as_lines(pd.DataFrame({"id": FRAME.id, "scores": SCORES.tolist()}))),
        ("a.jsonl", as_lines(FRAME[["id"]].assign(scores=AS_OBJECTS))),
        ("a.parquet", BY_CLASS.to_parquet()),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)  # fmt: skip
def test_classes_or_scores_become_a_record(bring, name, content):
    assert bring(content, name=name)[0] == 0
    run = record()
    assert [NAMES[index] for index in run.pred] == PREDICTED
    assert run.headline[0] == accuracy_score([item.label for item in ITEMS], PREDICTED)
    assert (run.signature.mode, run.signature.shots, run.model.name) == ("imported", 0, "Mine")


def test_probabilities_stay_probabilities(bring):
    bring(as_csv(BY_CLASS), "--scores=probabilities", "--shots=all")
    np.testing.assert_allclose(record().probabilities(), SCORES, atol=1e-5)
    assert (record().signature.shots, record().states_probabilities) == (None, True)


def test_the_first_items_are_a_limit_and_an_empty_answer_is_invalid(bring):
    _, output = bring(as_csv(FRAME[:20].assign(prediction=["", *PREDICTED[1:20]])))
    assert "5% invalid" in output and "--limit 20" in output
    assert record().signature.items == PromptPlan(TASK).describe(ITEMS[:20]).signature.items


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.drop(3), f"skips items, first '{ITEMS[3].id}'"),
        (pd.concat([FRAME, FRAME[:1]]), "line 102: 'demo-"),
        (FRAME.assign(id=range(100)), "is not the id of a test item"),
        (FRAME.assign(prediction="sport"), "did you mean 'sports'"),
        (FRAME.assign(prediction=1), "unknown class '1'"),
        (FRAME.assign(label="food"), "with --column"),
        (FRAME[["id"]].assign(label="food", y_pred="food"), "with --column"),
        (FRAME.assign(prediction=[item.label for item in ITEMS]), "may hold the gold labels"),
        (BY_CLASS.assign(label="food"), "a column per class"),
        (BY_CLASS.drop(columns="food"), "a column for each class"),
        (BY_CLASS.assign(food="0,5"), "decimal point"),
        (BY_CLASS.assign(food=np.nan), "is not a number"),
        (FRAME.assign(text="Something else."), "the text is not that of the item"),
        (FRAME[:0], "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_is_refused(bring, frame, message):
    status, output = bring(as_csv(frame))
    assert (status, message in output, Path("runs").exists()) == (2, True, False)


def test_a_filled_in_table_must_be_imported_with_its_own_shots(bring, textclf):
    textclf("items", "textclf_demo", "--shots=2", "--output=items.csv")
    rows = list(csv.DictReader(Path("items.csv").read_text().splitlines()))
    filled = as_csv(pd.DataFrame(rows).assign(prediction=PREDICTED))
    as_python = as_csv(
        pd.DataFrame(rows).assign(prediction="food", shots=lambda f: f.shots.map(json.loads))
    )
    for content in (filled, as_python):
        for flags in ([], ["--shots=2", "--seed=1"]):
            assert "are not this run's" in bring(content, *flags)[1]
    assert bring(as_python, "--shots=2", "--output=other")[0] == 0
    assert bring(filled, "--shots=2", name="items.csv")[0] == 0
    assert textclf("items", "textclf_demo", "--shots=2", "--output=items.csv")[0] == 2


def test_other_predictions_replace_saved_ones_only_by_force(bring):
    other = as_csv(FRAME.assign(prediction="food"))
    assert [bring(as_csv(FRAME))[0], bring(as_csv(FRAME))[0], bring(other)[0]] == [0, 0, 2]
    assert record().pred.any()
    assert (bring(other, "--force")[0], record().pred.any()) == (0, False)
    declared = as_csv(BY_CLASS), "--scores=probabilities"
    assert [bring(*declared)[0], bring(*declared, "--force")[0]] == [2, 0]
    assert record().pred.any()


def test_a_multi_label_task_takes_lists_or_declared_probabilities(bring, textclf):
    Path("data.csv").write_text("text,label\n" + "".join(f"t{n},a;b\nu{n},b\n" for n in range(9)))
    textclf("new", "tags", "--train=data.csv", "--multilabel")
    ids = pd.DataFrame({"id": [item.id for item in PromptPlan(load_task("tags.yaml")).items[:2]]})
    scored = as_csv(ids.assign(a=[0.9, 0.2], b=[0.6, 0.4]))
    assert "would turn every label on" in bring(scored, task="tags.yaml")[1]
    for content in (scored, as_csv(ids.assign(prediction=["a; b", ""]))):
        assert bring(content, "--scores=probabilities", "--force", task="tags.yaml")[0] == 0
        assert record().pred.tolist() == [[1, 1], [0, 0]]
