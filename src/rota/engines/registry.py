"""Finding an adapter by the `engine` of a provider."""

from importlib.metadata import EntryPoint, entry_points

from rota.engines.interface import Engine
from rota.model.errors import InputError, suggest

GROUP = "rota.engines"

_BUILT_IN = {
    "slurm": "rota.engines.slurm:Slurm",
    "htcondor": "rota.engines.htcondor:HTCondor",
    "nomad": "rota.engines.nomad:Nomad",
}


def adapter(name: str) -> type[Engine]:
    """The adapter's class. A package adds one with an entry point in `GROUP`."""
    if name in _BUILT_IN:
        return _load(EntryPoint(name, _BUILT_IN[name], GROUP))
    installed = entry_points(group=GROUP)
    if name not in installed.names:
        known = sorted({*_BUILT_IN, *installed.names})
        mend = suggest(name, known, f"The engines are local, {', '.join(known)}.")
        raise InputError(f'There is no engine "{name}".', mend)
    try:
        return _load(installed[name])
    except Exception as error:  # Another package's import may raise anything.
        cause = f'The engine "{name}" ({installed[name].value}) cannot be loaded: {error}'
        raise InputError(cause, "Reinstall the package that provides it.") from error


def _load(point: EntryPoint) -> type[Engine]:
    found: type[Engine] = point.load()
    return found
