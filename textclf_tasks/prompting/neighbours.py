"""The training examples most like an item (Liu et al. 2022), by TF-IDF cosine."""

from collections.abc import Iterator, Sequence

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.errors import TextclfError


class Neighbours:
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
        """Nearest first; of equals, the earlier in the pool."""
        similarity = (self._vectorizer.transform([text]) @ self._by_word).toarray()[0]
        similarity = similarity.round(9)  # so that rounding error breaks no tie
        for _ in self._examples:
            best = int(similarity.argmax())
            similarity[best] = -1
            yield self._examples[best]
