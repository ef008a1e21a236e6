"""Our samplers. In each, the set for k is part of the set for k + 1.

A report shows a sampler's docstring to its reader.
"""

from collections import deque
from collections.abc import Iterable
from itertools import islice

from textclf_tasks.corpora.corpus import Example, Item
from textclf_tasks.corpora.splits import stable_fraction
from textclf_tasks.prompting.pool import Pool
from textclf_tasks.prompting.shuffles import Rng, drawn
from textclf_tasks.spec.seams import register_sampler


@register_sampler("balanced", shared=True, balanced=True)
def balanced(pool: Pool, item: None, k: int, rng: Rng) -> list[Example]:
    """The examples in the prompt were taken from each class in turn."""
    classes = pool.training.by_class
    turns = deque(
        pool.allowed(drawn(classes[label], f"{rng.key}/{label}"))
        for label in sorted(classes, key=lambda label: stable_fraction(f"{rng.key}/{label}"))
    )
    chosen: dict[str, Example] = {}
    while turns and len(chosen) < k:
        members = turns.popleft()
        shot = next((member for member in members if member.id not in chosen), None)
        if shot:
            chosen[shot.id] = shot
            turns.append(members)
    return _mixed(chosen.values(), rng)


@register_sampler("random", shared=True)
def uniform(pool: Pool, item: None, k: int, rng: Rng) -> list[Example]:
    """The examples in the prompt were drawn whatever their classes."""
    return _mixed(islice(pool.allowed(drawn(pool.training.examples, rng.key)), k), rng)


@register_sampler("per_item", balanced=True)
def per_item(pool: Pool, item: Item, k: int, rng: Rng) -> list[Example]:
    """Each item had its own examples in the prompt."""
    return balanced(pool, None, k, rng.for_item(item))


@register_sampler("nearest", seeded=False)
def nearest(pool: Pool, item: Item, k: int, rng: Rng) -> list[Example]:
    """The examples in the prompt were those most like the item."""
    return list(islice(pool.allowed(pool.training.neighbours.ranked(item.text)), k))[::-1]


@register_sampler("embedding", seeded=False, embeds=True)  # Liu et al. 2022
def embedding(pool: Pool, item: Item, k: int, rng: Rng) -> list[Example]:
    """The examples in the prompt were those nearest to the item in meaning."""
    return list(islice(pool.by_meaning(item.text), k))[::-1]


def _mixed(shots: Iterable[Example], rng: Rng) -> list[Example]:
    return sorted(shots, key=lambda shot: stable_fraction(f"order/{rng.key}/{shot.id}"))
