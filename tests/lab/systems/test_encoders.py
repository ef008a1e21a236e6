"""The encoders, against transformers' pipelines, sentence-transformers and scikit-learn."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer, util
from sklearn.linear_model import LogisticRegression
from support.command import HEAD
from support.jobs import job
from support.tasks import extended

from textclf_tasks import (
    Options,
    PromptPlan,
    TextclfError,
    load_task,
    read_run,
    register_system,
    sweep,
)
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.systems.baselines import sentences
from textclf_tasks.lab.systems.baselines.registry import BASELINES
from textclf_tasks.prompting import embeddings
from textclf_tasks.spec.catalog import suite

DEMO = load_task("textclf_demo")
WORDS = DEMO.labels.names
ITEMS = PromptPlan(DEMO).items[:20]
TEXTS = [item.text for item in ITEMS]
HYPOTHESIS = "This text is about {}."


@pytest.fixture
def run(encoders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def of(name, shots=0, tasks="textclf_demo", seeds=1, **settings):
        block = {"baseline": name, "encoder": encoders.get(name, encoders["plain"])} | settings
        (cell,) = sweep(baselines=[block], tasks=[str(tasks)], shots=shots, seeds=seeds, limit=20)
        if cell.error:
            raise TextclfError(cell.error)
        return read_run(cell.path)

    return of


def by_pipeline(encoders, texts, words, **settings):
    classify = transformers.pipeline("zero-shot-classification", encoders["nli"], device="cpu")
    answers = classify(texts, list(words), hypothesis_template=HYPOTHESIS, **settings)
    return [[each["scores"][each["labels"].index(word)] for word in words] for each in answers]


def test_nli_equals_the_zero_shot_pipeline(run, encoders):
    expected = by_pipeline(encoders, TEXTS, WORDS)
    np.testing.assert_allclose(run("nli").probabilities(), expected, atol=1e-5)
    assert np.ptp(expected) > 0.01


def test_nli_answers_each_label_of_a_multi_label_task(run, encoders, textclf):
    rows = "".join(f"text {n},{WORDS[n % 3]};travel\n" for n in range(30))
    Path("own.csv").write_text(f"text,label\n{rows}")
    textclf("new", "own", "--data", "own.csv", "--multilabel", ";")
    record = run("nli", tasks="own.yaml")
    texts = [item.text for item in PromptPlan(load_task("own.yaml")).items]
    expected = by_pipeline(encoders, texts, record.description.labels.names, multi_label=True)
    np.testing.assert_allclose(record.probabilities(), expected, atol=1e-5)
    with pytest.raises(TextclfError, match="only ranks the labels"):
        run("masked_lm", tasks="own.yaml")
    assert run("setfit", 4, "own.yaml", pairs=2).scores.shape[1] == 4


def test_masked_lm_equals_the_fill_mask_pipeline(run, encoders):
    fill = transformers.pipeline("fill-mask", encoders["masked_lm"], device="cpu")
    answers = fill([f"{text} This is about [MASK]." for text in TEXTS], targets=list(WORDS))
    shares = [{each["token_str"]: each["score"] for each in own} for own in answers]
    expected = np.log([[own[word] for word in WORDS] for own in shares])
    np.testing.assert_allclose(run("masked_lm").scores, expected, atol=1e-4)


def test_masked_lm_masks_every_token_of_a_word_and_none_of_the_text(encoders, tmp_path):
    task = extended(
        tmp_path, "rivals: {masked_lm: {prompt: '{label}: {text}', words: {food: food travel}}}"
    )
    texts = ["[MASK] is about", "sports " * 200, "sports " * 300]
    own = job("masked_lm", [], [], texts, encoder=encoders["masked_lm"])
    scores = BASELINES.get("masked_lm")(type(own)(**vars(own) | {"task": task}))
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoders["masked_lm"])
    model = transformers.AutoModelForMaskedLM.from_pretrained(encoders["masked_lm"])
    with torch.no_grad():
        logits = model(**tokenizer("[MASK] [MASK]: [ MASK ] is about", return_tensors="pt")).logits
    word = tokenizer.convert_tokens_to_ids(["food", "travel"])
    assert scores[0, 0] == pytest.approx(
        logits[0].log_softmax(-1)[[1, 2], word].mean().item(), abs=1e-4
    )
    np.testing.assert_allclose(scores[1], scores[2], atol=1e-5)


def test_embedding_is_the_nearest_label_and_then_a_logistic_regression(run, encoders):
    model = SentenceTransformer(encoders["plain"])
    items = model.encode(TEXTS, normalize_embeddings=True)
    cosines = util.cos_sim(items, model.encode([HYPOTHESIS.format(word) for word in WORDS]))
    np.testing.assert_allclose(
        run("embedding").probabilities(), (20 * cosines).softmax(1), atol=1e-4
    )
    shots = PromptPlan(DEMO, shots=8).shots.for_item(ITEMS[0])
    texts = [*map(HYPOTHESIS.format, WORDS), *(shot.text for shot in shots)]
    vectors = model.encode(texts, normalize_embeddings=True)
    fitted = LogisticRegression(C=3).fit(vectors, [*WORDS, *(shot.label for shot in shots)])
    expected = fitted.predict_proba(items)
    np.testing.assert_allclose(run("embedding", 8, c=3).probabilities(), expected, atol=1e-4)


@pytest.mark.parametrize(("flags", "shots"), [([], 0), (["--shots=all"], None)])
def test_embedding_takes_all_the_data_only_when_asked(run, textclf, encoders, flags, shots):
    given = f"--encoder={encoders['plain']}", "--tasks=textclf_demo", "--limit=4", *flags
    assert "Left out" not in textclf("baseline", "embedding", *given)[1]
    assert [read_run(path).signature.shots for path in Path().rglob("*.parquet")] == [shots]


def test_setfit_draws_a_class_together_and_leaves_the_shared_encoder_alone(run, monkeypatch):
    gaps, regression = [], sentences._regression

    def measuring(job, embed):
        train = embed(job.train.texts)
        alike = job.train.gold[:, None] == job.train.gold
        gaps.append((train @ train.T)[alike].mean() - (train @ train.T)[~alike].mean())
        return regression(job, embed)

    monkeypatch.setattr(sentences, "_regression", measuring)
    run("embedding", 8)
    tuned = run("setfit", 8, learning_rate=0.01)
    run("embedding", 8, c=2)
    tuned.path.unlink()
    np.testing.assert_allclose(run("setfit", 8, learning_rate=0.01).scores, tuned.scores, atol=1e-5)
    assert gaps[1] > gaps[0] + 0.3
    assert gaps[2] == gaps[0]


def test_each_shot_has_as_many_partners_of_its_class_as_of_others():
    gold = np.array([0, 0, 1, 2])
    pairs = np.array(list(sentences.contrastive_pairs(gold, 5, np.random.default_rng(0))))
    assert (pairs[:, 2] == (gold[pairs[:, 0]] == gold[pairs[:, 1]])).all()
    assert np.bincount(2 * pairs[:, 0] + pairs[:, 2]).tolist() == [5] * 8


def test_the_embedding_sampler_takes_the_nearest_and_encodes_the_pool_once(encoders, monkeypatch):
    def plan():
        options = {"sampler": "embedding", "shot_encoder": encoders["plain"]}
        return PromptPlan(DEMO, Options.parse(DEMO, options), 3)

    model, pool = SentenceTransformer(encoders["plain"]), plan().corpus.training(None)
    hits = util.semantic_search(model.encode(TEXTS), model.encode([e.text for e in pool]), top_k=3)
    expected = [tuple(pool[hit["corpus_id"]] for hit in reversed(own)) for own in hits]
    assert list(map(plan().shots.for_item, ITEMS)) == expected
    assert plan().shots.signed()["shot_encoder"].startswith("plain@files-")
    sizes, encode = [], embeddings.unit_vectors
    monkeypatch.setattr(
        embeddings,
        "unit_vectors",
        lambda model, texts: sizes.append(len(texts)) or encode(model, texts),
    )
    embeddings._shared.cache_clear()
    assert plan().shots.for_item(ITEMS[0]) == expected[0]
    assert sizes == [1]


@pytest.mark.parametrize(("name", "other"), [("nli", "masked_lm"), ("masked_lm", "plain")])
def test_an_encoder_without_that_head_is_refused(run, encoders, name, other):
    with pytest.raises(TextclfError, match="has no trained head"):
        run(name, encoder=encoders[other])


def test_rivals_rank_with_zero_shot_models_and_an_edited_wording_apart(
    run, tmp_path, textclf, encoders
):
    for prompt in ("About {label}", "On {label}"):
        task = extended(tmp_path, f"rivals: {{nli: {{prompt: '{prompt}'}}}}")
        run("nli", tasks=task.path)
    assert (
        textclf(
            "baseline",
            "embedding",
            "--encoder",
            encoders["plain"],
            "--tasks",
            task.path,
            "--limit=20",
        )[0]
        == 0
    )
    (board,) = build_report(["runs"]).boards
    assert board.title == "0-shot"
    assert set(board.systems()) == {
        "nli nli",
        "nli nli [earlier wording of nli]",
        "embedding plain",
    }
    assert "--shots 8 --per_class" in textclf("baseline", "setfit", "--tasks=textclf_demo")[1]


def test_with_shots_a_baseline_reads_what_a_prompt_shows(real_data, tmp_path):
    read = []

    @register_system("reader", seeded=False)
    def reader(job):
        read.extend([*job.train.texts, *job.test])
        return [0] * len(job.test)

    def signed(name="reader", tasks="textclf_20ng", shots=4, **options):
        block = {"baseline": name, "shots": shots}
        (cell,) = sweep(baselines=[block], tasks=tasks, limit=1, output=tmp_path, **options)
        return read_run(cell.path).signature.as_dict()

    assert signed(max_words=30).items() >= {"reads": "prompt", "max_words": 30}.items()
    task = load_task("textclf_20ng")
    plan = PromptPlan(task, Options.parse(task, {"max_words": 30}), 4)
    assert len(read) == 5
    assert all(f'"{text}"\n' in plan.requests(plan.items[0])[0].context for text in read)
    for unaffected in (signed(shots="all"), signed("majority"), signed(tasks="textclf_demo")):
        assert "reads" not in unaffected


def test_runs_that_read_cut_texts_and_whole_ones_are_never_averaged(tmp_path):
    task = extended(tmp_path, "max_words: 3").path

    def names_after(**options):
        sweep(baselines="naive_bayes", tasks=[task], shots=4, output=tmp_path / "runs", **options)
        return set(build_report([tmp_path / "runs"]).boards[0].systems())

    assert names_after() == {"naive_bayes"}
    assert names_after(max_words="all") == {"naive_bayes", "naive_bayes [reads=prompt]"}


@pytest.mark.parametrize(
    ("flags", "note"),
    [
        ("baseline setfit --shots=3,all", "setfit cannot use all the data; it runs with 3 shots"),
        (
            "baseline embedding,setfit --shots=0,3",
            "setfit cannot use 0 shots; it runs with 3 shots",
        ),
        ("sweep --baselines=majority --templates=all", "templates applies to a language model"),
    ],
)
def test_what_is_asked_and_not_used_is_named(textclf, encoders, tmp_path, flags, note):
    own = [f"--encoder={encoders['plain']}"] if "setfit" in flags else []
    common = ["--tasks=textclf_demo", "--dry_run", f"--output={tmp_path}"]
    status, printed = textclf(*flags.split(), *own, *common)
    assert status == 0
    assert note in printed
    assert printed.count("Left out") <= 1


def test_an_encoder_signs_its_reading_alike_whether_or_not_texts_are_cut(run):
    assert run("embedding").signature.as_dict()["reads"] == "prompt"


def test_a_model_that_cannot_pad_is_no_sentence_encoder(encoders, tmp_path):
    model = SentenceTransformer(str(encoders["plain"]))
    model.tokenizer.pad_token = None
    model.save(str(tmp_path))
    with pytest.raises(TextclfError, match="no sentence encoder"):
        embeddings.sentence_encoder(str(tmp_path)).load()


def test_a_shot_encoder_that_no_cell_would_use_is_refused(textclf):
    flags = "--shots=3", "--shot_encoder=other", "--tasks=textclf_demo", "--dry_run"
    status, printed = textclf("baseline", "majority", *flags)
    assert (status, "add --samplers embedding" in printed) == (2, True)


@pytest.mark.parametrize(("name", "shots"), [("nli", 0), ("masked_lm", 0), ("embedding", 4)])
def test_an_encoders_wordings_take_turns_by_block(encoders, tmp_path, name, shots):
    lead = "{text} " * (name == "masked_lm")
    wordings = [{"prompt": f"{lead}{each} {{label}}."} for each in ("It is", "The", "A text on")]

    def run(number, rival):
        path = tmp_path / f"t{number}.yaml"
        path.write_text(
            f"task: t\n{HEAD}extends: textclf_demo\nrivals: {json.dumps({name: rival})}"
        )
        block = {"baseline": name, "shots": shots, "encoder": encoders.get(name, encoders["plain"])}
        (cell,) = sweep(
            baselines=[block], tasks=[path], items_per_block=5, limit=35, output=tmp_path
        )
        return read_run(cell.path)

    in_turn, alone = run("all", wordings), [run(*each) for each in enumerate(wordings)]
    expected = [alone[row // 5 % 3].scores[row] for row in range(35)]
    np.testing.assert_allclose(in_turn.scores, expected, atol=1e-4)
    assert not np.allclose(alone[0].scores, alone[1].scores, atol=1e-4)
    assert in_turn.blocks.turns == 3
    assert len({each.signature.prompt for each in (in_turn, *alone)}) == 4


@pytest.mark.parametrize("name", suite("textclf_robust"))
def test_a_robust_task_gives_each_encoder_as_many_wordings_as_it_has_templates(name):
    task = load_task(name)
    assert [len(set(each)) for each in task.encoder_prompts.values()] == [len(task.templates)] * 3


def test_setfit_does_not_lean_to_the_classes_that_got_a_shot_more(encoders, tmp_path):
    def predicted(**more):
        block = {"baseline": "setfit", "shots": 5, "encoder": encoders["plain"], "pairs": 1} | more
        (cell,) = sweep(baselines=[block], tasks="textclf_demo", output=tmp_path)
        return read_run(cell.path)

    run = predicted()
    np.testing.assert_allclose(run.scores, predicted(class_weights=True).scores)
    assert np.exp(run.scores).mean(axis=0) == pytest.approx(0.25, abs=0.03)  # not 0.4 and 0.2
