"""Registers samplers, calibrations and systems, built in or a user's, and finds them by name.

Code is imported only from a path that the user gives, or from an installed package's entry point.
"""

import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module, util
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.spec.digest import digest

ENTRY_POINTS = "textclf_tasks.plugins"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,59}")
_FILE_MODULES: set[str] = set()  # the modules that were loaded by their path

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Plugin:
    """A registered function."""

    kind: ClassVar[str]
    name: str
    version: int
    function: Callable[..., Any]

    def __str__(self) -> str:
        return f"the {self.kind} {self.name!r}"

    @property
    def module(self) -> str:
        return str(getattr(self.function, "__module__", ""))

    @property
    def is_builtin(self) -> bool:
        return self.module.startswith("textclf_tasks.")

    @property
    def signed(self) -> str:
        """Returns `name@version` for a signature, or the name alone for a built-in at version 1."""
        return self.name if self.is_builtin and self.version == 1 else f"{self.name}@{self.version}"

    @property
    def meaning(self) -> str:
        """Returns the first line of its docstring, which a report shows for a built-in."""
        return (self.function.__doc__ or "").partition("\n")[0]

    def __call__(self, *arguments: Any) -> Any:
        return self.call(self.function, *arguments)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls one of its functions. An error in a user's code is reworded to name the plugin."""
        try:
            result = function(*arguments)
            return list(result) if isinstance(result, Iterator) else result
        except (Exception, SystemExit) as error:
            if self.is_builtin:
                raise
            code = getattr(function, "__code__", None)
            raised = _error_text(error, code and code.co_filename)
            raise TextclfError(f"{self} {raised}{self.hint(error)}") from error

    def hint(self, error: BaseException) -> str:
        """Returns the likely cause of an error in its code, to end a message with."""
        return ""


Kind = TypeVar("Kind", bound=Plugin)


class Registry(Generic[Kind]):
    def __init__(self, kind: type[Kind], ours: str, later: Sequence[str] = ()) -> None:
        """Takes as `ours` the module that registers the built-ins, imported on first use.

        Users may have had the names of the `later` built-ins first, so their plugins win.
        """
        self._kind, self._ours, self._later = kind, ours, later
        self._plugins: dict[str, Kind] = {}
        self._builtins: dict[str, Kind] = {}

    def decorator(self, name: str, version: int, *traits: Any) -> Callable[[Function], Function]:
        kind = self._kind.kind
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise TextclfError(
                f"a {kind}'s name is a letter and then letters, digits, _ or -, not {name!r}; "
                f'write @register_{kind}("NAME", version=1)'
            )
        if type(version) is not int or version < 1:
            raise TextclfError(
                f"the version of the {kind} {name!r} must be a whole number from 1, not {version!r}"
            )

        def register(function: Function) -> Function:
            plugin = self._kind(name, version, function, *traits)
            if plugin.is_builtin:
                self._builtins[name] = plugin
            else:
                import_module(self._ours)
            for other in self._plugins.values():
                if other.is_builtin and other.name in self._later:
                    continue
                # One module may register a name again, as a notebook's cell does when it reruns.
                is_rerun = (other.name, other.module) == (name, plugin.module)
                if (
                    other.name == name
                    and other.module in _FILE_MODULES
                    and plugin.module not in _FILE_MODULES
                ):
                    return function  # A file that the user names wins over an installed copy.
                if other.name.casefold() == name.casefold() and not is_rerun:
                    owner = "textclf-tasks" if other.is_builtin else other.module
                    raise TextclfError(f"{owner} already has {other}; choose another name")
            self._plugins[name] = plugin
            return function

        return register

    def builtins(self) -> dict[str, Kind]:
        import_module(self._ours)
        return dict(self._builtins)

    def builtin_signed(self, signed: str) -> Kind | None:
        """Returns the built-in that a signature's field stands for, or None if it is a user's."""
        ours = self.builtins().get(unversioned(signed))
        return ours if ours and signed in (ours.name, ours.signed) else None

    def get(self, asked: object, where: str = "") -> Kind:
        """Returns the plugin that a name stands for, or a name and version as they are signed."""
        name, _, version = str(asked).strip().partition("@")
        if name not in self._plugins:
            name = self._find(name, where)
        plugin = self._plugins[name]
        if version and version != str(plugin.version):
            raise TextclfError(f"{plugin} is at version {plugin.version} here, not {version}")
        return plugin

    def _find(self, name: str, where: str) -> str:
        failures = () if name.casefold() in self.builtins() else _load_installed()
        try:
            return choose(self._kind.kind, name, self._plugins, where)
        except TextclfError as error:
            hint = """For your own, add --plugin FILE (in lm_eval: "plugin" in --metadata)"""
            raise TextclfError(". ".join([str(error), hint, *failures])) from None


def unversioned(signed: str) -> str:
    return signed.partition("@")[0]


def load_plugins(places: object) -> None:
    """Runs the plugin files in `places`, which is None, a path or a list of paths."""
    for place in places if isinstance(places, list) else filter(None, [places]):
        _load_file(str(place))


def loaded_files() -> list[Path]:
    return [
        Path(str(sys.modules[name].__file__))
        for name in sorted(_FILE_MODULES)
        if name in sys.modules
    ]


def _load_file(place: str) -> None:
    """Runs a Python file, once, so that it registers its functions."""
    path = Path(place).expanduser().resolve()
    if path.suffix != ".py" or not path.is_file():
        raise TextclfError(f"the plug-in {place!r} is not a Python file; give its path")
    name = path.stem
    if name not in sys.modules and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import the files beside it
    found = util.find_spec(name) if name.isidentifier() and name not in sys.modules else None
    origin = found.origin if found else getattr(sys.modules.get(name), "__file__", None)
    if not origin or Path(origin).resolve() != path:  # It must not hide a library of that name.
        name = f"{name}_{digest(str(path), 6)}"
    if name in sys.modules:
        return
    spec = util.spec_from_file_location(name, path)
    assert spec and spec.loader
    _FILE_MODULES.add(name)
    sys.modules[name] = util.module_from_spec(spec)
    try:
        # Not from cached bytecode, which misses an edit of equal size within a second.
        exec(compile(path.read_bytes(), path, "exec"), vars(sys.modules[name]))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise TextclfError(f"the plug-in {place} {_error_text(error, str(path))}") from error


@cache
def _load_installed() -> tuple[str, ...]:
    """Loads every installed plugin, and returns a message for each that would not load."""
    from importlib.metadata import entry_points

    failures = []
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except (Exception, SystemExit) as error:  # noqa: BLE001  It must not hide the others.
            failures.append(f"The installed plug-in {entry.name!r} {_error_text(error, None)}")
    return tuple(failures)


def _error_text(error: BaseException, file: str | None) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == file]
    where = f" at line {lines[-1]} of {Path(str(file)).name}" if lines else ""
    kind = "an error" if isinstance(error, TextclfError) else type(error).__name__
    return f"raised {kind}{where}: {error}".removesuffix(": ")
