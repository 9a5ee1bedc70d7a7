"""Finding a policy: by its name, by an entry point, or in a file of the user's own."""

import os
import sys
import traceback
from functools import partial
from types import ModuleType

from rota.core.policy.custom import Custom
from rota.core.policy.registry import MakePolicy, built_in
from rota.model.errors import InputError, Origin, suggest
from rota.model.sharing import PLUGINS, POLICIES

_HOW = "It needs a function rank(task), which gives a number: the lowest starts first."


def load_policy(name: str) -> MakePolicy:
    """A name that ends in `.py` is a file. Raises InputError."""
    if name in POLICIES:
        return built_in(name)
    try:
        module = _run_file(name) if name.endswith(".py") else _installed(name)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == name
        ]
        line = error.lineno if isinstance(error, SyntaxError) else next(reversed(lines), None)
        cause = f"the policy could not be loaded: {type(error).__name__}: {error}"
        raise InputError(cause, "Mend it, or choose another.", Origin(name, line)) from error
    rank, backfill = getattr(module, "rank", None), getattr(module, "BACKFILL", True)
    if not callable(rank):
        raise InputError("this is not a policy.", _HOW, Origin(name))
    if not isinstance(backfill, bool):
        raise InputError("BACKFILL must be True or False.", "Set it to one of them.", Origin(name))
    return partial(Custom, rank, backfill)


def _run_file(path: str) -> object:
    if not os.path.isfile(path):
        raise InputError("there is no such policy file.", "Check the path.", Origin(path))
    module = sys.modules["rota_policy"] = ModuleType("rota_policy")
    module.__file__ = path
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), vars(module))
    return module


def _installed(name: str) -> object:
    from importlib.metadata import entry_points

    found = entry_points(group=PLUGINS)
    if name not in found.names:
        known = (*POLICIES, *sorted(found.names))
        otherwise = f"Choose one of {', '.join(known)}, or name a .py file."
        raise InputError(f'there is no policy "{name}".', suggest(name, known, otherwise))
    return found[name].load()
