"""Two runs share a row, or a saved record, only if they are surely of one system."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from lm_eval.loggers import EvaluationTracker
from support.harness import FakeLM, simple_evaluate
from support.models import save_tiny_model
from support.servers import serve

from textclf_tasks import load_corpus, load_task, read_run, sweep
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.systems.language_models import loading

SECRET = "sk-7f3a9c1e5b"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells(arguments="", model="dummy", **settings):
    defaults = {"tasks": "textclf_demo", "limit": 4, "device": "cpu"}
    return sweep(model=model, model_args=arguments, **defaults | settings)


def status(*arguments, **settings):
    (cell,) = cells(*arguments, **settings)
    return cell.status


def rows(*paths):
    """The name of each row of the first ranking, and its number of runs."""
    (column,) = build_report(paths or ["runs"]).boards[0].tasks.values()
    return {name: len(entry.runs) for name, entry in column.entries.items()}


def log_with_lm_eval(model, seed):
    tracker = EvaluationTracker(output_path="logged")
    flags = {"device": "cpu", "limit": 4, "num_fewshot": 1, "fewshot_random_seed": seed}
    results = simple_evaluate(
        "hf", model_args={"pretrained": model}, evaluation_tracker=tracker, **flags
    )
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    tracker.save_results_samples("textclf_demo", samples["textclf_demo"])


def test_each_backend_has_its_own_row_and_aliases_share_one():
    save_tiny_model("tiny")
    for seed, backend in enumerate(["hf", "huggingface", "textclf_hf", "hf_plain"]):
        cells("pretrained=tiny", backend, shots=1, seeds=[seed])
    assert rows() == {"tiny [hf_plain]": 1, "tiny [textclf_hf]": 3}


def test_a_dummy_run_replaces_no_real_one():
    save_tiny_model("tiny")
    for backend in ("hf", "dummy"):
        cells("pretrained=tiny,dtype=float32", backend)
    assert set(rows()) == {"tiny [textclf_hf]", "tiny [dummy]"}


def test_two_checkpoints_saved_to_one_path_are_two_rows_of_lm_eval_output():
    for seed in (0, 1):
        log_with_lm_eval(save_tiny_model("tiny", seed), seed)
    shutil.rmtree("tiny")
    assert list(rows("logged").values()) == [1, 1]


def test_one_checkpoint_is_one_row_wherever_it_is_reported_from(tmp_path, monkeypatch):
    log_with_lm_eval(save_tiny_model("tiny"), 0)
    cells("pretrained=tiny", "hf", shots=1)
    monkeypatch.chdir("runs")
    assert rows(tmp_path / "logged", ".") == {"tiny": 2}


def test_weights_replaced_while_lm_eval_loads_them_are_unknown(monkeypatch):
    from lm_eval.models.huggingface import HFLM

    save_tiny_model("other", seed=1)
    cells("pretrained=other", "hf", shots=1)
    shutil.move("other", "next")
    load = HFLM.__init__

    def load_then_replace(*arguments, **named):
        load(*arguments, **named)
        shutil.move("other", "before")
        shutil.move("next", "other")

    monkeypatch.setattr(HFLM, "__init__", load_then_replace)
    log_with_lm_eval(save_tiny_model("other"), 0)
    assert list(rows("logged", "runs").values()) == [1, 1]


@pytest.mark.parametrize("moment", ["load", "second cell"])
def test_weights_replaced_during_a_sweep_are_not_saved_as_the_old_ones(monkeypatch, moment):
    weights = Path("tiny/model.safetensors")
    weights.parent.mkdir()
    weights.write_text("old")

    def score(context, _):
        if "\n\nText" in context.partition("Topic: ")[2]:  # It has a shot.
            weights.write_text("new")
        return -1.0

    def load(*_):
        if moment == "load":
            weights.write_text("new")
        return FakeLM(score)

    monkeypatch.setattr(loading, "load_model", load)
    results = cells("pretrained=tiny", shots="0,1")
    assert [cell.status for cell in results] == ["failed" if moment == "load" else "ran", "failed"]
    assert "changed after the sweep began" in results[1].error
    assert not results[1].path.exists()


def test_data_replaced_during_a_sweep_is_not_saved_as_the_old_data(textclf, monkeypatch):
    def write(word):
        lines = (f"{word} {number},{'ab'[number % 2]}\n" for number in range(30))
        Path("data.csv").write_text("text,label\n" + "".join(lines))

    write("old")
    textclf("new", "mine", "--train=data.csv")
    digest, lm = load_corpus(load_task("mine.yaml")).digest, FakeLM()
    monkeypatch.setattr(loading, "load_model", lambda *_: write("newer") or lm)
    (cell,) = cells(tasks="mine.yaml")
    assert read_run(cell.path).signature.data == digest
    assert "newer" not in str(lm.seen)
    assert status(tasks="mine.yaml") == "ran"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("base_url=http://127.0.0.1/v1?deployment=small", "base_url=http://127.0.0.1/v1?deployment=large"),
        ("base_url=http://127.0.0.1/v1?pool=a", "base_url=http://127.0.0.1/v1?pool=b"),
        ("release=1.1", "release=1.10"),
        ("release=7", "release=007"),
        ({"release": "1.1"}, {"release": "1.10"}),
        ('{"release": 1.1}', '{"release": 1.10}'),
        ({"header": {"x-model": "a"}}, {"header": {"x-model": "b"}}),
        ("sort_key=a", "sort_key=b"),
    ],
    ids=str,
)  # fmt: skip
def test_arguments_that_differ_are_two_models(first, second):
    assert [status(first), status(second), status(first)] == ["ran", "ran", "kept"]
    assert len(rows()) == 2


@pytest.mark.slow
def test_the_lm_eval_command_tells_1_10_from_1_1():
    flags = "--model dummy --tasks textclf_demo --limit 4 --log_samples --output_path logged"
    command = [sys.executable, "-m", "lm_eval", *flags.split()]
    arguments = f"model=m,release=1.10,api_token={SECRET}"
    subprocess.run([*command, "--model_args", arguments], check=True, capture_output=True)
    assert rows("logged") == {"m [release=1.10]": 1}
    (results,) = Path("logged").rglob("results_*.json")
    assert SECRET not in json.dumps(json.loads(results.read_text())["configs"])


def test_documents_beside_the_weights_make_no_new_model():
    folder = Path(save_tiny_model("tiny"))
    assert status("pretrained=tiny") == "ran"
    for name in ("README.md", "LICENSE", "notes.txt", "eval_results.json", "training_args.bin"):
        (folder / name).write_text("new")
    assert status("pretrained=tiny") == "kept"
    for name in ("config.json", "tokenizer.json", "merges.txt", "model.safetensors", "a.weights"):
        (folder / name).write_text("new")
        assert status("pretrained=tiny") == "ran"


def test_a_baseline_follows_the_tasks_own_options(textclf):
    Path("mine.yaml").write_text(
        "task: mine\nclass: !function textclf_tasks.harness.task.ClassificationTask\n"
        "extends: textclf_demo\nmetadata: {sampler: per_item, per_class: true, split: dev}\n"
    )
    textclf("baseline", "majority", "--tasks=mine.yaml", "--shots=1", "--limit=4")
    signature = read_run(next(Path("runs").rglob("*.parquet"))).signature
    assert (signature.sampler, signature.shots, signature.split) == ("per_item", 4, "dev")


@pytest.mark.parametrize(
    "holding",
    [
        *(
            lambda key, name=name: {name: key}
            for name in ("api_token", "bearer_token", "authorization", "credentials", "api_key")
        ),
        lambda key: {"extra_headers": {"Authorization": f"Bearer {key}", "X-Api-Key": key}},
        lambda key: {"client": {"region": "west", "client_secret": key}},
        lambda key: {"base_url": f"http://me:{key}@127.0.0.1/v1?key={key}"},
    ],
)
def test_a_credential_is_stored_nowhere_and_a_new_one_is_no_new_model(textclf, holding):
    (cell,) = cells(holding(SECRET))
    assert SECRET.encode() not in cell.path.read_bytes()
    assert SECRET not in textclf("summary", "runs")[1]
    assert status(holding("sk-another")) == "kept"


@pytest.mark.parametrize("argument", ["licence={}", "base_url=http://127.0.0.1/{}/v1?pass_on={}"])
def test_an_unknown_argument_is_stored_as_a_digest(argument):
    (cell,) = cells(argument.replace("{}", SECRET))
    assert SECRET.encode() not in cell.path.read_bytes()
    assert status(argument.replace("{}", "sk-another")) == "ran"


def test_no_error_or_log_echoes_a_key(textclf, caplog, monkeypatch):
    monkeypatch.setitem(os.environ, "OPENAI_API_KEY", f"{SECRET}-env")
    flags = ["sweep", "--tasks=textclf_demo", "--limit=1", "--mode=generate"]
    flags += ["--model=local-chat-completions", "--model_args"]
    with serve(lambda *_: (401, {"error": f"bad key {SECRET}"})) as url:
        arguments = f"model=m,max_retries=1,base_url={url}/v1/chat/completions?key={SECRET}"
        for concurrent in (1, 2):
            status, output = textclf(*flags, f"{arguments},num_concurrent={concurrent}")
            assert (status, "401" in output) == (1, True)
            assert SECRET not in output + caplog.text
    status, output = textclf(*flags, f"gpt2,api_key={SECRET}")
    assert (status, SECRET in output) == (2, False)


def test_other_weights_under_one_name_are_named_even_where_an_option_differs():
    cells(f"pretrained={save_tiny_model('tiny', 0)}")
    cells(f"pretrained={save_tiny_model('tiny', 1)}", calibration="batch")
    assert ["revision" in name for name in rows()] == [True, True]


def test_a_row_names_a_tokenizer_that_is_not_the_models():
    for name in ("tiny", "other"):
        save_tiny_model(name)
    cells("pretrained=tiny,tokenizer=other", "hf")
    assert set(rows()) == {"tiny [tokenizer=other]"}
