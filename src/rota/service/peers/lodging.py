"""How a peer's work is kept apart from this machine's: by an account, a sandbox or both."""

import os
import pwd
import shutil
import subprocess
from typing import NamedTuple

from rota.core.job import Job
from rota.model.config import Config
from rota.model.peers import PeerConfig
from rota.model.records import AllocationRecord
from rota.model.sharing import PEER_PREFIX
from rota.runner.program import DEFAULT_PATH
from rota.runner.protocol import Launch

_NOBODY = "nobody"
_PROBE_S = 20


class Lodging(NamedTuple):
    account: str | None
    """None is the server's own."""
    sandbox: bool

    @classmethod
    def of(cls, peer: PeerConfig) -> "Lodging":
        if peer.account is None:
            return cls(_NOBODY if os.geteuid() == 0 else None, sandbox=True)
        return cls(peer.account, bool(_bubblewrap()) if peer.sandbox is None else peer.sandbox)

    def __str__(self) -> str:
        return "in a sandbox" if self.sandbox else "under a guest account"

    def ids(self) -> tuple[int, int]:
        if self.account is None:
            return os.geteuid(), os.getegid()
        user = pwd.getpwnam(self.account)
        return user.pw_uid, user.pw_gid

    def flaw(self) -> str | None:
        """Why it would not hold a guest. It tries the sandbox, and so may take a moment."""
        try:
            uid, gid = self.ids()
        except (KeyError, ValueError):
            return f'its guest account "{self.account}" does not exist'
        if uid == 0 or (uid == os.geteuid() and not self.sandbox):
            return "its guest account must be neither root nor the server's own"
        if os.geteuid() not in (0, uid):
            return "its server is not root, and so cannot use a guest account"
        if not self.sandbox:
            return None
        if (bwrap := _bubblewrap()) is None:
            if self.account in (None, _NOBODY):
                return "it has neither bubblewrap nor a guest account"
            return "it is set to use a sandbox, but has no bubblewrap"
        return _try(bwrap, (uid, gid) if uid != os.geteuid() else None)


def _bubblewrap() -> str | None:
    return shutil.which("bwrap", path=f"{os.environ.get('PATH', '/usr/bin')}:{DEFAULT_PATH}")


def _try(bwrap: str, ids: tuple[int, int] | None) -> str | None:
    mounts = ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    try:
        done = subprocess.run(
            [bwrap, "--unshare-all", "--unshare-user", *mounts, "/bin/sh", "-c", ":"],
            user=ids and ids[0],
            group=ids and ids[1],
            extra_groups=[] if ids else None,
            env={},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_S,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"its bubblewrap does not run ({error})"
    said = " ".join(done.stderr.decode(errors="replace").split())[:300]
    return f"its bubblewrap does not work ({said})" if done.returncode else None


def is_guest(job: Job) -> bool:
    return job.record.owner.startswith(PEER_PREFIX)


def quarters_of(job: Job) -> str:
    """The folder that a guest job may write to. Neither its peer nor a hook can set this."""
    return job.spec.environments[0]["HOME"]


def has_had_its_turn(job: Job, allocation: AllocationRecord) -> bool:
    """A guest's own lab decides whether it runs again, and may still be fetching what it left."""
    again = any(member.attempt > 1 for member in allocation.members)
    return again and is_guest(job) and os.path.isdir(quarters_of(job))


def temp_beside(quarters: str) -> str:
    return f"{os.path.dirname(quarters)}/tmp"


def confine(launch: Launch, job: Job, config: Config, home: str) -> None:
    """A peer that has left the config gets the strictest terms, until its work has been ended."""
    peer = config.peers.get(job.record.owner.removeprefix(PEER_PREFIX), PeerConfig())
    lodging, folder = Lodging.of(peer), quarters_of(job)
    launch.pop("fingerprint", None)
    launch["guest"] = True
    launch["grace_s"] = min(launch["grace_s"], peer.grace_s)
    if lodging.account:
        launch["account"] = lodging.account
    if lodging.sandbox:
        launch["sandbox"] = {"folder": folder, "network": peer.network, "hidden": [home]}
        if not folder.startswith("/tmp/"):
            launch["sandbox"]["temp"] = temp_beside(folder)
    else:
        launch["env"] = {**launch["env"], "TMPDIR": temp_beside(folder)}
