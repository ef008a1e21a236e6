import pandas as pd
import pytest

from textclf_tasks import load_corpus, load_task, read_run, sweep

TOPICS = {"cats": "kitten purrs", "dogs": "puppy barks", "=fish": "trout swims"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pets(textclf):
    """Makes a task. A text says its topics, unless it ends in a question mark."""

    def make(multilabel=False, count=60):
        names, rows = list(TOPICS), []
        for n in range(count):
            own = [names[n % 3], names[n // 3 % 3]] if multilabel else [names[n % 3]]
            said = " and ".join(map(TOPICS.get, own)) + "."
            rows.append((f"Pet {n}: {said if n % 7 > 1 else 'what?'}", ";".join(sorted(set(own)))))
        pd.DataFrame(rows, columns=["text", "label"]).to_csv("pets.csv", index=False)
        assert textclf("new", "pets", "--train=pets.csv", *["--multilabel"] * multilabel)[0] == 0
        return "pets.yaml"

    return make


@pytest.fixture
def saved():
    """Runs one cell, and writes its items without their labels to in.csv."""

    def run(tasks="textclf_demo", **settings):
        if "baseline" in settings:
            keys = ("baseline", "shots", "encoder", "chains")
            settings["baselines"] = [
                {"shots": "all"} | {k: settings.pop(k) for k in keys if k in settings}
            ]
        (result,) = sweep(tasks=tasks, **settings)
        assert not result.error
        record = read_run(result.path)
        items = load_corpus(load_task(tasks)).items(record.signature.split)[: len(record.ids)]
        pd.DataFrame({"text": [item.text for item in items]}).to_csv("in.csv", index=False)
        return record

    return run


@pytest.fixture
def predict(textclf):
    def run(record, *flags, file="in.csv", output="out.jsonl"):
        return textclf("predict", getattr(record, "path", record), file, "--output", output, *flags)

    return run
