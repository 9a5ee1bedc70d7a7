"""Running a stranger's command under bubblewrap.

Whatever the launch names is opened inside the sandbox, and its variables are set only there. So
neither a link that the guest has made nor an `LD_PRELOAD` can reach out.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator, Mapping

from . import program
from .program import DEFAULT_PATH, LaunchError
from .protocol import Launch

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_SETTINGS = ("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release")
_FOR_NETWORK = ("hosts", "resolv.conf", "nsswitch.conf", "ssl/certs", "pki/tls/certs", "services")
_PRIVATE = ("/usr/local/etc", "/usr/local/var", "/usr/etc", "/usr/home")
_UNSUPPORTED = (
    "container",
    "conda",
    "venv",
    "modules",
    "fingerprint",
    "apart",
    "terminal",
    "stage",
)
_OPTIONS_FD = 4

# Arguments: the directory, stdin, stdout, stderr, folders to make, `--`, the command.
# Descriptor 3 is told once only the command is left to fail.
_SCRIPT = """\
cd -- "$1" || exit
_in=$2 _out=$3 _err=$4
shift 4
while [ "$1" != -- ]; do PATH=/usr/bin:/bin mkdir -p -- "$1" || exit; shift; done
shift
[ -z "$_in" ] || exec <"$_in"
[ -z "$_out" ] || : >"$_out"
[ -z "$_err" ] || : >"$_err"
[ -z "$_out" ] || exec >>"$_out"
[ -z "$_err" ] || exec 2>>"$_err"
echo ready >&3
exec "$@" 3>&-"""


def check(launch: Launch) -> None:
    """Refuse what a slot would have to do outside the sandbox."""
    for key in _UNSUPPORTED if "sandbox" in launch else ():
        if launch.get(key):
            raise LaunchError(f'A task in a sandbox cannot have "{key}".')


class Sandbox:
    def __init__(self, launch: Launch, hidden: Iterable[str], paths: Mapping[str, str]) -> None:
        self._launch = launch
        self._rules = launch["sandbox"]
        self._hidden = [*_PRIVATE, *hidden, *self._rules["hidden"]]
        self._report = os.memfd_create("report")
        self._paths = paths
        self.variables = dict(paths)
        """The same paths, as the task sees them."""
        if "temp" in self._rules:
            scratch = f"/tmp/{os.path.basename(paths['ROTA_SCRATCH'])}"
            inside = {"ROTA_SCRATCH": scratch, "ROTA_INPUTS": "/run/inputs"}
            self.variables = {name: inside[name] for name in paths}

    def spawn(self, argv: list[str], env: Mapping[str, str], out: int, err: int) -> int:
        try:
            bwrap = program.find("bwrap", f"{os.environ.get('PATH', '/usr/bin')}:{DEFAULT_PATH}")
        except LaunchError:
            raise LaunchError("Cannot start its sandbox: bubblewrap is not installed.") from None
        launch = self._launch
        streams = [launch.get("stdin", ""), launch.get("stdout", ""), launch.get("stderr", "")]
        written = filter(None, (*streams[1:], *launch.get("outputs", ())))
        folders = sorted({os.path.dirname(path.rstrip("/")) or "." for path in written})
        folders.append(env["ROTA_SCRATCH"])
        inside = ["/bin/sh", "-c", _SCRIPT, "rota", launch["dir"], *streams, *folders, "--", *argv]
        options = [*self._mounts(env), *_variables({**env, "HOME": self._rules["folder"]})]
        if any("\0" in word for word in options):
            raise LaunchError("Cannot start the command: a variable holds a NUL character.")
        # Unlike a command line, a file is not there for all to read.
        with open(os.memfd_create("options"), "w+b") as file:
            file.writelines(os.fsencode(word) + b"\0" for word in options)
            file.seek(0)
            command = ["bwrap", "--args", str(_OPTIONS_FD), "--", *inside]
            fds = [0, out, err, self._report, file.fileno()]
            return program.spawn(bwrap, command, {}, fds)

    def failure(self, stderr: int) -> str | None:
        """Why the command never ran, if it did not."""
        if os.fstat(self._report).st_size:
            return None
        said = ""
        if os.path.isfile(path := f"/proc/self/fd/{stderr}"):
            with open(path, errors="replace") as file:
                said = " ".join(file.read(500).split()).rstrip(".")
        return f"Cannot start its sandbox: {said or 'no reason was given'}."

    def close(self) -> None:
        os.close(self._report)

    def _mounts(self, env: Mapping[str, str]) -> Iterator[str]:
        network = self._rules["network"]
        yield from ("--unshare-all", "--unshare-user", "--new-session", "--hostname", "guest")
        yield from ["--share-net"] * network
        for path in _SYSTEM:
            if os.path.islink(path):
                yield from ("--symlink", os.readlink(path), path)
            else:
                yield from ("--ro-bind-try", path, path)
        for name in _SETTINGS + _FOR_NETWORK * network:
            yield from ("--ro-bind-try", f"/etc/{name}", f"/etc/{name}")
        for path in sorted(set(map(os.path.realpath, self._hidden))):
            if os.path.isdir(path) and path.startswith(tuple(f"{top}/" for top in _SYSTEM)):
                yield from ("--tmpfs", path)
        yield from ("--proc", "/proc", "--dev", "/dev")
        for path in glob.glob("/dev/nvidia*") if env["CUDA_VISIBLE_DEVICES"] else ():
            yield from ("--dev-bind", path, path)
        if "temp" in self._rules:
            yield from ("--bind", self._rules["temp"], "/tmp")
        else:
            yield from ("--tmpfs", "/tmp", "--bind", env["ROTA_SCRATCH"], env["ROTA_SCRATCH"])
        yield from ("--bind", self._rules["folder"], self._rules["folder"])
        if "inputs" in self._launch:
            yield from ("--ro-bind", self._paths["ROTA_INPUTS"], env["ROTA_INPUTS"])
        yield from ("--chdir", "/")


def _variables(env: Mapping[str, str]) -> Iterator[str]:
    for name, value in env.items():
        yield from ("--setenv", name, value)


def holds(launch: Launch, path: str) -> bool:
    """Whether a path exists within a sandbox's own folder, wherever its links lead."""
    folder = os.path.realpath(launch["sandbox"]["folder"])
    return f"{os.path.realpath(path)}/".startswith(f"{folder}/") and os.path.exists(path)
