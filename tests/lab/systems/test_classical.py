from collections import Counter
from functools import cache

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from support.harness import FakeLM, prompts, simple_evaluate
from support.jobs import job
from support.runs import make_run, save

from textclf_tasks import Options, PromptPlan, load_corpus, load_task, read_run, sweep
from textclf_tasks.corpora.corpus import normalise
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.systems.baselines import classical
from textclf_tasks.lab.systems.baselines.classical import TOKEN
from textclf_tasks.lab.systems.baselines.training_data import training_and_dev

BASELINES = ["naive_bayes", "tfidf_logreg", "tfidf_svm", "nbsvm"]
SST1 = load_task("textclf_sst1")
DEMO = load_corpus(load_task("textclf_demo"))


def scores(name, texts, gold, test, **options):
    return getattr(classical, name)(job(name, texts, gold, test, **options))(test)


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that `majority` is given."""
    seen, majority = [], classical.majority
    monkeypatch.setattr(classical, "majority", lambda job: seen.append(job) or majority(job))
    return seen


def test_naive_bayes_equals_a_scikit_learn_pipeline(textclf, tmp_path):
    textclf("baseline", "naive_bayes", "--tasks=textclf_demo", "--output", tmp_path)
    (run,), _ = load_runs([tmp_path])
    train = DEMO.items("train") + DEMO.items("dev")
    model = make_pipeline(
        CountVectorizer(token_pattern=TOKEN.pattern, binary=True), MultinomialNB()
    )
    model.fit([each.text for each in train], [each.label for each in train])
    expected = model.predict_log_proba([item.text for item in DEMO.items("test")])
    np.testing.assert_allclose(run.scores, expected, atol=1e-5)


@pytest.mark.parametrize("name", BASELINES)
def test_a_learner_learns_and_never_predicts_an_unseen_class(name):
    for gold in ([0, 2, 2], [0, 1, 2], [1, 1, 1]):
        texts = [f"word{label} shared" for label in gold]
        assert scores(name, texts, gold, texts).argmax(axis=1).tolist() == gold


@pytest.mark.parametrize("name", BASELINES)
def test_class_weights_favour_the_rare_class(name):
    data = ["a"] * 30 + ["b"] * 7, [0] * 34 + [1] * 3, ["b"]
    plain, weighted = scores(name, *data)[0], scores(name, *data, class_weights=True)[0]
    assert weighted[1] - weighted[0] > max(0, plain[1] - plain[0])


@pytest.mark.parametrize("name", BASELINES)
def test_in_a_chain_a_label_leans_on_the_one_before(name):
    gold = [[1, 1, 0], [0, 0, 0]] * 10
    data = [f"{'yes' if row[0] else 'no'} w{n}" for n, row in enumerate(gold)], gold, ["yes", "no"]
    alone, chained = scores(name, *data), scores(name, *data, chains=True)
    assert (alone > 0).tolist() == (chained > 0).tolist() == gold[:2]
    np.testing.assert_allclose(alone[:, 0], chained[:, 0])
    assert abs(alone[0, 1] - chained[0, 1]) > 1e-3


def test_shots_are_those_of_the_prompt(textclf, jobs, tmp_path):
    textclf(
        "baseline",
        "majority",
        "--tasks=textclf_demo",
        "--shots=5",
        "--seeds=7,",
        "--output",
        tmp_path,
    )
    prompt = next(
        iter(prompts(simple_evaluate(FakeLM(), num_fewshot=5, fewshot_random_seed=7)).values())
    )
    shown = [
        line.removeprefix("Text: ") for line in prompt.splitlines() if line.startswith("Text: ")
    ]
    assert (jobs[0].train.texts, len(jobs[0].dev)) == (shown[:-1], 0)


def test_an_interrupted_run_resumes_at_its_fold(textclf, jobs, tmp_path, monkeypatch):
    command = ["baseline", "majority", "--tasks=textclf_demo", "--shots=2", "--sampler=per_item"]
    command += ["--limit=5", "--output", tmp_path]
    recording = classical.majority

    def interrupted(job):
        if len(jobs) == 3:
            raise KeyboardInterrupt
        return recording(job)

    with monkeypatch.context() as patch:
        patch.setattr(classical, "majority", interrupted)
        assert textclf(*command)[0] == 130
    assert textclf(*command)[0] == textclf(*command)[0] == 0
    assert [job.test for job in jobs] == [[item.text] for item in DEMO.items("test")[:5]]


@cache
def repeated(name):
    """The texts that the source itself holds twice, or as a phrase of a training sentence."""
    corpus = load_corpus(load_task(f"textclf_{name}"))
    sentences = (corpus.items(split) for split in corpus.names if split != "phrases")
    counts = Counter(normalise(each.text) for split in sentences for each in split)
    found = {text for text, count in counts.items() if count > 1}
    if "phrases" in corpus.names:
        training = " ".join(normalise(each.text) for each in load_corpus(SST1).items("train"))
        held_out = (normalise(each.text) for each in corpus.items("dev") + corpus.items("test"))
        found |= {text for text in held_out if text in training}
    assert len(found) < 0.02 * len(counts)
    return found


@pytest.mark.parametrize("needs_dev", [False, True])
@pytest.mark.parametrize("split", ["test", "dev"])
@pytest.mark.parametrize("name", ["mr", "sst2", "trec"])
def test_no_fold_learns_from_what_it_scores(real_data, name, split, needs_dev):
    task = load_task(f"textclf_{name}")
    corpus = load_corpus(task)
    for fold in dict.fromkeys(item.fold for item in corpus.items(split)):
        test = [item for item in corpus.items(split) if item.fold == fold]
        train, dev = training_and_dev(task, corpus, fold, split, needs_dev)
        assert len({each.id for each in (*train, *dev, *test)}) == len(train + dev + test)
        # SST's phrases have ids of their own, so only texts can show a leak.
        scored = {normalise(item.text) for item in test}
        assert scored & {normalise(each.text) for each in (*train, *dev)} <= repeated(name)
        assert bool(dev) == needs_dev
        if (split, needs_dev) == ("test", False) and not fold:
            assert len(train) == {"mr": 9594, "sst2": 77_616, "trec": 5452}[name]


def test_a_report_tests_baselines_against_language_models_on_their_items(textclf, tmp_path):
    textclf("baseline", "majority,tfidf_svm", "--tasks=textclf_demo", "--output", tmp_path)
    textclf(
        "baseline",
        "majority",
        "--tasks=textclf_demo",
        "--shots=4",
        "--limit=40",
        "--output",
        tmp_path,
    )
    save(tmp_path, make_run("lm", 0.9, shots=4, limit=40))
    column = build_report([tmp_path]).boards[0].tasks["textclf_demo"]
    assert (list(column.entries), list(column.supervised)) == (
        ["lm", "majority"],
        ["tfidf_svm", "majority"],
    )
    assert column.supervised["majority"].value == 0.25
    assert [(each.first, each.second) for each in column.comparisons][:2] == [
        ("lm", "majority"),
        ("tfidf_svm", "lm"),
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("naive_base", "did you mean 'naive_bayes'"),
        ("naive_bayes --focal=2", "has no option 'focal'"),
        ("naive_bayes --chains", "multi-label"),
        ("tfidf_svm --c=-1", "above 0"),
        ("majority --shots=0", "1 shot or more"),
        ("textcnn --variant=static", "need them"),
        ("textcnn --vectors=absent.txt", "is not a file"),
        ("finetune --tuning=lora --penalty=l2", "needs --tuning full"),
    ],
)
def test_a_bad_option_is_refused(textclf, tmp_path, flags, message):
    status, output = textclf(
        "baseline", *flags.split(), "--tasks=textclf_demo", "--output", tmp_path
    )
    assert status == 2
    assert message in output


@pytest.mark.parametrize(
    ("shots", "sampler", "is_weighted"),
    [(6, "balanced", True), (8, "balanced", False), (6, "random", False)],
)
def test_classes_weigh_alike_where_a_balanced_sampler_cannot_draw_them_so(
    tmp_path, shots, sampler, is_weighted
):
    task = load_task("textclf_demo")
    plan = PromptPlan(task, Options.parse(task, {"sampler": sampler}), shots)
    settings = {"tasks": "textclf_demo", "limit": 1, "samplers": sampler, "output": tmp_path}
    run = read_run(
        sweep(baselines=[{"baseline": "tfidf_logreg", "shots": shots}], **settings)[0].path
    )
    train = plan.shots.for_item(plan.items[0])
    words = TfidfVectorizer(token_pattern=TOKEN.pattern, ngram_range=(1, 2), sublinear_tf=True)
    model = LogisticRegression(C=10, class_weight="balanced" if is_weighted else None)
    model.fit(words.fit_transform(each.text for each in train), [each.label for each in train])
    expected = model.predict_log_proba(words.transform([plan.items[0].text]))
    np.testing.assert_allclose(run.scores[run.scores > -1000], expected[0], atol=0.01)
    assert ("classes:even" in str(run.signature)) == is_weighted


@pytest.mark.parametrize(
    ("shots", "is_evened"), [(8, True), (12, False), (600, False), (601, False)]
)
def test_only_spare_shots_are_weighed_away_and_not_a_rare_class(real_data, shots, is_evened):
    """TREC has under 100 training questions of the class ABBR."""
    assert (
        PromptPlan(load_task("textclf_trec"), shots=shots).shots.are_uneven_by_chance == is_evened
    )
