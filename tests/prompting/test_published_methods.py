"""Each method of the few-shot literature, against its definition worked out here."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from support.harness import FakeLM, prompts, signature, simple_evaluate
from support.models import plain_logprob
from support.tasks import extended

from textclf_tasks import Options, PromptPlan, TextclfError, load_corpus, load_task, read_run, sweep

DEMO = load_task("textclf_demo")
WORDS = DEMO.labels.names


def plan(shots=0, seed=1234, task=DEMO, **options):
    return PromptPlan(task, Options.parse(task, options), shots, seed)


def outcomes(results, task="textclf_demo"):
    return [sample["score"] for sample in results["samples"][task]]


def test_contextual_averages_the_probes_before_it_normalises():
    shares = {"N/A": [0.5, 0.1, 0.1, 0.1], "[MASK]": [0.001, 0.007, 0.001, 0.001], "": [0.01] * 4}

    def score(context, word):
        text = context.partition("Text: ")[2].partition("\n")[0]
        return math.log(shares.get(text, [0.2] * 4)[WORDS.index(word.strip())])

    results = simple_evaluate(FakeLM(score), options={"calibration": "contextual"}, limit=1)
    expected = np.array([0.511, 0.117, 0.111, 0.111]) / 0.85
    assert np.exp(outcomes(results)[0]["prior"]) == pytest.approx(expected, rel=1e-5)
    assert "calibration:contextual@2" in signature(results)


def test_domain_divides_by_the_mean_over_twenty_texts_of_training_words():
    lm = FakeLM(lambda context, word: FakeLM().score(context, word) - len(word))
    results = simple_evaluate(lm, options={"calibration": "domain", "template": "cloze"}, limit=30)
    training = [each.text.lower().split() for each in load_corpus(DEMO).training(None)]
    probes = {context for context, _ in lm.seen} - set(prompts(results).values())
    assert len(probes) == 20
    for probe in probes:
        *words, stop = probe.partition("\n")[0].split()
        assert (len(words), stop) == (int(np.mean([*map(len, training)])) + 1, ".")
        assert set(words) <= set(itertools.chain(*training))
    bias = np.mean([[math.exp(lm.score(p, f" {word}")) for word in WORDS] for p in probes], axis=0)
    scores, pred = (np.array([row[key] for row in outcomes(results)]) for key in ("scores", "pred"))
    assert pred.tolist() == (np.exp(scores) / bias).argmax(axis=1).tolist()
    assert pred.tolist() != scores.argmax(axis=1).tolist()


def test_domain_probes_follow_the_seed_only_where_it_is_signed():
    def last_lines(shots, seed):
        own = plan(shots, seed, calibration="domain")
        return [context.split("\n")[-2] for context, _ in own.probes(own.items[0])]

    assert last_lines(0, 1) == last_lines(0, 2)
    assert last_lines(2, 1) != last_lines(2, 2)


@pytest.mark.parametrize("ordering", ["global_entropy", "local_entropy"])
def test_the_order_with_the_most_entropy_on_unscored_texts_is_used(ordering):
    lm, options = FakeLM(), {"ordering": ordering, "template": "minimal"}
    results = simple_evaluate(lm, options=options, num_fewshot=4, limit=5)
    scored = set(prompts(results).values())
    tried = {}
    for context in {context for context, _ in lm.seen} - scored:
        shots, _, query = context.rpartition("\n\n")
        tried.setdefault(shots, {})[query] = [lm.score(context, f" {word}") for word in WORDS]
    assert len(tried) == 24
    held_out = {f"Text: {e.text}\nTopic:" for s in ("test", "dev") for e in plan().corpus.items(s)}
    assert all(held_out.isdisjoint(rows) and len(rows) > 20 for rows in tried.values())

    def entropy(shots):
        rows = np.exp(list(tried[shots].values()))
        if ordering == "local_entropy":
            return stats.entropy(rows, axis=1).mean()
        return stats.entropy(list(Counter(rows.argmax(axis=1)).values()))

    (used,) = {context.rpartition("\n\n")[0] for context in scored}
    assert entropy(used) == pytest.approx(max(map(entropy, tried)))
    number = outcomes(results)[0]["shot_order"]
    fixed = plan(4, order=number, template="minimal")
    assert number > 0
    assert fixed.requests(fixed.items[0])[0].context in scored
    assert f"ordering:{ordering}" in signature(results)


def test_a_sweep_chooses_the_order_that_lm_eval_does(tiny_model, tiny_lm, tmp_path, textclf):
    options = {"ordering": "local_entropy", "calibration": "contextual"}
    results = simple_evaluate(tiny_lm, options=options, num_fewshot=3, limit=4)
    grid = {"tasks": "textclf_demo", "shots": "0,3", "limit": 4, "output": tmp_path}
    cells = sweep(
        model_args=f"pretrained={tiny_model}",
        **grid,
        **options | {"calibration": "none,contextual"},
    )
    zero, *_, run = (read_run(cell.path) for cell in cells)
    assert "ordering" not in zero.signature.as_dict()
    for key, values in (("scores", run.scores), ("prior", run.prior)):
        np.testing.assert_allclose(values, [row[key] for row in outcomes(results)], atol=1e-4)
    assert textclf("report", tmp_path, "--output", tmp_path / "report")[0] == 0
    prompt = next(iter(prompts(results).values())).replace("\n", "\\n").replace("'", "\\u0027")
    assert prompt in (tmp_path / "report/index.html").read_text()


@pytest.mark.parametrize(("percent", "right"), [(0, 0), ("25%", 4), (70, 11), (100, 16)])
def test_exactly_that_share_of_the_shots_keeps_its_label(percent, right):
    gold, own = plan(16), plan(16, percent_correct=percent)
    pairs = list(zip(*(each.shots.for_item(gold.items[0]) for each in (gold, own)), strict=True))
    assert all(one.id == other.id for one, other in pairs)
    assert sum(one.label == other.label for one, other in pairs) == right
    assert (own.describe(own.items) == gold.describe(gold.items)) == (right == 16)
    if not right:  # Any other class, and not always the next.
        assert {(WORDS.index(b.label) - WORDS.index(a.label)) % 4 for a, b in pairs} == {1, 2, 3}


def test_unrelated_words_leave_no_trace_of_the_real_ones(tmp_path):
    task = extended(tmp_path, "descriptions: {food: things to eat}")
    own = plan(4, task=task, label_words="unrelated")
    requests = own.requests(own.items[0])
    assert [ending for _, ending in requests] == [" foo", " bar", " baz", " qux"]
    assert "one of: foo, bar, baz, qux.\n" in requests[0].context
    for shot in own.shots.for_item(own.items[0]):
        word = ("foo", "bar", "baz", "qux")[WORDS.index(shot.label)]
        assert f"{shot.text}\nTopic: {word}\n" in requests[0].context
    fine = load_task("textclf_trec_fine")
    options = Options.parse(fine, {"label_words": "unrelated"})
    assert len(set(options.words(fine))) == 50
    assert not options.ends_labels(fine)


def test_a_template_sets_what_comes_between_shots_and_before_the_label(tmp_path, textclf):
    task = extended(
        tmp_path,
        """templates:
  tight: {prompt: "{text}=", before_label: "", between_shots: " | "}
  below: {prompt: "{text}:", before_label: "\\n"}
  stripped: {prompt: "{text}:\\n"}
  plain: {prompt: "{text}:"}
""",
    )
    plans = {name: plan(1, task=task, template=name) for name in task.templates}
    item = plans["plain"].items[0]
    (shot,) = plans["plain"].shots.for_item(item)
    assert plans["tight"].requests(item)[0] == (f"{shot.text}={shot.label} | {item.text}=", "food")
    assert plans["below"].requests(item)[0] == (
        f"{shot.text}:\n{shot.label}\n\n{item.text}:\n",
        "food",
    )
    digests = {name: each.wording_digest() for name, each in plans.items()}
    assert digests["stripped"] == digests["plain"]
    assert len(set(digests.values())) == len(digests) - 1
    output = textclf("check", task.path)[1]
    assert output.count("are dropped") == 1
    assert "template stripped: the spaces" in output


def test_formats_differ_only_in_separators_spacing_and_case():
    def text(number, template="minimal"):
        own = plan(1, template=template, prompt_format=number)
        return "".join(own.requests(own.items[0])[0])

    texts = [text(number) for number in range(60)]
    assert len(set(texts)) == 60
    assert texts[0] == text(None)
    letters = {"".join(filter(str.isalpha, each.replace("<sep>", ""))).lower() for each in texts}
    assert len(letters) == 1
    assert all(plan().items[0].text in each for each in texts)
    assert text(10, "cloze") == text(0, "cloze") != text(9, "cloze")  # It has only its one join.


def test_a_sweep_reports_the_spread_over_formats(tiny_model, tmp_path, textclf):
    flags = f"--model_args=pretrained={tiny_model}", "--tasks=textclf_demo", "--limit=20"
    status, output = textclf("sweep", *flags, "--formats=5", "--output", tmp_path)
    scores = [100 * read_run(path).headline[0] for path in tmp_path.rglob("*.parquet")]
    row = output.partition("Spread over formats")[2].splitlines()[4].split()
    assert (status, len(scores), row[3]) == (0, 5, "5")
    assert float(row[-1]) == pytest.approx(max(scores) - min(scores)) != 0
    assert "edited" not in textclf("report", tmp_path)[1]


SEVERAL = """default_template: several
templates:
  several:
    prompt: "{text}\\nTopic:"
    words: {food: [food, cooking, meals], travel: [travel, trips]}
"""


@pytest.mark.parametrize("scoring", ["per_char", "per_token", "channel"])
def test_a_scoring_that_cannot_add_words_up_takes_each_classes_first(tmp_path, scoring):
    task = extended(tmp_path, SEVERAL)
    plan = PromptPlan(task, Options.parse(task, {"scoring": scoring}))
    assert len(plan.requests(plan.items[0])) == 4
    assert "cooking" not in str(plan.requests(plan.items[0]))


def test_the_words_of_a_class_are_summed_in_items_and_in_probes(tmp_path):
    extended(tmp_path, SEVERAL)
    lm = FakeLM()
    results = simple_evaluate(lm, "own", {"calibration": "pmi"}, tmp_path, limit=2, num_fewshot=4)
    groups = [["food", "cooking", "meals"], ["sports"], ["technology"], ["travel", "trips"]]

    def summed(context):
        return np.array([sum(math.exp(lm.score(context, f" {w}")) for w in g) for g in groups])

    for row, context in zip(
        outcomes(results, "own"), prompts(results, "own").values(), strict=True
    ):
        assert "Topic: cooking" not in context
        assert np.exp(row["scores"]) == pytest.approx(summed(context), rel=1e-5)
        assert np.exp(row["prior"]) == pytest.approx(
            summed("Topic:") / summed("Topic:").sum(), rel=1e-5
        )
    written = simple_evaluate(
        FakeLM(write=lambda _: "Trips"), "own", {"mode": "generate"}, tmp_path, limit=1
    )
    assert outcomes(written, "own")[0]["pred"] == 3


def test_per_token_is_the_mean_over_a_labels_tokens(tiny_lm):
    results = simple_evaluate(tiny_lm, options={"scoring": "per_token"}, limit=3)
    for row, prompt in zip(outcomes(results), prompts(results).values(), strict=True):
        context = tiny_lm.tokenizer.encode(prompt)
        labels = [tiny_lm.tokenizer.encode(f" {word}") for word in WORDS]
        assert len(set(map(len, labels))) > 1
        means = [plain_logprob(tiny_lm.model, context, each) / len(each) for each in labels]
        assert row["scores"] == pytest.approx(means, abs=1e-4)


def test_a_prompt_of_holtzman_et_al_can_be_written(tmp_path, textclf):
    task = extended(
        tmp_path,
        """default_template: tone
templates:
  tone:
    prompt: " {text}:"
    between_shots: "\\n"
    probe: " The quote has a tone that is"
metadata: {label_end: true, calibration: pmi}
""",
    )
    own = plan(1, task=task)
    item = own.items[0]
    (shot,) = own.shots.for_item(item)
    assert own.requests(item)[0] == (f" {shot.text}: {shot.label}\n {item.text}:", " food\n")
    assert own.probes(item)[0] == (" The quote has a tone that is", " food\n")
    assert "--- pmi probe ---\n The quote has a tone that is\n" in textclf("show", task.path)[1]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"percent_correct": "0.75"}, "whole number from 0 to 100"),
        ({"percent_correct": 50, "shot_labels": "random"}, "starts from gold labels"),
        ({"ordering": "local_entropy", "sampler": "nearest"}, "one set of shots for all items"),
        ({"ordering": "local_entropy", "order": 2}, "drop order"),
        ({"ordering": "local_entropy", "mode": "generate"}, "needs logprob mode"),
        ({"prompt_format": 1, "scoring": "channel"}, "takes no format"),
    ],
)
def test_options_that_would_mean_nothing_are_refused(tmp_path, options, said):
    with pytest.raises(TextclfError, match=said):
        Options.parse(extended(tmp_path, SEVERAL), options)


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ('before_label: "\\n", probe: It is', "nothing parts the probe from a label"),
        ('probe: "It is "', "a label brings its own space"),
        ('probe: "{text} is"', "in the probe as written"),
        ("between_shots: '\\n'", "only in double quotes"),
    ],
)
def test_check_warns_of_slips_in_a_layout(textclf, tmp_path, keys, warning):
    yaml = f'default_template: own\ntemplates:\n  own: {{prompt: "{{text}} Topic:", {keys}}}'
    assert warning in textclf("check", extended(tmp_path, yaml).path)[1]


def test_a_misspelt_option_in_a_task_file_is_refused_wherever_it_runs(textclf, tmp_path):
    path = extended(tmp_path, "metadata: {scorng: per_token}").path
    dry_run = ["sweep", "--model=dummy", f"--tasks={path}", f"--output={tmp_path}", "--dry_run"]
    for command in (["show", path], ["check", path], dry_run):
        status, output = textclf(*command)
        assert status and "did you mean 'scoring'?" in output
