"""Tells when a plug-in's function has been edited."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.plugins import Plugin


def code_digest(plugin: Plugin) -> str:
    """Returns a digest of a user's function, and of the constants and functions that it names.

    It is empty for one of ours, and where the source cannot be read.
    """
    if plugin.is_builtin or not inspect.isfunction(plugin.function):
        return ""
    parts: list[object] = []
    functions = [plugin.function]
    for each in functions:
        source, names = _source(each)
        parts += [source, repr(each.__defaults__) if _is_constant(each.__defaults__) else ""]
        scope = dict(each.__globals__)
        with suppress(ValueError):  # a variable that has no value yet
            scope |= inspect.getclosurevars(each).nonlocals
        for name in names:
            value = scope.get(name)
            if _is_constant(value):
                parts.append(repr(value))
            elif inspect.isfunction(value) and value.__module__ == each.__module__:
                functions += [] if value in functions else [value]
    return digest(parts) if parts[0] else ""


def _is_constant(value: object) -> bool:
    """Whether a value cannot change. A list or a dict may be a cache that fills as it runs."""
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, int | float | str)


@lru_cache(maxsize=256)
def _source(function: Callable[..., Any]) -> tuple[str, list[str]]:
    """Returns a function's source without comments and layout, and the names in it."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):
        return "", []
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return ast.unparse(tree), sorted(names)
