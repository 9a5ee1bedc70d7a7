"""Runs `rota` in a fork of a process that has already imported it.

Most of a command's time, and of a server's start, goes on imports. A command here is still a
process of its own, running the real `main`. ROTA_TEST_EXEC=1 starts every one afresh instead.
"""

import atexit
import ctypes
import fcntl
import gc
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import termios
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial, partialmethod
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

_OPTIONS = {"text", "timeout", "cwd", "input", "stdin", "stdout", "stderr", "terminal"}
_READ_AT_START = ("PYTHON", "LC_", "LANG", "TZ", "LD_", "TMPDIR", "SSL_")
_PRELOADED = ("api", "cli", "client", "engines", "formats", "planning", "service", "sim", "web")
_IMPORTED_ON_FIRST_USE = (
    "anyio._backends._asyncio",
    "cryptography.x509",
    "encodings.idna",
    "rich.live",
    "rich.table",
    "uvicorn.lifespan.off",
)
_ROOM_FOR_VARIABLES = "x" * 100_000


def can_run(env, options):
    """Not if the process must differ from the nursery in a way that only starting one gives."""
    plain = options.keys() <= _OPTIONS and not os.environ.get("ROTA_TEST_EXEC")
    return plain and _start_up(env) == _nursery()[1]


def run(args, env, cwd, timeout, text, input=None, stdin=subprocess.DEVNULL):  # noqa: A002
    """As `subprocess.run` with `capture_output`."""
    with ExitStack() as stack:
        out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        if input is not None:
            stdin = stack.enter_context(tempfile.TemporaryFile())
            stdin.write(input.encode() if text else input)
            stdin.seek(0)
        with Child(args, env, cwd, stdin, out, err) as child:
            try:
                child.wait(timeout)
            finally:
                child.kill()
        said = [os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0) for file in (out, err)]
    said = [data.decode().replace("\r\n", "\n") if text else data for data in said]
    return subprocess.CompletedProcess(args, child.returncode, *said)


class Child:
    """As much of `subprocess.Popen` as the tests use. With `terminal`, stdin is its terminal."""

    def __init__(
        self, args, env, cwd, stdin, stdout, stderr, text=True, terminal=False, address=""
    ):
        self.args, self.returncode = args, None
        umask = int(Path("/proc/self/status").read_text().partition("Umask:")[2].split()[0], 8)
        env = {name: os.fspath(value) for name, value in env.items()}
        order = json.dumps([args, env, os.path.abspath(cwd), umask, terminal]).encode()
        self._connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._connection.connect(address or _nursery()[0])
        with ExitStack() as stack:
            given = zip((stdin, stdout, stderr), "wrr", strict=True)
            fds, ends = zip(*(_stream(stack, *pair, text) for pair in given), strict=True)
            self.stdin, self.stdout, self.stderr = ends
            socket.send_fds(self._connection, [order], fds)
        self.pid = int(self._connection.recv(32))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            pipe.close()
        self.wait()

    def wait(self, timeout=None):
        if self.returncode is None:
            self._connection.settimeout(timeout)
            try:
                self.returncode = int(self._connection.recv(32))
            except (TimeoutError, BlockingIOError):
                raise subprocess.TimeoutExpired(self.args, timeout) from None
            self._connection.close()
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def communicate(self, timeout=None):
        with ThreadPoolExecutor() as readers:
            said = [readers.submit(pipe.read) for pipe in (self.stdout, self.stderr)]
            try:
                self.wait(timeout)
            finally:
                self.kill()
        return tuple(one.result() for one in said)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    terminate = partialmethod(send_signal, signal.SIGTERM)
    kill = partialmethod(send_signal, signal.SIGKILL)


def _stream(stack, wanted, mode, text):
    """The child's descriptor, and our end of it if it is a pipe."""
    if wanted == subprocess.DEVNULL:
        return stack.enter_context(open(os.devnull, "r+b")).fileno(), None
    if wanted != subprocess.PIPE:
        return wanted if isinstance(wanted, int) else wanted.fileno(), None
    ours, theirs = os.pipe() if mode == "r" else reversed(os.pipe())
    stack.callback(os.close, theirs)
    return theirs, open(ours, mode if text else f"{mode}b")


def _start_up(env):
    ignored = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
    return {k: v for k, v in env.items() if k.startswith(_READ_AT_START) and k not in ignored}


@cache
def _nursery():
    folder = tempfile.TemporaryDirectory(prefix="rota-nursery-")
    address, env = f"{folder.name}/socket", _start_up(os.environ)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen(128)
        process = subprocess.Popen(
            [sys.executable, "-P", __file__, address],
            stdin=listener,
            env={**env, "ROOM": _ROOM_FOR_VARIABLES},
            cwd="/",
        )
    for undo in (folder.cleanup, process.wait, process.kill):
        atexit.register(undo)
    return address, env


def _start_server(address, argv, *, cwd, env, stdin, stdout, stderr, **_):
    args = argv[argv.index("rota") + 1 :]
    return Child(args, env, cwd, stdin, stdout, stderr, address=address).wait()


def _serve(address):
    _die_with_parent()
    gc.disable()
    _warm_up()
    sys.modules["rota.client.launch"].subprocess = SimpleNamespace(
        call=partial(_start_server, address), DEVNULL=subprocess.DEVNULL
    )
    gc.freeze()
    gc.enable()
    listener, parents = socket.socket(fileno=os.dup(0)), {}
    alarm, bell = socket.socketpair()
    bell.setblocking(False)
    signal.set_wakeup_fd(bell.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        ready = select.select([listener, alarm], [], [])[0]
        if alarm in ready:
            alarm.recv(4096)
            _report_ends(parents)
        if listener in ready:
            _fork(listener.accept()[0], parents, [listener, alarm, bell])


def _fork(connection, parents, ours):
    order, fds, _, _ = socket.recv_fds(connection, 2**18, 3)
    if not order:  # Whoever called has been killed.
        connection.close()
        return
    if (pid := os.fork()) == 0:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for one in (*ours, connection, *parents.values()):
            one.close()
        try:
            os._exit(_become(fds, *json.loads(order)))
        finally:
            os._exit(120)  # As Python has it when its output cannot be flushed.
    for fd in fds:
        os.close(fd)
    parents[pid] = connection
    _tell(connection, pid)


def _report_ends(parents):
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with parents.pop(ended[0]) as connection:
                _tell(connection, os.waitstatus_to_exitcode(ended[1]))


def _tell(connection, number):
    with suppress(ConnectionError):
        connection.send(b"%d" % number)


def _warm_up():
    for name in _PRELOADED:
        package = import_module(f"rota.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"rota.{name}."):
            import_module(module.name)
    for name in _IMPORTED_ON_FIRST_USE:
        import_module(name)
    app = sys.modules["rota.api.app"]
    for section in app.sections():
        app.prepared(section)


def _die_with_parent():
    ctypes.CDLL(None).prctl(1, signal.SIGKILL, 0, 0, 0)


def _become(fds, args, env, cwd, umask, terminal):
    for number, fd in enumerate(fds):
        os.dup2(fd, number)
        os.close(fd)
    if terminal:
        take_terminal()
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    sys.argv = ["rota", *args]
    status = 0
    try:
        os.chdir(cwd)
        os.umask(umask)
        _set_environment(env)
        sys.modules["rota.cli.main"].main()
    except SystemExit as leaving:
        status = leaving.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return status


def take_terminal():
    os.setsid()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _set_environment(env):
    """In /proc too, by which a home's processes are found."""
    os.environ.clear()
    os.environ.update(env)
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[47:49])
    block = b"".join(b"%b=%b\0" % pair for pair in os.environb.items())
    ctypes.memmove(start, block[: end - start].ljust(end - start, b"\0"), end - start)


if __name__ == "__main__":
    _serve(sys.argv[1])
