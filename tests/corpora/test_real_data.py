"""The published counts, and the protocol's rules, on the real files."""

import re
from collections import Counter

import pytest

from textclf_tasks import Options, PromptPlan, load_corpus, load_task
from textclf_tasks.corpora.corpus import normalise
from textclf_tasks.corpora.registry import builtin_dataset

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_data")]
SIZES = {
    "mr": {"test": 10_662},
    "sst1": {"train": 8544, "dev": 1101, "test": 2210, "phrases": 159_274},
    "sst2": {"train": 6920, "dev": 872, "test": 1821, "phrases": 77_616},
    "subj": {"test": 10_000},
    "trec": {"train": 4907, "dev": 545, "test": 500},
    "20ng": {"train": 7520, "dev": 836, "test": 5563},
}


def corpus(name):
    return load_corpus(load_task(f"textclf_{name}"))


def counts(name, *splits):
    return Counter(example.label for split in splits for example in corpus(name).items(split))


@pytest.mark.parametrize("name", SIZES)
def test_splits_have_the_published_sizes_and_distinct_ids(name):
    splits = {split: corpus(name).items(split) for split in corpus(name).names}
    assert {split: len(items) for split, items in splits.items()} == SIZES[name]
    assert builtin_dataset(name).sizes == SIZES[name]
    assert len({item.id for items in splits.values() for item in items}) == sum(
        SIZES[name].values()
    )


def test_classes_have_the_published_sizes():
    assert counts("mr", "test") == {"negative": 5331, "positive": 5331}
    assert counts("subj", "test") == {"objective": 5000, "subjective": 5000}
    assert counts("sst2", "test") == {"negative": 912, "positive": 909}
    assert counts("sst1", "test")["neutral"] == 2210 - 1821
    assert counts("trec", "test")["ABBR"] == 9
    assert counts("20ng", "test") == {"comp": 1955, "politics": 1050, "rec": 1590, "religion": 968}
    assert counts("20ng", "train", "dev") == {
        "comp": 2936,
        "politics": 1575,
        "rec": 2389,
        "religion": 1456,
    }


@pytest.mark.parametrize("name", ["mr", "subj"])
def test_folds_are_balanced_and_shots_come_from_other_folds(name):
    sizes = Counter((item.fold, item.label) for item in corpus(name).items("test"))
    assert len(sizes) == 20
    assert max(sizes.values()) - min(sizes.values()) <= 1
    plan = PromptPlan(load_task(f"textclf_{name}"), shots=6)
    assert all(shot.fold != item.fold for item in plan.items for shot in plan.shots.for_item(item))


@pytest.mark.parametrize("sampler", ["balanced", "random", "per_item", "nearest"])
@pytest.mark.parametrize("name", SIZES)
def test_no_item_is_among_its_own_shots(name, sampler):
    task = load_task(f"textclf_{name}")
    plan = PromptPlan(task, Options.parse(task, {"sampler": sampler}), shots=6)
    for item in plan.items[: 500 if name == "trec" else 50]:
        assert normalise(item.text) not in {normalise(s.text) for s in plan.shots.for_item(item)}


@pytest.mark.parametrize("name", ["sst1", "trec", "mr", "subj"])
def test_prompts_hold_no_tokenisation_artefacts(name):
    artefact = re.compile(r"-[LR]RB-| n't\b| 's | [,?] |``|\\/")
    assert any(artefact.search(item.original) for item in corpus(name).items("test"))
    assert not [item.text for item in corpus(name).items("test") if artefact.search(item.text)]
