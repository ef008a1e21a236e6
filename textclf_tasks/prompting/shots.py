"""The shots that an item sees: which ones, in what order, and with what labels."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from textclf_tasks.corpora.corpus import Corpus, Example, Item
from textclf_tasks.corpora.splits import stable_fraction
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.prompting.blocks import block_numbers
from textclf_tasks.prompting.pool import (
    Pool,
    Score,
    TrainingSet,
    copy_keys,
    training_set,
)
from textclf_tasks.prompting.shuffles import Rng, in_order, shuffled
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.fields import as_integer
from textclf_tasks.spec.options import DEFAULT_SEED, Affects, Options
from textclf_tasks.spec.seams import SAMPLERS, SHOT_LABELS
from textclf_tasks.spec.signature import PER_BLOCK, PER_ITEM, PER_RUN
from textclf_tasks.spec.task import TaskSpec

if TYPE_CHECKING:
    from textclf_tasks.prompting.embeddings import SentenceEncoder

ORDER_COLUMN = "shot_order"  # of a run record
NOTHING_TO_LEARN = "with 0 shots, shuffled numbers cannot be learnt; give 1 or more of each class"

_Item = TypeVar("_Item", Example, Item)


class _SharedSet(NamedTuple):
    shots: tuple[Example, ...]
    copy_keys: frozenset[str]


class Shots:
    """Chooses each item's shots, and checks what the sampler returns."""

    def __init__(
        self,
        task: TaskSpec,
        corpus: Corpus,
        options: Options,
        k: int,
        seed: int,
        per_block: bool = True,  # False gives a run of blocks the plain task's shots.
    ) -> None:
        self._task, self.corpus, self._options, self.seed = task, corpus, options, seed
        self.sampler = SAMPLERS.get(options.sampler)
        self._limits = options.limits(task)
        self.blocks = block_numbers(corpus, options.split, options.items_per_block)
        self._per = PER_ITEM if not self.sampler.shared else PER_BLOCK if per_block else PER_RUN
        self._shared: dict[object, _SharedSet] = {}
        self._chosen: dict[Item, tuple[Example, ...]] = {}
        self._score_for: Callable[[Item], Score] | None = None
        self._is_repeatable = self.sampler.is_builtin
        self.asked = self.count = as_integer("the number of shots", k)  # in all, or of each class
        if options.hides_classes:
            if not self.asked:
                raise TextclfError(f"{NOTHING_TO_LEARN} ({task.name})")
            self.count = self._count_in(self._pool_of(0 if corpus.cross_validated else None))
        elif self.count:
            self._check_count()
            self.count *= len(task.labels) if options.per_class else 1
        # k shots have k! orders, after which the numbers start again.
        self._order = (options.order or 0) % math.factorial(min(self.count, 10))
        self._ordering = None
        if options.is_set("ordering") and self.count > 1:
            from textclf_tasks.prompting.ordering import OrderedByEntropy

            self._ordering = OrderedByEntropy(
                self._sample, self._scope, options.ordering, self.signed_seed
            )
        self.needs_model = bool(self._ordering or (self.count and self.sampler.needs_model))

    def bind_model(self, score_for: Callable[[Item], Score]) -> None:
        """Gives a sampler that needs the model the function that asks it, in an item's template."""
        self._score_for, self._chosen = score_for, {}

    def cost_note(self, items: Iterable[Example | Item]) -> str | None:
        """Says what it costs, if the model will choose anew for each block of these items."""
        if not (self.blocks and self.needs_model and self.sampler.shared):
            return None
        count = len({self.blocks[item.id] for item in items})
        prompts = self._ordering and count * self._ordering.prompts_for(self.count)
        return (
            f"{self._options.chosen_by_model} asks the model anew for each of the {count:,} blocks "
            f"of {self._task.name}" + (f": up to {prompts:,} more prompts." if prompts else ".")
        )

    def for_item(self, item: Example | Item) -> tuple[Example, ...]:
        if not self.count:
            return ()
        item = item.unlabelled if isinstance(item, Example) else item
        if item not in self._chosen:
            if not self.needs_model:  # Only the model's choices are costly enough to keep.
                self._chosen.clear()
            self._chosen[item] = self._choose(item)
        return self._chosen[item]

    def numbering(self, item: Example | Item) -> list[int]:
        """Returns the place of each class's word. Under shuffled numbers, a set has its own."""
        names = self._task.labels.names
        if not self._options.hides_classes:
            return list(range(len(names)))
        scope = self._scope(item) if self.sampler.shared else item.id
        order = shuffled(sorted(names), f"numbers/{self.seed}/{scope}")
        places = {name: place for place, name in enumerate(order)}
        return [places[name] for name in names]

    def columns(self, item: Example | Item) -> dict[str, int]:
        """Returns what a record keeps of the model's choice for an item."""
        return {ORDER_COLUMN: self._ordering.choice_for(item)} if self._ordering else {}

    def restore(self, items: Sequence[Example], columns: Mapping[str, Any]) -> None:
        """Takes over the choices in a record's columns, so that the model is not asked again."""
        if self._ordering:
            for item, choice in zip(items, columns.get(ORDER_COLUMN, ()), strict=False):
                if isinstance(choice, Integral):  # A stranger's record may hold anything.
                    self._ordering.restore(item, int(choice), self.count)

    def signed(self) -> dict[str, Any]:
        """Returns the signature's fields, without those that cannot change these shots."""
        if not self.count:
            return {"shots": 0}
        fields = self._options.signed(self._task, Affects.SHOTS)
        if self.sampler.embeds:
            fields["shot_encoder"] = self._encoder.signed
        if self.blocks:
            fields["shots_per"] = self._per
        seed = self.seed if self._is_seeded else None
        count = self.asked if self._options.hides_classes else self.count
        return fields | {"shots": count, "seed": seed, "order": self._order or None}

    @property
    def are_uneven_by_chance(self) -> bool:
        """Whether a sampler that balances the classes gives a spare shot to some of them.

        A class that runs out of examples is rare, so its smaller share is no chance.
        """
        labels = self._task.labels
        is_even = self._options.per_class or self.count <= len(labels)
        if not self.sampler.balanced or labels.multilabel or is_even:
            return False
        by_class = self._training(0 if self.corpus.cross_validated else None).by_class
        each, spare = divmod(self.count, len(labels))
        return bool(spare) and all(len(by_class.get(name, ())) >= each for name in labels.names)

    def shuffled(self, items: Sequence[_Item]) -> list[_Item]:
        """Returns the items block by block, out of a split's order, in which classes alternate."""
        by_text = sorted(items, key=lambda item: digest(item.text))
        blocks = grouped(by_text, lambda item: self.blocks.get(item.id))
        return [item for block in blocks.values() for item in block]

    @property
    def signed_seed(self) -> int:
        """Returns the seed if the signature holds it, and otherwise the default seed."""
        return self.seed if self.count and self._is_seeded else DEFAULT_SEED

    @property
    def _is_seeded(self) -> bool:
        labels = SHOT_LABELS[self._options.shot_labels]
        is_drawn = (
            labels.drawn or self._options.hides_classes or self._options.percent_correct < 100
        )
        return self.sampler.seeded or is_drawn

    @cached_property
    def _encoder(self) -> "SentenceEncoder":
        from textclf_tasks.prompting.embeddings import sentence_encoder

        return sentence_encoder(self._options.shot_encoder)

    def _choose(self, item: Item) -> tuple[Example, ...]:
        item_keys = copy_keys(item, self._limits)
        if self.sampler.shared:
            if (scope := self._scope(item)) not in self._shared:
                shots = self._draw(self._pool_of(item.fold), item)
                copies = frozenset().union(*(copy_keys(shot, self._limits) for shot in shots))
                self._shared[scope] = _SharedSet(shots, copies)
            if item_keys.isdisjoint(self._shared[scope].copy_keys):
                return self._shared[scope].shots
        return self._draw(self._pool_of(item.fold, item_keys), item)

    def _pool_of(self, fold: int | None, excluded: frozenset[str] = frozenset()) -> Pool:
        encoder = self._encoder if self.sampler.embeds else None
        return Pool(self._training(fold), self._task.labels.names, excluded, encoder)

    def _count_in(self, pool: Pool) -> int:
        """Returns the number to draw. Under shuffled numbers, a small class gives all it has."""
        if not self._options.hides_classes:
            return self.count
        classes = pool.training.by_class.values()
        return sum(len(list(islice(pool.allowed(members), self.asked))) for members in classes)

    def _scope(self, item: Example | Item) -> object:
        """Returns what is equal for the items that a shared sampler gives the same shots."""
        if self.blocks and self._per == PER_BLOCK:
            return f"{item.fold}/{self.blocks[item.id]}"
        return item.fold

    def _training(self, fold: int | None) -> TrainingSet:
        return training_set(self.corpus, fold, self._limits)

    def _draw(self, pool: Pool, item: Item) -> tuple[Example, ...]:
        score = self._score_for and partial(self._scores_after, self._score_for(item), {})
        shots = (self._ordering or self._sample)(pool, item, score)
        return tuple(in_order(self._relabelled(shots), self._order))

    def _relabelled(self, shots: Sequence[Example]) -> list[Example]:
        """Returns the shots with the labels that `shot_labels` and `percent_correct` ask for."""
        names, percent = self._task.labels.names, self._options.percent_correct
        kind = SHOT_LABELS[self._options.shot_labels]
        keys = {shot: f"label/{self.seed}/{shot.id}" for shot in shots}
        if kind.shifted:
            return [_shift_label(shot, names, 1) for shot in shots]
        if kind.drawn:
            return [_random_label(shot, names, keys[shot]) for shot in shots]
        if percent == 100:
            return list(shots)
        ranked = sorted(shots, key=lambda shot: stable_fraction(f"correct/{keys[shot]}"))
        wrong = {
            shot: _shift_label(shot, names, 1 + int(stable_fraction(keys[shot]) * (len(names) - 1)))
            for shot in ranked[len(shots) * percent // 100 :]
        }
        return [wrong.get(shot, shot) for shot in shots]

    def _scores_after(
        self, score: Score, known: dict[Any, Any], shots: Any = (), texts: Any = ()
    ) -> Any:
        """Returns the model's class scores. `known` gives a repeated question the same answer."""
        key = tuple(shots), () if isinstance(texts, str) else tuple(texts)
        are_shots = all(isinstance(shot, Example) for shot in key[0])
        if not (are_shots and key[1] and all(isinstance(text, str) for text in key[1])):
            raise TextclfError(
                "score(shots, texts) takes a list of the pool's examples and a list of one text "
                "or more, as in score(pool[:2], [example.text for example in pool[2:9]])"
            )
        if key not in known:
            known[key] = score(self._relabelled(key[0]), key[1])
        return known[key].copy()

    def _sample(self, pool: Pool, item: Item, score: Score | None) -> list[Example]:
        sampler = self.sampler
        if sampler.needs_model and not score:
            raise TextclfError(
                f"{sampler} needs a language model's scores, so it runs only with such a model, "
                "under lm_eval or textclf sweep"
            )
        seed = self.seed if sampler.seeded else DEFAULT_SEED  # Another would go unsigned.

        count = self._count_in(pool)

        def sampled() -> list[Example]:
            rng = Rng(seed, self._scope(item))
            given = pool, None if sampler.shared else item, count, rng
            shots = sampler(*given, score) if sampler.needs_model else sampler(*given)
            return self._checked(shots, count, pool, item)

        shots = sampled()
        if not self._is_repeatable and sampled() != shots:
            raise TextclfError(
                f"{sampler} chose other shots when asked again for item {item.id}; "
                "take all randomness from `rng`, and keep no state"
            )
        self._is_repeatable = True
        return shots

    def _checked(self, returned: object, count: int, pool: Pool, item: Item) -> list[Example]:
        def fault(what: str) -> TextclfError:
            return TextclfError(f"{self.sampler} returned {what} for item {item.id}")

        if not isinstance(returned, Iterable):
            raise fault(f"{type(returned).__name__}, not a list of examples,")
        shots = list(returned)
        if len(shots) != count:
            if len(pool) < count:
                raise self._too_many(count, len(pool))
            raise fault(f"{len(shots)} shots, not {count},")
        for shot in shots:
            if not isinstance(shot, Example | Item):
                raise fault(f"{type(shot).__name__}, not an example of the pool,")
            if not pool.allows(shot):
                raise fault(f"the item itself, or a copy of its text ({shot.id}),")
            if pool.training.by_id.get(shot.id) != shot:
                raise fault(f"an example that is changed or not in the pool ({shot.id})")
        if len({shot.id for shot in shots}) < len(shots):
            raise fault("one example twice")
        labels = self._task.labels
        if self._options.per_class and not self.sampler.is_builtin and not labels.multilabel:
            sizes = Counter(shot.label for shot in shots)
            if max(sizes.values()) > self.asked:
                raise fault(f"classes of unequal size under per_class, {dict(sizes)},")
        return shots

    def _check_count(self) -> None:
        training, total = self._training(0 if self.corpus.cross_validated else None), self.count
        if self._options.per_class:
            total *= len(self._task.labels)
            for name in self._task.labels.names:
                if (size := len(training.by_class.get(name, ()))) < self.count:
                    raise TextclfError(
                        f"{self.count} shots per class are too many for {self._task.name}: "
                        f"{name!r} has {size} training examples"
                    )
        if total > len(training.examples):
            raise self._too_many(total, len(training.examples))

    def _too_many(self, asked: int, available: int) -> TextclfError:
        return TextclfError(
            f"{asked:,} shots are too many for {self._task.name}: "
            f"it has {available:,} training examples to draw from"
        )


def _shift_label(shot: Example, names: tuple[str, ...], steps: int) -> Example:
    """Relabels a shot `steps` classes on or, in a multi-label task, with its opposite labels."""
    if isinstance(shot.label, tuple):
        return shot._replace(label=tuple(name for name in names if name not in shot.label))
    return shot._replace(label=names[(names.index(shot.label) + steps) % len(names)])


def _random_label(shot: Example, names: tuple[str, ...], key: str) -> Example:
    if isinstance(shot.label, tuple):
        return shot._replace(label=tuple(n for n in names if stable_fraction(f"{key}/{n}") < 0.5))
    return shot._replace(label=names[int(stable_fraction(key) * len(names))])
