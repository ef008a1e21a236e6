"""Draws an ablation for a paper, with matplotlib, whose PDF embeds its fonts as journals ask."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.ablation import Ablation, AblationRow, setting_order
from textclf_tasks.lab.report.charts import levels_of, shots_title
from textclf_tasks.lab.report.svg import COLOURS, GREY
from textclf_tasks.lab.report.tables import declared_mark, metric_title

MODEL, MOST_PANELS, _ACROSS = "model", 24, 3
_COLOURS = [each.replace("currentColor", "black") for each in COLOURS]
_LINES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"))  # each with its marker
_LEVELS: Any = ("-", "--")
_COLUMN, _PAGE = 3.3, 6.8  # inches, in a paper of two columns
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.columnspacing": 1.2,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "text.parse_math": False,  # A name is text.
    "pdf.fonttype": 42,
    "svg.hashsalt": "textclf",  # so that the same figure is the same file
}
_NO_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


class Layout:
    """Which setting has the colours, which the lines, and which rows share a panel."""

    def __init__(self, ablation: Ablation) -> None:
        self.rows = ablation.rows
        left = sorted(ablation.varied, key=lambda name: -len(self.values(name)))
        self.colour = self._first(left or [MODEL], len(_COLOURS))
        self.line = self._first([name for name in left if name != self.colour], len(_LINES))
        rest = [name for name in (MODEL, *left) if name not in (self.colour, self.line)]
        self.panels = grouped(
            self.rows, lambda row: ", ".join(filter(None, (_value(row, name) for name in rest)))
        )
        self.is_drawn = bool(self.colour or left) and len(self.panels) <= MOST_PANELS

    def values(self, name: str) -> list[str]:
        found = {_value(row, name) for row in self.rows} - {""}
        return sorted(found, key=lambda value: setting_order(name, value))

    def place(self, row: AblationRow, name: str) -> int:
        """Returns the number of a row's colour or line, which is 0 if it lacks the setting."""
        return self.values(name).index(value) if (value := _value(row, name)) else 0

    def _first(self, names: Sequence[str], most: int) -> str:
        return next((name for name in names if len(self.values(name)) <= most), "")


def _value(row: AblationRow, name: str) -> str:
    if name == MODEL:
        return row.model + declared_mark(next(iter(row.entries.values())))
    return row.settings.get(name, "")


def has_figure(ablation: Ablation) -> bool:
    return any(len(row.entries) > 1 for row in ablation.rows) and Layout(ablation).is_drawn


def draw(ablation: Ablation) -> dict[str, bytes]:
    """Returns the figure in each format, by its file's suffix."""
    from matplotlib import style

    files = {}
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _figure(ablation, Layout(ablation))
        for suffix, metadata in _NO_DATE.items():
            figure.savefig(written := io.BytesIO(), format=suffix, metadata=metadata)
            files[suffix] = written.getvalue()
    return files


def _figure(ablation: Ablation, layout: Layout) -> Any:
    from matplotlib.figure import Figure

    count, shots, key = len(layout.panels), ablation.shots, _key(ablation, layout)
    across = 2 if count == 4 else min(count, _ACROSS)
    down, width = -(-count // across), _COLUMN if count == 1 else _PAGE
    widest = 0.55 + 0.065 * max(map(len, key), default=0)  # inches
    in_a_row = max(min(int(width / widest), len(key)), 1)
    height = 0.4 + 1.9 * down + 0.17 * -(-len(key) // in_a_row)
    figure, first = Figure((width, height), layout="constrained"), None
    for number, (title, rows) in enumerate(layout.panels.items()):
        axes = figure.add_subplot(down, across, number + 1, sharey=first)
        first = first or axes
        for row in rows:
            colour = _COLOURS[layout.place(row, layout.colour)]
            dashes, marker = _LINES[layout.place(row, layout.line)]
            places, entries = list(map(shots.index, row.entries)), row.entries.values()
            low, high = ([100 * entry.interval[end] for entry in entries] for end in (0, 1))
            if len(places) > 1:
                axes.fill_between(places, low, high, color=colour, alpha=0.12, linewidth=0)
            else:
                axes.vlines(places, low, high, color=colour, alpha=0.4)
            values = [100 * entry.value for entry in entries]
            axes.plot(places, values, color=colour, linestyle=dashes, marker=marker)
        for level, dashes in zip(levels_of(ablation.column).values(), _LEVELS, strict=False):
            axes.axhline(100 * level, color=GREY, linewidth=0.6, linestyle=dashes, zorder=0)
        axes.set_title(textwrap.fill(title, int(14 * width / across)))
        axes.set_xticks(range(len(shots)), list(map(str, shots)))
        axes.set_xlabel(shots_title(ablation.per_class))
        if number % across == 0:
            metric = metric_title(ablation.metric)
            label = f"{metric[0].upper()}{metric[1:]} on {ablation.column.title} (%)"
            axes.set_ylabel(textwrap.fill(label if ablation.column.items else "Suite mean (%)", 30))
    figure.legend(list(key.values()), list(key), loc="outside upper center", ncols=in_a_row)
    return figure


def _key(ablation: Ablation, layout: Layout) -> dict[str, Any]:
    from matplotlib.lines import Line2D

    def label(name: str, value: str) -> str:
        return value if name == MODEL else f"{name.replace('_', ' ')}: {value}"

    key = {}
    for value, colour in zip(layout.values(layout.colour), _COLOURS, strict=False):
        key[label(layout.colour, value)] = Line2D([], [], color=colour, linewidth=2.5)
    for value, (dashes, marker) in zip(layout.values(layout.line), _LINES, strict=False):
        key[label(layout.line, value)] = Line2D([], [], color="black", ls=dashes, marker=marker)
    for name, dashes in zip(levels_of(ablation.column), _LEVELS, strict=False):
        key[name] = Line2D([], [], color=GREY, linewidth=0.6, linestyle=dashes)
    return key
