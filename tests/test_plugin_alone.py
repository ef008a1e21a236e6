"""The plugin without what is built on it, and how little of it a run loads."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.api import Api
from support.models import save_tiny_model

import textclf_tasks
from textclf_tasks.spec.catalog import TASK_CONFIGS, builtin_paths

pytestmark = pytest.mark.slow

RUNS = """
import json, sys
import lm_eval, textclf_tasks
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

model, url, tasks = sys.argv[1], sys.argv[2], sys.argv[3].split(",")
lm, scores = HFLM(model, device="cpu"), {}

def run(name, model, tasks, options, **flags):
    paths = [textclf_tasks.__path__[0] + "/task_configs", "own"]
    manager = TaskManager(include_path=paths, include_defaults=False, metadata=options)
    results = lm_eval.simple_evaluate(
        model, tasks=tasks, task_manager=manager, num_fewshot=2, limit=2, **flags
    )
    scores[name] = {task: row["score,none"] for task, row in results["results"].items()}

run("logprob", lm, tasks, {})
run("generate", lm, tasks, {"mode": "generate"}, gen_kwargs="max_gen_toks=2")
run("chat", lm, tasks, {"calibration": "contextual"}, apply_chat_template=True)
run("ordering", lm, ["textclf_demo", "tickets"], {"ordering": "local_entropy"})
arguments = f"model=m,base_url={url}/chat/completions"
run("api", "local-chat-completions", tasks, {"mode": "generate"}, model_args=arguments,
    apply_chat_template=True)
print(json.dumps([textclf_tasks.__file__, scores]))
"""
LOADED = """
import json, sys
from lm_eval.__main__ import cli_evaluate

built = []
from textclf_tasks.prompting.plan import PromptPlan
original = PromptPlan.__init__
PromptPlan.__init__ = lambda *given: built.append(1) or original(*given)
cli_evaluate()
ours = [name for name in sys.modules if name.startswith("textclf_tasks")]
print(json.dumps([len(built), {name: sys.modules[name].__file__ for name in ours}]))
"""


def python(code, *arguments, cwd, **environment):
    command = [sys.executable, "-c", code, *arguments]
    finished = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr[-2000:]
    return json.loads(finished.stdout.splitlines()[-1])


def test_every_task_runs_with_the_lab_and_the_command_deleted(real_data, tmp_path):
    save_tiny_model(model := tmp_path / "model", 0, positions=8192)  # for the learning tasks
    package = tmp_path / "site" / "textclf_tasks"
    shutil.copytree(Path(textclf_tasks.__file__).parent, package)
    shutil.copytree(TASK_CONFIGS, package / "task_configs", dirs_exist_ok=True)
    for folder in ("lab", "cli"):
        shutil.rmtree(package / folder)
    (tmp_path / "own").mkdir()
    for name in ("tickets.csv", "tickets.yaml"):
        shutil.copy(Path(__file__).parent / "released" / "format_1" / name, tmp_path / "own")
    tasks = [*builtin_paths(), "tickets"]
    with Api().running() as api:
        arguments = str(model), api.url, ",".join(tasks)
        used, scores = python(RUNS, *arguments, cwd=tmp_path, PYTHONPATH=str(package.parent))
    assert Path(used).parent == package
    assert sorted(scores.pop("ordering")) == ["textclf_demo", "tickets"]
    assert {mode: sorted(each) for mode, each in scores.items()} == dict.fromkeys(
        ("logprob", "generate", "chat", "api"), sorted(tasks)
    )


def test_a_plain_run_builds_one_plan_and_loads_only_what_it_uses(real_data, tmp_path):
    textclf_tasks.load_corpus(textclf_tasks.load_task("textclf_trec"))  # into the cache
    flags = "--tasks=textclf_trec", "--model=dummy", "--num_fewshot=2", "--limit=2"
    plans, loaded = python(LOADED, *flags, cwd=tmp_path)
    unused = (
        "hosted",
        "model",
        "lab",
        "cli",
        "tables",
        "download",
        "responses",
        "chat",
        "answer_parser",
    )
    assert [name for name in loaded if set(name.split(".")) & set(unused)] == []
    assert plans == 1
