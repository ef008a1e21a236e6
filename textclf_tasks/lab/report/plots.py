"""The plots of boards and sweeps, as SVG."""

import io
import math
import warnings
from typing import Any

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from textclf_tasks.lab.report.ablations import ShotCurves
from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.report.leaderboard import Board
from textclf_tasks.lab.report.ranking import Entry, Ranking
from textclf_tasks.lab.report.scaling import ScalingCurves, axis_ticks

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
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
_HOLLOW = "white"
_LOST_SHOTS = "Hollow: fewer shots fit the model's context."


def draw_all(report: Report) -> dict[str, str]:
    """Returns the SVG text of every plot, by file name."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        plots = {f"board-{n}.svg": _board(board) for n, board in enumerate(report.boards, 1)}
        plots |= {f"shots-{n}.svg": _shots(curves) for n, curves in enumerate(report.curves, 1)}
        plots |= {f"growth-{n}.svg": _scaling(each) for n, each in enumerate(report.growth, 1)}
    return plots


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
        colours = [COLOURS[2] if row >= len(ranked) else _colour(e, column) for row, e in rows]
        faces = [_HOLLOW if e.lost_shots else c for (_, e), c in zip(rows, colours, strict=True)]
        heights = [row for row, _ in rows]
        lows, highs = ([100 * entry.interval[end] for _, entry in rows] for end in (0, 1))
        axes.hlines(heights, lows, highs, colors=colours, linewidth=1.5)
        values = [100 * entry.value for _, entry in rows]
        axes.scatter(values, heights, s=18, c=faces, edgecolors=colours, zorder=3)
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
    lost = any(entry.lost_shots for column in board.columns for entry in column.entries.values())
    hollow = f"\n{_LOST_SHOTS}" if lost else ""
    blue = "Blue: the best, or not shown to differ from it."
    figure.supxlabel(f"{blue}\n{green}Dotted: majority class.{hollow}", size=9)
    return _as_svg(figure)


def _colour(entry: Entry, column: Ranking) -> str:
    is_best = entry.is_top or (len(column.entries) == 1 and not entry.lost_shots)
    return COLOURS[0] if is_best else GREY


def _shots(curves: ShotCurves) -> str:
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.subplots()
    counts = curves.counts
    legend: list[tuple[Any, str]] = []
    shown, total = curves.shown, len(curves.lines)
    for system in shown:
        points, colour = curves.lines[system], COLOURS[curves.palette.index(system)]
        line = {shots: entry for shots, entry in points.items() if not entry.lost_shots}
        for shots in points.keys() - line.keys():
            place = counts.index(shots), 100 * points[shots].value
            axes.plot(*place, "o", color=colour, markerfacecolor=_HOLLOW, ms=5)
        places = [counts.index(shots) for shots in line]
        seeds = [each.score.values if each.score else [each.value] for each in line.values()]
        band = ([100 * end(values) for values in seeds] for end in (min, max))
        axes.fill_between(places, *band, color=colour, alpha=0.15, linewidth=0)
        values = [100 * entry.value for entry in line.values()]
        (drawn,) = axes.plot(places, values, "o-", color=colour, ms=4)
        legend.append((drawn, system))
    for (name, level), style in zip(curves.levels.items(), (":", "--"), strict=False):
        legend.append((axes.axhline(100 * level, color=GREY, linestyle=style, linewidth=1), name))
    axes.set_xticks(range(len(counts)), list(map(str, counts)))
    omitted = f" ({len(shown)} of {total} systems)" if total > len(shown) else ""
    axes.set(title=_shortened(curves.title) + omitted, ylabel=f"{curves.metric} (%)")
    lost = any(entry.lost_shots for system in shown for entry in curves.lines[system].values())
    axes.set_xlabel("Shots (band: lowest to highest seed)" + (f"\n{_LOST_SHOTS}" if lost else ""))
    _add_legend(figure, legend)
    return _as_svg(figure)


def _scaling(growth: ScalingCurves) -> str:
    across = min(3, len(growth.panels))
    down = math.ceil(len(growth.panels) / across)
    figure = Figure(figsize=(3.2 + 2.6 * across, 0.8 + 2.1 * down), layout="constrained")
    panels = figure.subplots(down, across, squeeze=False).ravel()
    drawn = {}
    for axes, (column, lines) in zip(panels, growth.panels, strict=False):
        for name, line in lines.items():
            colour, places = COLOURS[growth.names.index(name)], [x for x, _ in line]
            lows, highs = ([100 * entry.interval[end] for _, entry in line] for end in (0, 1))
            axes.vlines(places, lows, highs, color=colour, alpha=0.5, linewidth=1.5)
            values = [100 * entry.value for _, entry in line]
            style = "o" if growth.by_size else "o-"
            (drawn[name],) = axes.plot(places, values, style, color=colour, ms=4)
        if column.majority is not None:
            axes.axhline(100 * column.majority, color=GREY, linestyle=":", linewidth=1)
        axes.set(title=_shortened(column.title, 24), xscale="log" if growth.by_size else "linear")
        axes.set_xticks(*zip(*axis_ticks(lines, growth.by_size), strict=True))
        axes.minorticks_off()
    for axes in panels[len(growth.panels) :]:
        axes.remove()
    figure.suptitle(growth.title)
    figure.supxlabel(f"{growth.axis}. Bars: 95% intervals. Dotted: majority class.", size=9)
    figure.supylabel("Score (%)", size=9)
    _add_legend(figure, [(line, name) for name, line in drawn.items()])
    return _as_svg(figure)


def _add_legend(figure: Figure, lines: list[tuple[Any, str]]) -> None:
    # The space keeps matplotlib from hiding a name that starts with an underscore.
    names = [f" {_shortened(name, 36)}" for _, name in lines]
    figure.legend([line for line, _ in lines], names, loc="outside right center", frameon=False)


def _as_svg(figure: Figure) -> str:
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    FigureCanvasSVG(figure).print_svg(text, metadata=no_metadata)
    return text.getvalue()


def _shortened(text: str, width: int = 44) -> str:
    text = "".join(each if each.isprintable() else " " for each in text)
    half = width // 2 - 1
    return text if len(text) <= width else f"{text[:half]}\u2026{text[-half:]}"
