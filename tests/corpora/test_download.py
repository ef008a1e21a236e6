import hashlib
import io
import multiprocessing
import tarfile

import pytest
from support.servers import serve

from textclf_tasks import TextclfError
from textclf_tasks.corpora import download
from textclf_tasks.corpora.cache import cached_corpus
from textclf_tasks.corpora.corpus import Example
from textclf_tasks.corpora.sources import Dataset, Source, content_digest

DATA = b"one\ntwo\n"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TEXTCLF_DATA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(download, "BACKOFF", 0)
    return tmp_path / "cache" / "textclf"


def source(*urls):
    return Source("lines.txt", urls, hashlib.sha256(DATA).hexdigest())


def dataset(url):
    def parse(files):
        lines = files["lines.txt"].decode().split()
        return {"test": [Example(line, line, "a", line, 0) for line in lines]}

    return Dataset((source(url),), parse, {})


def archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def test_a_broken_transfer_is_retried_and_then_works_offline(monkeypatch):
    replies = [(200, DATA), (200, DATA[:3], len(DATA)), (503, b"")]
    with serve(lambda *_: replies.pop()) as url:
        assert download.fetch_source(source(url)) == {"lines.txt": DATA}
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert download.fetch_source(source(url)) == {"lines.txt": DATA}


def test_mirrors_follow_a_missing_or_altered_file():
    replies = {"/gone": (404, b""), "/altered": (200, b"one\nTWO\n"), "/good": (200, DATA)}
    with serve(lambda path, _: replies[path]) as url:
        assert download.fetch_source(source(*(url + path for path in replies))) == {
            "lines.txt": DATA
        }


def test_a_failed_download_names_the_urls_and_the_place_and_caches_nothing(cache):
    replies = {"/gone": (404, b""), "/altered": (200, b"one\n")}
    with serve(lambda path, _: replies[path]) as url, pytest.raises(TextclfError) as caught:
        download.fetch_source(source(*(url + path for path in replies)))
    for part in (f"{url}/gone: HTTP 404", f"{url}/altered: refused", f"{cache}/sources/lines.txt"):
        assert part in str(caught.value)
    assert not list(cache.rglob("*"))


def test_offline_mode_makes_no_request(monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    with serve(lambda *_: (200, DATA)) as url, pytest.raises(TextclfError, match="OFFLINE is set"):
        download.fetch_source(source(url))


def test_a_truncated_local_file_is_refused_by_name(tmp_path, monkeypatch, cache):
    (tmp_path / "lines.txt").write_bytes(DATA[:-1])
    monkeypatch.setenv("TEXTCLF_DATA", str(tmp_path))
    with pytest.raises(TextclfError, match=r"lines\.txt is truncated or altered"):
        download.fetch_source(source("unused"))
    assert not list(cache.rglob("*"))


def test_an_archive_is_accepted_by_its_contents_and_only_by_them(tmp_path, monkeypatch):
    pinned = Source("a.tar.gz", ("unused",), None, ("data/",), content_digest({"data/a": DATA}))
    monkeypatch.setenv("TEXTCLF_DATA", str(tmp_path))
    repacked = archive({"README": b"hello", "./data/a": DATA.replace(b"\n", b"\r\n")})
    (tmp_path / "a.tar.gz").write_bytes(repacked)
    assert download.fetch_source(pinned) == {"data/a": DATA}
    for wrong in (archive({"data/a": b"one\n"}), repacked[:60], b"<html>"):
        (tmp_path / "a.tar.gz").write_bytes(wrong)
        with pytest.raises(TextclfError, match="truncated or altered"):
            download.fetch_source(pinned)


def test_loose_files_stand_in_for_an_archive():
    with serve(lambda path, _: (200, DATA) if path == "/loose" else (404, b"")) as url:
        pinned = Source("a.tar.gz", (url,), None, ("a",), "", {"a": source(f"{url}/loose")})
        assert download.fetch_source(pinned) == {"a": DATA}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_that_start_together_download_once():
    requests = []
    context = multiprocessing.get_context("fork")
    start, answers = context.Barrier(3), context.Queue()

    def load(url):
        start.wait()
        answers.put(
            [example.text for example in cached_corpus("lines", dataset(url)).items("test")]
        )

    with serve(lambda path, _: requests.append(path) or (200, DATA)) as url:
        for _ in range(3):
            context.Process(target=load, args=(url,)).start()
        assert [answers.get(timeout=120) for _ in range(3)] == [["one", "two"]] * 3
    assert len(requests) == 1


def test_a_damaged_cache_is_reported(cache):
    with serve(lambda *_: (200, DATA)) as url:
        corpus = cached_corpus("lines", dataset(url))
    next(cache.rglob("test.parquet")).write_bytes(b"PAR1")
    with pytest.raises(TextclfError, match="damaged; delete"):
        corpus.items("test")
