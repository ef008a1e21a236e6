"""Gets a source from the local folder, the cache or its mirrors. Only verified bytes are cached."""

import os
from pathlib import Path

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.corpora.sources import (
    MAX_SOURCE_BYTES,
    Files,
    Source,
    WrongBytes,
    cache_folder,
    local_folder,
    verified_files,
)
from textclf_tasks.errors import TextclfError

RETRIES, BACKOFF = 2, 1.0  # of each mirror; seconds
_PASSING_FAULTS = (408, 429, *range(500, 600))
TIMEOUT = (10, 30)  # seconds to connect, and between bytes


class Unavailable(TextclfError):
    """A source that is neither on disk nor within reach."""


def fetch_source(source: Source) -> Files:
    """Returns the verified files of a source, and caches them."""
    path = _on_disk(source)
    if path:
        try:
            if path.stat().st_size > MAX_SOURCE_BYTES:
                raise WrongBytes(f"it is over {MAX_SOURCE_BYTES:,} bytes")
            return _verify_and_cache(source, path.read_bytes())
        except WrongBytes as error:
            raise WrongBytes(
                f"{path} is truncated or altered: {error}. "
                f"Delete it, or replace it with {source.urls[0]}"
            ) from None
    if source.unpacked and all(map(_on_disk, source.unpacked.values())):
        return _fetch_unpacked(source)
    try:
        return _download(source)
    except Unavailable as error:
        if not source.unpacked:
            raise
        try:
            return _fetch_unpacked(source)
        except Unavailable as second:
            raise Unavailable(f"{error}\nIts mirror failed too: {second}") from None


def _fetch_unpacked(source: Source) -> Files:
    return {member: fetch_source(file)[file.name] for member, file in source.unpacked.items()}


def _cached_path(source: Source) -> Path:
    return cache_folder() / "sources" / source.name


def _on_disk(source: Source) -> Path | None:
    folder = local_folder()
    if folder and (folder / source.name).is_file():
        return folder / source.name
    return _cached_path(source) if _cached_path(source).is_file() else None


def _verify_and_cache(source: Source, data: bytes) -> Files:
    files = verified_files(source, data)
    write_atomically(_cached_path(source), data)
    return files


def _download(source: Source) -> Files:
    import requests

    variable = _offline_variable()
    failures = dict.fromkeys(source.urls, f"not tried, because {variable} is set")
    urls = [] if variable else list(source.urls)
    for url in urls:
        try:
            return _verify_and_cache(source, _get(url, source.name))
        except WrongBytes as error:
            failures[url] = f"refused, because {error}"
        except requests.HTTPError as error:
            failures[url] = f"HTTP {error.response.status_code}"
        except requests.RequestException as error:
            failures[url] = type(error).__name__
            # urllib3 retries a request, but not a streamed body that breaks off.
            is_broken_off = isinstance(error, requests.exceptions.ChunkedEncodingError)
            if is_broken_off and urls.count(url) <= RETRIES:
                urls.append(url)
    tried = "".join(f"\n  {url}: {reason}" for url, reason in failures.items())
    raise Unavailable(
        f"could not download {source.name}:{tried}\n"
        f"Get it by hand and save it as {_cached_path(source)}, "
        "or in a folder that TEXTCLF_DATA names."
    )


def _get(url: str, name: str) -> bytes:
    import requests
    from tqdm.auto import tqdm
    from urllib3 import Retry

    retry = Retry(
        RETRIES,
        backoff_factor=BACKOFF,
        status_forcelist=_PASSING_FAULTS,
        raise_on_status=False,
        respect_retry_after_header=False,  # It may ask for hours, and there are other mirrors.
    )
    session, data = requests.Session(), bytearray()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    with session, session.get(url, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        size = int(response.headers.get("Content-Length", 0)) or None
        with tqdm(total=size, desc=name, unit="B", unit_scale=True) as progress:
            for chunk in response.iter_content(1 << 16):
                data += chunk
                progress.update(len(chunk))
                if len(data) > MAX_SOURCE_BYTES:
                    raise WrongBytes(f"it is over {MAX_SOURCE_BYTES:,} bytes")
    return bytes(data)


def _offline_variable() -> str | None:
    """Returns the environment variable that forbids downloads, if one is set."""
    for name in ("HF_DATASETS_OFFLINE", "HF_HUB_OFFLINE"):
        if os.environ.get(name, "").upper() in ("1", "ON", "YES", "TRUE"):
            return name
    return None
