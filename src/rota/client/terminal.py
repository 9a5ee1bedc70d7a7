"""Joining this process's terminal to a task's."""

import os
import select
import signal
import socket
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from rota.model.command import TICKET_VARIABLE
from rota.model.job import JobSpec
from rota.runner.terminal import Reception

_KEYBOARD, _SCREEN = 0, 1
_CHUNK = 2**16


class Attachment:
    """Good for one attempt of one job."""

    def __init__(self) -> None:
        self._reception = Reception()

    def invite(self, job: JobSpec) -> JobSpec:
        """The job, with what its runner needs to find this process."""
        step = job.steps[0]
        kind = {"TERM": os.environ["TERM"].replace("$", "$$")} if "TERM" in os.environ else {}
        env = {**kind, **step.env, TICKET_VARIABLE: self._reception.ticket}
        return replace(job, steps=[replace(step, env=env)])

    def attach(self, wait_s: float) -> bool:
        """If the task starts within this time, pass bytes both ways until it has ended."""
        if not select.select([self._reception.listener], [], [], wait_s)[0]:
            return False
        if (accepted := self._reception.accept()) is None:
            return False
        self._reception.listener.close()
        runner, master = accepted
        try:
            with runner, _mirrored(master):
                runner.sendall(b".")
                _pass_on(runner, master)
        except (OSError, termios.error):
            pass  # Either terminal has gone. The runner ends the task, and records why.
        finally:
            os.close(master)
        return True


@contextmanager
def _mirrored(master: int) -> Iterator[None]:
    """The task's terminal takes on the settings and size of ours, which turns raw."""

    def resize(*_: object) -> None:
        with suppress(termios.error):
            termios.tcsetwinsize(master, termios.tcgetwinsize(_KEYBOARD))

    settings = termios.tcgetattr(_KEYBOARD)
    termios.tcsetattr(master, termios.TCSANOW, settings)
    usual = signal.signal(signal.SIGWINCH, resize)
    try:
        resize()
        tty.setraw(_KEYBOARD, termios.TCSADRAIN)  # What was typed ahead is kept.
        yield
    finally:
        signal.signal(signal.SIGWINCH, usual)
        with suppress(termios.error):
            termios.tcsetattr(_KEYBOARD, termios.TCSADRAIN, settings)


def _pass_on(runner: socket.socket, master: int) -> None:
    # A long paste must not block us, or the task could not get rid of its output.
    os.set_blocking(master, False)
    typed = b""
    while True:
        sources = [master, runner.fileno(), *[_KEYBOARD] * (not typed)]
        readable, writable, _ = select.select(sources, [master] * bool(typed), [])
        if writable:
            with suppress(BlockingIOError):
                typed = typed[os.write(master, typed) :]
        if _KEYBOARD in readable and not (typed := os.read(_KEYBOARD, _CHUNK)):
            return
        shown = master in readable and _show(master)
        if runner.fileno() in readable and not shown:
            while _show(master):
                pass
            return


def _show(master: int) -> bool:
    try:
        data = rest = os.read(master, _CHUNK)
    except OSError:  # Nothing is waiting, or nobody has the other side open.
        return False
    while rest:
        select.select([], [_SCREEN], [])
        with suppress(BlockingIOError):
            rest = rest[os.write(_SCREEN, rest) :]
    return bool(data)
