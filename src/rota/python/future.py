"""The future of a call, and the ways in which a call fails that are not its own exception."""

import concurrent.futures
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from rota.model.errors import RotaError
from rota.model.states import Outcome

T = TypeVar("T")


class TaskError(RotaError):
    """A call's task ended with no answer: it was killed, or ran out of time or memory."""

    task: str | None = None
    """Its id, for `rota why` and `rota logs`."""
    outcome: Outcome | None = None
    """How its last attempt ended."""


class RemoteError(RotaError):
    """A call's result or exception could not be carried back. The message says which, and why."""


class Future(concurrent.futures.Future[T]):
    """A standard future, which also knows its task and can stop it."""

    def __init__(self, stop: Callable[["Future[Any]"], None]) -> None:
        super().__init__()
        self.task: str | None = None
        """The id of its task, from a moment after `submit`."""
        self._stop = stop
        self._once = threading.Lock()
        self.add_done_callback(lambda _: self._withdraw())

    def terminate(self) -> None:
        """Like `cancel`, but a call that is running is stopped too, and raises `TaskError`."""
        if not self.cancel() and not self.done():
            self._stop(self)

    def _withdraw(self) -> None:
        if self.cancelled():
            self._begin()  # Only this tells `wait` and `as_completed`.
            self._stop(self)

    def _begin(self) -> bool:
        """Whether it may have an outcome: from here on, it cannot be cancelled."""
        if self._once.acquire(blocking=False):
            return self.set_running_or_notify_cancel()
        return not self.cancelled()
