"""How much of its disk a file or a folder takes."""

import os
from collections.abc import Iterator
from contextlib import suppress

_BLOCK = 512


def size_of(path: str) -> int:
    """In bytes. A missing file is empty."""
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def sizes_within(folder: str) -> Iterator[int]:
    """In bytes, of each file and folder below it. Links are not followed."""
    folders = [folder]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with suppress(OSError):  # It has just gone.
                    yield entry.stat(follow_symlinks=False).st_blocks * _BLOCK
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
