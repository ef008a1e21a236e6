"""The training examples that an item's shots may come from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from textclf_tasks.corpora.corpus import Corpus, Example, Item, normalise
from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.wording import shorten
from textclf_tasks.spec.task import Limits

if TYPE_CHECKING:
    from textclf_tasks.prompting.embeddings import SentenceEncoder
Score = Callable[[Sequence[Example], Sequence[str]], Any]  # from shots and texts to class scores
Sample = Callable[["Pool", Item, Score | None], Sequence[Example]]


class Neighbours:
    """Ranks training examples by their TF-IDF cosine with a text (Liu et al. 2022)."""

    def __init__(self, examples: Sequence[Example]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self._examples = examples
        self._vectorizer = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+")
        try:
            vectors = self._vectorizer.fit_transform(example.text for example in examples)
        except ValueError as error:
            raise TextclfError("the nearest sampler found no words in the training data") from error
        self._by_word = vectors.T.tocsr()

    def ranked(self, text: str) -> Iterator[Example]:
        """Yields the examples nearest first. Of equals, the earlier in the pool comes first."""
        similarity = (self._vectorizer.transform([text]) @ self._by_word).toarray()[0]
        similarity = similarity.round(9)  # so that rounding error breaks no tie
        for _ in self._examples:
            best = int(similarity.argmax())
            similarity[best] = -1
            yield self._examples[best]


def copy_keys(example: Example | Item, limits: Limits) -> frozenset[str]:
    """Returns the normalised text, whole and as a prompt cuts it. Copies share one of the two."""
    return frozenset((normalise(example.text), normalise(shorten(example.text, limits))))


class TrainingSet:
    """The training examples of one fold, and indexes of them that are built on first use."""

    def __init__(self, corpus: Corpus, fold: int | None, limits: Limits) -> None:
        self.corpus, self.examples, self.limits = corpus, corpus.training(fold), limits

    @cached_property
    def by_class(self) -> dict[str | None, list[Example]]:
        """Returns the examples of each label. Those that have no label are under None."""
        classes: dict[str | None, list[Example]] = defaultdict(list)
        for example in self.examples:
            for label in example.labels or (None,):
                classes[label].append(example)
        return dict(classes)

    @cached_property
    def by_id(self) -> dict[str, Example]:
        return {example.id: example for example in self.examples}

    @cached_property
    def ids_by_copy_key(self) -> dict[str, list[str]]:
        ids = defaultdict(list)
        for example in self.examples:
            for key in copy_keys(example, self.limits):
                ids[key].append(example.id)
        return dict(ids)

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.examples)


training_set = lru_cache(maxsize=32)(TrainingSet)


@lru_cache(maxsize=2)
def _embedded(
    corpus: Corpus, limits: Limits, encoder: "SentenceEncoder"
) -> tuple[list[Example], np.ndarray]:
    """Returns the examples of all the folds and their embeddings, so that folds share the work."""
    examples = corpus.training(None)
    return examples, encoder.cached([shorten(each.text, limits) for each in examples])


class Pool(Sequence[Example]):
    """A fold's training examples, less the copies of one item."""

    def __init__(
        self,
        training: TrainingSet,
        classes: tuple[str, ...],
        excluded: frozenset[str],
        encoder: "SentenceEncoder | None",
    ) -> None:
        self.training, self.classes = training, classes
        self._excluded, self._encoder = excluded, encoder

    def by_meaning(self, text: str) -> Iterator[Example]:
        """Yields the pool nearest to the text first, by the cosine of their embeddings."""
        training, encoder = self.training, self._encoder
        if encoder is None:
            raise TextclfError(
                "pool.by_meaning needs a sampler that is registered with embeds=True"
            )
        examples, vectors = _embedded(training.corpus, training.limits, encoder)
        similarity = vectors @ encoder.one(shorten(text, training.limits))
        ranked = (examples[row] for row in np.argsort(-similarity, kind="stable"))
        return self.allowed(each for each in ranked if each.id in training.by_id)

    def allows(self, example: Example | Item) -> bool:
        excluded = self._excluded
        return not excluded or excluded.isdisjoint(copy_keys(example, self.training.limits))

    def allowed(self, examples: Iterable[Example]) -> Iterator[Example]:
        """Yields those of `examples` that are in the pool, reading no more than it must."""
        return filter(self.allows, examples)

    @cached_property
    def _examples(self) -> Sequence[Example]:
        training = self.training
        copies = {id for each in self._excluded for id in training.ids_by_copy_key.get(each, ())}
        if not copies:
            return training.examples
        return [example for example in training.examples if example.id not in copies]

    def __len__(self) -> int:
        return len(self._examples)

    def __iter__(self) -> Iterator[Example]:
        return iter(self._examples)

    def __getitem__(self, index: Any) -> Any:
        return self._examples[index]
