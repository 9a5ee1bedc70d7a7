"""Runs `rota` in a fork of a process that has already imported it.

Most of a command's time, and of a server's start, goes on imports. A command here is still a
process of its own, running the real `main`. ROTA_TEST_EXEC=1 starts every one afresh instead.
"""

import atexit
import ctypes
import gc
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

_OPTIONS = {"text", "timeout", "cwd", "input", "stdin"}
_READ_AT_START = ("PYTHON", "LC_", "LANG", "TZ", "LD_", "TMPDIR", "SSL_")
_PRELOADED = ("api", "cli", "client", "engines", "formats", "planning", "service", "sim", "web")
_ROOM_FOR_VARIABLES = "x" * 100_000


def can_run(env, options):
    """Not if the process must differ from the nursery in a way that only starting one gives."""
    plain = options.keys() <= _OPTIONS and options.get("stdin") in (None, subprocess.DEVNULL)
    return plain and not os.environ.get("ROTA_TEST_EXEC") and _start_up(env) == _nursery()[1]


def run(args, env, cwd, timeout, text, input=None, stdin=None):  # noqa: A002
    """As `subprocess.run` with `capture_output`."""
    with ExitStack() as stack:
        given, out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
        if input is None:
            given = stack.enter_context(open(os.devnull, "rb"))
        else:
            given.write(input.encode() if text else input)
            given.seek(0)
        status = _call(_nursery()[0], args, env, cwd, [given, out, err], timeout)
        said = [os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0) for file in (out, err)]
    said = [data.decode().replace("\r\n", "\n") if text else data for data in said]
    return subprocess.CompletedProcess(args, status, *said)


def _start_up(env):
    ignored = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
    return {k: v for k, v in env.items() if k.startswith(_READ_AT_START) and k not in ignored}


@cache
def _nursery():
    folder = tempfile.TemporaryDirectory(prefix="rota-nursery-")
    address, env = f"{folder.name}/socket", _start_up(os.environ)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(64)
        process = subprocess.Popen(
            [sys.executable, "-P", __file__, address],
            stdin=listener,
            env={**env, "ROOM": _ROOM_FOR_VARIABLES},
            cwd="/",
        )
    for undo in (folder.cleanup, process.wait, process.kill):
        atexit.register(undo)
    return address, env


def _call(address, args, env, cwd, files, timeout=None):
    umask = int(Path("/proc/self/status").read_text().partition("Umask:")[2].split()[0], 8)
    env = {name: os.fspath(value) for name, value in env.items()}
    order = json.dumps([args, env, os.path.abspath(cwd), umask]).encode()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        connection.connect(address)
        socket.send_fds(connection, [b"."], [file.fileno() for file in files])
        connection.sendall(order + b"\n")
        with connection.makefile("rb") as answers:
            pid = int(answers.readline())
            try:
                return int(answers.readline())
            except BaseException as error:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                if isinstance(error, TimeoutError):
                    raise subprocess.TimeoutExpired(args, timeout) from None
                raise


def _start_server(address, argv, *, cwd, env, stdout, stderr, **_):
    with open(os.devnull, "rb") as nothing:
        return _call(address, argv[argv.index("rota") + 1 :], env, cwd, [nothing, stdout, stderr])


def _serve(address):
    _die_with_parent()
    for name in _PRELOADED:
        package = import_module(f"rota.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"rota.{name}."):
            import_module(module.name)
    for name in ("uvicorn.protocols.http.h11_impl", "uvicorn.lifespan.off", "encodings.idna"):
        import_module(name)
    sys.modules["rota.client.launch"].subprocess = SimpleNamespace(
        call=partial(_start_server, address), DEVNULL=subprocess.DEVNULL
    )
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=os.dup(0))
    while True:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                listener.close()
                _mind(connection)


def _die_with_parent():
    ctypes.CDLL(None).prctl(1, signal.SIGKILL, 0, 0, 0)


def _mind(connection):
    """Fork the command, and report its id and then its exit status."""
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        _, fds, _, _ = socket.recv_fds(connection, 1, 3)
        with connection.makefile("rb") as orders:
            order = json.loads(orders.readline())
        if (pid := os.fork()) == 0:
            connection.close()
            os._exit(_become(fds, *order))
        connection.sendall(b"%d\n" % pid)
        connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _become(fds, args, env, cwd, umask):
    for number, fd in enumerate(fds):
        os.dup2(fd, number)
        os.close(fd)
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


def _set_environment(env):
    """In /proc too, by which a home's processes are found."""
    os.environ.clear()
    os.environ.update(env)
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[47:49])
    block = b"".join(b"%b=%b\0" % pair for pair in os.environb.items())
    ctypes.memmove(start, block[: end - start].ljust(end - start, b"\0"), end - start)


if __name__ == "__main__":
    _serve(sys.argv[1])
