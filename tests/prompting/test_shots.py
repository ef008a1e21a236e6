import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from textclf_tasks import Options, PromptPlan, TextclfError, load_corpus, load_task

TASK = load_task("textclf_demo")
POOL = load_corpus(TASK).items("train")
ITEMS = load_corpus(TASK).items("test")


def shots(k, seed=1, item=ITEMS[0], **options):
    return PromptPlan(TASK, Options.parse(TASK, options), k, seed).shots.for_item(item)


@given(st.integers(0, 31), st.integers(0, 99), st.sampled_from(["balanced", "random", "per_item"]))
def test_the_set_for_k_is_part_of_the_set_for_k_plus_one(k, seed, sampler):
    smaller, larger = shots(k, seed, sampler=sampler), shots(k + 1, seed, sampler=sampler)
    assert len(set(smaller)) == k
    assert set(smaller) < set(larger)
    if sampler != "random":
        sizes = [sum(shot.label == name for shot in larger) for name in TASK.labels.names]
        assert max(sizes) - min(sizes) <= 1


def test_shots_depend_on_the_seed_and_on_no_global_state():
    first = shots(4)
    random.seed(99)
    assert shots(4) == first == shots(4, item=ITEMS[1])
    assert set(shots(4, seed=2)) != set(first)
    assert shots(4, sampler="per_item") != shots(4, item=ITEMS[1], sampler="per_item")


def test_every_example_is_drawn_about_equally_often():
    drawn = Counter(shot.id for seed in range(400) for shot in shots(8, seed, sampler="random"))
    assert len(drawn) == len(POOL)
    assert 70 < min(drawn.values()) <= max(drawn.values()) < 130


@pytest.mark.parametrize("sampler", ["balanced", "random", "per_item", "nearest"])
def test_a_copy_of_the_item_is_never_a_shot(sampler):
    original = shots(4, sampler=sampler)[0]
    copy = ITEMS[0]._replace(text=f" {original.text.upper()}!")
    replaced = shots(4, item=copy, sampler=sampler)
    assert len(replaced) == 4
    assert original not in replaced


def test_order_changes_the_order_alone():
    orders = {shots(8, order=order) for order in range(4)}
    assert len(orders) == 4
    assert {frozenset(order) for order in orders} == {frozenset(shots(8))}


def test_per_class_shots_are_the_balanced_ones():
    assert shots(2, per_class=True) == shots(8)


def test_nearest_shots_end_with_the_most_similar():
    vectorizer = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+")
    pool = vectorizer.fit_transform([example.text for example in POOL])
    for item in ITEMS[:10]:
        similarity = cosine_similarity(vectorizer.transform([item.text]), pool)[0]
        found = [similarity[POOL.index(shot)] for shot in shots(3, item=item, sampler="nearest")]
        assert found == pytest.approx(sorted(similarity)[-3:])


def test_controls_change_the_labels_alone():
    gold, flipped, drawn = (shots(32, shot_labels=kind) for kind in ("gold", "flipped", "random"))
    assert [shot.id for shot in gold] == [s.id for s in flipped] == [s.id for s in drawn]
    assert not set(gold) & set(flipped)
    kept = [len(set(gold) & set(shots(32, seed, shot_labels="random"))) for seed in range(50)]
    assert sum(kept) / (50 * 32) == pytest.approx(1 / 4, abs=0.04)


@pytest.mark.parametrize(
    ("k", "options", "message"),
    [(33, {}, "it has 32"), (-1, {}, "0 or more"), (9, {"per_class": True}, "has 8 training")],
)
def test_an_impossible_number_of_shots_is_refused(k, options, message):
    with pytest.raises(TextclfError, match=message):
        shots(k, **options)


@pytest.mark.parametrize("sampler", ["balanced", "nearest"])
def test_orders_are_distinct_until_they_run_out_and_the_first_is_the_default(sampler):
    orders = [shots(3, order=order, sampler=sampler) for order in range(7)]
    assert len(set(orders[:6])) == 6
    assert orders[0] == orders[6] == shots(3, sampler=sampler)
