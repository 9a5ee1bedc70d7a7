"""Finding an adapter by the `engine` of a provider."""

from importlib import import_module
from importlib.metadata import entry_points

from rota.engines.interface import Engine
from rota.model.config import ENGINE_PLUGINS, ENGINES
from rota.model.errors import InputError, suggest


def adapter(name: str) -> type[Engine]:
    """The `ENGINE` of the module of that name beside this one, or another package's class."""
    found: type[Engine] = (
        import_module(f"rota.engines.{name}").ENGINE if name in ENGINES else _installed(name)
    )
    return found


def _installed(name: str) -> type[Engine]:
    points = entry_points(group=ENGINE_PLUGINS)
    if name not in points.names:
        known = sorted({*ENGINES, *points.names})
        mend = suggest(name, known, f"The engines are local, {', '.join(known)}.")
        raise InputError(f'There is no engine "{name}".', mend)
    try:
        found: type[Engine] = points[name].load()
    except Exception as error:  # Another package's import may raise anything.
        cause = f'The engine "{name}" ({points[name].value}) cannot be loaded: {error}'
        raise InputError(cause, "Reinstall the package that provides it.") from error
    return found
