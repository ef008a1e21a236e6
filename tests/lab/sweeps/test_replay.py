"""A record is made again from what it signed, whatever its task file's defaults are."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import transformers
from support.tasks import extended

from textclf_tasks import load_corpus, read_run, sweep

# A task file's defaults, and how a study undoes them.
UNDONE = [
    ("per_class: true", {"per_class": "false"}),
    ("max_words: 5", {"max_words": 70}),
    ("order: 3", {"orders": [0]}),
    ("prompt_format: 2", {"formats": [0]}),
    ("percent_correct: 50", {"percent_correct": 100}),
    ("label_words: unrelated", {"label_words": "own"}),
    ("ordering: local_entropy", {"ordering": "sampled"}),
    ("ask_for: letters", {"ask_for": "none"}),
    ("label_end: true", {"label_end": "false"}),
    ("label_end: none", {}),
    ("version: 1", {"max_words": 140, "max_chars": 350}),  # One limit must not grow with the other.
]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def commands_on_the_page(textclf):
    assert textclf("report", "runs", "--output=page")[0] == 0
    found = re.findall(r'"command":("(?:[^"\\]|\\.)+")', Path("page/index.html").read_text())
    return [shlex.split(json.loads(each))[1:] for each in found]


@pytest.mark.parametrize(("defaults", "study"), UNDONE, ids=[each for each, _ in UNDONE])
def test_verify_predict_and_the_page_make_the_run_that_was_signed(
    textclf, tmp_path, tiny_model, defaults, study
):
    task = extended(tmp_path, f"max_words: 70\nmax_chars: 350\nmetadata: {{{defaults}}}")
    arguments = f"pretrained={tiny_model}"
    (cell,) = sweep(model_args=arguments, tasks=task.path, shots=3, limit=6, **study)
    run, given = read_run(cell.path), f"--model_args={arguments}"
    assert run.signature.shots == 3
    assert "6 items came out the same" in textclf("verify", "runs", "--rescore=6", given)[1]

    texts = [item.text for item in load_corpus(task).items("test")[:6]]
    pd.DataFrame({"text": texts}).to_csv("in.csv", index=False)
    assert textclf("predict", "runs", "in.csv", "--output=out.csv", given)[0] == 0
    assert pd.read_csv("out.csv").confidence.tolist() == pytest.approx(run.confidences(), abs=1e-4)

    (command,) = commands_on_the_page(textclf)
    command = [given if word.startswith("--model_args") else word for word in command]
    assert ": 1 kept." in textclf(*command)[1]


def test_a_baseline_is_made_again_without_the_task_files_defaults(textclf, tmp_path):
    task = extended(tmp_path, "metadata: {per_class: true, calibration: batch}")
    blocks = [{"baseline": "naive_bayes", "shots": 6}]
    (cell,) = sweep(baselines=blocks, tasks=task.path, limit=9, per_class=False)
    assert read_run(cell.path).signature.shots == 6
    assert "9 items came out the same" in textclf("verify", "runs", "--rescore=9")[1]
    (command,) = commands_on_the_page(textclf)
    assert ": 1 kept." in textclf(*command)[1]


@pytest.mark.parametrize(
    "command", ["verify runs --rescore=2", "predict runs in.csv --output=o.csv"]
)
def test_a_setting_that_no_record_takes_is_refused(textclf, command):
    sweep(baselines="tfidf_svm", tasks="textclf_demo", limit=4)
    Path("in.csv").write_text("text\nA goal.\n")
    status, output = textclf(*command.split(), "--set=ngram=1")
    assert (status, "did you mean 'ngrams'?" in output) == (2, True)


def test_naming_the_dtype_that_a_run_loaded_finds_that_run_done(tiny_model):
    def status(more):
        (cell,) = sweep(model_args=f"pretrained={tiny_model}{more}", tasks="textclf_demo", limit=2)
        return cell.status

    assert list(map(status, ["", ",dtype=float32", ",dtype=bfloat16"])) == ["ran", "kept", "ran"]


@pytest.mark.parametrize(("asked", "status"), [("", "kept"), ("half", "kept"), ("float32", "ran")])
def test_a_record_is_kept_for_the_dtype_of_weights_that_no_config_names(tiny_model, asked, status):
    shutil.copytree(tiny_model, "model")
    transformers.AutoModelForCausalLM.from_pretrained(tiny_model).half().save_pretrained("model")
    config = json.loads(Path("model/config.json").read_text())
    Path("model/config.json").write_text(json.dumps({k: config[k] for k in config if k != "dtype"}))

    def status_of(dtype):
        arguments = {"pretrained": "model"} | ({"dtype": dtype} if dtype else {})
        return sweep(model_args=arguments, tasks="textclf_demo", limit=2)[0].status

    assert (status_of("float16"), status_of(asked)) == ("ran", status)
    shutil.rmtree("runs")
    assert (status_of("float32"), status_of("")) == ("ran", "ran")
