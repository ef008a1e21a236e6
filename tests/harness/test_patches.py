"""What each of our patches assumes of lm-eval. A failure here means that lm-eval has changed."""

import inspect
import json
import logging
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from support.api import Api, completion
from support.harness import FakeLM, manager, simple_evaluate

import textclf_tasks
from textclf_tasks.harness import patches
from textclf_tasks.lm_eval_workarounds import model_being_evaluated


def changed(what, patch):
    return f"lm-eval has changed: {what}. Mend {patch} in harness/patches.py."


def test_the_index_is_built_from_a_list_of_folders(monkeypatch):
    from lm_eval.tasks import TaskManager, _index

    searched = []
    build = inspect.unwrap(_index.TaskIndex.build)
    assert next(iter(inspect.signature(build).parameters)) == "paths", changed(
        "TaskIndex.build no longer takes the folders first", "add_tasks"
    )
    monkeypatch.setattr(_index.TaskIndex, "build", staticmethod(lambda p: searched.extend(p) or {}))
    patches.add_tasks(_index)
    TaskManager()
    assert [Path(each).name for each in searched] == ["tasks", "task_configs"], changed(
        "TaskManager no longer gives its own folder to TaskIndex.build", "add_tasks"
    )


def test_a_model_can_be_registered_by_its_path():
    import lm_eval.models  # noqa: F401
    from lm_eval.api.registry import get_model

    patches.add_backends()
    assert [get_model(name).__name__ for name in ("hf", "textclf_hf")] == ["HFLM", "PackedHFLM"], (
        changed("the registry no longer loads a model from its path", "add_backends")
    )


@pytest.mark.parametrize("cached", [False, True])
def test_the_model_is_found_while_requests_are_built(monkeypatch, tmp_path, cached):
    from textclf_tasks.harness import task

    lm, found = FakeLM(), []
    monkeypatch.setattr(
        task, "model_being_evaluated", lambda: found.append(model_being_evaluated()) or lm
    )
    simple_evaluate(lm, limit=1, use_cache=str(tmp_path / "cache") if cached else None)
    assert found == [lm, lm], changed(
        "the model is no longer held as `lm` while tasks load and requests are built",
        "model_being_evaluated",
    )


def test_a_task_that_has_seen_no_model_shows_its_requests_and_scores_nothing():
    task = manager().load(["textclf_demo"])["tasks"]["textclf_demo"]
    task.build_all_requests(limit=1)
    assert len(task.instances) == 4
    with pytest.raises(textclf_tasks.TextclfError, match="has not seen the model"):
        task.process_results(task.instances[0].doc, [(-1.0, False)] * 4)


def test_a_metrics_error_comes_from_stderr_for_metric():
    results = simple_evaluate(FakeLM(), limit=20)["results"]["textclf_demo"]
    assert isinstance(results["macro_f1_stderr,none"], float), changed(
        "errors no longer come from evaluator_utils.stderr_for_metric", "supply_standard_errors"
    )


def test_a_groups_error_allows_for_shared_items(tmp_path):
    head = "class: !function textclf_tasks.harness.task.ClassificationTask\n"
    (tmp_path / "twin.yaml").write_text(f"task: twin\n{head}extends: textclf_demo\n")
    (tmp_path / "pair.yaml").write_text(
        "group: pair\ntask: [twin, textclf_demo]\n"
        "aggregate_metric_list: [{metric: score, weight_by_size: false}]\n"
    )
    scores = simple_evaluate(FakeLM(), "pair", folder=tmp_path)["results"]
    errors = [scores[name]["score_stderr,none"] for name in ("pair", "twin")]
    assert errors[0] == pytest.approx(errors[1]), changed(
        "a group's error no longer comes from Group.aggregate", "supply_standard_errors"
    )


def test_an_api_backend_gets_our_requests_through_generate_until():
    refusal = completion(None, finish="content_filter")
    with Api(lambda *_: None if api.bodies[1:] else refusal).running() as api:
        settings = api.settings("local-chat-completions")
        results = simple_evaluate(
            **settings, options={"mode": "generate"}, apply_chat_template=True, limit=2
        )
    assert [each["score"]["invalid"] for each in results["samples"]["textclf_demo"]] == [2, 0], (
        changed("an API backend no longer gets its requests whole", "route_our_requests")
    )


@pytest.mark.parametrize("name", patches._API_LOGGERS)
def test_an_api_backend_logs_under_its_modules_name(name):
    loggers = {v.name for v in vars(import_module(name)).values() if isinstance(v, logging.Logger)}
    assert loggers <= {name}, changed(f"{name} now logs as {loggers}", "_API_LOGGERS")


def test_the_lines_that_a_sweep_drops_come_from_the_functions_that_it_names():
    from lm_eval.models.api_models import TemplateAPI
    from transformers.tokenization_utils_base import PreTrainedTokenizerBase

    assert "eval_logger.warning" in inspect.getsource(TemplateAPI.model_call), changed(
        "model_call no longer logs a failed request", "scrubbed_logs"
    )
    assert hasattr(PreTrainedTokenizerBase, "_eventual_warn_about_too_long_sequence")


def test_no_other_file_patches_lm_eval():
    package = Path(textclf_tasks.__file__).parent
    patching = re.compile(r"@wraps|\.addFilter\(|model_registry\.register|lm_eval\.\w+\.\w+ = ")
    found = [path for path in package.rglob("*.py") if patching.search(path.read_text("utf-8"))]
    assert found == [package / "harness" / "patches.py"]


EARLY_IMPORT = """
import json, sys
from lm_eval.evaluator import evaluate  # before anything of ours
from lm_eval.api.registry import get_model
from lm_eval.tasks import TaskManager
import lm_eval.models
from textclf_tasks.spec.catalog import TASK_CONFIGS

lm = get_model("textclf_hf")(sys.argv[1], dtype="bfloat16", device="cpu")
options = {"ordering": "local_entropy"}
tasks = TaskManager(include_path=str(TASK_CONFIGS), include_defaults=False, metadata=options)
loaded = tasks.load(["textclf_demo"])
loaded["tasks"]["textclf_demo"].set_config("num_fewshot", 2)
print(json.dumps(evaluate(lm, loaded, limit=2)["configs"]["textclf_demo"]["metadata"]["signature"]))
"""


@pytest.mark.slow
def test_a_run_is_signed_alike_when_evaluate_was_imported_first(tiny_model, tmp_path):
    command = [sys.executable, "-c", EARLY_IMPORT, tiny_model]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-500:]
    assert json.loads(finished.stdout).endswith("|head:float32|ordering:local_entropy")


@pytest.mark.slow
def test_the_hook_patches_an_lm_eval_that_was_imported_before_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTCLF_NO_HOOK", "1")
    code = (
        "import os, lm_eval.models\n"
        "from textclf_tasks.harness import hook\n"
        "del os.environ['TEXTCLF_NO_HOOK']; hook.install()\n"
        "print('textclf_hf' in lm_eval.api.registry.model_registry)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"True"
