"""Writes a report's folder."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.report.data import as_data, score_rows
from textclf_tasks.lab.report.items import items_csv
from textclf_tasks.lab.report.latex import as_latex
from textclf_tasks.lab.report.markdown import as_markdown
from textclf_tasks.lab.report.page import as_html
from textclf_tasks.lab.report.svg import figures_of
from textclf_tasks.lab.runs.formatting import as_csv, as_json
from textclf_tasks.lab.runs.record import DAMAGE


def write_report(report: Report, folder: Path) -> None:
    """Writes the report in every format."""
    folder.mkdir(parents=True, exist_ok=True)
    figures = figures_of(report)
    files = {
        "index.html": as_html(report, {name: each.title for name, each in figures.items()}),
        "leaderboard.md": as_markdown(report),
        "leaderboard.tex": as_latex(report),
        "leaderboard.csv": as_csv(score_rows(report)),
        "items.csv": items_csv(report),
        "report.json": as_json(as_data(report, list(figures)), indent=None),
        **{f"plots/{name}": each.svg for name, each in figures.items()},
    }
    # All is written aside first, so that a full disk leaves the old report whole.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as aside:
        for name, text in files.items():
            Path(aside, Path(name).name).write_bytes(text.encode(errors="replace"))
        # An earlier report's plots would pass for this one's.
        with suppress(*DAMAGE):
            for name in json.loads((folder / "report.json").read_bytes())["plots"]:
                (folder / "plots" / Path(name).name).unlink(missing_ok=True)
        for name in files:
            (folder / name).parent.mkdir(exist_ok=True)
            Path(aside, Path(name).name).replace(folder / name)
