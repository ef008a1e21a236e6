"""A real System One server, with an untrained model, gives us what it gives TypeSafe's client."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score, f1_score
from support.models import random_model, tokenizer
from support.servers import free_port, running

from textclf_tasks import Options, PromptPlan, load_task, read_run, sweep

typesafe = pytest.importorskip("typesafe_sdk", reason="It needs Python 3.11")
pytestmark = pytest.mark.slow
SMALL = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
SERVE = """
import sys
from strands_decider.server import serve
serve(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]), device="cpu")
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    from strands_decider.modeling import StrandsDeciderConfig, StrandsDeciderModel

    base, folder = (str(tmp_path_factory.mktemp(name)) for name in ("base", "decider"))
    random_model("llama", **SMALL).save_pretrained(base)
    tokenizer().save_pretrained(base)
    torch.manual_seed(0)
    config = StrandsDeciderConfig(base, torch_dtype="float32", use_lora=False, num_slots=26)
    StrandsDeciderModel.from_pretrained_base(config).save_pretrained(folder)
    root = f"http://127.0.0.1:{(port := free_port())}"
    with running([sys.executable, "-c", SERVE, folder, str(port)], f"{root}/health"):
        yield root


@pytest.fixture
def ours(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"model": "textclf_api", "model_args": f"model=m,base_url={server}/v1", "limit": 24}
    return lambda task, **more: sweep(**settings, mode="decision", tasks=task, **more)[0]


def client_of(server):
    return typesafe.TypeSafeClient(api_key="none", base_url=server, model="m", timeout=60)


@pytest.mark.usefixtures("real_data")
def test_trec_has_the_scores_of_a_plain_loop(server, ours):
    run, task = read_run(ours("textclf_trec", shots=6).path), load_task("textclf_trec")
    plan, words = (
        PromptPlan(task, Options.parse(task, {"mode": "decision"}), 6),
        run.description.words,
    )
    answers = []
    with client_of(server) as client:
        for item in plan.items[:24]:
            (asked,) = plan.generation_for(item)["questions"]
            question = typesafe.Choice(instructions=task.question, criteria=dict(asked["options"]))
            answers.append(client.system_one(item.text, {"type": question}).answers["type"])
    shares = [[answer.probabilities[word] for word in words] for answer in answers]
    np.testing.assert_allclose(run.probabilities(), shares, atol=5e-4)
    assert np.ptp(shares, axis=0).min() > 0.01
    pred = [words.index(answer.choice) for answer in answers]
    assert (run.pred.tolist(), run.headline[0]) == (pred, accuracy_score(run.gold, pred))


def test_so_has_a_multi_label_task(server, ours, textclf):
    rows = [
        {"text": f"note {'x ' * (n % 9)}{n}", "label": "abc"[n % 3] + ";d" * (n % 2)}
        for n in range(300)
    ]
    Path("d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert textclf("new", "own", "--train=d.jsonl", "--multilabel", ";")[0] == 0
    run, plan = read_run(ours("own.yaml").path), PromptPlan(load_task("own.yaml"))
    names = run.description.labels.names
    questions = {name: typesafe.Noul(instructions=f"Is this text about {name}?") for name in names}
    with client_of(server) as client:
        answers = [client.system_one(item.text, questions).answers for item in plan.items[:24]]
    shares = np.array([[each[name].noul for name in names] for each in answers])
    np.testing.assert_allclose(run.probabilities(), shares, atol=1e-5)
    expected = f1_score(run.gold, shares > 0.5, average="micro", zero_division=0)
    assert run.headline[0] == pytest.approx(expected)


@pytest.mark.usefixtures("real_data")
def test_its_limit_on_options_and_its_missing_route_are_explained(server, ours):
    assert "fewer classes" in ours("textclf_trec_fine").error
    arguments = f"model=m,base_url={server}/v1,decision_api=openai"
    (cell,) = sweep(
        model="textclf_api", model_args=arguments, mode="decision", tasks="textclf_demo"
    )
    assert "decision_api=systemone" in cell.error
