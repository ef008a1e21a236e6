"""Writes a report's folder."""

import json
import re
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from textclf_tasks.errors import TextclfError, require_extra
from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.report.data import ablation_rows, as_data, score_rows
from textclf_tasks.lab.report.figure import draw, has_figure
from textclf_tasks.lab.report.items import items_csv
from textclf_tasks.lab.report.latex import as_latex
from textclf_tasks.lab.report.markdown import as_markdown, markdown_table
from textclf_tasks.lab.report.page import as_html
from textclf_tasks.lab.report.svg import Figure, figures_of
from textclf_tasks.lab.runs.formatting import as_csv, as_json
from textclf_tasks.lab.runs.record import DAMAGE

_ABLATION = ("ablation.tex", "ablation.md", "ablation.csv")


def write_report(report: Report, folder: Path) -> list[str]:
    """Writes the report in every format, and returns a note on any that it could not."""
    folder.mkdir(parents=True, exist_ok=True)
    figures, notes = _figures(report)
    files: dict[str, str | bytes] = {
        "index.html": as_html(report, {name: each.title for name, each in figures.items()}),
        "leaderboard.md": as_markdown(report),
        "leaderboard.tex": as_latex({str(n): table for n, table in enumerate(report.tables, 1)}),
        "leaderboard.csv": as_csv(score_rows(report)),
        "items.csv": items_csv(report),
        "report.json": as_json(as_data(report, list(figures)), indent=None),
        **{f"plots/{name}": each.content for name, each in figures.items()},
    }
    for table in report.ablation_tables:
        latex = as_latex({"ablation": replace(table, footnotes=[])})
        texts = latex, markdown_table(table) + "\n", as_csv(ablation_rows(report.ablations))
        files |= dict(zip(_ABLATION, texts, strict=True))
    # All is written aside first, so that a full disk leaves the old report whole.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as aside:
        for name, content in files.items():
            encoded = content.encode(errors="replace") if isinstance(content, str) else content
            Path(aside, Path(name).name).write_bytes(encoded)
        _remove_earlier(folder)
        for name in files:
            (folder / name).parent.mkdir(exist_ok=True)
            Path(aside, Path(name).name).replace(folder / name)
    return notes


def _figures(report: Report) -> tuple[dict[str, Figure], list[str]]:
    ablations = list(filter(has_figure, report.ablations))
    try:
        if ablations:
            require_extra("report", "The figure for a paper", "matplotlib")
    except TextclfError as error:
        return figures_of(report), [str(error)]
    figures, counts = {}, Counter[str]()
    for each in ablations:
        counts[stem := "ablation-" + re.sub(r"[^\w-]", "_", each.column.task)] += 1
        stem += f"-{counts[stem]}" if counts[stem] > 1 else ""
        for suffix, content in draw(each).items():
            title = f"{each.column.title} across the shots, for a paper ({suffix.upper()})"
            figures[f"{stem}.{suffix}"] = Figure(title, content)
    # A plot for each count of shots has nothing to add to such a figure.
    drawn = {c for each in ablations if each.varied or each.is_curve for c in each.columns}
    return figures | figures_of(report, drawn), []


def _remove_earlier(folder: Path) -> None:
    """Removes the files of an earlier report that would pass for this one's."""
    with suppress(*DAMAGE):
        earlier = json.loads((folder / "report.json").read_bytes())
        for name in earlier["plots"]:
            (folder / "plots" / Path(name).name).unlink(missing_ok=True)
        for name in _ABLATION if earlier.get("has_ablation") else ():
            (folder / name).unlink(missing_ok=True)
