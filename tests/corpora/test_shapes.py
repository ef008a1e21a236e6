"""Ordinary shapes of data, also as Windows and spreadsheets save them."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from textclf_tasks import TextclfError, load_corpus, load_task, read_run, sweep
from textclf_tasks.corpora.tables import table

ROWS = [(f"café note {n}", ("food", "sport")[n % 2]) for n in range(12)]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
ONE_HOT = FRAME[["text"]].join(pd.get_dummies(FRAME.label, dtype=int))
FLAGS = "--label=food", "--label=sport"
SAVED_AS = pytest.mark.parametrize("saved", [("utf-8", "\n"), ("utf-8-sig", "\r\n")], ids=str)


@pytest.fixture
def new(textclf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *flags: textclf("new", "own", "--force", *flags)


def write(name, text, saved=("utf-8", "\n")):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding=saved[0], newline=saved[1])


def rows(*splits):
    corpus = load_corpus(load_task("own.yaml"))
    return sorted((e.text, e.label) for s in splits or corpus.names for e in corpus.items(s))


def test_several_files_add_up_and_any_other_repeated_flag_is_an_error(new, textclf):
    FRAME[:6].to_csv("jan.csv", index=False)
    FRAME[6:].to_json("feb.json")
    assert (new("--train=jan.csv", "--train=feb.json")[0], rows()) == (0, sorted(ROWS))
    assert "only once" in new("--train=jan.csv", "--train=jan.csv")[1]
    for command in ("sweep --shots=0 --num_fewshot=2", "compare a --task=b --task=c"):
        status, output = textclf(*command.split())
        assert (status, "is given twice" in output) == (2, True)


@SAVED_AS
def test_a_folder_for_each_class(new, saved):
    for number, (text, label) in enumerate(ROWS):
        write(f"data/{label}/{number}.txt", f"{text}\n", saved)
    for name in (".DS_Store", "food/Thumbs.db", "food/.hidden", "README.txt"):
        write(f"data/{name}", "not a text")
    assert (new("--train=data")[0], rows()) == (0, sorted(ROWS))
    write("data/food/0.txt", "")
    assert "food/0.txt: 'text' is empty" in new("--train=data")[1].replace("\\", "/")


def test_a_readme_is_no_class(new):
    for name in ("food", "sport", "README"):
        write(f"data/{name}.txt", "\n".join(text for text, label in ROWS if label == name) or "Hi")
    assert (new("--train=data")[0], rows()) == (0, sorted(ROWS))


@pytest.mark.parametrize("spell", [str, json.dumps])
def test_a_nested_field_that_was_saved_as_text(new, spell):
    flags = ONE_HOT[["food", "sport"]].astype(float).to_dict("records")
    FRAME.assign(label=list(map(spell, flags))).to_csv("a.csv")
    assert (new("--train=a.csv")[0], rows()) == (0, sorted(ROWS))
    assert new("--train=a.csv", "--multilabel")[0] == 0
    assert rows() == sorted((text, (label,)) for text, label in ROWS)


def test_folders_for_the_splits(new):
    for number, (text, label) in enumerate(ROWS):
        write(f"data/{'train' if number < 8 else 'test'}/{label}/{number}.txt", text)
    assert (new("--train=data")[0], rows("test")) == (0, sorted(ROWS[8:]))


@SAVED_AS
def test_a_file_for_each_class(new, saved):
    for label, own in FRAME.groupby("label"):
        write(f"data/{label}.txt", "\n".join(own.text) + "\n\n", saved)
    assert (new("--train=data")[0], rows()) == (0, sorted(ROWS))
    FRAME.to_csv("data/more.csv")
    assert "is a table" in new("--train=data")[1]


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_FILE_BYTES"])
@pytest.mark.parametrize("shape", ["folders", "files", "columns.json"])
def test_the_limits_hold_for_them(new, monkeypatch, limit, shape):
    for number, (text, label) in enumerate(ROWS):
        write(f"folders/{label}/{number}.txt", text)
        write(f"files/{label}.txt", "\n".join(FRAME.text))
    FRAME.to_json("columns.json")
    monkeypatch.setattr(table, limit, 10)
    assert "over the limit of 10" in new("--train", shape)[1]


@pytest.mark.parametrize(
    "save",
    [
        lambda name: ONE_HOT.to_csv(name, index=False),
        lambda name: ONE_HOT.astype({"food": float}).to_csv(name, sep=";", decimal=","),
        lambda name: ONE_HOT.replace({0: "FALSE", 1: "TRUE"}).to_csv(name, encoding="utf-8-sig"),
        lambda name: ONE_HOT.replace({0: "", 1: "x"}).to_csv(name, lineterminator="\r\n"),
    ],
)
def test_a_column_of_0_and_1_for_each_label(new, save):
    save("data.csv")
    assert (new("--train=data.csv", *FLAGS)[0], rows()) == (0, sorted(ROWS))
    assert new("--train=data.csv", "--multilabel", *FLAGS)[0] == 0
    assert rows() == sorted((text, (label,)) for text, label in ROWS)


def test_flags_that_are_not_one_label_say_so(new):
    ONE_HOT.assign(food=1).to_csv("data.csv")
    assert "line 3: it has several labels; make" in new("--train=data.csv", *FLAGS)[1]
    ONE_HOT.assign(food=0.7).to_csv("data.csv")
    assert "'food' is '0.7', and must be 0 or 1" in new("--train=data.csv", *FLAGS)[1]


@pytest.mark.parametrize("name", ["data.jsonl", "data.parquet"])
def test_a_nested_field_of_0_and_1(new, name):
    frame = FRAME.assign(cats=ONE_HOT[["food", "sport"]].astype(float).to_dict("records"))
    frame.to_parquet("data.parquet")
    frame.to_json("data.jsonl", orient="records", lines=True)
    assert new("--train", name, "--multilabel", "--label=cats")[0] == 0
    assert rows() == sorted((text, (label,)) for text, label in ROWS)


@SAVED_AS
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records", "list"])
def test_json_as_pandas_writes_it(new, orient, saved):
    is_ours = orient == "list"
    text = json.dumps(FRAME.to_dict(orient)) if is_ours else FRAME.to_json(orient=orient, indent=1)
    write("data.json", text, saved)
    assert (new("--train=data.json")[0], rows()) == (0, sorted(ROWS))


def test_a_workbook_with_macros_escapes_or_damage(new):
    FRAME.assign(text=FRAME.text.str.replace(" ", "_x000D_\n")).to_excel("data.xlsx")
    Path("data.xlsx").rename("data.xlsm")
    assert new("--train=data.xlsm")[0] == 0
    assert rows() == sorted((text.replace(" ", "\n"), label) for text, label in ROWS)
    with zipfile.ZipFile("data.xlsm") as whole, zipfile.ZipFile("cut.xlsx", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: -200 if "worksheets" in name else None])
    status, output = new("--train=cut.xlsx")
    assert (status, "may be damaged" in output) == (2, True)


def test_a_shape_that_is_not_read_is_named_with_a_way_to_convert_it(new):
    for name in ("data.arff", "texts.txt", "labels.txt"):
        write(name, "@relation notes\n")
    assert "ARFF format; convert it with" in new("--train=data.arff")[1]
    assert "paste texts.txt labels.txt" in new("--train=texts.txt", "--label=labels.txt")[1]


@pytest.mark.parametrize(
    "call",
    [load_task, read_run, sweep, lambda t: sweep(tasks=t), lambda t: sweep(tasks=[t])],
)
def test_a_dataframe_in_place_of_a_path_gets_a_clear_error(call):
    with pytest.raises(TextclfError, match=r"not a DataFrame. Save it"):
        call(FRAME)


def test_a_file_of_class_names_is_never_garbled(new):
    FRAME.assign(text=range(12), label=[0, 1] * 6).to_csv("data.csv")
    Path("names.txt").write_text("café\nthé", "cp1252")
    assert "with --encoding" in new("--train=data.csv", "--class_names=names.txt")[1]
    for encoding in ("cp1252", "utf-8"):
        Path("names.txt").write_text("café\nthé", encoding)
        new("--train=data.csv", "--class_names=names.txt", "--encoding=cp1252")
        assert load_task("own.yaml").labels.names == ("café", "thé")


def test_half_a_character_can_be_skipped(new, caplog):
    lines = [*FRAME.to_dict("records"), {"text": "cut \ud83d", "label": "food"}]
    write("data.jsonl", "\n".join(map(json.dumps, lines)))
    assert "--skip_incomplete" in new("--train=data.jsonl")[1]
    assert (new("--train=data.jsonl", "--skip_incomplete")[0], rows()) == (0, sorted(ROWS))
    assert "The first is line 13" in caplog.text


def test_a_well_formed_text_with_commas_and_a_line_break_draws_no_warning(new, caplog):
    FRAME.assign(text=FRAME.text + " of 1,23,456\n#tag").to_csv("data.csv")
    assert (new("--train=data.csv")[0], caplog.text) == (0, "")


def test_many_classes_are_summed_up(new, textclf):
    labels = [f"class{n % 151}" for n in range(151 * 20)] + ["rare"]
    pd.DataFrame({"text": [f"note {n}" for n in range(len(labels))], "label": labels}).to_csv(
        "d.csv"
    )
    for output in (new("--train=d.csv")[1], textclf("check", "own.yaml")[1]):
        assert "A class has 1 to 20 items" in output
        assert ("\nrare " in output, len(output.splitlines()) < 25) == (True, True)
