"""Where a machine's shared server listens, and whether what is there can be believed."""

import os
import stat

SHARED_SOCKET = "/run/rota/rota.sock"


def is_trusted(path: str) -> bool:
    """Whether a socket is there that is root's, or that of an account which root gave the folder.

    A job carries its user's environment, so it must not go to whoever got there first.
    """
    folder = os.path.dirname(path)
    try:
        found, around, above = os.lstat(path), os.stat(folder), os.stat(os.path.dirname(folder))
    except OSError:
        return False
    return (
        stat.S_ISSOCK(found.st_mode)
        and found.st_uid in (0, around.st_uid)
        and above.st_uid == 0
        and not (around.st_mode | above.st_mode) & (stat.S_IWGRP | stat.S_IWOTH)
    )
