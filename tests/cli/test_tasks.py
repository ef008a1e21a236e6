from pathlib import Path

import pytest
from lm_eval.models.huggingface import HFLM
from support.harness import prompts, signature, simple_evaluate


def test_list_needs_no_data(textclf, monkeypatch):
    monkeypatch.delenv("TEXTCLF_DATA", raising=False)
    status, output = textclf("list")
    row = next(line.split() for line in output.splitlines() if line.startswith("textclf_20ng "))
    assert (status, row[1:6]) == (0, ["4", "7,520", "836", "5,563", "macro_f1"])


@pytest.mark.parametrize("chat", [False, True])
def test_show_prints_what_lm_eval_sends(textclf, tiny_model, chat):
    flags = {"num_fewshot": 3, "fewshot_random_seed": 5, "apply_chat_template": chat}
    results = simple_evaluate(HFLM(tiny_model, device="cpu"), options={"split": "dev"}, **flags)
    chat_flags = ["--apply_chat_template", "--tokenizer", tiny_model] * chat
    _, output = textclf(
        "show", "textclf_demo", "--shots=3", "--seed=5", "--split=dev", "--item=2", *chat_flags
    )
    assert f"--- prompt ---\n{list(prompts(results).values())[2]}\n---" in output
    assert f"Signature: {signature(results)}\n" in output


def test_path_holds_the_task_files(textclf):
    assert (Path(textclf("path")[1].strip()) / "textclf_trec.yaml").is_file()


def test_fetch_reports_each_task(textclf):
    assert "textclf_demo: 100 test items" in textclf("fetch", "textclf_demo")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["textclf_trek"], "did you mean 'textclf_trec'"),
        (["textclf_demo", "--metadata", "{split: dev}"], "must be JSON"),
        (["textclf_demo", "--metadata", '{"splt": "dev"}'], "did you mean 'split'"),
        (["textclf_demo", "--item", "100"], "from 0 to 99"),
        (["missing.yaml"], "cannot read missing.yaml"),
    ],
)
def test_bad_input_gets_a_message(textclf, arguments, message):
    status, output = textclf("show", *arguments)
    assert status == 2
    assert message in output
