"""Embeds texts as unit vectors with sentence-transformers, and caches a corpus's on disk."""

import io
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.corpora.sources import cache_folder
from textclf_tasks.errors import TextclfError, require_extra
from textclf_tasks.spec.checkpoints import LOCAL, Checkpoint
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.seams import SENTENCE_ENCODER

_TEXTS_REMEMBERED = 20_000


class SentenceEncoder:
    def __init__(self, place: str, signed: str, device: str) -> None:
        self._place, self.signed, self._device = place, signed, device
        self._known: dict[str, tuple[np.ndarray, float]] = {}
        # One at a time, so that an item's shots cannot depend on the items beside it.
        self.one = lru_cache(_TEXTS_REMEMBERED)(lambda text: self.encode([text])[0])

    def load(self) -> Any:
        from sentence_transformers import SentenceTransformer

        commit = self.signed.rpartition("@")[2]
        revision = None if commit.startswith(LOCAL) else commit
        try:
            model = SentenceTransformer(self._place, device=self._device or None, revision=revision)
        except (OSError, ValueError, RuntimeError) as error:
            raise TextclfError(f"cannot load the encoder {self._place!r}: {error}") from error
        if getattr(model.tokenizer, "pad_token", "") is None:
            raise TextclfError(
                f"{self._place} has no padding token, so it is no sentence encoder; "
                f"try {SENTENCE_ENCODER}"
            )
        return model.float()

    @cached_property
    def model(self) -> Any:
        return self.load()

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        return unit_vectors(self.model, texts)

    def encode_memoised(self, texts: Sequence[str]) -> tuple[np.ndarray, float]:
        """Returns the vectors, and the seconds saved on texts that an earlier seed has encoded."""
        if len(self._known) > _TEXTS_REMEMBERED:
            self._known.clear()
        saved = sum(self._known[text][1] for text in texts if text in self._known)
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            start, vectors = time.perf_counter(), self.encode(new)
            each = (time.perf_counter() - start) / len(new)
            self._known |= {text: (vector, each) for text, vector in zip(new, vectors, strict=True)}
        return np.array([self._known[text][0] for text in texts]), saved

    def cached(self, texts: Sequence[str]) -> np.ndarray:
        """Encodes texts through a cache on disk."""
        path = cache_folder() / "embeddings" / f"{digest([self.signed, *texts], 32)}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.load(path, allow_pickle=False)
        vectors, buffer = self.encode(texts), io.BytesIO()
        np.save(buffer, vectors)
        with suppress(OSError):  # A cache may be read-only.
            write_atomically(path, buffer.getvalue())
        return vectors


def unit_vectors(model: Any, texts: Sequence[str]) -> np.ndarray:
    return model.encode(list(texts), normalize_embeddings=True, show_progress_bar=len(texts) > 2000)


def sentence_encoder(place: str, device: str = "") -> SentenceEncoder:
    """Returns the encoder at a path or a Hub name. Its weights load on first use."""
    require_extra("encoders", "A sentence encoder", "sentence_transformers")
    try:
        checkpoint = Checkpoint.at(place)
    except TextclfError as error:
        raise TextclfError(
            f"the encoder {place} is neither a folder nor a model that the Hugging Face Hub or "
            "its cache can supply; check the name"
        ) from error
    return _shared(place, f"{checkpoint.name}@{checkpoint.revision}", device)


_shared = lru_cache(maxsize=2)(SentenceEncoder)
