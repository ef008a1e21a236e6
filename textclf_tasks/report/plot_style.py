"""What the plots share."""

import io

from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

MOST_LINES = 8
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


def as_svg(figure: Figure) -> str:
    text = io.StringIO()
    FigureCanvasSVG(figure).print_svg(
        text, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return text.getvalue()


def short(text: str, width: int = 44) -> str:
    text = "".join(each if each.isprintable() else " " for each in text)
    half = width // 2 - 1
    return text if len(text) <= width else f"{text[:half]}\u2026{text[-half:]}"
