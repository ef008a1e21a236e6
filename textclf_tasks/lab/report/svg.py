"""Draws the charts of scores as SVG. The page shows the very panels that the files hold."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import east_asian_width
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from textclf_tasks.lab.analysis.ranking import Ranking
from textclf_tasks.lab.report.charts import STEP, Chart, styles_of
from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.report.tables import declared_mark

# Okabe and Ito's colours, which colour-blind readers can tell apart. Black follows the page's ink.
COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "currentColor",
    "#8c6d31",
)
GREY, _INHERITED = "#808080", "currentColor"
_MARKERS = (  # for the systems that share a colour
    "m-3,0a3,3 0 1 0 6,0a3,3 0 1 0-6,0",
    "m-3,-3h6v6h-6z",
    "m0,-4l4,7h-8z",
    "m0,-4l4,4-4,4-4,-4z",
    "m0,4l4,-7h-8z",
)
_FONT = "Arial, Helvetica, sans-serif"
_DASHES = ("2 3", "7 4")
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 360, 48, 340, 30, 220  # of a panel, and of its axes
_KEY_HEIGHT, _SCORE_HEIGHT = 16, 32  # of a row
_SMALLEST_TYPE = 7
_PANELS_ACROSS = 3


class Figure(NamedTuple):
    title: str
    content: str | bytes


def figures_of(report: Report, drawn: Collection[Ranking] = ()) -> dict[str, Figure]:
    """Returns each figure by its file's name, but none that shows only columns already `drawn`."""

    def is_new(columns: Sequence[Ranking]) -> bool:
        return any(column not in drawn for column in columns)

    panels = {
        f"board-{number}.svg": (board.title, list(map(scores_panel, board.columns)))
        for number, board in enumerate(report.boards, 1)
        if is_new([column for column in board.columns if column.all_entries[1:]])
    }
    styles, counts = styles_of(report.plots), Counter[str]()
    for plot in report.plots:
        if plot.charts[0].axis != STEP and not any(is_new(each.columns) for each in plot.charts):
            continue
        counts[stem := "shots" if plot.charts[0].is_over_shots else "growth"] += 1
        lines = [lines_panel(chart, styles) for chart in plot.charts]
        panels[f"{stem}-{counts[stem]}.svg"] = plot.title, lines
    return {
        name: Figure(title, as_text(_grid(title, each))) for name, (title, each) in panels.items()
    }


def as_text(svg: Element) -> str:
    return tostring(svg, encoding="unicode")


def scores_panel(column: Ranking) -> Element:
    """Draws a row for each system's score and interval, the best first."""
    entries = [entry for entry in column.all_entries if entry.is_ranked]
    ends = [100 * end for entry in entries for end in (entry.value, *entry.interval)]
    ticks = _round_ticks([*ends, *([] if column.majority is None else [100 * column.majority])])

    def x(share: float) -> float:
        return float(np.interp(100 * share, (ticks[0], ticks[-1]), (14, _RIGHT)))

    svg = _panel(f"{column.title}: score (%), with its 95% interval")
    key = {
        "Blue: may be the best.": column.tested,
        "Green: all the data.": column.supervised,
        "Dotted: majority class.": column.floor,
    }
    _add(svg, "text", " ".join(filter(key.get, key)), x=4, y=30, font_size=9.5)
    for tick in ticks:
        _add(svg, "text", str(tick), x=x(tick / 100), y=48, text_anchor="middle")
    rows, track = _rows(svg, 54, _SCORE_HEIGHT), [(x(0), 20.0), (x(1), 20.0), (math.nan, 0.0)]
    track += [(x(tick / 100), y) for tick in ticks for y in (17, 23, math.nan)]
    for entry in entries:
        row = _add(rows, "g", data_name=entry.name)
        _line(row, track, GREY, 0.3)
        if column.majority is not None:
            place = x(column.majority)
            _line(row, [(place, 14), (place, 26)], GREY, stroke_dasharray="2 2")
        colour = COLOURS[0] if entry.is_top or column.tested == [entry] else GREY
        colour = COLOURS[2] if entry in column.supervised.values() else colour
        _fitted(row, entry.name + declared_mark(entry), _WIDTH - 18, x=14, y=11)
        _line(row, [(x(end), 20) for end in entry.interval], colour, 2, class_="interval")
        _markers(row, [(x(entry.value), 20)], colour)
    return _stacked(svg, rows)


def lines_panel(chart: Chart, styles: Mapping[str, int]) -> Element:
    """Draws a line for each system. A grey one hides its intervals and key until it is sought."""
    lines, x_ticks = list(chart.points()), chart.scale()[1]
    shown = [entry.value for _, _, entries in lines for entry in entries]
    shown += (end for name in chart.named for _, e in chart.lines[name] for end in e.interval)
    y_ticks = _round_ticks([100 * share for share in (*shown, *chart.levels.values())])

    def x(place: float) -> float:
        first, last = x_ticks[0][0], x_ticks[-1][0]
        return _LEFT + 14 + (_RIGHT - _LEFT - 28) * (place - first) / (last - first or 1)

    def y(share: float) -> float:
        return float(np.interp(100 * share, (y_ticks[0], y_ticks[-1]), (_BOTTOM, _TOP)))

    svg = _panel(chart.caption)
    for tick in y_ticks:
        _line(svg, [(_LEFT, y(tick / 100)), (_RIGHT, y(tick / 100))], GREY, 0.3)
        _add(svg, "text", str(tick), x=_LEFT - 6, y=y(tick / 100) + 4, text_anchor="end")
    for place, label in x_ticks:
        _add(svg, "text", label, x=x(place), y=_BOTTOM + 16, text_anchor="middle")
    _fitted(svg, chart.axis, _WIDTH - 8, x=_WIDTH / 2, y=_BOTTOM + 33, text_anchor="middle")
    turned = f"translate(14,{(_TOP + _BOTTOM) / 2}) rotate(-90)"
    _add(svg, "text", "Score (%), with its 95% interval", transform=turned, text_anchor="middle")
    keys = _rows(svg, _BOTTOM + 42, _KEY_HEIGHT)
    for name, places, entries in lines:
        is_named = name in chart.named
        marker, colour = divmod(styles[name], len(COLOURS)) if is_named else (0, -1)
        ink, hidden = (COLOURS[colour], {}) if is_named else (GREY, {"display": "none"})
        points = [(x(place), y(e.value)) for place, e in zip(places, entries, strict=True)]
        line = _add(svg, "g", data_name=name, color=ink, opacity=1 if is_named else 0.5)
        _add(line, "title", name)
        for (across, _), entry in zip(points, entries, strict=True):
            ends = [(across, y(end)) for end in entry.interval]
            _line(line, ends, _INHERITED, 1.5, opacity=0.5, class_="interval", **hidden)
        _line(line, points, _INHERITED)
        _markers(line, points, _INHERITED, marker)
        key = _add(keys, "g", data_name=name, color=ink, **hidden)
        _markers(key, [(22, 8)], _INHERITED, marker)
        _fitted(key, name + declared_mark(entries[0]), _WIDTH - 42, x=38, y=12)
    for (name, level), dashes in zip(chart.levels.items(), _DASHES, strict=False):
        _line(svg, [(_LEFT, y(level)), (_RIGHT, y(level))], GREY, 1, stroke_dasharray=dashes)
        key = _add(keys, "g")
        _line(key, [(12, 8), (32, 8)], GREY, 1, stroke_dasharray=dashes)
        _fitted(key, name, _WIDTH - 42, x=38, y=12)
    return _stacked(svg, keys)


def _round_ticks(values: Sequence[float]) -> list[int]:
    known = [value for value in values if math.isfinite(value)] or [0]
    step = next(step for step in (2, 5, 10, 20) if max(known) - min(known) <= 5 * step + 1e-6)
    low, high = math.floor(min(known) / step), math.ceil(max(known) / step)
    return [step * number for number in range(low, max(high, low + 1) + 1)]


def _panel(title: str) -> Element:
    svg = Element("svg", {"role": "img", "aria-label": _printable(title), "fill": "currentColor"})
    svg.attrib |= {"font-family": _FONT, "font-size": "11"}
    _fitted(svg, title, _WIDTH - 40, x=4, y=14, font_weight="bold")
    return svg


def _rows(svg: Element, top: int, height: int) -> Element:
    """Adds a list of rows, which the page stacks anew when it hides some."""
    return _add(svg, "g", class_="rows", data_top=top, data_height=height)


def _stacked(svg: Element, rows: Element) -> Element:
    top, height = int(rows.attrib["data-top"]), int(rows.attrib["data-height"])
    for row in rows.findall("g"):
        if "display" not in row.attrib:
            row.set("transform", f"translate(0,{top})")
            top += height
    svg.set("viewBox", f"0 0 {_WIDTH} {top + 4}")
    return svg


def _grid(title: str, panels: Sequence[Element]) -> Element:
    across, top = min(len(panels), _PANELS_ACROSS), 24
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg")
    _fitted(svg, title, across * _WIDTH - 8, 13, x=4, y=15, font_family=_FONT)
    for start in range(0, len(panels), across):
        row = panels[start : start + across]
        heights = [int(panel.attrib["viewBox"].split()[-1]) for panel in row]
        for number, (panel, height) in enumerate(zip(row, heights, strict=True)):
            place = {"x": number * _WIDTH, "y": top, "width": _WIDTH, "height": height}
            panel.attrib |= {name: str(value) for name, value in place.items()}
            svg.append(panel)
        top += max(heights) + 10
    width = across * _WIDTH
    svg.attrib |= {"viewBox": f"0 0 {width} {top}", "width": str(width), "height": str(top)}
    return svg


Points = Sequence[tuple[float, float]]


def _line(parent: Element, points: Points, colour: str, width: float = 1.5, **more: Any) -> None:
    """Adds a line through the points. One that is not a number breaks it."""
    path, command = [], "M"
    for x, y in points:
        if is_known := math.isfinite(x + y):
            path.append(f"{command}{x:.1f},{y:.1f}")
        command = "L" if is_known else "M"
    _add(parent, "path", d="".join(path), fill="none", stroke=colour, stroke_width=width, **more)


def _markers(parent: Element, points: Points, colour: str, marker: int = 0) -> None:
    shape = _MARKERS[marker % len(_MARKERS)]
    _add(parent, "path", d="".join(f"M{x:.1f},{y:.1f}{shape}" for x, y in points), fill=colour)


def _fitted(
    parent: Element, text: str, room: float, size: float = 11, **attributes: Any
) -> Element:
    """Adds a text, in smaller type if it may outgrow its room. A cut could make two names one."""
    fitting = room / max(sum(map(_width_of, text)), 1)
    if fitting < _SMALLEST_TYPE:
        attributes |= {"textLength": room, "lengthAdjust": "spacingAndGlyphs"}
    size = round(min(size, max(fitting, _SMALLEST_TYPE)), 1)
    return _add(parent, "text", text, font_size=size, **attributes)


def _width_of(character: str) -> float:
    """Returns about the most that a character takes, as a share of the type's size."""
    if character in "MW" or east_asian_width(character) in "WF":
        return 1
    return 0.75 if character.isupper() else 0.6


def _add(parent: Element, tag: str, text: str = "", **attributes: Any) -> Element:
    """Adds an element. ElementTree escapes its text, so a user's name is never markup."""
    element = SubElement(parent, tag)
    for name, value in attributes.items():
        written = f"{value:g}" if isinstance(value, float) else _printable(str(value))
        element.set(name.rstrip("_").replace("_", "-"), written)
    element.text = _printable(text)
    return element


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
