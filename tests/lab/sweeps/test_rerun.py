"""A record's rerun command gives a record with the same configuration and the same scores."""

import shlex
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from support.api import Api
from support.tasks import extended

from textclf_tasks import read_run, register_system, sweep
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.sweeps.rerun import rerun_command
from textclf_tasks.spec.options import OPTIONS, OptionConflict

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
SHARING_FIXTURES = settings(max_examples=30, suppress_health_check=list(HealthCheck))

FOR_ANY_SYSTEM = {
    "split": ["test", "dev"],
    "samplers": ["balanced", "random", "per_item", "nearest"],
    "per_class": [False, True],
    "orders": [[0], [1], [7]],
    "shot_labels": OPTIONS["shot_labels"].choices(),
    "percent_correct": [100, 50],
    "items_per_block": [0, 2],
    "max_words": [5, 70, 140, "all"],
    "max_chars": [30, 350],
    "seeds": [[1234], [7]],
}
FOR_PROMPTS = {
    "templates": ["minimal", "cloze"],
    "formats": [[0], [3]],
    "label_words": OPTIONS["label_words"].choices(),
    "ask_for": ["words", "letters", "none"],
    "calibration": OPTIONS["calibration"].choices(),
    "fewshot_as_multiturn": [True, False],
}
FOR_LOCAL_MODELS = {
    "scoring": OPTIONS["scoring"].choices(),
    "label_end": ["true", "false"],
    "ordering": ["sampled", "local_entropy"],
    "apply_chat_template": [False, True],
    "mode": ["logprob", "generate"],
}
FOR_SERVERS = {"mode": ["generate", "top_logprobs"], "constrain": [False, True]}
# A task file's defaults, which a run may undo.
TASK_DEFAULTS = ["", "per_class: true", "max_words: 9", "order: 1, calibration: batch"]


@st.composite
def studies(draw, *axes):
    values = {name: each for group in (FOR_ANY_SYSTEM, *axes) for name, each in group.items()}
    names = draw(st.lists(st.sampled_from(list(values)), max_size=5, unique=True))
    study = {name: draw(st.sampled_from(values[name])) for name in names}
    return study | {"defaults": draw(st.sampled_from(TASK_DEFAULTS))}


@pytest.fixture
def assert_made_again(textclf, tmp_path):
    def check(study, *lacking, **system):
        assume(system.get("shots") != 0 or study.get("label_words") != "shuffled")
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        defaults = study.pop("defaults")
        task = extended(folder, f"metadata: {{{defaults}}}").path if defaults else "textclf_demo"
        try:
            (cell,) = sweep(tasks=[task], limit=4, output=folder / "first", **system | study)
        except OptionConflict:
            assume(False)
        assume(cell.status != "skipped")
        assert not cell.error
        first = read_run(cell.path)
        rerun = rerun_command([first], TaskLookup().task_at_hand(first), output=folder / "again")
        replaced = tuple(flag.partition("=")[0] for flag in lacking)
        words = [word for word in shlex.split(rerun.command)[1:] if not word.startswith(replaced)]
        status, output = textclf(*words, *lacking)
        assert status == 0, output
        (again,) = map(read_run, (folder / "again").rglob("*.parquet"))
        assert (again.config, again.model.key) == (first.config, first.model.key)
        assert again.signature == first.signature
        np.testing.assert_array_equal(again.pred, first.pred)
        np.testing.assert_array_equal(again.scores, first.scores)

    return check


@SHARING_FIXTURES
@given(studies(FOR_PROMPTS, FOR_LOCAL_MODELS), st.sampled_from([2, 0]))
def test_a_local_model(assert_made_again, tiny_model, study, shots):
    arguments = f"pretrained={tiny_model}"  # A record names no folder, so the user adds it.
    system = {"model_args": arguments, "gen_kwargs": "max_gen_toks=4", "shots": shots}
    assert_made_again(study, f"--model_args={arguments}", **system)


@SHARING_FIXTURES
@given(studies(FOR_PROMPTS, FOR_SERVERS), st.sampled_from([2, 0]))
def test_a_hosted_model(assert_made_again, study, shots):
    with Api().running() as api:
        assert_made_again(study, **api.settings(), gen_kwargs="max_tokens=8", shots=shots)


@SHARING_FIXTURES
@given(studies(), st.sampled_from(["naive_bayes", "tfidf_svm"]), st.sampled_from([3, 6, "all"]))
def test_a_baseline(assert_made_again, study, name, shots):
    assert_made_again(study, baselines=[{"baseline": name, "shots": shots, "ngrams": 3}])


@pytest.mark.usefixtures("own_plugins")
@SHARING_FIXTURES
@given(studies(), st.sampled_from([3, "all"]))
def test_a_plug_ins_system(assert_made_again, study, shots):
    @register_system("mine", settings={"spread": 1.0})
    def mine(job):
        generator = np.random.default_rng([job.seed, *map(len, job.train.texts), *job.train.gold])
        return generator.normal(0, job.settings["spread"], (len(job.test), len(job.labels)))

    assert_made_again(study, baselines=[{"baseline": "mine", "shots": shots, "spread": 2}])
