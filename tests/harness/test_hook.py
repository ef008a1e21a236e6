import os
import subprocess
import sys

# Indexing is stubbed, because only the folders that it is given matter here.
SEARCHED = """
from pathlib import Path
from lm_eval.tasks._index import TaskIndex
from lm_eval.tasks import TaskManager
from lm_eval.api.registry import model_registry
import lm_eval.models
from textclf_tasks.spec.catalog import TASK_CONFIGS

def searched(**arguments):
    folders = []
    TaskIndex._iter_yaml_files = staticmethod(lambda folder: folders.append(folder.name) or ())
    TaskManager(**arguments)
    return "+".join(folders)

print(searched(), searched(include_path=str(TASK_CONFIGS)), searched(include_path="mine"))
print(searched(include_path="mine", include_defaults=False))
print("hf" in model_registry, "textclf_hf" in model_registry)
"""


def python(code, tmp_path, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment, text=True)


def test_our_folder_is_searched_once_after_lm_evals_own(tmp_path):
    assert python(SEARCHED, tmp_path).split() == [
        *("tasks+task_configs", "tasks+task_configs", "tasks+task_configs+mine", "mine"),
        *("True", "True"),
    ]


def test_the_command_reads_lm_evals_own_tasks_only_if_it_may_need_one(tmp_path):
    code = """
from contextlib import suppress
from lm_eval.config.evaluate_config import EvaluatorConfig
from lm_eval.tasks._index import TaskIndex

ours = {"tasks": ["textclf_trec,textclf_robust"]}
for given in (ours, ours | {"include_path": "mine"}, {"tasks": ["textclf_trec", "piqa"]}):
    folders = []
    TaskIndex._iter_yaml_files = staticmethod(lambda folder: folders.append(folder.name) or ())
    with suppress(ValueError):  # With no files, it finds no task.
        EvaluatorConfig(**given).process_tasks()
    print("+".join(folders))
"""
    expected = ["task_configs", "tasks+task_configs+mine", "tasks+task_configs"]
    assert python(code, tmp_path).split() == expected


def test_the_hook_loads_three_small_modules_and_has_an_off_switch(tmp_path):
    code = "import sys; print(*sorted(m for m in sys.modules if 'textclf' in m or m == 'numpy'))"
    loaded = ["textclf_tasks", "textclf_tasks.harness", "textclf_tasks.harness.hook"]
    assert python(code, tmp_path).split() == loaded
    code = "import sys; print(sum('textclf' in repr(finder) for finder in sys.meta_path))"
    assert python(code, tmp_path) == "1\n"
    assert python(code, tmp_path, TEXTCLF_NO_HOOK="1") == "0\n"


def test_the_core_and_the_command_start_without_heavy_libraries(tmp_path):
    code = (
        "import sys, textclf_tasks as t, textclf_tasks.cli.main\n"
        "t.PromptPlan(t.load_task('textclf_demo')), t.Decision, t.measure\n"
        "print(*{'lm_eval', 'torch', 'datasets', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert python(code, tmp_path) == "\n"
