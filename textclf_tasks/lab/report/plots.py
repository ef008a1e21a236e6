"""The plots of boards and sweeps, as SVG."""

import io
import math
import warnings
from collections import Counter
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from textclf_tasks.lab.report.charts import SHOTS, Plot, styles_of
from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.report.leaderboard import Board
from textclf_tasks.lab.report.ranking import Entry, Ranking

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
MARKERS = "os^Dv"  # for the systems that share a colour
GREY = "#777777"
STYLE = {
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
    """Returns the SVG text of every plot, by file name."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        plots = {f"board-{n}.svg": _board(board) for n, board in enumerate(report.boards, 1)}
        styles, counts = styles_of(report.plots), Counter[str]()
        for plot in report.plots:
            counts[stem := "shots" if plot.charts[0].axis == SHOTS else "growth"] += 1
            plots[f"{stem}-{counts[stem]}.svg"] = _charts(plot, styles)
    return plots


def _board(board: Board) -> str:
    ranked, trained = board.systems(), board.systems(supervised=True)
    names = [*ranked, *(f"{name} (all data)" for name in trained)]
    across = min(4, len(board.columns))
    down = math.ceil(len(board.columns) / across)
    size = (2.4 + 1.9 * across, 0.6 + down * (0.7 + 0.2 * len(names)))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(down, across, squeeze=False).ravel()
    for number, (axes, column) in enumerate(zip(panels, board.columns, strict=False)):
        entries = [*map(column.entries.get, ranked), *map(column.supervised.get, trained)]
        rows = [(row, entry) for row, entry in enumerate(entries) if entry and entry.is_ranked]
        colours = [COLOURS[2] if row >= len(ranked) else _colour(e, column) for row, e in rows]
        heights = [row for row, _ in rows]
        lows, highs = ([100 * entry.interval[end] for _, entry in rows] for end in (0, 1))
        axes.hlines(heights, lows, highs, colors=colours, linewidth=1.5)
        values = [100 * entry.value for _, entry in rows]
        axes.scatter(values, heights, s=18, c=colours, zorder=3)
        if column.majority is not None:
            axes.axvline(100 * column.majority, color=GREY, linestyle=":", linewidth=1)
        axes.set(title=_shortened(column.title, 24), ylim=(len(names) - 0.4, -0.6), yticks=[])
        axes.locator_params("x", nbins=4)
        if number % across == 0:
            axes.set_yticks(range(len(names)), list(map(_shortened, names)))
    for axes in panels[len(board.columns) :]:
        axes.remove()
    figure.suptitle(f"{board.title}: score in percent, 95% interval")
    green = "Green: supervised. " if trained else ""
    blue = "Blue: the best, or not shown to differ from it."
    figure.supxlabel(f"{blue}\n{green}Dotted: majority class.", size=9)
    return _as_svg(figure)


def _colour(entry: Entry, column: Ranking) -> str:
    is_best = entry.is_top or len(column.entries) == 1
    return COLOURS[0] if is_best else GREY


def _charts(plot: Plot, styles: dict[str, int]) -> str:
    across = min(3, len(plot.charts))
    down = math.ceil(len(plot.charts) / across)
    figure = Figure(figsize=(4.9 + 2.6 * across, 1.3 + 2.1 * down), layout="constrained")
    panels = figure.subplots(down, across, squeeze=False).ravel()
    drawn = {}
    for axes, chart in zip(panels, plot.charts, strict=False):
        grey: list[tuple[float, float]] = []  # as one broken line, which is quicker to draw
        for name, xs, entries in chart.points():
            values = np.array([100 * entry.value for entry in entries])
            if name not in chart.named:
                grey += [*zip(xs, values, strict=True), (math.nan, math.nan)]
                continue
            marker, colour = divmod(styles[name], len(COLOURS))
            style: dict[str, Any] = {
                "color": COLOURS[colour],
                "marker": MARKERS[marker % len(MARKERS)],
            }
            (drawn[name],) = axes.plot(xs, values, ms=4, **style)
            ends = 100 * np.array([entry.interval for entry in entries]).T
            axes.vlines(xs, *ends, color=style["color"], alpha=0.5, linewidth=1.5)
        axes.plot(*zip(*grey, strict=True), color=GREY, marker=".", ms=4, alpha=0.5, zorder=1)
        axes.locator_params("y", nbins=5)
        for (name, level), dashes in zip(chart.levels.items(), (":", "--"), strict=False):
            drawn[name] = axes.axhline(100 * level, color=GREY, linestyle=dashes, linewidth=1)
        axes.set_xticks(*zip(*chart.scale()[1], strict=True))
        said = chart.title if chart.axis == SHOTS else ""  # in the figure's own title
        axes.set_title(_shortened(chart.caption.removeprefix(said)))
    for axes in panels[len(plot.charts) :]:
        axes.remove()
    figure.suptitle(_shortened(plot.title, 100))
    figure.supxlabel(f"{_shortened(plot.charts[0].axis, 80)}. Bars: 95% intervals.", size=9)
    figure.supylabel("Score (%)", size=9)
    # The space keeps matplotlib from hiding a name that starts with an underscore.
    names = [f" {_shortened(name, 36)}" for name in drawn]
    figure.legend(list(drawn.values()), names, loc="outside right center", frameon=False)
    return _as_svg(figure)


def _as_svg(figure: Figure) -> str:
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    FigureCanvasSVG(figure).print_svg(text, metadata=no_metadata)
    return text.getvalue()


def _shortened(text: str, width: int = 44) -> str:
    text = "".join(each if each.isprintable() else " " for each in text)
    half = width // 2 - 1
    return text if len(text) <= width else f"{text[:half]}\u2026{text[-half:]}"
