"""Writes a report's folder."""

import json
from contextlib import suppress
from pathlib import Path

from textclf_tasks.errors import TextclfError, require_extra
from textclf_tasks.lab.records.formatting import as_csv, as_json
from textclf_tasks.lab.records.record import DAMAGE
from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.report.data import as_data, score_rows
from textclf_tasks.lab.report.items import items_csv
from textclf_tasks.lab.report.latex import as_latex
from textclf_tasks.lab.report.markdown import as_markdown
from textclf_tasks.lab.report.page import as_html


def write_report(report: Report, folder: Path) -> None:
    """Writes the report in every format. Without the `report` extra, a note replaces the plots."""
    folder.mkdir(parents=True, exist_ok=True)
    plots = _plots(report)
    files = {
        "index.html": as_html(report, list(plots)),
        "leaderboard.md": as_markdown(report),
        "leaderboard.tex": as_latex(report),
        "leaderboard.csv": as_csv(score_rows(report)),
        "items.csv": items_csv(report),
        "report.json": as_json(as_data(report, list(plots)), indent=None),
        **{f"plots/{name}": svg for name, svg in plots.items()},
    }
    # An earlier report's plots would pass for this one's.
    with suppress(*DAMAGE):
        for name in json.loads((folder / "report.json").read_bytes())["plots"]:
            (folder / "plots" / Path(name).name).unlink(missing_ok=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode(errors="replace"))


def _plots(report: Report) -> dict[str, str]:
    try:
        require_extra("report", "Plotting", "matplotlib")
    except TextclfError as error:
        report.notes.append(str(error))
        return {}
    from textclf_tasks.lab.report.plots import draw_all

    return draw_all(report)
