"""Four broad classes of the 20 Newsgroups (Lang 1995), split by date."""

import re
from functools import partial

from textclf_tasks.corpora.corpus import Example, Splits
from textclf_tasks.corpora.sources import Dataset, Files, Source
from textclf_tasks.corpora.splits import hold_out, stratified_order

_CLASS_BY_PREFIX = {
    "comp.": "comp",
    "talk.politics.": "politics",
    "rec.": "rec",
    "alt.atheism": "religion",
    "soc.religion.": "religion",
    "talk.religion.": "religion",
}
_POSTS = Source(
    "20news-bydate.tar.gz",
    (
        "https://ndownloader.figshare.com/files/5975967",
        "http://qwone.com/~jason/20Newsgroups/20news-bydate.tar.gz",
    ),
    "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
    members=tuple(
        f"20news-bydate-{part}/{prefix}"
        for part in ("train", "test")
        for prefix in _CLASS_BY_PREFIX
    ),
    content_sha256="6dc5982225bba943a8045d1493f85585e9e6e7cfdd84cb0004547c44eb329973",
)
_SUBJECT = re.compile(r"^Subject:(.*(?:\n[ \t].*)*)", re.MULTILINE)
_REPLY_MARKS = re.compile(r"^(?:re\S{0,3}:\s*)+", re.IGNORECASE)
_QUOTE_MARKS = re.compile(r"^(?:[ \t]*(?:[A-Za-z]{0,4}>|[|:#}]))+", re.MULTILINE)
_ATTRIBUTION = re.compile(
    r"^[ \t]*In (?:article|message|<).*(?:\n.*\b(?:writes|wrote|says)\b.*)?$"
    r"|^.*\b(?:writes|wrote|says|said)\W*:\s*?$"
    r"|^.*@.*\b(?:writes|wrote)\b.*$",
    re.MULTILINE,
)
# Of a quoted or forwarded post. Like the post's own, these would name its group.
_QUOTED_HEADER = re.compile(
    r"^[ \t]*(?:Newsgroups|Followup-To|Xref|Path|Organization):.*$", re.MULTILINE | re.IGNORECASE
)
_ADDRESS_OR_RULE = re.compile(r"\S+@\S+|([^\w\s]|_)\1{3,}")


def subject_and_body(post: str) -> str:
    """Returns a post's subject and body as two lines. The other headers would leak the class.

    A prompt shows only the start, which addresses and "In article ... writes:" would fill.
    """
    headers, _, body = post.partition("\n\n")
    subject = _REPLY_MARKS.sub("", found[1].strip()) if (found := _SUBJECT.search(headers)) else ""
    body = _QUOTED_HEADER.sub("", _QUOTE_MARKS.sub("", body))
    body = _ADDRESS_OR_RULE.sub(" ", _ATTRIBUTION.sub("", body))
    return "\n".join(" ".join(part.split()) for part in (subject, body)).strip()


def _parse(files: Files, fine: bool) -> Splits:
    parts: Splits = {"train": [], "test": []}
    for name, data in files.items():
        identifier = name.removeprefix("20news-bydate-")
        part, group, _ = identifier.split("/")
        broad = next(label for start, label in _CLASS_BY_PREFIX.items() if group.startswith(start))
        post = data.decode("latin-1")
        label = group if fine else broad
        parts[part].append(Example(identifier, subject_and_body(post), label, post))
    train, dev = hold_out(parts["train"], 0.1)
    return {"train": train, "dev": dev, "test": stratified_order(parts["test"])}


_SIZES = {"train": 7520, "dev": 836, "test": 5563}
NEWSGROUPS = Dataset((_POSTS,), partial(_parse, fine=False), _SIZES)
NEWSGROUPS_FINE = Dataset((_POSTS,), partial(_parse, fine=True), _SIZES)
