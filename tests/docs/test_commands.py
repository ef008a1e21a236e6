"""Runs the README and every guide as a reader would, with tiny models under the real names."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import transformers
from lm_eval.__main__ import cli_evaluate
from support.api import Api, completion
from support.cluster import sandbox
from support.decisions import decision
from support.manual import PAGES, blocks_of
from support.models import save_tiny_model

from textclf_tasks.lab.runs.loading import load_runs

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_data", "own_plugins")]

MODELS = (
    "openai-community/gpt2",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolLM2-135M",
)
SET_UP = ("make", "pip", "source", "export", "llama-server")
# A guide that goes on from another's files runs after it.
FOLLOWS = {
    "docs/guides/own-data.md": "docs/guides/labelling.md",
    "docs/guides/clusters.md": "docs/guides/rank.md",
}
GUIDES = [page for page in PAGES if page == "README.md" or "/guides/" in page]


@pytest.fixture(scope="module")
def hub(tmp_path_factory, encoders):
    """A folder that has a tiny model at each model's name, which then loads in its place."""
    folder = tmp_path_factory.mktemp("hub")
    for seed, name in enumerate(MODELS):
        save_tiny_model(folder / name, seed, positions=4096)
    shutil.copytree(encoders["plain"], folder / "sentence-transformers/all-MiniLM-L6-v2")
    return folder


def answer(body, _):
    if "questions" in body:
        return decision(body)
    return completion("person", top={"person": 0.6, "number": 0.3} if "logprobs" in body else None)


def answer_the_batch():
    with open("batch.jsonl") as requests, open("output.jsonl", "w") as output:
        for line in map(json.loads, requests):
            response = {"status_code": 200, "body": answer(line["body"], 1)[1]}
            print(json.dumps({"custom_id": line["custom_id"], "response": response}), file=output)
    Path("errors.jsonl").touch()


def trainer():
    model = transformers.AutoModelForCausalLM.from_pretrained(MODELS[0])
    rows = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 2
    steps = {"max_steps": 2, "eval_steps": 1, "save_steps": 1, "eval_strategy": "steps"}
    arguments = transformers.TrainingArguments("out", use_cpu=True, **steps)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS[0])
    return transformers.Trainer(model, arguments, None, rows, rows, tokenizer)


def in_a_process(words, environment):
    program = Path(sys.executable).with_name(words[0])
    ended = subprocess.run([program, *words[1:]], env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


@pytest.fixture
def follow(hub, tmp_path, monkeypatch, textclf):
    """Runs the blocks of some pages. A block whose first line names a file is saved as that."""
    shutil.copytree(hub, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(words):
        if words[0] == "lm_eval":
            monkeypatch.setattr(sys, "argv", words)
            cli_evaluate()
        elif words[0] == "inspect":
            pytest.importorskip("inspect_ai", reason="Inspect needs Python 3.11")
            served = {"MOCK_API_KEY": "k", "MOCK_BASE_URL": api.url, "HOME": str(tmp_path)}
            words = [word.replace("openai/", "openai-api/mock/") for word in words]
            in_a_process([*words, "--limit=20"], os.environ | served)
        elif "--ray" in words:
            with sandbox() as environment:
                in_a_process(words, environment)
        elif words[0] == "textclf":
            status, printed = textclf(*words[1:])
            assert status == 0, printed
            if "batch.jsonl" in words:
                answer_the_batch()
        else:
            assert words[0] in SET_UP

    def follow(*pages):
        for language, code in blocks_of(*pages):
            code = re.sub(r"(limit[ :=]+|items\[:)\d+", r"\g<1>40", code)
            code = re.sub(r"https?://[\w.:]+/v1", api.url, code)
            if file := re.match(r"# (\w+\.(yaml|py))\n", code):
                Path(file[1]).write_text(code, encoding="utf-8")
            elif language == "python":
                exec(code, {"trainer": trainer()} if "trainer." in code else {})
            elif language == "sh":
                for line in filter(None, code.replace("\\\n", "").splitlines()):
                    run(shlex.split(line, comments=True))

    with Api(answer).running() as api:
        yield follow


@pytest.mark.parametrize("page", [page for page in GUIDES if page not in FOLLOWS.values()])
def test_a_page_runs_from_top_to_bottom(follow, page, capsys):
    follow(*filter(None, [FOLLOWS.get(page), page]))
    # Inspect and lm_eval can end well without having scored anything.
    saved = [path for path in ("runs", "results", "logs") if Path(path).exists()]
    assert all(load_runs([path])[0] for path in saved)
    if page.endswith("own-data.md"):
        labelled = pd.read_excel("labelled.xlsx")
        assert (len(labelled), set(labelled.decision)) == (500, {"automatic", "review"})
    if page.endswith("harnesses.md"):
        assert re.search(r"^acc: [\d.]+ \+/- [\d.]+$", capsys.readouterr().out, re.M)
