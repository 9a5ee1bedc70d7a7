"""One fair queue for all of a lab's machines and clusters.

`Client` submits and follows jobs, `Job` builds one in code, and `Executor` runs Python calls.
"""

__version__ = "0.1.0"

# Every command imports this package, so each name is loaded on first use. `__init__.pyi` has them.
_EXPORTS = {
    "python.client": ("Client",),
    "python.job": ("Job",),
    "python.events": ("Event",),
    "python.executor": ("Executor",),
    "python.future": ("Future", "RemoteError", "TaskError"),
    "model.errors": ("InputError", "NotFoundError", "RotaError", "UnavailableError"),
    "model.states": ("JobState", "Outcome", "TaskState"),
    "model.views": ("AttemptView", "JobView", "Progress", "TaskView", "WhyView"),
}
__all__ = [name for names in _EXPORTS.values() for name in names]


def __getattr__(name: str) -> object:
    from importlib import import_module

    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"rota.{module}"), name)
    raise AttributeError(f"module 'rota' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
