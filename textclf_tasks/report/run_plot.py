"""A run's ROC curves beside its reliability plot.

A report has hundreds of these, and axes are most of what one costs to draw. So the axes are drawn
once, and each run's curves are laid over a copy of them.
"""

from functools import cache

from matplotlib.figure import Figure

from textclf_tasks.report.details import Details
from textclf_tasks.report.plot_style import COLOURS, GREY, MOST_LINES, as_svg, short


def _figure() -> Figure:
    figure = Figure(figsize=(6.6, 3.1))
    for left in (0.09, 0.6):
        figure.add_axes((left, 0.16, 0.38, 0.74), xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure


@cache
def _frame(shows_all_classes: bool, has_reliability: bool) -> str:
    figure = _figure()
    which = "one class vs rest" if shows_all_classes else f"{MOST_LINES} largest classes"
    wordings = (
        (f"ROC, {which}", "False positive rate", "True positive rate"),
        ("Reliability (dot area: items)", "Confidence", "Accuracy"),
    )
    for axes, (title, across, up) in zip(figure.axes, wordings, strict=True):
        axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
        axes.set(title=title, xlabel=across, ylabel=up)
    figure.axes[1].set_visible(has_reliability)
    return as_svg(figure).rpartition("</svg>")[0]


class RunPanel:
    def __init__(self) -> None:
        self._figure = _figure()
        self._figure.set_frameon(False)
        roc, self._calibration = self._figure.axes
        for axes in self._figure.axes:
            axes.set_axis_off()
            axes.set_title("", y=1)  # A fixed place spares matplotlib from measuring the ticks.
        self._curves = [roc.plot([], [], color=colour, linewidth=1.3)[0] for colour in COLOURS]
        self._keys = [roc.text(1, 0, "", color=colour, ha="right", size=8) for colour in COLOURS]
        (self._trend,) = self._calibration.plot([], [], color=COLOURS[0], linewidth=1)
        self._bins = self._calibration.scatter([], [], color=COLOURS[0], clip_on=False)

    def draw(self, details: Details) -> str:
        names = details.run.description.labels.names
        largest = sorted(details.roc, key=lambda index: -details.classes[index].support)
        shown = sorted(largest[:MOST_LINES])
        for place, (line, key) in enumerate(zip(self._curves, self._keys, strict=True)):
            line.set_visible(place < len(shown))
            key.set_visible(place < len(shown))
            if place < len(shown):
                line.set_data(details.roc[shown[place]][:2])
                key.set_text(short(names[shown[place]], 22))
                key.set_y(0.02 + 0.06 * (len(shown) - 1 - place))
        self._calibration.set_visible(details.reliability is not None)
        if bins := details.reliability:
            self._trend.set_data(bins.confidence, bins.accuracy)
            self._bins.set_offsets(list(zip(bins.confidence, bins.accuracy, strict=True)))
            self._bins.set_sizes(4 + 160 * bins.sizes / bins.sizes.sum())
        curves = as_svg(self._figure).partition("<svg")[2].partition(">")[2]
        return _frame(len(shown) == len(largest), details.reliability is not None) + curves
