"""Files as they are published."""

import gzip
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import datasets
import pandas as pd
import pytest

from textclf_tasks import PromptPlan, load_corpus, load_task
from textclf_tasks.corpora.corpus import normalise
from textclf_tasks.spec.task import TASK_CLASS

ROWS = [(f'"Ticket" {n}, said 5" é', ("bills", "login")[n % 2]) for n in range(20)]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
RECORDS = FRAME.to_dict("records")
NUMBERED = ["--no_header", "--text=1", "--label=2"]


def workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2)
    return content.getvalue()


def lines(form, rows=ROWS):
    return "".join(form.format(*row) + "\n" for row in rows)


@pytest.fixture
def new(textclf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(file, content, *flags):
        Path(file.partition("#")[0]).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return textclf("new", "own", "--force", "--train", file, *flags)

    return make


def rows_of(*splits):
    corpus = load_corpus(load_task("own.yaml"))
    return sorted(each[1:3] for split in splits or corpus.names for each in corpus.items(split))


PUBLISHED = {
    "bare.csv": (FRAME.to_csv(index=False, header=False), *NUMBERED),
    "bare.tsv": (lines("{}\t{}"), "--plain_quotes", *NUMBERED),
    "carets.txt": ("text^label\n" + lines("{}^{}"), "--plain_quotes", "--delimiter=^"),
    "packed.csv.gz": (gzip.compress(FRAME.to_csv().encode()),),
    "packed.JSONL.GZ": (gzip.compress(FRAME.to_json(orient="records", lines=True).encode()),),
    "book.xlsx": (workbook(notes=pd.DataFrame({"a": [1]}), data=FRAME),),
    "two.xlsx#B": (workbook(a=FRAME[:5], b=FRAME),),
    "array.json": (json.dumps(RECORDS, indent=1),),
    "wrapped.json": (json.dumps({"version": 1, "rows": RECORDS}),),
    "pairs.json": (json.dumps(ROWS), "--text=1", "--label=2"),
    "nested.jsonl": (
        "\n".join(json.dumps({"a": {"b": text}, "c": [{"d": label}]}) for text, label in ROWS),
        *("--text=a.b", "--label=c.1.d"),
    ),
    "fast.txt": (lines("__label__{1} {0}"),),
}


@pytest.mark.parametrize("file", PUBLISHED)
def test_each_format_gives_the_same_rows(new, file):
    assert new(file, *PUBLISHED[file])[0] == 0
    assert rows_of() == sorted(ROWS)


SPLIT = FRAME.assign(part=["Train"] * 12 + ["val"] * 4 + ["test"] * 4)
PARTS = {name: part.drop(columns="part") for name, part in SPLIT.groupby("part")}
WITH_SPLITS = {
    "a.csv": (SPLIT.to_csv(), "--split_column=part"),
    "a.json": (json.dumps({name: part.to_dict("records") for name, part in PARTS.items()}),),
    "a.xlsx": (workbook(**PARTS),),
}


@pytest.mark.parametrize("file", WITH_SPLITS)
def test_one_file_may_hold_its_splits(new, file):
    assert new(file, *WITH_SPLITS[file])[0] == 0
    found = [rows_of(split) for split in ("train", "dev", "test")]
    assert found == [sorted(ROWS[:12]), sorted(ROWS[12:16]), sorted(ROWS[16:])]


AMBIGUOUS = [
    ("a.csv", PUBLISHED["bare.csv"][0], [], "--no_header"),
    ("a.tsv", lines("{}\t{}"), [*NUMBERED, "--delimiter=tab"], "--plain_quotes"),
    ("a.csv", "a,b;c\nd,e;f\n", NUMBERED, "--delimiter"),
    ("a.xlsx", workbook(a=FRAME, b=FRAME), [], "a.xlsx#a"),
    ("a.json", json.dumps({"a": RECORDS, "b": RECORDS}), [], "a.json#a"),
    ("a.csv.gz", PUBLISHED["packed.csv.gz"][0][:-20], [], "cannot unpack"),
    ("a.xlsx", "text,label", [], "not a readable .xlsx"),
    ("a.csv", "text,label,\nx,a,note\n", [], "column 3 has a value"),
    ("a.xls", "", [], "save it as"),
    ("a.txt", lines("__label__{1} __label__x {0}"), [], "--multilabel"),
]


@pytest.mark.parametrize(
    ("file", "content", "flags", "fix"), AMBIGUOUS, ids=[each[3] for each in AMBIGUOUS]
)
def test_an_ambiguous_file_is_refused_with_the_fix(new, file, content, flags, fix):
    status, printed = new(file, content, *flags)
    assert status == 2
    assert fix in printed
    assert not Path("own.yaml").exists()


def test_an_unused_split_column_and_a_formula_with_no_value_draw_warnings(new, caplog):
    assert (
        "--split_column Split" in new("a.csv", SPLIT.rename(columns={"part": "Split"}).to_csv())[1]
    )
    new("plain.xlsx", workbook(a=FRAME))
    assert not caplog.text
    new("formula.xlsx", workbook(a=FRAME.assign(total="=1+1")))
    assert "formulas with no saved value" in caplog.text


def test_parquet_from_datasets_names_its_classes_and_a_hidden_label_is_none(new):
    names = ["bills", "login"]
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=names)
    )
    columns = {"text": [*FRAME.text, "unknown"], "label": [*map(names.index, FRAME.label), -1]}
    content = io.BytesIO()
    datasets.Dataset.from_dict(columns, features).to_parquet(content)
    assert "row 21: its label is hidden" in new("a.parquet", content.getvalue())[1]
    assert new("a.parquet", content.getvalue(), "--skip_incomplete")[0] == 0
    assert rows_of() == sorted(ROWS)


def test_each_text_column_has_its_place_in_the_prompt(new, textclf):
    frame = FRAME.assign(subject=[f"{{body}} {n}" for n in range(20)]).rename(
        columns={"text": "body"}
    )
    assert new("a.csv", frame.to_csv(), "--text=subject", "--text=body")[0] == 0
    plan = PromptPlan(load_task("own.yaml"), shots=1)
    item = plan.items[0]
    prompt, (subject, body) = plan.requests(item)[0][0], item.original.split("\n")
    assert f"Subject: {subject}\nBody: {body}\n" in prompt
    assert prompt.count("Subject: {body} ") == 2
    path = Path("own.yaml")
    path.write_text(path.read_text().replace("{subject}", "{title}"))
    printed = textclf("check", path)[1]
    assert "{title} as written" in printed
    assert "leaves out: subject" in printed


def test_distinct_labels_stay_apart_and_numbers_can_be_named(new):
    labels = ["1", "1,000", "10", "10.000"]
    content = FRAME.assign(label=labels * 5).to_csv()
    printed = new("a.csv", content)[1]
    assert sorted(load_task("own.yaml").labels.names) == sorted(labels)
    assert "bare numbers" in printed
    assert "like lists" not in printed
    content = FRAME.assign(label=[10, 2] * 10).to_csv()
    for names in ("login,bills", "10=bills,2=login"):
        assert "bare numbers" not in new("a.csv", content, f"--class_names={names}")[1]
        assert rows_of() == sorted(ROWS)
    assert "a name for each" in new("a.csv", content, "--class_names=a,b,c")[1]


def test_both_kinds_of_split_keep_copies_together(new):
    def overlap():
        train, test = ({normalise(text) for text, _ in rows_of(s)} for s in ("train", "test"))
        return train & test

    new("a.csv", pd.concat([FRAME, FRAME.assign(text=FRAME.text.str.upper())]).to_csv())
    assert not overlap()
    assert len(rows_of()) == 40
    path = Path("own.yaml")
    path.write_text(path.read_text().replace("stable_split: true", ""))
    assert not overlap()


@pytest.mark.parametrize(
    "body",
    [
        "".join(f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 9)}]\n" for n in range(12)),
        "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(30)),
        "k1: &k1 [*k1]\n",
    ],
    ids=["wide", "deep", "circular"],
)
def test_aliases_count_towards_the_limits(textclf, tmp_path, body):
    path = tmp_path / "own.yaml"
    path.write_text(f"task: own\nclass: !function {TASK_CLASS}\nk0: &k0 text\n{body}")
    status, printed = textclf("check", path)
    assert status == 2
    assert "over the limit" in printed or "levels deep" in printed


def test_a_console_that_lacks_a_character_gets_its_escape(new):
    new("a.csv", FRAME.assign(label=["日本", "b"] * 10).to_csv())
    code = "from textclf_tasks.cli.main import main; exit(main(['show', 'own.yaml']))"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, check=True
    )
    assert rb"\u65e5\u672c" in done.stdout
