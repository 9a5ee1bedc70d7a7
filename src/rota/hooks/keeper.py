"""The parent of a hook process. It runs no site code, so nothing that a hook does can stall it.

It adopts whatever the hook process leaves behind, and kills it all when that process ends or the
server's end of the channel closes, which the kernel does however the server dies.
"""

import contextlib
import ctypes
import os
import resource
import select
import signal
from collections.abc import Iterator
from typing import NoReturn

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def fork_kept(channel: int) -> None:
    """Fork. Only the child returns: the parent stays behind as its keeper."""
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if child := os.fork():
        _keep(child, channel)
    os.setpgid(0, 0)  # A hook that signals its own group must not hit the keeper.
    prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def _keep(child: int, channel: int) -> NoReturn:
    code = _wait(child, channel)
    _sweep()
    if code < 0:  # End as the child did, for the server to see, but leave no second core file.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _wait(child: int, channel: int) -> int:
    """Wait until the child ends or is to be stopped. A negative exit code is a signal."""
    signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *_STOPS):
        signal.signal(number, lambda *_: None)
    events = select.poll()
    events.register(channel, select.POLLRDHUP)
    events.register(signals, select.POLLIN)
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return os.waitstatus_to_exitcode(ended[1])
        if any(fd == channel for fd, _ in events.poll()):
            return 0
        if set(os.read(signals, 4096)).intersection(_STOPS):
            return -signal.SIGTERM


def _sweep() -> None:
    """Kill every descendant. Each death hands its orphans to us, a generation at a time."""
    while killed := [pid for pid in _children() if _kill(pid)]:
        for pid in killed:
            os.waitpid(pid, 0)


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except PermissionError:  # It became another user, as under sudo.
        return False
    return True


def _children() -> Iterator[int]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(name)
