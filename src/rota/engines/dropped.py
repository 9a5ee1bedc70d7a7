"""The program that a root server starts to work as another account.

`dropped ACCOUNT SECONDS` serves errands, and `dropped ACCOUNT -- COMMAND...` becomes a command.
All is imported before the drop, since the account may be unable to read root's Python.
"""

import os
import pwd
import sys

from rota.runner import errands, handover  # noqa: F401  Importing an errand makes it known.

_KEPT = ("PATH", "LANG", "LC_ALL", "TZ", "SLURM_CONF", "CONDOR_CONFIG")
"""The rest of root's environment may hold secrets."""


def command(account: str | None, *arguments: str) -> list[str]:
    """With no account, it keeps the server's."""
    root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    start = f"import sys; sys.path.append({root!r}); from {__name__} import main; main()"
    return [sys.executable, "-I", "-S", "-c", start, account or "", *arguments]


def main() -> None:
    account, first, *rest = sys.argv[1:]
    try:
        if account:
            _become(pwd.getpwnam(account))
        if first == "--":
            os.execvp(rest[0], rest)
    except KeyError:
        sys.exit(f'There is no account named "{account}".')
    except OSError as error:
        sys.exit(f"Cannot run {rest[0] if rest else 'anything'} as {account}: {error.strerror}.")
    errands.serve(sys.stdin.buffer, sys.stdout.buffer, float(first))


def _become(user: pwd.struct_passwd) -> None:
    os.chdir("/")
    os.initgroups(user.pw_name, user.pw_gid)
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    folders = kept.get("PATH", os.defpath).split(":")
    kept["PATH"] = ":".join(folder for folder in folders if os.access(folder, os.X_OK))
    os.environ.clear()
    os.environ.update(
        kept, HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name, SHELL=user.pw_shell
    )
