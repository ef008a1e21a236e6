"""No row or class of a user's file vanishes in silence."""

import csv
import io
import random
from pathlib import Path

import numpy as np
import pytest

from textclf_tasks import TextclfError, load_corpus, load_task
from textclf_tasks.corpora.tables.files import open_table, table_query
from textclf_tasks.spec.table_source import FileLayout

PLAIN = ["the", "it", "was", "not", "very", "good", "bad", "film", "12"]
WORDS = [*PLAIN, "1,000", "a,b", "so,", "(yes)"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, **layout):
    Path("data.csv").write_text(content)
    with open_table(table_query("data.csv", ["text"], FileLayout(**layout))) as table:
        return [values[0] for _, values, _ in table.rows]


def table(columns, texts, rng):
    cells = {"id": str, "label": lambda _: rng.choice("ab"), "text": texts.__getitem__}
    cells["venue"] = lambda _: rng.choice(["radio", "a speech", "TV"])
    return [columns, *([cells[name](n) for name in columns] for n in range(len(texts)))]


LAYOUTS = (
    ["text"],
    ["text", "label"],
    ["label", "text"],
    ["id", "text"],
    ["id", "label", "text", "venue"],
)


@pytest.mark.parametrize("delimiter", ",\t;")
@pytest.mark.parametrize("columns", LAYOUTS, ids="-".join)
def test_rows_that_a_stray_quotation_mark_joins_are_named(columns, delimiter):
    rng = random.Random(0)
    for _ in range(20):
        texts = [" ".join(rng.sample(PLAIN, 5)) for _ in range(30)]
        first = rng.randrange(20)
        last = first + rng.randint(1 if columns[1:] else 2, 9)
        texts[first], texts[last] = f'"{texts[first]}', f'{texts[last]} 27"'
        content = "".join(f"{delimiter.join(row)}\n" for row in table(columns, texts, rng))
        with pytest.raises(
            TextclfError, match=f"line {first + 2}: .* {last + 2}, .*--plain_quotes"
        ):
            read(content)
        assert read(content, plain_quotes=True) == texts


def test_prose_that_ends_a_line_in_a_label_is_no_row():
    rows = "".join(f"note {n},{'good' if n % 2 else 'bad'}\n" for n in range(30))
    assert len(read(f'text,label\n{rows}"Tried it twice, good\nwould buy again",good')) == 31


def test_a_short_row_or_a_space_among_them_does_not_hide_it():
    rows = [f"{n}\t{'ab'[n % 2]}\tclaim {n}\tradio" for n in range(30)]
    rows[10], rows[12], rows[15] = '10\ta\t"claim\tradio', "12\ta\tclaim", '15\tb\tclaim"\tradio'
    rows[13] = "13\tb\t claim\tradio"
    with pytest.raises(TextclfError, match=r"line 12: .*--plain_quotes"):
        read("\n".join(["id\tlabel\ttext\tvenue", *rows]))


@pytest.mark.parametrize("delimiter", ",\t;")
@pytest.mark.parametrize("columns", LAYOUTS, ids="-".join)
def test_texts_of_several_lines_that_are_rightly_quoted_are_read(columns, delimiter, caplog):
    rng = random.Random(0)
    for _ in range(20):
        words = [*WORDS, f"x{delimiter}y", '"so"', "\n", "\n"]
        texts = [f"a {' '.join(rng.choices(words, k=8))} z" for _ in range(30)]
        content = io.StringIO()
        csv.writer(content, delimiter=delimiter).writerows(table(columns, texts, rng))
        assert read(content.getvalue()) == texts
    assert not caplog.text


def test_a_row_with_too_few_columns_is_an_error_unless_such_rows_are_skipped(textclf, caplog):
    rows = "".join(f"note {n},{n % 2},{n // 2 % 2}\n" for n in range(24))
    Path("a.csv").write_text(f"text,cats,dogs\n{rows}note 24")
    command = "new", "own", "--train=a.csv", "--multilabel", "--label=cats", "--label=dogs"
    status, said = textclf(*command)
    assert status == 2 and "line 26: it has 1 of the 3 columns" in said
    assert textclf(*command, "--skip_incomplete")[0] == 0
    assert "left out of a.csv: 1. The first is line 26" in caplog.text


def examples():
    corpus = load_corpus(load_task("own.yaml"))
    return {split: corpus.items(split) for split in corpus.names}


def test_0_and_1_as_numpy_saves_them(textclf):
    rows = [[n, n % 2, 1 - n % 2] for n in range(24)]
    np.savetxt("a.csv", rows, delimiter=",", header="text,cats,dogs", comments="")
    assert textclf("new", "own", "--train=a.csv", "--label=cats", "--label=dogs")[0] == 0
    found = {(float(e.text), e.label) for split in examples().values() for e in split}
    assert found == {(n, "cats" if n % 2 else "dogs") for n in range(24)}


def write_files(names, lines=8):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text("".join(f"{name} line {n}\n" for n in range(lines)))


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        ("comp.graphics comp.windows rec.autos", "comp.graphics comp.windows rec.autos"),
        ("rt.neg rt.pos", "rt.neg rt.pos"),
        ("comp.os.txt rec", "comp.os rec"),
        ("neg.dat pos.dat", "neg pos"),
    ],
)
def test_a_class_file_keeps_the_dots_in_its_name(textclf, files, classes):
    write_files(f"data/{name}" for name in files.split())
    assert textclf("new", "own", "--train=data")[0] == 0
    assert load_task("own.yaml").labels.names == tuple(classes.split())


def test_a_linked_class_folder_is_read_and_a_link_in_a_circle_is_not(textclf):
    write_files(f"{folder}/{n}.txt" for folder in ("data/a", "data/b", "far/c") for n in range(8))
    Path("data/c").symlink_to(Path("far/c").resolve())
    Path("data/a/up").symlink_to(Path("data").resolve())
    assert textclf("new", "own", "--train=data")[0] == 0
    assert load_task("own.yaml").labels.names == ("a", "b", "c")
    assert sum(map(len, examples().values())) == 24


def test_folders_that_are_named_for_splits_are_splits(textclf):
    folders = [f"data/20news-bydate-{s}/{c}" for s in ("train", "test") for c in ("food", "sport")]
    write_files(f"{folder}/{n}.txt" for folder in folders for n in range(4))
    assert textclf("new", "own", "--train=data")[0] == 0
    assert load_task("own.yaml").labels.names == ("food", "sport")
    assert [each.text.split("/")[1] for each in examples()["test"]] == ["20news-bydate-test"] * 8


def test_classes_that_only_sound_like_splits_stay_classes(textclf):
    write_files(f"data/{name}/{n}.txt" for name in ("test_result", "train_fare") for n in range(8))
    assert textclf("new", "own", "--train=data")[0] == 0
    assert load_task("own.yaml").labels.names == ("test_result", "train_fare")
