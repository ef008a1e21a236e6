import pytest

from textclf_tasks import Options, TextclfError, load_task
from textclf_tasks.spec.catalog import TASK_CONFIGS, load_tasks
from textclf_tasks.spec.near_misses import refuse_near_misses

DEMO = (TASK_CONFIGS / "textclf_demo.yaml").read_text()
HEAD = "task: mine\nclass: !function textclf_tasks.harness.task.ClassificationTask\n"


def load(tmp_path, content):
    path = tmp_path / "task.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_task(path)


def test_the_six_offer_the_same_templates_and_follow_the_protocol():
    tasks = load_tasks(["textclf"])
    assert len({tuple(task.templates) for task in tasks}) == 1
    assert {task.title: (len(task.labels), task.metric) for task in tasks} == {
        "MR": (2, "acc"),
        "SST-1": (5, "acc"),
        "SST-2": (2, "acc"),
        "Subj": (2, "acc"),
        "TREC": (6, "acc"),
        "20NG": (4, "macro_f1"),
    }
    for task in tasks:
        assert len(task.templates) >= 4
        assert len({template.words for template in task.templates.values()}) > 1


@pytest.mark.parametrize(
    "saved",
    [
        DEMO.encode("utf-8-sig"),
        DEMO.encode("utf-16"),
        DEMO.replace("\n", "\r\n"),
        "\n\n---\n" + DEMO + "\n\n",
        DEMO.replace("metric: acc", "Metric: ACC").replace("max_words", "max-words"),
    ],
)
def test_ways_of_saving_a_task_file_give_the_same_task(tmp_path, saved):
    assert load(tmp_path, saved) == load_task("textclf_demo")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (DEMO.replace("templates:", "tempaltes:"), "did you mean 'templates'"),
        (DEMO.replace("metric: acc", "metric: f1"), "choose from: acc, macro_f1"),
        (DEMO + "metric: acc\n", "repeats the key 'metric'"),
        (DEMO.replace("sports: sports", "sports: Food"), "share the word"),
        (DEMO.replace("{text}", "{{text}}"), "single braces"),
        (DEMO.replace("max_words: 70", "max_words: many"), "whole number"),
        (DEMO.replace("class:", "Class:"), "in lower case"),
        (DEMO.replace("Demo", "Démo").encode("cp1252"), "save it as UTF-8"),
        ("a: " + "[" * 5000, "nested more than"),
        ("#" * 2_000_000, "over the limit"),
        ("", "one block"),
    ],
    ids=lambda value: value[:24] if len(value) < 40 else "",
)
def test_a_mistake_in_a_task_file_is_named(tmp_path, content, message):
    with pytest.raises(TextclfError, match=message):
        load(tmp_path, content)


def test_labels_stay_as_typed(tmp_path):
    body = "dataset: demo\nlabels: {no: 010, 1.0: null}\ntemplates: {a: {prompt: '{text}'}}"
    task = load(tmp_path, HEAD + body)
    assert task.labels.names == ("no", "1.0")
    assert task.templates["a"].words == ("010", "null")


def test_extends_adds_templates_to_ours(tmp_path):
    task = load(tmp_path, HEAD + "extends: textclf_trec\ntemplates: {own: {prompt: 'Q: {text}'}}")
    assert list(task.templates) == [*load_task("textclf_trec").templates, "own"]
    assert (task.name, task.title, task.dataset) == ("mine", "mine", "trec")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "quesiton"}, "cloze, instruction, .* \\(did you mean 'question'"),
        ({"sampler": "best"}, "balanced, embedding, nearest, per_item, random"),
        ({"split": "holdout"}, "dev, test, train"),
        ({"order": -1}, "whole number"),
        ({"scoring": "channel", "calibration": "pmi"}, "needs direct scoring"),
        ({"mode": "generate", "calibration": "batch"}, "no scores"),
        ({"decoding": "top_down"}, "class tree"),
        ({"sampler": "nearest", "per_class": True}, "per_class needs"),
    ],
)
def test_a_bad_option_lists_the_valid_ones(options, message):
    with pytest.raises(TextclfError, match=message):
        Options.parse(load_task("textclf_trec"), options)


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        ("templat", "'template'"),
        ("Sampler", "'sampler'"),
        ("shots", "--num_fewshot"),
        ("prompt_template", "'template'"),
    ],
)
def test_a_mistyped_option_is_refused_and_another_tasks_key_is_not(key, hint):
    task = load_task("textclf_trec")
    others = dict.fromkeys(["pretrained", "max_seq_lengths", "tokenizer", "split", "version"])
    refuse_near_misses(others | {"seed": 7, "eval_mode": "fast"}, task, seed=7)
    with pytest.raises(TextclfError, match=f"{key}.*{hint}"):
        refuse_near_misses(others | {key: "cloze"}, task)
