"""An event loop whose time is virtual, and whose tasks can be killed as a process's would be."""

import asyncio
import selectors
from contextvars import ContextVar
from itertools import count

TURN_S = 2e-5
"""What one turn of the loop takes, so that time passes for a loop that spins, too."""

PROCESS: ContextVar["Process | None"] = ContextVar("process", default=None)


class Process:
    """The tasks that descend from one task."""

    def __init__(self):
        self.tasks = {}
        self.dead = False

    def kill(self):
        """Its tasks still unwind, but `require_life` keeps them from touching anything."""
        self.dead = True
        for task in self.tasks:
            task.cancel()


def require_life():
    if (process := PROCESS.get()) and process.dead:
        raise asyncio.CancelledError


class _Task(asyncio.Task):
    """Hashed by its age and not by its address, so that a set of tasks has one order."""

    def __init__(self, work, number, **settings):
        self._number = number
        super().__init__(work, **settings)

    def __hash__(self):
        return self._number


class _Selector(selectors.PollSelector):
    """It jumps to the next timer where a real one would wait for it."""

    now = 0.0
    turns = 0

    def select(self, timeout=None):
        self.turns += 1
        ready = super().select(0)
        self.now += TURN_S + (0 if ready else timeout or 0)
        return ready


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock, self._numbers = _Selector(), count()
        super().__init__(self._clock)

    @property
    def turns(self):
        return self._clock.turns

    def time(self):
        return self._clock.now

    def create_task(self, coro, *, name=None, context=None):
        task = _Task(coro, next(self._numbers), loop=self, name=name, context=context)
        if process := (context.get(PROCESS) if context is not None else PROCESS.get()):
            process.tasks[task] = None
            task.add_done_callback(process.tasks.pop)
            if process.dead:
                task.cancel()
        return task

    def run_in_executor(self, executor, func, *args):
        """There are no threads: the work is done a moment later."""

        async def later():
            await asyncio.sleep(0.001)
            return func(*args)

        return self.create_task(later())
