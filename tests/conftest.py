import functools
import gc
import os
import signal
import tempfile

import pytest
from hypothesis import settings

# Set before any Hugging Face library reads them: tests use neither the network nor your cache.
_HOME = tempfile.TemporaryDirectory(prefix="textclf-tests-")
os.environ.pop("HF_DATASETS_CACHE", None)
os.environ.update(
    HF_HOME=_HOME.name, HF_HUB_OFFLINE="1", NO_PROXY="127.0.0.1", no_proxy="127.0.0.1"
)

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_unconfigure():
    _HOME.cleanup()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TEXTCLF_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def packages_listed_once():
    """lm-eval runs `pip list` for each evaluation, which takes longer than most of our tests."""
    from torch.utils import collect_env

    collect_env.get_pretty_env_info = functools.cache(collect_env.get_pretty_env_info)


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """Each sweep collects garbage, and need not look through every imported library again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("textclf_tasks.backends.hosted.dispatch.FIRST_WAIT", 0.001)


@pytest.fixture(autouse=True)
def logs_as_the_command_shows_them(caplog):
    caplog.set_level("INFO", "lm_eval")


@pytest.fixture(autouse=True)
def warnings_anew():
    from textclf_tasks.corpora.tables.table import warn_once

    warn_once.cache_clear()


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("TEXTCLF_DATA"):
        pytest.skip("TEXTCLF_DATA does not name the real datasets")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a small random GPT-2 with a chat template."""
    from support.models import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    from support.encoders import save_encoders

    return save_encoders(tmp_path_factory.mktemp("encoders"))


@pytest.fixture(scope="session")
def tiny_lm(tiny_model):
    from textclf_tasks.lab.systems.language_models.loading import load_model

    return load_model("textclf_hf", {"pretrained": tiny_model}, "1", "cpu")


@pytest.fixture
def textclf(capsys):
    """Runs the command, and returns its exit status and all that it printed."""
    from textclf_tasks.cli.main import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


@pytest.fixture
def own_plugins(monkeypatch):
    """Forgets, after the test, the plug-ins that it registered and the files that it loaded."""
    from textclf_tasks.lab.systems.baselines.registry import BASELINES
    from textclf_tasks.spec.seams import CALIBRATIONS, SAMPLERS

    for registry in (SAMPLERS, CALIBRATIONS, BASELINES):
        monkeypatch.setattr(registry, "_plugins", registry.builtins())
