"""The report as one self-contained page."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path

import jinja2
from markupsafe import Markup

from textclf_tasks.grouping import grouped
from textclf_tasks.report.contents import Report
from textclf_tasks.report.tables import legend, points

_ASSETS = Path(__file__).parent / "assets"
MOST_CLASSES_IN_MATRIX = 50
MOST_PAIRS_LISTED = 100


def as_html(report: Report, plots: Mapping[str, str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["points"] = points
    script, style = ((_ASSETS / name).read_text("utf-8") for name in ("page.js", "page.css"))
    numbered = list(enumerate(report.on_page, 1))
    return environment.get_template("page.html").render(
        report=report,
        images={name: base64.b64encode(svg.encode()).decode() for name, svg in plots.items()},
        runs_by_system=grouped(numbered, lambda pair: pair[1].system),
        legend=legend("bold"),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        style=Markup(style),
        most_classes=MOST_CLASSES_IN_MATRIX,
        most_pairs=MOST_PAIRS_LISTED,
    )
