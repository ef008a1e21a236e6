"""Tells when a plug-in's function has been edited."""

import ast
import inspect
import linecache
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import FunctionType
from typing import Any

from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.plugins import Plugin

Statement = tuple[str, set[str], set[str]]  # its source, the names that it binds, and all it has


def code_digest(plugin: Plugin) -> str:
    """Returns a digest of a user's function, and of the user's code and constants that it names.

    It is empty for one of ours, and where the source cannot be read.
    """
    if plugin.is_builtin or not inspect.isfunction(plugin.function):
        return ""
    parts: list[object] = []
    functions, others = [plugin.function], []
    for each in functions:
        source, names = _source(each)
        parts += [source, repr(each.__defaults__) if _is_constant(each.__defaults__) else ""]
        scope = dict(each.__globals__)
        with suppress(ValueError):  # a variable that has no value yet
            scope |= inspect.getclosurevars(each).nonlocals
        scope |= dict.fromkeys((*each.__code__.co_varnames, *each.__code__.co_cellvars))  # its own
        for name in names:
            value = scope.get(name)
            if _is_constant(value):
                parts.append(repr(value))
            elif inspect.isfunction(value) and value.__module__ == each.__module__:
                functions += [] if value in functions else [value]
            else:
                others += [*_definitions(each, name), *_module_beside(each, value)]
    return digest(parts + others) if parts[0] else ""


def _definitions(function: FunctionType, name: str) -> list[str]:
    """Returns the file's statements that make a list, a class or the like, and all that they name.

    Its value will not do: a list or a dict may be a cache that fills as the function runs.
    """
    statements, names, found = (
        _statements(function, function.__code__.co_filename),
        [name],
        dict[str, None](),
    )
    for each in names:
        for source, binds, uses in statements:
            if each in binds and source not in found:
                found[source] = None
                names += sorted(uses)
    return list(found)


def _module_beside(function: FunctionType, value: object) -> list[str]:
    """Returns the statements of the module that a value is from, if it lies beside the file."""
    file = function.__code__.co_filename
    other = getattr(inspect.getmodule(value), "__file__", None) or file
    is_beside = other != file and Path(other).parent == Path(file).parent
    return [source for source, *_ in _statements(function, other)] if is_beside else []


@lru_cache(maxsize=256)
def _statements(_: FunctionType, file: str) -> list[Statement]:
    """Reads a file once for a function, which goes on running its old code after an edit."""
    linecache.checkcache(file)
    try:
        nodes = ast.parse("".join(linecache.getlines(file))).body
    except SyntaxError:
        return []
    bound = set().union(*map(_bound_by, nodes))
    return [(ast.unparse(n), _bound_by(n) | (_called_by(n) & bound), _names(n)) for n in nodes]


def _names(*nodes: ast.AST) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _bound_by(node: ast.AST) -> set[str]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return {node.name}
    return _names(*(e for e in ast.walk(node) if isinstance(getattr(e, "ctx", None), ast.Store)))


def _called_by(node: ast.AST) -> set[str]:
    """Returns the name whose method a statement calls, as in `WORDS.append("good")`."""
    call = node.value if isinstance(node, ast.Expr) else None
    is_a_method = isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
    return _names(call.func) if is_a_method else set()  # type: ignore[union-attr]


def _is_constant(value: object) -> bool:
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
    return ast.unparse(tree), sorted(_names(tree))
