"""Site hooks. `docs/hooks.md` is the manual.

A hook file defines any of `on_submit(step)`, `before_attempt(task, machine)`,
`after_attempt(task, attempt)` and `on_job_end(job)`. The types of their arguments are here.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Attempt", "Job", "Machine", "Step", "Task", "mib", "seconds"]

if TYPE_CHECKING:
    from rota.hooks.settings import mib, seconds
    from rota.hooks.subjects import Attempt, Job, Machine, Step, Task
else:

    def __getattr__(name: str) -> object:
        """On first use, since every server imports this package and only hooks need these."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = "settings" if name.islower() else "subjects"
        return getattr(import_module(f"{__name__}.{home}"), name)
