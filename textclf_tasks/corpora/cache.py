"""Keeps parsed datasets on disk as Parquet files, so that a warm start reads no archive."""

import hashlib
import io
import json
from functools import cache
from pathlib import Path

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.corpora.corpus import Corpus, Example, Splits
from textclf_tasks.corpora.sources import Dataset, Files, cache_folder, local_folder
from textclf_tasks.errors import TextclfError

_INDEX = "index.json"


def splits_digest(splits: Splits) -> str:
    total = hashlib.sha256()
    for split in sorted(splits):
        examples = splits[split]
        for start in range(0, len(examples), 1000):
            total.update(json.dumps([split, examples[start : start + 1000]]).encode())
    return total.hexdigest()[:12]


def in_memory(splits: Splits) -> Corpus:
    return Corpus(splits_digest(splits), list(splits), splits.__getitem__)


def cached_corpus(name: str, dataset: Dataset) -> Corpus:
    """Returns the parsed dataset from the cache. One process prepares it, and others wait."""
    if not dataset.sources:
        return in_memory(dataset.parse({}))
    local_folder()  # A wrong TEXTCLF_DATA is reported even when the cache is warm.
    folder = cache_folder() / f"{name}-{_parser_version()}"
    if not (folder / _INDEX).is_file():
        from filelock import FileLock

        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not (folder / _INDEX).is_file():
                    _prepare(dataset, folder)
        except OSError as error:
            raise TextclfError(
                f"cannot write the cache {folder}: {error.strerror}; "
                "set HF_DATASETS_CACHE to a folder that you can write"
            ) from error
    try:
        index = json.loads((folder / _INDEX).read_bytes())
    except ValueError:
        raise _damaged(folder) from None
    checksums = index["checksums"]
    return Corpus(index["digest"], list(checksums), lambda split: _read(folder, split, checksums))


@cache
def _parser_version() -> str:
    """Returns a digest of the parsing code and its checksums, so that no cache outlives them."""
    here = Path(__file__).parent
    paths = sorted([*here.glob("*.py"), *here.glob("builtin/*.py")])
    code = b"".join(path.read_bytes() for path in paths)
    return hashlib.sha256(code).hexdigest()[:12]


def _prepare(dataset: Dataset, folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from textclf_tasks.corpora.download import fetch_source

    files: Files = {}
    for source in dataset.sources:
        files |= fetch_source(source)
    splits = dataset.parse(files)
    checksums = {}
    for split, examples in splits.items():
        columns = dict(zip(Example._fields, zip(*examples, strict=True), strict=True))
        buffer = io.BytesIO()
        pq.write_table(pa.table(columns), buffer)
        write_atomically(folder / f"{split}.parquet", buffer.getvalue())
        checksums[split] = hashlib.sha256(buffer.getvalue()).hexdigest()
    index = {"digest": splits_digest(splits), "checksums": checksums}
    write_atomically(folder / _INDEX, json.dumps(index).encode())


def _read(folder: Path, split: str, checksums: dict[str, str]) -> list[Example]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = folder / f"{split}.parquet"
    data = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(data).hexdigest() != checksums[split]:
        raise _damaged(folder)
    table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    return list(map(Example, *(table[field].to_pylist() for field in Example._fields)))


def _damaged(folder: Path) -> TextclfError:
    return TextclfError(f"the cache {folder} is damaged; delete that folder and run again")
