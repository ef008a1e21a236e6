"""The one error that bad input raises, and the wording that its messages share."""

import difflib
import importlib.util
from collections.abc import Iterable

MOST_CHOICES_SHOWN = 30


class TextclfError(ValueError):
    """Bad input or missing data. The message names the value and the fix."""


class LimitReached(TextclfError):
    """A sweep may ask or spend no more. What it has bought is kept."""


class ShotsDoNotFit(TextclfError):
    """The prompts fit the model's context with fewer shots. A sweep skips such a cell."""

    most: int | None = None  # that fit, if that is known


def described(error: Exception) -> str:
    """Our errors explain themselves; any other needs its type."""
    return str(error) if isinstance(error, TextclfError) else f"{type(error).__name__}: {error}"


def unknown(kind: str, value: object, choices: Iterable[str], where: str = "") -> TextclfError:
    """The error for a value outside a fixed set of choices."""
    names = sorted(set(choices))
    listed = ", ".join(names[:MOST_CHOICES_SHOWN])
    if len(names) > MOST_CHOICES_SHOWN:
        listed += ", ..."
    close = [name for name in names if name.endswith(f"_{value}")]
    close += difflib.get_close_matches(str(value), names, n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    what = f"unknown {kind} {value!r} {where}".rstrip()
    return TextclfError(f"{what}; choose from: {listed}{hint}")


def choose(kind: str, value: object, choices: Iterable[str], where: str = "") -> str:
    """The choice that `value` names, whatever its letter case."""
    names = list(choices)
    if value in names:
        return str(value)
    for name in names:
        if name.casefold() == str(value).strip().casefold():
            return name
    raise unknown(kind, value, names, where)


def refuse_table(value: object, place: str) -> None:
    """Refuses a DataFrame or a Dataset where a name or a path belongs."""
    if hasattr(value, "columns") or hasattr(value, "column_names"):
        raise TextclfError(
            f"{place} takes a name or a path, not a {type(value).__name__}. Save it with "
            '.to_csv("data.csv"), and make a task with: textclf new NAME --train data.csv'
        )


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise TextclfError(
                f"{purpose} needs {module}; install it from the textclf-tasks checkout with: "
                f'pip install ".[{extra}]"'
            )


def overflow(task: str | None, item: str | None) -> TextclfError:
    """Returns the error for an item on which the model's numbers are not finite."""
    place = f"item {item} of {task}" if item else f"a prompt of {task}"
    return TextclfError(
        f"the model's scores for {place} are not numbers. In half precision they have probably "
        "overflowed, so use dtype=float32; otherwise its weights are damaged"
    )
