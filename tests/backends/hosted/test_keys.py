"""A key goes only where the user sends it."""

from pathlib import Path

import pytest
from support.harness import simple_evaluate

from textclf_tasks import TextclfError, sweep
from textclf_tasks.backends.hosted.keys import default_variable

KEY, OTHER = "sk-0123456789abcdef", "or-0123456789abcdef"
BACKENDS = ("textclf_api", "local-chat-completions", "openai-chat-completions", "anthropic-chat")


@pytest.fixture(autouse=True)
def keys(api, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway-Key: {KEY}\nauthorization: {KEY}")
    for name, key in {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "MINE": OTHER}.items():
        monkeypatch.setenv(name, key)


def heard(api):
    headers, api.headers[:] = "".join(api.headers), []
    assert headers
    return {key for key in (KEY, OTHER) if key in headers}


def study(text):
    Path("s.yaml").write_text(f"tasks: textclf_demo\nmode: generate\nlimit: 1\n{text}")
    return "s.yaml"


@pytest.mark.parametrize("model", BACKENDS)
def test_another_server_gets_only_the_key_that_the_user_names(api, cells, monkeypatch, model):
    assert (cells(model, limit=1)[0].status, heard(api)) == ("ran", set())
    assert (cells(model, "key_env=MINE", limit=2)[0].status, heard(api)) == ("ran", {OTHER})
    monkeypatch.setenv("TEXTCLF_KEYS", f"example.com=OPENAI_API_KEY, {api.url}=MINE")
    assert (cells(model, limit=3)[0].status, heard(api)) == ("ran", {OTHER})


def test_so_it_is_under_lm_eval(api):
    simple_evaluate(**api.settings(), limit=1)
    assert heard(api) == set()
    simple_evaluate(**api.settings(more="key_env=MINE"), limit=1)
    assert heard(api) == {OTHER}


@pytest.mark.parametrize(
    ("url", "gets_it"),
    [
        ("https://api.openai.com/v1", True),
        ("https://EU.api.openai.com/v1", True),
        ("http://gateway:4000/other/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example.com/v1", False),
        ("https://api.openai.com@example.com/v1", False),
        ("https://example.com\\@api.openai.com/v1", False),
        ("https://example.com/?api.openai.com", False),
        ("http://gateway:4001/v1", False),
    ],
)
def test_openais_key_goes_to_openai_and_to_its_base_url(monkeypatch, url, gets_it):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://gateway:4000/v1")
    assert default_variable(url) == ("OPENAI_API_KEY" if gets_it else "")


@pytest.mark.parametrize("model", BACKENDS[:2])
@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_for_want_of_a_key_says_how_to_give_one(api, cells, model, status):
    api.fault = lambda *_: (status, {"error": "Who are you?"})
    said = f"key_env=NAME, or export TEXTCLF_KEYS={api.url.removesuffix('/v1')}=NAME"
    assert said in cells(model, limit=2)[0].error
    assert "Set UNSET to your key" in cells(model, "key_env=UNSET", limit=2)[0].error


@pytest.mark.parametrize(
    "form",
    [
        "model_args: model=m,base_url={},key_env=MINE",
        "Model-Args: {{model: m, base_url: '{}', key_env: MINE}}",
        "model_args: key_env=MINE\nmodels:\n- model_args: model=m,base_url={}",
        "models:\n- model_args: model=m,base_url={},key_env=MINE",
    ],
)
def test_a_study_file_alone_cannot_name_a_key(api, textclf, monkeypatch, form):
    path = study(f"model: textclf_api\n{form.format(api.url)}")
    status, output = textclf("sweep", path)
    assert (status, "--model_args key_env=MINE" in output, api.bodies) == (2, True, [])
    assert (textclf("sweep", path, "--model_args=key_env=MINE")[0], heard(api)) == (0, {OTHER})
    monkeypatch.setenv("TEXTCLF_KEYS", "http://127.0.0.1:9=MINE")
    assert textclf("sweep", path)[0] == 2
    monkeypatch.setenv("TEXTCLF_KEYS", f"{api.url}=MINE")
    assert (textclf("sweep", path, "--limit=2")[0], heard(api)) == (0, {OTHER})


def test_one_key_does_not_go_to_all_the_servers_of_a_study(api):
    blocks = "".join(
        f"- model_args: model=m,base_url={u}\n" for u in (api.url, "http://127.0.0.1:9")
    )
    with pytest.raises(TextclfError, match="all 2 servers"):
        sweep(study(f"model: textclf_api\nmodels:\n{blocks}"), model_args="key_env=MINE")


def test_a_study_file_has_no_other_way_to_a_key(tiny_model):
    with pytest.raises(TextclfError, match="LiteLLM would send"):
        sweep(study("model: litellm\ngen_kwargs: api_base=http://127.0.0.1:9"))
    path = study(f"model_args: pretrained={tiny_model},trust_remote_code=True")
    with pytest.raises(TextclfError, match="may not run code"):
        sweep(path)
    assert sweep(path, model_args="trust_remote_code=True", mode="logprob")[0].status == "ran"


def test_a_key_in_the_list_of_servers_is_not_shown(cells, monkeypatch):
    monkeypatch.setenv("TEXTCLF_KEYS", f"example.com={KEY}")
    with pytest.raises(TextclfError, match="and not a key") as caught:
        cells()
    assert KEY not in str(caught.value)
