"""Where a server keeps its state, and where its settings are."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

_MAX_SOCKET_PATH = 107


class Home(NamedTuple):
    """Paths are plain strings: importing pathlib would slow every command."""

    dir: str
    config_file: str

    @classmethod
    def find(cls, env: Mapping[str, str] = os.environ) -> "Home":
        if named := env.get("ROTA_HOME"):
            folder = os.path.abspath(os.path.expanduser(named))
            return cls(folder, os.path.join(folder, "config.toml"))
        state = env.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        config = env.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        return cls(os.path.abspath(f"{state}/rota"), os.path.abspath(f"{config}/rota/config.toml"))

    @property
    def socket(self) -> str:
        """Inside a folder of its own, which is private whatever the mode of the home."""
        return f"{self.dir}/run/server.sock"

    @property
    def stopped(self) -> str:
        """Exists from a `rota server stop` until the next start."""
        return f"{self.dir}/run/stopped"

    @property
    def lock(self) -> str:
        return f"{self.dir}/server.lock"

    @property
    def server_log(self) -> str:
        return f"{self.dir}/server.log"

    @property
    def database(self) -> str:
        return f"{self.dir}/rota.db"

    @property
    def half_restored(self) -> str:
        """Exists while a restore changes the home. It holds the last ids that were given out."""
        return f"{self.dir}/half-restored"

    @property
    def runners(self) -> str:
        return f"{self.dir}/runners"

    @property
    def logs(self) -> str:
        return f"{self.dir}/logs"


@contextmanager
def socket_address(path: str) -> Iterator[str]:
    """An address to bind or connect to, however deep the socket lies."""
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        yield path
        return
    folder = os.open(os.path.dirname(path), os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)
