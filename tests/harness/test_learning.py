"""Learning tasks: numbers stand for the classes, and only the shots say which is which."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.api import Api, completion
from support.decisions import decision
from support.harness import FakeLM, manager, signature, simple_evaluate
from support.runs import make_run

from textclf_tasks import (
    Options,
    PromptPlan,
    TextclfError,
    load_task,
    parse_answer,
    read_run,
    sweep,
)
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.spec.catalog import suite
from textclf_tasks.spec.template import numbered_template

pytestmark = [pytest.mark.usefixtures("real_data"), pytest.mark.filterwarnings("ignore:No mode")]
TREC, SHUFFLED = "textclf_trec_learning", {"label_words": "shuffled"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan_of(name=TREC, shots=None, seed=1234, **options):
    task = load_task(name)
    return PromptPlan(task, Options.parse(task, options), shots, seed)


def shots_in(prompt):
    return re.findall(r"(?:^|\n\n)((?:.|\n(?!\n))*?)\nlabel: (\d+)", prompt)


@pytest.fixture(scope="module")
def learner():
    """Gives a prompt's answer as one would who knew each text's class, and read the shots."""
    corpus = plan_of().corpus
    classes = {each.text: each.label for each in (*corpus.training(None), *corpus.items("test"))}

    def answer(shots, text):
        return next(number for shot, number in shots if classes[shot] == classes[text])

    def from_prompt(prompt):
        if prompt.startswith("Label the last"):
            prompt = prompt.partition("\n\n")[2]
        return answer(shots_in(prompt), prompt.rpartition("\n\n")[2].removesuffix("\nlabel:"))

    def from_chat(messages):
        texts = [
            each["content"].rpartition("\n\n")[2].removesuffix("\nlabel:") for each in messages
        ]
        return answer(list(zip(texts[::2], texts[1::2], strict=False)), texts[-1])

    from_prompt.from_chat, from_prompt.answer = from_chat, answer
    return from_prompt


@pytest.mark.parametrize("name", suite("textclf_learning"))
def test_a_prompt_holds_only_texts_and_numbers_of_one_length(name):
    plan = plan_of(name)
    for item in plan.items[:60:20]:
        requests, words = plan.requests(item), plan.words(item)
        shots, number = plan.shots.for_item(item), {name: word for word, name in words.items()}
        shown = [plan.methods[0].wording.shown(each.text) for each in (*shots, item)]
        lines = (
            f"{text}\nlabel: {number[shot.label]}" for text, shot in zip(shown, shots, strict=False)
        )
        assert {each.context for each in requests} == {
            "\n\n".join([*lines, f"{shown[-1]}\nlabel:"])
        }
        assert [each.continuation for each in requests] == [f" {word}" for word in sorted(words)]
        sizes = Counter(each.label for each in plan.corpus.training(None))
        assert Counter(shot.label for shot in shots) == {k: min(n, 4) for k, n in sizes.items()}


@pytest.mark.parametrize("classes", [2, 10, 11, 90, 91, 900, 901, 1000])
def test_all_numbers_have_as_many_digits(classes):
    words = numbered_template(classes).words
    assert (len(set(words)), len(set(map(len, words))), len(words[0]) == 1) == (
        classes,
        1,
        classes <= 10,
    )


def test_a_small_class_gives_all_that_it_has_and_never_the_item():
    plan = plan_of("textclf_trec_fine_learning", 16, split="train")
    sizes = Counter(each.label for each in plan.corpus.training(None))
    rarest = min(sizes, key=sizes.get)
    item = next(each for each in plan.items if each.label == rarest)
    found = Counter(shot.label for shot in plan.shots.for_item(item))
    assert (found[rarest], max(found.values())) == (sizes[rarest] - 1, 16)


def test_each_block_and_each_seed_has_its_own_numbers():
    def numberings(plan):
        return [tuple(plan.words(item).values()) for item in plan.items]

    by_block = numberings(plan_of())
    assert (len(set(by_block[:20])), len(set(by_block)) > 20) == (1, True)
    assert numberings(plan_of(shots=1)) == by_block != numberings(plan_of(seed=1))
    assert len(set(numberings(plan_of(sampler="per_item"))[:20])) > 15
    assert len(set(numberings(plan_of(items_per_block=0)))) == 1


def score(lm, options=None, task=TREC, **flags):
    return simple_evaluate(lm, task, options, **flags)["results"][task]["acc,none"]


@pytest.mark.parametrize(
    "options", [{}, {"sampler": "per_item"}, {"calibration": "pmi"}, {"ordering": "local_entropy"}]
)
def test_a_model_that_learns_from_the_shots_is_always_right(learner, options):
    def scored(prompt, label):
        is_probe = prompt == "label:" or ("ordering" in options and not is_an_item(prompt))
        return -int(label) / 9 if is_probe else -9.0 * (label.strip() != learner(prompt))

    def is_an_item(prompt):
        return prompt.rpartition("\n\n")[2].removesuffix("\nlabel:") in texts

    texts = {item.text for item in plan_of().items}
    assert score(FakeLM(scored), options, limit=60, num_fewshot=1) == 1
    assert score(FakeLM(write=learner), {"mode": "generate"}, limit=60) == 1


def test_a_bias_for_one_number_is_calibrated_away_in_every_block(learner):
    def biased(prompt, label):
        is_right = prompt.rpartition("\n\n")[2] not in ("N/A\nlabel:", "[MASK]\nlabel:", "label:")
        return -9 + 5.0 * (label == " 3") + (is_right and label.strip() == learner(prompt))

    assert score(FakeLM(biased), limit=100) < 0.4
    assert score(FakeLM(biased), {"calibration": "contextual"}, limit=100) == 1


@pytest.mark.parametrize("kind", ["one number", "true names", "the file's order"])
def test_a_model_that_ignores_the_shots_is_at_chance(kind):
    plan = plan_of()
    names, gold = plan.task.labels.names, {item.text: item.label for item in plan.items}

    def write(prompt):
        name = gold[prompt.rpartition("\n\n")[2].removesuffix("\nlabel:")]
        word = plan.task.templates["minimal"].words[names.index(name)]
        return {"one number": "2", "true names": word}.get(kind, str(names.index(name)))

    options = {"mode": "generate"}
    scores = [
        score(FakeLM(write=write), options, num_fewshot=1, fewshot_random_seed=s) for s in range(4)
    ]
    assert np.mean(scores) == pytest.approx(0 if kind == "true names" else 1 / 6, abs=0.04)


def test_the_default_is_four_shots_a_class_and_zero_is_refused(textclf):
    for task, options in ((TREC, None), ("textclf_demo", SHUFFLED)):
        results = simple_evaluate(FakeLM(), task, options, limit=41)
        assert (results["n-shot"][task], "|shots:4|" in signature(results, task)) == (4, True)
        assert results["samples"][task][-1]["score"]["block"] == 2
        with pytest.raises(TextclfError, match="cannot be learnt"):
            simple_evaluate(FakeLM(), task, options, num_fewshot=0)
    grid = "sweep", "--model=dummy", "--dry_run"
    assert "shots=4" in textclf(*grid, f"--tasks={TREC}")[1]
    assert "cannot be learnt" in textclf(*grid, f"--tasks={TREC}", "--shots=0")[1]
    assert "give --shots" in textclf(*grid, f"--tasks={TREC},textclf_trec")[1]
    assert textclf("check", TREC)[0] == 0


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("textclf_trec_fine_learning", {"mode": "top_logprobs"}, "use --mode generate"),
        (TREC, {"template": "cloze"}, "might name a class"),
        (TREC, {"per_class": False}, "count the shots by class"),
        (TREC, {"sampler": "nearest"}, "needs a balanced sampler"),
        ("textclf_trec", {"template": "numbered"}, "needs label_words shuffled"),
    ],
)
def test_what_cannot_work_is_refused(name, options, said):
    with pytest.raises(TextclfError, match=said):
        plan_of(name, **options)


@pytest.mark.parametrize(
    "answer", ["13", " 13\n\nWhat is", "label: 13", "13.", "**13**", "Label: 13"]
)
def test_a_written_number_is_read(answer):
    assert parse_answer(answer, numbered_template(15).words, chat="\n" not in answer) == "13"


@pytest.fixture
def api(learner):
    def reply(body, _):
        if "state" in body:
            (question,) = body["questions"].values()
            described = question["criteria"].items()
            shots = [(json.loads(text.splitlines()[0][9:]), number) for number, text in described]
            right = learner.answer(shots, body["state"])
            return decision(body, lambda _, __, options: {o: float(o == right) for o in options})
        number = learner.from_chat(body["messages"])
        written = json.dumps({"label": number}) if "response_format" in body else number
        return completion(written, top={number: 0.9, "x": 0.01})

    with Api(reply).running() as server:
        yield server


@pytest.mark.parametrize(
    "settings", [{}, {"constrain": True}, {"mode": "top_logprobs"}, {"mode": "decision"}]
)
def test_a_server_gets_each_blocks_prompts_together(api, settings):
    (cell,) = sweep(**api.settings(more="num_concurrent=1"), tasks=TREC, limit=60, **settings)
    assert read_run(cell.path).headline[0] == 1
    prefixes = [json.dumps(body.get("messages", [])[:-1]) for body in api.bodies]
    assert all(len(set(prefixes[start : start + 20])) == 1 for start in (0, 20, 40))


def test_so_it_is_in_a_batch_file_and_in_inspect(api, textclf, monkeypatch):
    flags = "--prompts=batch", "--model=m", "--limit=40"
    assert textclf("items", TREC, *flags, "--output=in.jsonl")[0] == 0
    with open("in.jsonl") as lines, open("out.jsonl", "w") as output:
        for line in map(json.loads, lines):
            response = {"status_code": 200, "body": api.fault(line["body"], 1)[1]}
            print(json.dumps({"custom_id": line["custom_id"], "response": response}), file=output)
    assert textclf("import", "out.jsonl", f"--task={TREC}", *flags)[0] == 0
    inspect_ai = pytest.importorskip("inspect_ai", reason="Inspect needs Python 3.11")
    for name, value in {"MOCK_API_KEY": "k", "XDG_DATA_HOME": ".", "XDG_CACHE_HOME": "."}.items():
        monkeypatch.setenv(name, value)
    served = {"model": "openai-api/mock/m", "model_base_url": api.url}
    inspect_ai.eval(
        "textclf_tasks/trec_learning", **served, limit=40, display="none", log_dir="logs"
    )
    batch, logged = load_runs(["runs", "logs"])[0]
    assert (batch.signature, batch.headline[0], logged.headline[0]) == (logged.signature, 1, 1)


def test_a_baseline_learns_from_the_same_shots_and_from_no_name(encoders, textclf):
    def scores(wording):
        head = (
            "class: !function textclf_tasks.harness.task.ClassificationTask\nextends: textclf_demo"
        )
        Path("own.yaml").write_text(
            f"task: own\n{head}\nrivals: {{embedding: {{prompt: '{wording}'}}}}"
        )
        baselines = [{"baseline": "embedding", "encoder": str(encoders["plain"])}]
        settings = {"tasks": "own.yaml", "limit": 40, "output": wording[:2], "shots": 2}
        cells = sweep(model="dummy", baselines=baselines, label_words="own,shuffled", **settings)
        assert {
            cell.cell.job().shots.count for cell in cells if cell.cell.options.hides_classes
        } == {8}
        return [read_run(cell.path).scores.tolist() for cell in cells[2:]]

    (named, hidden), (renamed, still_hidden) = scores("On {label}."), scores("Not {label}?")
    assert (named != renamed, hidden == still_hidden) == (True, True)
    titles = [board.title for board in build_report(["On"]).boards]
    assert titles == ["2-shot", "2-shot for each class, in blocks of 20"]


def test_a_record_gives_its_run_again(tiny_model, textclf):
    settings = {"model_args": f"pretrained={tiny_model}", "tasks": "textclf_demo", "limit": 25}
    for blocks in (None, 0):
        sweep(**settings, **SHUFFLED, shots=1, items_per_block=blocks, baselines="tfidf_logreg")
    status, output = textclf(
        "verify", "runs", "--rescore=5", f"--model_args={settings['model_args']}"
    )
    assert status == 0, output


def test_the_group_has_a_mean_under_lm_eval_and_in_a_report():
    assert "textclf_learning" in manager().all_groups
    results = simple_evaluate(FakeLM(), "textclf_learning", num_fewshot=1, limit=8)["results"]
    mean = np.mean([results[task]["score,none"] for task in suite("textclf_learning")])
    assert results["textclf_learning"]["score,none"] == pytest.approx(mean)
    sweep(baselines=[{"baseline": "naive_bayes", "shots": 1}], tasks="textclf_learning", limit=8)
    (board,) = build_report(["runs"]).boards
    assert (board.title, board.mean.group) == ("1-shot for each class", "textclf_learning")
    assert build_report(["runs"]).tables[0].verdict.startswith("Over the four tasks with 1 shot of")


def test_a_curve_counts_shots_by_class_and_has_the_plain_tasks_trained_baseline(textclf):
    sweep(baselines=[{"baseline": "naive_bayes", "shots": [1, 2]}], tasks=TREC, limit=20)
    sweep(baselines="tfidf_logreg", tasks="textclf_trec", limit=20)
    (chart,) = [c for plot in build_report(["runs"]).plots for c in plot.charts if c.is_over_shots]
    assert (chart.axis, "tfidf_logreg (all data)" in chart.levels) == ("Shots of each class", True)
    assert "2 a class" in textclf("summary", "runs")[1]


def test_the_baseline_command_has_the_same_default_and_takes_a_mix_of_tasks(encoders, textclf):
    def cells(*flags):
        return textclf("baseline", *flags, "--dry_run")[1]

    assert "shots=4" in cells("tfidf_logreg", f"--tasks={TREC}")
    assert cells("naive_bayes", f"--tasks={TREC},textclf_trec", "--shots=6").count("shots=6") == 2
    encoder = f"--encoder={encoders['plain']}"
    assert "takes no shots cannot learn" in cells("masked_lm", encoder, f"--tasks={TREC}")


def test_an_option_at_the_top_of_a_task_file_is_sent_to_its_place():
    head = "class: !function textclf_tasks.harness.task.ClassificationTask\nextends: textclf_demo"
    Path("own.yaml").write_text(f"task: own\n{head}\nlabel_words: shuffled")
    with pytest.raises(TextclfError, match="under a line `metadata:`"):
        load_task("own.yaml")


def test_a_score_of_zero_in_one_block_is_as_unsure_as_any():
    low, high = Entry("a", [make_run("a", 0, TREC, shots=1, limit=20)]).interval
    assert low == pytest.approx(0) and high > 0.8
