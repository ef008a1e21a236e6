"""The plots, as SVG. The only module that imports matplotlib."""

import io
import math
import warnings
from typing import Any

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from textclf_tasks.report.contents import Report
from textclf_tasks.report.details import Details
from textclf_tasks.report.leaderboard import Board
from textclf_tasks.report.sweeps import ShotCurves

MOST_LINES = 8
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
_GREY = "#777777"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "textclf",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def draw_all(report: Report) -> dict[str, str]:
    """SVG text by file name."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        plots = {f"board-{n}.svg": _board(board) for n, board in enumerate(report.boards, 1)}
        plots |= {f"shots-{n}.svg": _shots(curves) for n, curves in enumerate(report.curves, 1)}
        panel = _RunPanel()
        for number, details in enumerate(report.on_page, 1):
            if details.roc:
                plots[f"run-{number}.svg"] = panel.draw(details)
    return plots


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    FigureCanvasSVG(figure).print_svg(
        text, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return text.getvalue()


def _short(text: str, width: int = 44) -> str:
    text = "".join(each if each.isprintable() else " " for each in text)
    half = width // 2 - 1
    return text if len(text) <= width else f"{text[:half]}\u2026{text[-half:]}"


def _board(board: Board) -> str:
    ranked, trained = board.systems(), board.systems(supervised=True)
    names = [*ranked, *(f"{name}, all data" for name in trained)]
    across = min(4, len(board.columns))
    down = math.ceil(len(board.columns) / across)
    size = (2.4 + 1.9 * across, 0.6 + down * (0.7 + 0.2 * len(names)))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(down, across, squeeze=False).ravel()
    for number, (axes, column) in enumerate(zip(panels, board.columns, strict=False)):
        entries = [*map(column.entries.get, ranked), *map(column.supervised.get, trained)]
        rows = [(row, entry) for row, entry in enumerate(entries) if entry]
        colours = [
            _COLOURS[2]
            if row >= len(ranked)
            else _COLOURS[0]
            if entry.is_top or len(column.entries) == 1
            else _GREY
            for row, entry in rows
        ]
        heights = [row for row, _ in rows]
        lows, highs = ([100 * entry.interval[end] for _, entry in rows] for end in (0, 1))
        axes.hlines(heights, lows, highs, colors=colours, linewidth=1.5)
        axes.scatter([100 * entry.value for _, entry in rows], heights, s=18, c=colours)
        if column.majority is not None:
            axes.axvline(100 * column.majority, color=_GREY, linestyle=":", linewidth=1)
        axes.set(title=_short(column.title, 24), ylim=(len(names) - 0.4, -0.6), yticks=[])
        axes.locator_params("x", nbins=4)
        if number % across == 0:
            axes.set_yticks(range(len(names)), list(map(_short, names)))
    for axes in panels[len(board.columns) :]:
        axes.remove()
    figure.suptitle(f"{board.title}: score in percent, 95% interval")
    green = "Green: supervised. " * bool(trained)
    figure.supxlabel(f"Blue: best or tied with it. {green}Dotted: majority class.", size=9)
    return _svg(figure)


def _shots(curves: ShotCurves) -> str:
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.subplots()
    counts = sorted({shots for line in curves.lines.values() for shots in line})
    lines = sorted(
        curves.lines.items(), key=lambda pair: (-len(pair[1]), -pair[1][max(pair[1])].value)
    )
    legend: list[tuple[Any, str]] = []
    # By name, so that a system keeps its colour from one task's plot to the next.
    shown = sorted(lines[:MOST_LINES], key=lambda pair: pair[0])
    for (system, line), colour in zip(shown, _COLOURS, strict=False):
        places = [counts.index(shots) for shots in line]
        seeds = [each.score.values if each.score else [each.value] for each in line.values()]
        band = ([100 * end(values) for values in seeds] for end in (min, max))
        axes.fill_between(places, *band, color=colour, alpha=0.15, linewidth=0)
        (drawn,) = axes.plot(
            places, [100 * e.value for e in line.values()], "o-", color=colour, ms=4
        )
        legend.append((drawn, system))
    for (name, level), style in zip(curves.levels.items(), (":", "--"), strict=False):
        legend.append((axes.axhline(100 * level, color=_GREY, linestyle=style, linewidth=1), name))
    axes.set_xticks(range(len(counts)), list(map(str, counts)))
    omitted = f" ({MOST_LINES} of {len(lines)} systems)" * (len(lines) > MOST_LINES)
    axes.set(title=_short(curves.title) + omitted, ylabel=f"{curves.metric} (%)")
    axes.set_xlabel("Shots (band: lowest to highest seed)")
    # The space keeps matplotlib from hiding a name that starts with an underscore.
    handles, names = [each for each, _ in legend], [f" {_short(name, 36)}" for _, name in legend]
    figure.legend(handles, names, loc="outside right center", frameon=False)
    return _svg(figure)


class _RunPanel:
    """ROC curves beside a reliability plot. Refilling one figure is many times faster than
    building one for each run."""

    def __init__(self) -> None:
        self._figure = Figure(figsize=(6.6, 3.1))
        roc, self._calibration = (self._figure.add_axes((x, 0.16, 0.38, 0.74)) for x in (0.09, 0.6))
        labels = (("False positive rate", "True positive rate"), ("Confidence", "Accuracy"))
        for axes, (across, up) in zip((roc, self._calibration), labels, strict=True):
            axes.plot([0, 1], [0, 1], ":", color=_GREY, linewidth=1)
            axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
            # Fixed places spare matplotlib from measuring the ticks at every draw.
            axes.set(xlabel=across, ylabel=up)
            axes.xaxis.set_label_coords(0.5, -0.12)
            axes.yaxis.set_label_coords(-0.15, 0.5)
        self._titles = [axes.set_title("", y=1.01, size=10) for axes in (roc, self._calibration)]
        self._curves = [roc.plot([], [], color=colour, linewidth=1.3)[0] for colour in _COLOURS]
        self._keys = [roc.text(1, 0, "", color=colour, ha="right", size=8) for colour in _COLOURS]
        (self._trend,) = self._calibration.plot([], [], color=_COLOURS[0], linewidth=1)
        self._bins = self._calibration.scatter([], [], color=_COLOURS[0], clip_on=False)

    def draw(self, details: Details) -> str:
        names = details.run.description.labels.names
        largest = sorted(details.roc, key=lambda index: -details.classes[index].support)
        shown = sorted(largest[:MOST_LINES])
        for place, (line, key) in enumerate(zip(self._curves, self._keys, strict=True)):
            line.set_visible(place < len(shown))
            key.set_visible(place < len(shown))
            if place < len(shown):
                line.set_data(details.roc[shown[place]][:2])
                key.set(
                    text=_short(names[shown[place]], 22), y=0.02 + 0.06 * (len(shown) - 1 - place)
                )
        which = (
            f"{MOST_LINES} largest classes" if len(largest) > MOST_LINES else "one class vs rest"
        )
        self._titles[0].set_text(f"ROC, {which}")
        self._calibration.set_visible(details.reliability is not None)
        if bins := details.reliability:
            self._trend.set_data(bins.confidence, bins.accuracy)
            self._bins.set_offsets(list(zip(bins.confidence, bins.accuracy, strict=True)))
            self._bins.set_sizes(4 + 160 * bins.sizes / bins.sizes.sum())
            self._titles[1].set_text("Reliability (dot area: items)")
        return _svg(self._figure)
