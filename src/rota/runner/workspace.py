"""What an attempt needs around its process: files, folders and variables."""

from __future__ import annotations

import errno
import os
from contextlib import suppress
from typing import NamedTuple

from . import activation, container, program, scratch
from .apart import StandIn
from .layout import MARKER, Identity
from .logs import STREAMS, Log, Shelf
from .program import DEFAULT_PATH, LaunchError
from .protocol import Container, Launch, Text
from .sandbox import Sandbox
from .terminal import Line

_OURS = (MARKER, "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "OMP_NUM_THREADS")


class NoRoomError(Exception):
    """A disk of rota's is full. That is not the task's fault, and waiting may do."""


class Means(NamedTuple):
    """What a launch gets from its allocation."""

    gpus: list[str]
    ports: dict[str, int]
    scratch: str | None = None
    """The name of a folder that it shares with companions, in place of one of its own."""
    append: bool = False
    """Whether its logs carry on from an earlier run's."""


class Workspace:
    def __init__(
        self,
        launch: Launch,
        means: Means,
        spool: str,
        identity: Identity,
        spare: scratch.Spare,
        shelf: Shelf,
    ) -> None:
        self._means = means
        self._spool = spool
        self._shelf = shelf
        self._spare = spare
        self._scratch = spare.fresh_path()
        self._has_scratch = False
        self.name = self._scratch.rpartition("/")[2]
        self.logs: dict[str, Log] = {}
        self.line: Line | None = None
        self.stand_in = StandIn(launch, f"{self._scratch}.apart") if "apart" in launch else None
        self.launch = self.stand_in.launch if self.stand_in else launch
        self._sandbox: Sandbox | None = None
        self._identity = identity
        shared = means.scratch and f"{identity.temp}/{means.scratch}"
        self._paths = {"ROTA_SCRATCH": shared or self._scratch}
        self._variables = {f"ROTA_PORT_{label}": str(n) for label, n in means.ports.items()}
        self._made: list[str] = []
        self._fds: list[int] = []
        self._report: int | None = None
        self._command = self._file = ""
        self._stderr = -1

    def make_room(self) -> None:
        """Create rota's own files. After NoRoomError it may be called again."""
        launch = self.launch
        try:
            for stream, suffix in STREAMS.items():
                if stream not in launch:
                    name, limit_mib = launch["log"] + suffix, launch.get("output_limit_mib")
                    self.logs[stream] = Log(self._shelf, name, limit_mib, self._means.append)
            if log := self.logs.get("stdout") or self.logs.get("stderr"):
                log.require_room()
            if self._means.scratch:
                scratch.share(self._paths["ROTA_SCRATCH"])
            else:
                self._spare.create(self._scratch)
                self._has_scratch = True
            if "inputs" in launch:
                self._paths["ROTA_INPUTS"] = f"{self._scratch}.inputs"
                with open(self._beside_scratch("inputs"), "wb", closefd=False) as file:
                    file.writelines(os.fsencode(f"{name}\n") for name in launch["inputs"])
            if activation.needs_shell(launch):
                self._report = self._beside_scratch("activation")
                os.write(self._report, b"\n")  # Takes a block now, while waiting is possible.
        except OSError as error:
            self.close()
            where = os.path.dirname(error.filename or self._scratch)
            kind = NoRoomError if error.errno in (errno.ENOSPC, errno.EDQUOT) else LaunchError
            raise kind(f"Cannot write to {where}: {error.strerror}.") from None

    def spawn(self, captured: dict[str, str]) -> int:
        launch, gpus = self.launch, self._means.gpus
        self._variables.update(self._paths)
        if "sandbox" in launch:
            return self._spawn_in_sandbox(captured)
        if self.stand_in:
            self._made.append(self.stand_in.root)
            self.stand_in.build()
        try:
            os.chdir(launch["dir"])
        except FileNotFoundError:
            raise LaunchError(f'No such directory: "{launch["dir"]}".') from None
        except OSError as error:
            raise LaunchError(f'Cannot enter "{launch["dir"]}": {error.strerror}.') from None
        env = self._environment(captured, gpus)
        argv = [self._fill(argument) for argument in launch["argv"]]
        self._command = argv[0]
        if "container" in launch:
            outside = launch.get("wrapper", 0)
            file, inner = self._contain(launch["container"], argv[outside:], env, bool(gpus))
            file = program.find(argv[0], env["PATH"]) if outside else file
            argv = [*argv[:outside], *inner]
        elif self._report is None:
            self._file = file = program.find(argv[0], env["PATH"])
        else:
            argv = activation.wrap(launch, argv)
            file = _find_shell(argv, env)
        for output in launch.get("outputs", ()):
            _make_parent(output)
        fds = [self._open(launch["stdin"], "stdin", os.O_RDONLY) if "stdin" in launch else 0]
        fds += [self._output("stdout", launch.get("stdout"))]
        fds += [self._output("stderr", launch.get("stderr"))]
        self._stderr = fds[2]
        if self._report is not None:
            fds.append(self._report)
        if "terminal" in launch:
            self.line = Line(launch["terminal"])
        return program.spawn(file, argv, env, fds, self.line.path if self.line else "")

    def _spawn_in_sandbox(self, captured: dict[str, str]) -> int:
        self._sandbox = Sandbox(self.launch, [self._spool, self._identity.logs], self._paths)
        self._variables.update(self._sandbox.variables)
        env = self._environment(captured, self._means.gpus)
        argv = [self._fill(argument) for argument in self.launch["argv"]]
        # A stream that has no log goes to a file, which is opened inside.
        out, self._stderr = (
            self.logs[stream].fd if stream in self.logs else self._stand_by() for stream in STREAMS
        )
        return self._sandbox.spawn(argv, env, out, self._stderr)

    def _stand_by(self) -> int:
        self._fds.append(os.memfd_create("said"))
        return self._fds[-1]

    def launch_failure(self, exit_code: int | None) -> str | None:
        """Why the command never ran, although a process was started for it."""
        if self._sandbox:
            return self._sandbox.failure(self._stderr)
        if "container" in self.launch and (refusal := container.refusal(exit_code, self._stderr)):
            return refusal
        if self._report is not None:
            size = os.fstat(self._report).st_size
            report = os.pread(self._report, 2**16, max(size - 2**16, 0))
            if failure := activation.failure(self.launch, self._command, report):
                return failure
        # Behind `#!/usr/bin/env`, a carriage return is noticed only by `env`.
        if exit_code in (126, 127) and os.path.isfile(file := self._file or self._command):
            return program.flaw(file) if self._file or "/" in file else None
        return None

    def close(self) -> None:
        if self.line:
            self.line.close()
        if self._sandbox:
            self._sandbox.close()
        while self.logs:
            self.logs.popitem()[1].close()
        while self._fds:
            with suppress(OSError):
                os.close(self._fds.pop())
        os.chdir("/")
        while self._made:
            scratch.remove(self._made.pop())
        if self._has_scratch:
            self._has_scratch = False
            self._spare.give_back(self._scratch)

    def _contain(
        self, box: Container, argv: list[str], env: dict[str, str], gpus: bool
    ) -> tuple[str, list[str]]:
        """Modules are loaded outside, since one may provide the runtime. The rest is inside."""
        launch, outside, inside = self.launch, self.launch.copy(), self.launch.copy()
        outside["conda"] = outside["venv"] = ""
        inside["modules"] = []
        own = {
            name: env[name] for name in (*launch["env"], *self._variables, *_OURS) if name in env
        }
        visible = [*self._paths.values(), *([self.stand_in.root] if self.stand_in else ())]
        if venv := launch.get("venv"):
            own.update(VIRTUAL_ENV=venv, PREPEND_PATH=f"{venv}/bin")
            visible += [venv] * os.path.isdir(venv)  # Or else it is part of the image.
        env.update(container.forwarded(box, own))
        if launch.get("conda"):
            argv = activation.wrap(inside, argv)
        argv = container.wrap(box, argv, launch["dir"], visible, gpus, "wrapper" in launch)
        if not launch.get("modules"):
            return container.find_runtime(box, env["PATH"]), argv
        if not launch.get("conda"):
            self._command = argv[0]
        argv = activation.wrap(outside, argv, nested=bool(launch.get("conda")))
        return _find_shell(argv, env), argv

    def _environment(self, captured: dict[str, str], gpus: list[str]) -> dict[str, str]:
        launch = self.launch
        env = captured.copy()
        env.pop("ROTA_INPUTS", None)  # The submitter may itself have been a task.
        for name, value in launch["env"].items():
            env[name] = self._fill(value)
        env.update(self._variables)
        env[MARKER] = self._identity.token
        env["PWD"] = launch["dir"]
        env["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
        if gpus:
            # nvidia-smi counts devices in this order, and CUDA by default does not.
            env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        env.setdefault("OMP_NUM_THREADS", str(launch["cpus"]))
        if (venv := launch.get("venv")) and "container" not in launch:
            activation.enter_venv(venv, env)
        return env

    def _fill(self, text: Text) -> str:
        if isinstance(text, str):
            return text
        return "".join(self._variables.get(x, "") if at % 2 else x for at, x in enumerate(text))

    def _beside_scratch(self, suffix: str) -> int:
        path = f"{self._scratch}.{suffix}"
        self._fds.append(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600))
        self._made.append(path)
        return self._fds[-1]

    def _output(self, stream: str, path: str | None) -> int:
        if path is None:
            return self.logs[stream].fd
        _make_parent(path)
        # Both streams append, so they can share a file under any two names.
        return self._open(path, stream, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)

    def _open(self, path: str, stream: str, flags: int) -> int:
        try:
            # Opening a named pipe must not hang the slot.
            fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
        except OSError as error:
            raise LaunchError(f'Cannot open "{path}" as {stream}: {error.strerror}.') from None
        self._fds.append(fd)
        if os.path.isdir(path):
            raise LaunchError(f'Cannot open "{path}" as {stream}: it is a directory.')
        os.set_blocking(fd, True)
        return fd


def _find_shell(argv: list[str], env: dict[str, str]) -> str:
    return program.find(argv[0], f"{DEFAULT_PATH}:{env['PATH']}")


def _make_parent(path: str) -> None:
    folder = os.path.dirname(path.rstrip("/"))
    try:
        os.makedirs(folder or ".", exist_ok=True)
    except OSError as error:
        raise LaunchError(f'Cannot create the folder "{folder}": {error.strerror}.') from None
