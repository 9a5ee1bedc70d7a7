"""Real Unix accounts, a rota that they can run, and a shared server for them. All need root.

Accounts are made on first use, belong to this process alone, and go when it ends.
"""

import atexit
import os
import pwd
import shutil
import stat
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

import rota
from tests.support import needs
from tests.support.rota import DEFAULT_CONFIG, Rota
from tests.support.waiting import until

_SYSTEM_PYTHON = "/usr/bin/python3"


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: Path

    @property
    def options(self):
        """For `subprocess`, to run as this account."""
        groups = os.getgrouplist(self.name, self.gid)
        return {"user": self.uid, "group": self.gid, "extra_groups": groups}

    def sh(self, script):
        options = {"capture_output": True, "text": True, "cwd": self.home, **self.options}
        return subprocess.run(
            ["sh", "-c", script], check=False, env={"PATH": os.defpath}, **options
        )

    def folder(self):
        """A new folder that only this account can enter."""
        path = Path(tempfile.mkdtemp(dir=self.home))
        os.chown(path, self.uid, self.gid)
        return path


@cache
def _top():
    needs.root("to make Unix accounts")
    top = Path(tempfile.mkdtemp(prefix="rota-accounts-", dir="/tmp"))
    top.chmod(0o755)
    atexit.register(shutil.rmtree, top, ignore_errors=True)
    return top


def public_folder():
    """A new folder of root's that every account can enter, as pytest's own cannot be."""
    path = Path(tempfile.mkdtemp(dir=_top()))
    path.chmod(0o755)
    return path


def _administer(*argv):
    """Other test processes may hold the lock on the system's tables."""
    until(lambda: subprocess.run(argv, capture_output=True, check=False).returncode == 0, argv, 30)


@cache
def group(label):
    """The name of a Unix group."""
    needs.root("to make Unix groups")
    name = f"rota-{label}-{os.getpid()}"
    _administer("groupadd", "--force", name)
    atexit.register(_administer, "groupdel", "--force", name)
    return name


@cache
def account(label):
    """An account with a private home, and no password. `ana` is in the Unix group `vision`."""
    name, home = f"rota-{label}-{os.getpid()}", _top() / label
    groups = ["--groups", group("vision")] if label == "ana" else []
    settings = ["--home-dir", home, "--shell", "/bin/sh", "--password", "*", *groups]
    _administer("useradd", "--no-log-init", "--no-create-home", "--user-group", *settings, name)
    atexit.register(_administer, "userdel", "--force", name)
    entry = pwd.getpwnam(name)
    home.mkdir(0o700)
    os.chown(home, entry.pw_uid, entry.pw_gid)
    return Account(name, entry.pw_uid, entry.pw_gid, home)


@cache
def public_bin():
    """A folder with a `python` and a `rota` that every account can run."""
    python, prefix = os.path.realpath(sys.executable), _top() / "venv"
    if not _is_public(python):
        python = needs.program(_SYSTEM_PYTHON)
    same = f"import sys; sys.exit(sys.version_info[:2] != {sys.version_info[:2]})"
    if subprocess.run([python, "-S", "-c", same], check=False).returncode:
        pytest.skip("needs a Python of this version that other accounts can run")
    make = [python, "-m", "venv", "--without-pip", prefix]
    subprocess.run(make, check=True, umask=0o022)
    sources = dict.fromkeys([Path(rota.__file__).parents[1], Path(sysconfig.get_path("purelib"))])
    [site] = prefix.glob("lib/python*/site-packages")
    paths, script = site / "rota.pth", prefix / "bin/rota"
    paths.write_text("".join(f"{_public_copy(source)}\n" for source in sources))
    paths.chmod(0o644)
    script.write_text(f"#!{prefix}/bin/python\nfrom rota.cli.main import main\nmain()\n")
    script.chmod(0o755)
    return prefix / "bin"


def _is_public(path):
    path = Path(path).resolve()
    return all(one.stat().st_mode & stat.S_IXOTH for one in (path, *path.parents))


def _public_copy(folder):
    if _is_public(folder):
        return folder
    # Most of a developer's packages, by size, are these.
    unused = shutil.ignore_patterns("playwright", "pulp", "*mypy*", "htcondor.libs", "pip")
    copy = shutil.copytree(folder, public_folder() / "copy", ignore=unused)
    subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
    return copy


class RotaAs(Rota):
    """Like `Rota`, but as an account. With a `server` it is a client, and has no home."""

    def __init__(self, who, server=None, home=None):
        super().__init__(home or who.folder(), who.folder())
        self.account, self.name = who, who.name
        for path in (self.home, self.home / "config.toml"):
            os.chown(path, who.uid, who.gid)
        self._options = {"executable": public_bin() / "rota", **who.options}
        self.env = {k: v for k, v in self.env.items() if not k.startswith(("XDG_", "PYTHON"))}
        self.env |= {"HOME": str(who.home), "USER": who.name, "LOGNAME": who.name}
        self.env["PATH"] = f"{public_bin()}:/usr/local/bin:/usr/bin:/bin"
        if server:
            self.env["ROTA_SERVER"] = str(server)

    def __call__(self, *args, **options):
        return super().__call__(*args, **self._options, **options)

    def popen(self, *args, **options):
        return super().popen(*args, **self._options, **options)

    def write(self, name, text):
        path = super().write(name, text)
        for made in (path, *path.parents[: len(Path(name).parts) - 1]):
            os.chown(made, self.account.uid, self.account.gid)
        return path


class Lab:
    """A running shared server. `lab.admin` drives its home, and `lab.user("ana")` is a client.

    `settings` go under [server], and `tables` after it. The server is root's, or else `owner`'s.
    """

    def __init__(self, settings="", tables=DEFAULT_CONFIG, owner=None):
        top = public_folder()
        self.socket = top / "run/rota.sock"
        self._users = {}
        if owner:
            os.chown(top, owner.uid, owner.gid)
        self.admin = RotaAs(owner) if owner else Rota(top / "home", top / "work")
        self.admin.home.chmod(0o700)
        self.configure(settings, tables)
        self.start_up = self.admin("server", "start").stderr

    def configure(self, settings="", tables=DEFAULT_CONFIG):
        shared = f'[server]\nshared = true\nsocket = "{self.socket}"\n'
        self.admin.configure(f"{shared}{settings}\n{tables}")

    def user(self, label):
        if label not in self._users:
            self._users[label] = RotaAs(account(label), self.socket)
        return self._users[label]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.admin.close()
        finally:
            for user in self._users.values():
                user.close()
