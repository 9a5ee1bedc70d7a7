"""A real sshd on loopback, with keys and an ssh config of its own."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.waiting import alive, until

HOST = "login"
"""The name that the ssh config gives it."""


class Sshd:
    """Lets `user` in with a key. As a context manager, it runs, and then leaves nothing behind.

    `hide` names folders that sessions see as empty, and `wrap` is a command that starts sshd,
    such as `nsenter`. `settings` and `client_settings` are lines that override the usual ones.
    """

    def __init__(self, user=None, hide=(), wrap=(), settings="", client_settings=""):
        self._program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        if self._program is None:
            pytest.skip("needs sshd, from openssh-server")
        ssh = needs.program("ssh")
        if hide or user:
            needs.root("to hide folders from sessions, or to let another account in")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", 0o755, exist_ok=True)
        self._wrap = [*wrap, *(hiding(hide) if hide else ())]
        self.user = user or getpass.getuser()
        self.dir = Path(tempfile.mkdtemp(prefix="rota-sshd-", dir="/tmp"))
        self.dir.chmod(0o755)
        self.key = self.dir / "key"
        for key in (self.dir / "host_key", self.key):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.home = self.dir / "home"
        """Sessions' HOME, so that no real start-up file is read."""
        self.home.mkdir()
        shutil.chown(self.home, self.user)
        self.log = self.dir / "log"
        (self.dir / "sshd_config").write_text(
            f"{settings}\nListenAddress 127.0.0.1:{self.port}\nHostKey {self.dir}/host_key\n"
            f"AuthorizedKeysFile {self.key}.pub\nPidFile none\nUsePAM no\nStrictModes no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n"
            f"SetEnv HOME={self.home}\nLogLevel VERBOSE\n"
        )
        (self.dir / "known_hosts").write_text(f"{HOST} {(self.dir / 'host_key.pub').read_text()}")
        self.config = self.dir / "ssh_config"
        self.config.write_text(
            f"{client_settings}\nHost *\nHostName 127.0.0.1\nPort {self.port}\nUser {self.user}\n"
            f"IdentityFile {self.key}\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"HostKeyAlias {HOST}\nUserKnownHostsFile {self.dir}/known_hosts\n"
            "StrictHostKeyChecking yes\nKexAlgorithms curve25519-sha256\n"
        )
        self.command = [ssh, "-F", str(self.config)]
        self.toml = f'ssh = "{HOST}"\nssh_command = {json.dumps(self.command)}\n'
        """Lines for a provider's table."""
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.dir)

    def start(self):
        before = self._count("Server listening")
        argv = [*self._wrap, self._program, "-D", "-f", self.dir / "sshd_config", "-E", self.log]
        self._process = subprocess.Popen(argv, stdin=subprocess.DEVNULL)
        until(lambda: self._count("Server listening") > before or self._process.poll(), "sshd")
        assert self._process.poll() is None, self.log.read_text()

    def stop(self):
        """End the listener and cut every connection, as a closed laptop does."""
        if self._process:
            self._process.send_signal(signal.SIGSTOP)
            for pid in self.processes():
                with suppress(OSError):
                    if Path(f"/proc/{pid}/comm").read_text().startswith("sshd"):
                        os.kill(pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()
            self._process = None

    def logins(self):
        return self._count("Accepted publickey")

    def processes(self):
        """Every live process below the listener: connections, and what they run."""
        found = [self._process.pid]
        for pid in found:
            with suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        return [pid for pid in found[1:] if alive(pid)]

    def _count(self, words):
        return self.log.read_text().count(words) if self.log.exists() else 0


def hiding(folders):
    """A command prefix, under which these folders are empty."""
    script = (
        'while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done; shift; exec "$@"'
    )
    return ["unshare", "-m", "sh", "-c", script, "sh", *map(str, folders), "--"]
