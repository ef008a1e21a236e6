"""The report as one self-contained page, with a glossary of its tasks and its rows' tags."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.report.page_data import page_data
from textclf_tasks.lab.report.tables import AUC, BEST, metric_title
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import (
    FIXED_TEMPLATE,
    ONE_SHOT_SET,
    non_default_options,
    variant_tags,
)
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.spec.options import OPTIONS
from textclf_tasks.spec.plugins import unversioned

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("parts.js", "items.js", "score.js", "page.js")
_CLASSES_NAMED = 8
_TAGS = {
    "chat": "The prompt was a conversation, with each example as a turn.",
    "single turn": "All the examples were in one message.",
    "system": "A system instruction came before the prompt.",
    FIXED_TEMPLATE: "All the blocks had one template, where otherwise the templates take turns.",
    ONE_SHOT_SET: "All the items had the same examples, where otherwise each block has its own.",
}


def as_html(report: Report, plots: Mapping[str, str]) -> str:
    """Returns the page. `plots` has the title of each figure's file, which it links to."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    script = "\n".join((_ASSETS / name).read_text("utf-8") for name in _SCRIPTS)
    runs = [run for board in report.boards for entry in board.entries for run in entry.runs]
    data, more = page_data(report)
    return environment.get_template("page.html").render(
        report=report,
        data=data,
        more=more,
        plots=plots,
        published=_published(report),
        tasks=_task_glossary(runs, report.lookup),
        tags=_tag_glossary(runs),
        best=BEST,
        auc=AUC,
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        style=Markup((_ASSETS / "page.css").read_text("utf-8")),
    )


def _published(report: Report) -> dict[str, dict[str, str]]:
    """Returns the published figures of all the tables, by system and task."""
    found: dict[str, dict[str, str]] = {}
    for table in report.tables:
        rows = (row for section in table.sections if section.is_published for row in section.rows)
        for name, cells in rows:
            figures = zip(table.header[1:], (cell.text for cell in cells), strict=True)
            found.setdefault(name, {}).update(pair for pair in figures if pair[1])
    return found


def _task_glossary(runs: Sequence[Run], lookup: TaskLookup) -> dict[str, str]:
    explained = {}
    for title, run in {run.description.title: run for run in runs}.items():
        labels, metric = run.description.labels, run.description.metric
        named = ", ".join(labels.names[:_CLASSES_NAMED])
        more = " and others" if len(labels) > _CLASSES_NAMED else ""
        kind = "labels, any number to an item" if labels.multilabel else "classes"
        about = data.task.about if (data := lookup.of(run)) else ""
        scored = f"Scored by {metric_title(metric)}."
        explained[title] = f"{about} It has {len(labels)} {kind}: {named}{more}. {scored}".strip()
    return explained


def _tag_glossary(runs: Sequence[Run]) -> dict[str, str]:
    explained = {}
    for run in runs:
        signature = run.signature
        for name, value in non_default_options(run).items():
            if name in OPTIONS:
                option, plain = OPTIONS[name], unversioned(str(value))
                meaning = (
                    signature.mode_info.meaning if name == "mode" else option.meaning_of(plain)
                )
                generic = f"The option {name} ({option.help}) was {value}."
                explained[option.row.format(plain)] = meaning or generic
        explained |= {tag: _TAGS[tag] for tag in variant_tags(run) if tag in _TAGS}
        if run.wording:
            explained[run.wording] = "The template was edited between runs; this is one version."
        if run.variant:
            explained[run.variant] = "It was made in another way than its system's other runs."
    return dict(sorted(explained.items()))
