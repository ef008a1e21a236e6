"""Text for a reader or another program: rounded scores, and safe CSV, JSON and command lines."""

import csv
import io
import json
import math
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@")


def points(value: float) -> str:
    """Formats a share in percent, to one decimal. A half always rounds away from zero."""
    if not math.isfinite(value):
        return "nan"
    tenths = math.floor(round(abs(value) * 1000, 6) + 0.5)
    return f"{math.copysign(tenths, value) / 10 if tenths else 0:.1f}"


def span(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"[{points(low)}, {points(high)}]"


def with_error(value: float, error: float) -> str:
    return f"{points(value)} \u00b1{points(error)}" if math.isfinite(error) else points(value)


def compact(number: float) -> str:
    """Formats a size or a cost to three digits, as in 135M."""
    number, units = float(f"{number:.3g}"), ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
    return next(
        (f"{number / size:g}{unit}" for size, unit in units if number >= size), f"{number:g}"
    )


def p_value(p: float) -> str:
    """Formats a p-value, and never rounds it across the 5% level."""
    if p < 0.001:
        return "p < 0.001"
    return "p = 0.049" if 0.0495 <= p < 0.05 else f"p = {p:.2g}"


def as_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(
        {key: escape_formula(_finite(value)) for key, value in row.items()} for row in rows
    )
    return text.getvalue()


def as_json(value: Any, indent: int | None = 1) -> str:
    """Returns JSON with null for NaN and infinity. With no indent it is many times faster."""
    return json.dumps(_finite(value), indent=indent, ensure_ascii=False, allow_nan=False) + "\n"


def as_command_line(flags: Mapping[str, Any], *command: str) -> str:
    """Returns a quoted command line. True is a switch, a list repeats, and None is left out."""
    words = list(command)
    for name, given in flags.items():
        if given is None:
            continue
        for value in given if isinstance(given, list) else [given]:
            words.append(f"--{name}" if value is True else f"--{name}={_as_typed(value)}")
    return shlex.join(words)


def _as_typed(value: Any) -> str:
    if not isinstance(value, dict):
        return str(value)
    pairs = [f"{key}={each}" for key, each in value.items()]
    # A comma in a value would start another argument.
    return json.dumps(value) if any("," in pair for pair in pairs) else ",".join(pairs)


def escape_formula(value: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def _finite(value: Any) -> Any:
    if isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
