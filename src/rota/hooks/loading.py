"""Finding a source's hook functions, afresh whenever its file has been edited."""

import ast
import contextlib
import importlib
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from rota.hooks.messages import ENTRY_POINT_GROUP, Source
from rota.model.errors import InputError, Origin

_MAX_FILE_BYTES = 4 * 2**20


class Role(NamedTuple):
    point: str | None
    parameters: tuple[str, ...]


ROLES = {
    "on_submit": Role("on_submit", ("step",)),
    "before_attempt": Role("before_attempt", ("task", "machine")),
    "after_attempt": Role("after_attempt", ("task", "attempt")),
    "on_job_end": Role("on_job_end", ("job",)),
    "customizeClassAds": Role("before_attempt", ("nodeData", "jobData")),
    "shouldRetryJob": Role("after_attempt", ("jobData",)),
    "buildRetryJob": Role(None, ("jobData",)),
}
_THE_NAMES = "The hooks are on_submit, before_attempt, after_attempt and on_job_end."


@dataclass(frozen=True)
class Hooks:
    """The hook functions of one source."""

    name: str
    functions: dict[str, Callable[..., object]]

    @property
    def points(self) -> list[str]:
        return [point for name in self.functions if (point := ROLES[name].point)]

    def origin(self, function: str) -> Origin:
        code = getattr(inspect.unwrap(self.functions[function]), "__code__", None)
        return Origin(code.co_filename, code.co_firstlineno) if code else Origin(self.name)


class Loader:
    def __init__(self) -> None:
        self._loaded: dict[Source, Hooks] = {}
        self._contents: dict[Path, bytes | None] = {}
        """Of hook files and their neighbours. Times of change are too coarse to rely on."""
        self._folders: set[Path] = set()
        self._seen_modules = set(sys.modules)
        self._neighbours: set[str] = set()

    def load(self, source: Source) -> Hooks:
        self._watch_neighbours()
        if any(_content(path) != content for path, content in self._contents.items()):
            self._forget()
        if not source.installed:
            with contextlib.suppress(OSError):  # Reading the file gives the better message.
                os.chdir(os.path.dirname(source.name))
        if source not in self._loaded:
            load = _load_installed if source.installed else self._load_file
            try:
                self._loaded[source] = load(source.name)
            finally:
                self._watch_neighbours()
        return self._loaded[source]

    def _load_file(self, name: str) -> Hooks:
        path = Path(name)
        try:
            content = self._contents[path] = _read(path)
        except OSError as error:
            raise InputError(
                f"the hook file cannot be read: {error.strerror}.",
                'Check "hooks" under [server] in the config.',
                Origin(name),
            ) from None
        if path.parent not in self._folders:
            self._folders.add(path.parent)
            # Last, so that a hook called email.py does not hide the standard library's.
            sys.path.append(str(path.parent))
            sys.dont_write_bytecode = True
        importlib.invalidate_caches()
        module = ModuleType(f"rota_hook_{list(self._contents).index(path)}")
        module.__file__ = name
        sys.modules[module.__name__] = module  # Dataclasses and pickle look it up.
        self._seen_modules.add(module.__name__)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*invalid escape sequence")
            try:
                tree = ast.parse(content, name)
                code = compile(tree, name, "exec", dont_inherit=True)
            except (SyntaxError, ValueError) as error:
                line, cause = getattr(error, "lineno", None), getattr(error, "msg", error)
                raise InputError(
                    f"this is not valid Python 3: {cause}.", origin=Origin(name, line or None)
                ) from None
        exec(code, vars(module))
        return _hooks(name, module, tree)

    def _watch_neighbours(self) -> None:
        """Note the modules that hooks have imported from beside their files."""
        for name in sys.modules.keys() - self._seen_modules:
            self._seen_modules.add(name)
            file = getattr(sys.modules.get(name), "__file__", None)
            top = name.partition(".")[0]
            homes = (folder / leaf for folder in self._folders for leaf in (top, f"{top}.py"))
            if isinstance(file, str) and any(map(Path(file).is_relative_to, homes)):
                self._neighbours.add(name)
                self._contents[Path(file)] = _content(Path(file))

    def _forget(self) -> None:
        for name in self._neighbours:
            sys.modules.pop(name, None)
        self._seen_modules -= self._neighbours
        for known in (self._neighbours, self._loaded, self._contents):
            known.clear()


def installed_sources() -> list[Source]:
    from importlib.metadata import entry_points

    found = sorted((entry.name, entry.value) for entry in entry_points(group=ENTRY_POINT_GROUP))
    return [Source(target, installed=True) for target in dict.fromkeys(t for _, t in found)]


def _load_installed(target: str) -> Hooks:
    from importlib.metadata import EntryPoint

    holder = EntryPoint("", target, ENTRY_POINT_GROUP).load()
    try:
        tree = ast.parse(inspect.getsource(holder)) if inspect.ismodule(holder) else None
    except OSError:
        tree = None
    return _hooks(getattr(holder, "__file__", None) or target, holder, tree)


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise OSError(0, f"it is larger than {_MAX_FILE_BYTES >> 20} MiB")
    return content


def _content(path: Path) -> bytes | None:
    try:
        return _read(path)
    except OSError:
        return None


def _hooks(name: str, holder: object, tree: ast.Module | None) -> Hooks:
    hooks = Hooks(name, {role: getattr(holder, role) for role in ROLES if hasattr(holder, role)})
    if tree:
        _check_spelling(name, tree, hooks.functions)
    for role in hooks.functions:
        _check_function(hooks, role)
    if not hooks.functions:
        raise InputError("it defines no hook.", _THE_NAMES, Origin(name))
    return hooks


def _check_function(hooks: Hooks, name: str) -> None:
    point, parameters = ROLES[name]
    try:
        inspect.signature(hooks.functions[name]).bind(*parameters)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} cannot be called as a hook.",
            f"Define it as `def {name}({', '.join(parameters)}):`.",
            hooks.origin(name),
        ) from None
    if point != name and point in hooks.functions:
        raise InputError(
            f"{name} and {point} do the same job.",
            "Put them in separate files, in the order that they should run.",
            hooks.origin(name),
        )
    if name == "buildRetryJob" and "shouldRetryJob" not in hooks.functions:
        raise InputError(
            "buildRetryJob would never be called.", "Define shouldRetryJob.", hooks.origin(name)
        )


def _check_spelling(file: str, tree: ast.Module, defined: Collection[str]) -> None:
    """Refuse a function that looks like a hook, is none, and that nothing in its file uses."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    missing = {name.lower(): name for name in ROLES if name not in defined}
    for node in tree.body:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        if node.name in used or node.name.startswith(("_", *defined)):
            continue
        near = get_close_matches(node.name.lower(), missing, n=1, cutoff=0.8)
        if near or node.name.startswith(("on_", "before_", "after_")):
            mend = f'Did you mean "{missing[near[0]]}"?' if near else _THE_NAMES
            raise InputError(
                f'"{node.name}" is not a hook, so it would never be called.',
                f'{mend} If it is a helper, start its name with "_".',
                Origin(file, node.lineno),
            )
