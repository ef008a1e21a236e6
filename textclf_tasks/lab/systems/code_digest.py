"""Tells when a plug-in's function has been edited."""

import ast
import inspect
import linecache
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import FunctionType

from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.plugins import Plugin


def code_digest(plugin: Plugin) -> str:
    """Returns a digest of a user's function, and of the user's code and constants that it names.

    It is empty for one of ours, and where the source cannot be read.
    """
    if plugin.is_builtin or not inspect.isfunction(plugin.function):
        return ""
    parts: list[object] = []
    functions, others = [plugin.function], list[str]()
    for each in functions:
        source, names = _source(each)
        parts += [source, repr(each.__defaults__) if _is_constant(each.__defaults__) else ""]
        scope, objects = dict(each.__globals__), []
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
                objects.append(name)
        others += _code_behind(each, tuple(objects))
    return digest(parts + others) if parts[0] else ""


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, int | float | str)


@lru_cache(maxsize=256)
def _source(function: FunctionType) -> tuple[str, list[str]]:
    """Returns a function's source without comments and layout, and the names in it."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):
        return "", []
    return ast.unparse(tree), sorted(_names(tree))


@lru_cache(maxsize=256)  # A function goes on running its old code after its file is edited.
def _code_behind(function: FunctionType, names: tuple[str, ...]) -> list[str]:
    """Returns the statements that make these lists, classes and the like, and the user's modules.

    Their values will not do: a list or a dict may be a cache that fills as the function runs.
    """
    file = Path(function.__code__.co_filename)
    statements, wanted, found = _parsed(file).body, [*names], list[ast.AST]()
    assigned = set().union(*map(_assigned_by, statements))
    made = [(s, _assigned_by(s) | _imported_by(s) | (_called_by(s) & assigned)) for s in statements]
    for name in wanted:
        for statement in (s for s, makes in made if name in makes and s not in found):
            found.append(statement)
            wanted += sorted(_names(statement))
    code = [ast.unparse(each) for each in found if not _imported_by(each)]
    # A script finds modules beside it, and a package's module finds them beside the package.
    root = next((each for each in file.parents if not (each / "__init__.py").exists()), file.parent)
    trees, seen = [(tree, file) for tree in (ast.parse(_source(function)[0]), *found)], {file}
    for tree, place in trees:
        for module in (each for each in _modules(tree, place, root) if each not in seen):
            seen.add(module)
            trees.append((_parsed(module), module))
            code.append(ast.unparse(trees[-1][0]))
    return code


def _modules(tree: ast.AST, file: Path, root: Path) -> Iterator[Path]:
    """Yields the files under `root` that the code of `file` imports."""
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, above = getattr(node, "level", 0), getattr(node, "module", None) or ""
        for alias in node.names:
            place = (file / ("../" * level)).resolve() if level else root
            for part in f"{above}.{alias.name}".strip(".").split("."):
                if part == "textclf_tasks":
                    break
                place /= part
                yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))


def _parsed(file: Path) -> ast.Module:
    linecache.checkcache(str(file))
    with suppress(SyntaxError):
        return ast.parse("".join(linecache.getlines(str(file))))
    return ast.parse("")


def _names(*nodes: ast.AST) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _assigned_by(node: ast.AST) -> set[str]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return {node.name}
    return _names(*(e for e in ast.walk(node) if isinstance(getattr(e, "ctx", None), ast.Store)))


def _imported_by(node: ast.AST) -> set[str]:
    aliases = node.names if isinstance(node, ast.Import | ast.ImportFrom) else []
    return {(alias.asname or alias.name).partition(".")[0] for alias in aliases}


def _called_by(node: ast.AST) -> set[str]:
    """Returns the name whose method a statement calls, as in `WORDS.append("good")`."""
    match node:
        case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
            return _names(method)
    return set()
