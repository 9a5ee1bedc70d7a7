"""A small filesystem of a test's own, and filling it."""

import errno
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import needs


@contextmanager
def small_disk(folder, size_mib):
    needs.root("to mount a small filesystem")
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size_mib}m,mode=700", "tmpfs", folder]
    if subprocess.run(mount, check=False).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(path):
    """Grow this file until its disk has not a byte left."""
    with open(path, "ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
