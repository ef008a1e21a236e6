"""The report as one self-contained page."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from textclf_tasks.report.contents import Report
from textclf_tasks.report.glossary import tags_explained, tasks_explained
from textclf_tasks.report.page_data import page_data
from textclf_tasks.report.tables import TIES

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("parts.js", "score.js", "page.js")


def as_html(report: Report, plots: Sequence[str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    script = "\n".join((_ASSETS / name).read_text("utf-8") for name in _SCRIPTS)
    columns = [column for board in report.boards for column in board.tasks.values()]
    runs = [run for each in columns for entry in each.entries.values() for run in entry.runs]
    titles = [board.title for board in report.boards]  # in the order of the plots
    titles += (f"Score against shots: {each.title}" for each in report.curves)
    titles += (each.title for each in report.growth)
    return environment.get_template("page.html").render(
        report=report,
        data=page_data(report),
        plots=dict(zip(plots, titles, strict=False)),
        published=_published(report),
        tasks=tasks_explained(runs, report.sources),
        tags=tags_explained(runs),
        ties=TIES,
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        style=Markup((_ASSETS / "page.css").read_text("utf-8")),
    )


def _published(report: Report) -> dict[str, dict[str, str]]:
    """By system and task, from all the tables."""
    found: dict[str, dict[str, str]] = {}
    for table in report.tables:
        for name, cells in (
            row for part in table.sections if part.is_published for row in part.rows
        ):
            figures = zip(table.header[1:], (cell.text for cell in cells), strict=True)
            found.setdefault(name, {}).update(pair for pair in figures if pair[1])
    return found
