"""Real servers: llama.cpp's agrees with our scorer by every route, and Ollama hides no cut."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
import torch
from support.harness import signature, simple_evaluate
from support.llama_server import serving, serving_by_ollama, write_gguf
from support.models import random_model, tokenizer

from textclf_tasks import TextclfError, read_run, sweep
from textclf_tasks.lab.runs.loading import load_runs

pytestmark = pytest.mark.slow
GRID = {"tasks": "textclf_demo", "shots": 2, "limit": 12, "ask_for": "letters"}
FLAGS = ["--shots=2", "--limit=12", "--ask_for=letters", "--mode=top_logprobs"]


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    """A random GPT-2 that leans to the letters A to D, so that the server's list holds them."""
    folder = tmp_path_factory.mktemp("model")
    model = random_model("gpt2", n_embd=32, n_layer=2, n_head=2, n_positions=512)
    with torch.no_grad():
        embeddings = model.get_input_embeddings().weight
        embeddings[:, 0] = 0
        embeddings[tokenizer().convert_tokens_to_ids(list("ABCD")), 0] = 1
        model.transformer.ln_f.bias[0] = 16
    model.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    write_gguf(model, tokenizer(), folder / "model.gguf")
    return folder


@pytest.fixture(scope="module")
def url(model_folder):
    if not (program := shutil.which("llama-server")):
        pytest.skip("llama-server is not installed")
    with serving(program, model_folder / "model.gguf", slots=1, context=512) as address:
        yield address


@pytest.fixture
def served(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(**settings):
        arguments = f"model=m,base_url={url}"
        (cell,) = sweep(model="textclf_api", model_args=arguments, **GRID | settings)
        return cell

    return run


def assert_alike(first, second):
    np.testing.assert_allclose(first.probabilities(), second.probabilities(), atol=0.02)
    assert first.pred.tolist() == second.pred.tolist()


def test_its_first_tokens_give_our_scorers_predictions(served, model_folder):
    (cell,) = sweep(model_args=f"pretrained={model_folder}", apply_chat_template=True, **GRID)
    ours = read_run(cell.path)
    assert np.ptp(ours.probabilities(), axis=0).max() > 0.1  # The model reads its prompt.
    assert_alike(read_run(served(mode="top_logprobs").path), ours)


def test_a_schema_leaves_no_answer_invalid_and_the_shots_come_from_its_cache(served):
    run = read_run(served(mode="generate", constrain=True, gen_kwargs="max_tokens=200").path)
    assert (run.pred >= 0).all()
    assert np.nansum(run.columns["tokens_cached"]) > run.columns["tokens_in"].sum() / 2


def test_prompts_that_outgrow_its_context_stop_the_run(served):
    cell = served(mode="top_logprobs", shots=30)
    assert ("context" in cell.error, cell.path.exists()) == (True, False), cell.error


def test_a_batch_file_gives_the_same_run(served, url, textclf):
    flags = "--prompts=batch", "--model=m", *FLAGS
    assert textclf("items", "textclf_demo", *flags, "--output=requests.jsonl")[0] == 0
    answers = []
    for line in map(json.loads, Path("requests.jsonl").read_text().splitlines()):
        reply = requests.post(url.removesuffix("/v1") + line["url"], json=line["body"], timeout=60)
        response = {"status_code": reply.status_code, "body": reply.json()}
        answers.append(json.dumps({"custom_id": line["custom_id"], "response": response}))
    Path("answers.jsonl").write_text("\n".join(reversed(answers)))
    assert textclf("import", "answers.jsonl", "--task=textclf_demo", *flags, "--output=b")[0] == 0
    ((imported,), _), live = load_runs(["b"]), read_run(served(mode="top_logprobs").path)
    assert imported.signature == live.signature
    assert_alike(imported, live)


def test_inspect_gives_the_same_run(served, url, tmp_path, monkeypatch):
    inspect_ai = pytest.importorskip("inspect_ai", reason="Inspect needs Python 3.11")
    monkeypatch.setenv("LLAMA_API_KEY", "none")
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / ".home"))
    (log,) = inspect_ai.eval(
        "textclf_tasks/demo",
        task_args={"shots": 2, "ask_for": "letters", "mode": "top_logprobs"},
        model="openai-api/llama/m",
        model_base_url=url,
        limit=12,
        display="none",
        log_dir="logs",
    )
    ((logged,), _), live = load_runs([log.location]), read_run(served(mode="top_logprobs").path)
    assert logged.signature == live.signature
    assert_alike(logged, live)


def test_top_logprobs_needs_no_other_flag(url, tmp_path):
    settings = {"model": "textclf_api", "model_args": f"model=m,base_url={url}", "limit": 3}
    results = simple_evaluate(**settings, options={"mode": "top_logprobs"})
    assert "ask_for:words" in signature(results)
    assert results["configs"]["textclf_demo"]["metadata"]["textclf_model"]["served"] == "model.gguf"


@pytest.mark.parametrize("model", ["local-completions", "gguf"])
def test_it_cannot_score_labels_and_the_error_names_a_mode_that_works(
    url, model_folder, tmp_path, model
):
    address = url.removesuffix("/v1") if model == "gguf" else f"{url}/completions"
    arguments = f"model={model_folder},base_url={address},tokenizer_backend=huggingface"
    settings = {"model": model, "model_args": arguments, "limit": 2}
    (cell,) = sweep(**settings, tasks="textclf_demo", output=tmp_path)
    assert "--model textclf_api --mode top_logprobs" in cell.error
    with pytest.raises(TextclfError, match="ignores `echo`"):
        simple_evaluate(**settings)


def test_a_restart_with_another_model_stops_the_sweep(url, model_folder, tmp_path):
    def run(file, limit, port=0, more=""):
        with serving(shutil.which("llama-server"), file, 1, 512, port) as address:
            settings = GRID | {"limit": limit, "mode": "top_logprobs", "output": tmp_path}
            arguments = f"model=m,base_url={address}{more}"
            return sweep(model="textclf_api", model_args=arguments, **settings)[0], address

    other = shutil.copy(model_folder / "model.gguf", tmp_path / "other.gguf")
    port = urlsplit(run(model_folder / "model.gguf", 2)[1]).port
    assert "now answers as 'other.gguf'" in run(other, 4, port)[0].error
    assert read_run(run(other, 4, port, ",revision=2")[0].path).details.served == "other.gguf"


@pytest.fixture(scope="module")
def ollama(model_folder):
    if not (program := shutil.which("ollama")):
        pytest.skip("ollama is not installed")
    with serving_by_ollama(program, model_folder, "m", context=512) as address:
        yield address


@pytest.mark.parametrize("model", ["textclf_api", "local-chat-completions"])
def test_a_run_stops_if_ollama_drops_its_first_messages(ollama, tmp_path, model):
    address = ollama if model == "textclf_api" else f"{ollama}/chat/completions"
    settings = {"model": model, "model_args": f"model=m,base_url={address}", "limit": 3}
    grid = {"tasks": "textclf_demo", "mode": "generate", "shots": "1,6", "output": tmp_path}
    short, long = sweep(**settings, **grid, gen_kwargs="max_tokens=1")
    assert (short.status, "OLLAMA_CONTEXT_LENGTH" in long.error) == ("ran", True)


def test_so_does_inspect(ollama, tmp_path, monkeypatch):
    inspect_ai = pytest.importorskip("inspect_ai", reason="Inspect needs Python 3.11")
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / ".home"))
    flags = {"model": "ollama/m", "model_base_url": ollama, "limit": 2, "max_tokens": 1}
    for shots, reason in ((1, False), (6, True)):
        (log,) = inspect_ai.eval(
            "textclf_tasks/demo",
            task_args={"shots": shots},
            display="none",
            log_dir=str(tmp_path),
            **flags,
        )
        assert {each.output.stop_reason == "model_length" for each in log.samples} == {reason}
