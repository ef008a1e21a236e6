"""The pages of the manual, and their blocks of code."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(p.relative_to(ROOT).as_posix() for p in ROOT.glob("docs/**/*.md"))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks_of(*pages):
    """Each block's language and its code, in order."""
    return re.findall(r"^```(\w+)\n(.*?)^```", "\n".join(map(text_of, pages)), re.S | re.M)


def section_of(page, heading):
    return re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^## |\Z)", text_of(page), re.S | re.M)[1]
