import pytest
from support.api import Api

from textclf_tasks import sweep


@pytest.fixture
def api(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / ".cache"))
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "TEXTCLF_KEYS"):
        monkeypatch.delenv(name, raising=False)
    with Api().running() as server:
        yield server


@pytest.fixture
def cells(api):
    """Runs a sweep of the demo task against the mock."""

    def run(model="textclf_api", more="", **settings):
        defaults = {"tasks": "textclf_demo", "mode": "generate", "limit": 20}
        return sweep(**api.settings(model, more), **defaults | settings)

    return run


@pytest.fixture
def flags(api):
    def of(*more, model="textclf_api", arguments=""):
        settings = (f"--{key}={value}" for key, value in api.settings(model, arguments).items())
        given = [*settings, "--tasks=textclf_demo", "--mode=generate", "--limit=20", *more]
        return ["sweep", *{each.partition("=")[0]: each for each in given}.values()]

    return of
