import csv
import io
import json
import shlex
import sys

import datasets
import numpy as np
import pandas as pd
import pytest
from lm_eval.tasks import TaskManager
from sklearn import metrics
from support.harness import FakeLM, gold_and_pred, prompts, simple_evaluate

from textclf_tasks import load_corpus, load_task, read_run, sweep
from textclf_tasks.corpora.tables import table

TEXTS = ["{{ 7*7 }}", "123", "[1, 2]", 'say "hi"; ok, bye', "two\nlines", "NA", "café"]
LABELS = ["1", "NA", "no", "spam"]
ROWS = [(TEXTS[n] if n < 7 else f"text number {n}", LABELS[n % 4]) for n in range(40)]


def as_csv(rows=ROWS, header=("body", "queue"), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def as_jsonl(rows=ROWS):
    return "".join(json.dumps({"body": text, "queue": label}) + "\n" for text, label in rows)


@pytest.fixture
def new(textclf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(content, *flags, file="data.csv", name="tickets"):
        (tmp_path / file).write_bytes(content if isinstance(content, bytes) else content.encode())
        return textclf("new", name, "--train", file, "--text=body", "--label=queue", *flags)

    return make


def respelt(old, new):
    return [
        (text, new if label == old and n < 9 else label) for n, (text, label) in enumerate(ROWS)
    ]


SAVED = {
    "semicolons.csv": as_csv(delimiter=";"),
    "tabs.tsv": as_csv(delimiter="\t"),
    "quoted.csv": as_csv(quoting=csv.QUOTE_ALL),
    "bom.csv": as_csv().encode("utf-8-sig"),
    "crlf.csv": as_csv().replace("\n", "\r\n"),
    "empty-rows.csv": as_csv([(), *ROWS[:5], ("", ""), *ROWS[5:], ()]),
    "title.csv": "Tickets by body, and queue\n\n" + as_csv(delimiter=";"),
    "header-case.csv": as_csv(header=(" Body", "QUEUE ")),
    "columns.csv": as_csv(
        [(label, "x", text, "") for text, label in ROWS], ("queue", "id", "body", "")
    ),
    "joined.csv": as_csv(ROWS[:9]) + as_csv(ROWS[9:]),
    "label-case.csv": as_csv(respelt("spam", "Spam ")),
    "label-float.csv": as_csv(respelt("1", "1.0")),
    "lines.jsonl": as_jsonl(respelt("1", 1.0)),
    "bom.jsonl": ("\n" + as_jsonl().replace("\n", "\r\n")).encode("utf-8-sig"),
    "table.parquet": pd.DataFrame(ROWS, columns=["body", "queue"]).to_parquet(),
}


@pytest.mark.parametrize("file", SAVED)
def test_a_file_as_people_save_it_equals_the_clean_one(new, file):
    assert new(as_csv(), name="clean")[0] == new(SAVED[file], file=file)[0] == 0
    clean, saved = load_corpus(load_task("clean.yaml")), load_corpus(load_task("tickets.yaml"))
    assert saved.digest == clean.digest
    examples = [example for split in ("train", "dev", "test") for example in saved.items(split)]
    assert sorted(example[1:3] for example in examples) == sorted(ROWS)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a.csv", as_csv().encode("cp1252"), "--encoding"),
        ("a.csv", as_csv().encode("utf-16"), "--encoding"),
        ("a.csv", as_csv(header=("bodies", "queue")), "unknown column 'body'"),
        ("a.csv", as_csv(header=("body", "queue", "Body")), "2 columns named"),
        ("a.csv", as_csv() + "one, two,spam\n", "line 43: it has more than"),
        ("a.csv", as_csv() + '"open,spam\nmore,no\n', "line 43"),
        ("a.csv", as_csv() + "Total\n", "line 43: it has 1 of the 2 columns"),
        ("a.csv", as_csv() + "Total,\n", "line 43: 'queue' is empty"),
        ("a.tsv", 'body\tqueue\n"a\tx\nb"\ty\n', "look like rows"),
        ("a.csv", "body,queue\n", "no rows"),
        ("a.csv", "", "none of the first 50 lines"),
        ("a.csv", as_csv(ROWS[:1] * 9), "two classes"),
        ("a.csv", as_csv([("t", n) for n in range(1001)]), "1,000 classes"),
        ("a.csv", as_csv([("t" * 1_000_001, "a")]), "1,000,000 characters"),
        ("a.jsonl", as_jsonl() + "{broken\n", "line 41"),
        ("a.jsonl", as_jsonl([("\ud83d", "a"), ("b", "c")]), "line 1"),
        ("a.jsonl", as_jsonl([("t", ["a"])]), "--multilabel"),
        ("a.parquet", "text", "not a readable Parquet"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_an_ambiguous_file_gets_a_message_and_no_task(new, tmp_path, file, content, message):
    status, output = new(content, file=file)
    assert status == 2
    assert message in output
    assert not (tmp_path / "tickets.yaml").exists()


def test_the_ways_out_that_messages_offer_work(new, caplog, monkeypatch):
    assert new(as_csv().encode("cp1252"), "--encoding=cp1252")[0] == 0
    assert "--force" in new(as_csv())[1]
    assert new(as_csv() + "Total\n", "--force", "--skip_incomplete")[0] == 0
    assert "Incomplete rows left out of data.csv: 1." in caplog.text
    monkeypatch.setattr(table, "MAX_ROWS", 39)
    assert "limit of 39 rows" in new(as_csv(), "--force")[1]


def test_one_file_is_split_by_seed_with_each_class_in_each_split(new):
    new(as_csv())
    new(as_csv(), "--seed=1", name="other")
    first, second = (load_corpus(load_task(f"{name}.yaml")) for name in ("tickets", "other"))
    splits = [first.items(split) for split in ("train", "dev", "test")]
    assert sum(map(len, splits)) == 40
    assert [{item.label for item in split} for split in splits] == [set(LABELS)] * 3
    assert set(first.items("test")) != set(second.items("test"))


def test_a_hugging_face_dataset_brings_its_class_names(textclf, tmp_path):
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["x", "y"])
    )
    table = datasets.Dataset.from_dict({"text": list("abcdef"), "label": [0, 1] * 3}, features)
    others = table.map(lambda row: {"text": row["text"] * 2})
    datasets.DatasetDict(train=others, validation=table).save_to_disk(tmp_path / "set")
    assert (
        textclf("new", "t", "--hub", tmp_path / "set", "--test=validation", "--output", tmp_path)[0]
        == 0
    )
    items = load_corpus(load_task(tmp_path / "t.yaml")).items("test")
    assert sorted(item[1:3] for item in items)[:2] == [("a", "x"), ("b", "y")]


def test_the_task_runs_in_lm_eval_from_anywhere_with_its_text_unchanged(new, tmp_path, monkeypatch):
    _, output = new(as_csv(), "--test=data.csv", "--keep_overlap", "--output=my tasks")
    command = shlex.split(next(line for line in output.splitlines() if "lm_eval" in line))
    folder = tmp_path / command[command.index("--include_path") + 1]
    task_file = folder / "tickets.yaml"
    task_file.write_text(task_file.read_text().replace("'no': 'no'", "no: never"))
    monkeypatch.chdir(tmp_path.parent)
    results = simple_evaluate(FakeLM(), "tickets", folder=folder, num_fewshot=4)
    shown = {prompt.rpartition("Text: ")[2] for prompt in prompts(results, "tickets").values()}
    assert shown == {f"{text}\nLabel:" for text, _ in ROWS}
    words = [word for _, word in results["samples"]["tickets"][0]["arguments"]]
    assert words == [" 1", " NA", " never", " spam"]
    monkeypatch.setattr(sys, "argv", ["lm_eval", "--tasks", str(task_file)])
    by_path = TaskManager(include_defaults=False).load([str(task_file)])["tasks"]["tickets"]
    assert by_path.spec == load_task(task_file)


def test_a_sweep_and_a_report_follow_the_data(new, textclf, tiny_model, tmp_path):
    def cell():
        return sweep(
            model_args=f"pretrained={tiny_model}", tasks="tickets", include_path=".", shots=1
        )[0]

    new(as_csv())
    first = cell()
    assert textclf("report", "runs", "--output=report", "--texts")[0] == 0
    assert "text number" in (tmp_path / "report" / "index.html").read_text()
    (tmp_path / "data.csv").write_text(as_csv([*ROWS, ("one more", "no")]))
    assert (cell().status, cell().path != first.path) == ("ran", True)
    assert "different data" in textclf("report", "runs")[1]


def test_check_finds_what_is_wrong_with_the_data(new, textclf, tmp_path):
    (tmp_path / "test.csv").write_text(
        as_csv([("Text number 20!", "spam"), ("a", "no"), ("A", "no")])
    )
    new(as_csv(), "--test=test.csv", "--dev=test.csv", "--keep_overlap")
    status, output = textclf("check", "tickets.yaml")
    assert status == 0
    for finding in (
        "classes with no test item: 1, NA",
        "duplicates within test: 1",
        "texts with conflicting labels: 1",
        "test items that overlap with train: 1",
    ):
        assert finding in output


def test_check_finds_long_prompts_and_colliding_words(new, textclf, tmp_path):
    from support.models import tokenizer

    tokenizer("pieces").save_pretrained(tmp_path / "tokenizer")
    new(as_csv([(text, ["好", "坏", "7", "77"][n % 4]) for n, (text, _) in enumerate(ROWS)]))
    check = "check", "tickets.yaml", "--tokenizer=tokenizer", "--shots=4", "--max_length=50"
    assert "starts with" not in textclf(*check)[1]
    with (tmp_path / "tickets.yaml").open("a") as file:
        file.write("  label_end: false\n")
    status, output = textclf(*check)
    assert status == 1
    assert "'坏' and '好' collide" in output
    assert "'77' starts with '7'" in output
    count = len(load_corpus(load_task("tickets.yaml")).items("test"))
    assert f"{count} are over the limit of 50" in output


def test_check_refuses_a_file_that_only_lm_eval_would_skip(new, textclf, tmp_path):
    new(as_csv())
    task_file = tmp_path / "tickets.yaml"
    task_file.write_text(task_file.read_text().replace("spam: spam", "spam: ="))
    assert "lm-eval cannot read" in textclf("check", task_file)[1]


TOPICS = ["cats", "dogs", "fish"]
TAGGED = [[topic for bit, topic in enumerate(TOPICS) if n >> bit & 1] for n in range(160)]
TAGGED_CSV = as_csv([(f"{n} {' '.join(tags)}", "; ".join(tags)) for n, tags in enumerate(TAGGED)])


def knows(context):
    text, question = context.rpartition("Text: ")[2].split("\n")[:2]
    return question.split()[-1].rstrip("?") in text


def test_multi_label_metrics_equal_scikit_learn(new, tmp_path):
    new(TAGGED_CSV, "--multilabel")
    results = simple_evaluate(FakeLM(), "tickets", folder=tmp_path, num_fewshot=3)
    samples = results["samples"]["tickets"]
    gold = [[topic in each["doc"]["text"] for topic in TOPICS] for each in samples]
    answers = np.array([[score for score, _ in each["filtered_resps"]] for each in samples])
    pred = answers[:, ::2] > answers[:, 1::2]
    expected = {
        "micro_f1": metrics.f1_score(gold, pred, average="micro"),
        "macro_f1": metrics.f1_score(gold, pred, average="macro"),
        "exact_match": metrics.accuracy_score(gold, pred),
        "hamming_loss": metrics.hamming_loss(gold, pred),
    }
    assert {
        name: results["results"]["tickets"][f"{name},none"] for name in expected
    } == pytest.approx(expected)
    writer = FakeLM(write=lambda context: "Yes." if knows(context) else "No")
    written = simple_evaluate(writer, "tickets", {"mode": "generate"}, tmp_path, num_fewshot=3)
    assert written["results"]["tickets"]["exact_match,none"] == 1


def test_thresholds_tuned_on_dev_undo_a_bias_toward_no(new, textclf, monkeypatch):
    from textclf_tasks.lab.systems.language_models import loading

    timid = FakeLM(
        lambda context, word: -1.0 if word == " no" else -2.0 if knows(context) else -4.0
    )
    monkeypatch.setattr(loading, "load_model", lambda *_: timid)
    new(TAGGED_CSV, "--multilabel")
    study = {"model": "dummy", "tasks": "tickets.yaml"}
    (untuned,) = sweep(**study)
    assert "never on test" in textclf("thresholds", "runs")[1]
    sweep(**study, split="dev")
    (tuned,) = sweep(**study, **json.loads(textclf("thresholds", "runs")[1].splitlines()[0]))
    assert tuned.status == "derived"
    assert [read_run(each.path).headline[0] for each in (untuned, tuned)] == [0, 1]
    assert textclf("report", "runs", "--output=report")[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "classes", "parents"), [("trec_fine", 50, 6), ("20ng_fine", 15, 4)]
)
def test_the_fine_tasks_sit_under_the_coarse_ones(real_data, name, classes, parents):
    task = load_task(f"textclf_{name}")
    coarse = {item.id: item.label for item in load_corpus(load_task(task.name[:-5])).items("test")}
    parent = np.array([path[0] for path in task.labels.parents])
    assert (len(parent), len(set(parent))) == (classes, parents)
    for item in load_corpus(task).items("test"):
        assert parent[task.labels.names.index(item.label)] == coarse[item.id]
    results = simple_evaluate(FakeLM(), task.name, limit=60, num_fewshot=2)
    gold, pred = gold_and_pred(results, task.name)
    levels = metrics.accuracy_score(parent[gold], parent[pred]), metrics.accuracy_score(gold, pred)
    scores = results["results"][task.name]
    assert (scores["acc_level1,none"], scores["acc_level2,none"]) == pytest.approx(levels)
    assert scores["hierarchical_f1,none"] == pytest.approx(np.mean(levels))


@pytest.mark.parametrize("spell", [str, json.dumps, lambda tags: str(np.array(tags)), "|".join])
def test_lists_of_labels_as_programs_write_them(new, spell):
    new(TAGGED_CSV, "--multilabel", name="clean")
    new(
        as_csv([(f"{n} {' '.join(tags)}", spell(tags)) for n, tags in enumerate(TAGGED)]),
        "--multilabel",
        file="b.csv",
    )
    assert (
        len({load_corpus(load_task(f"{name}.yaml")).digest for name in ("clean", "tickets")}) == 1
    )


def test_rows_of_zeros_and_ones_are_not_taken_for_labels(new):
    assert (
        "its own column of 0 and 1"
        in new(as_jsonl([("a", [0, 1, 1])]), "--multilabel", file="a.jsonl")[1]
    )


def test_new_warns_of_slips_in_the_data(new):
    _, output = new(as_csv([*ROWS * 3, ("Total", "60"), ("a", "spam."), ("b", "no; spam")]))
    for sign in (
        "2 items or fewer: 60",
        "punctuation: spam, spam.",
        "--multilabel?",
    ):
        assert sign in output
