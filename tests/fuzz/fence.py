"""Keeps a process that handles generated input away from all but its own scratch folder.

python -m tests.fuzz.fence FOLDER WORDS...    runs `rota WORDS...` behind it
"""

import errno
import os
import sys
from pathlib import Path

import rota

_CODE = (sys.prefix, sys.base_prefix, *(Path(f).parents[1] for f in (rota.__file__, __file__)))
_SYSTEM = ("/proc/self", "/proc/mounts", "/etc/mime.types", "/usr/share/zoneinfo", os.devnull)
_READS = ("os.listdir", "os.scandir")
_WRITES = ("os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.chmod", "os.truncate", "os.utime")
_OUTWARDS = ("os.exec", "os.posix_spawn", "os.system", "subprocess.Popen")
_OWN_CHILD = ["-P", "-m", "rota.sim.child"]


def raise_fence(folder):
    """For good: an audit hook cannot be taken out. Other paths then seem to be forbidden."""
    writable = (f"{folder}/",)
    readable = (*writable, *(f"{path}/" for path in (*_CODE, *_SYSTEM)))

    def check(path, allowed):
        if isinstance(path, int) or f"{os.path.abspath(os.fsdecode(path or '.'))}/".startswith(
            allowed
        ):
            return
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    def audit(event, args):
        if event == "open":
            check(args[0], writable if args[2] & os.O_ACCMODE else readable)
        elif event in _READS:
            check(args[0], readable)
        elif event in _WRITES:
            check(args[0], writable)
        elif event == "socket.connect":
            check(args[1] if isinstance(args[1], str) else "/", writable)
        elif event in _OUTWARDS and not (event == "subprocess.Popen" and args[1][1:] == _OWN_CHILD):
            raise PermissionError(errno.EPERM, f"{event} is fenced off")

    sys.addaudithook(audit)


if __name__ == "__main__":
    from rota.cli.main import main

    raise_fence(sys.argv.pop(1))
    main()
