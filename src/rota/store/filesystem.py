"""What a filesystem can be trusted with."""

import os
import re

_NETWORK_TYPES = re.compile(
    r"nfs\d?|cifs|smb\w*|afs|lustre|gpfs|beegfs|ceph|glusterfs|panfs|wekafs|ocfs2|gfs2?|9p|fuse\..*"
)


def on_network(folder: str, mounts: str = "/proc/self/mounts") -> bool:
    """There shared memory and locks cannot be relied on."""
    path = os.path.join(os.path.realpath(folder), "")
    nearest, kind = "", ""
    with open(mounts, errors="surrogateescape") as table:
        for line in table:
            _, point, its_kind, *_ = line.split(" ")
            point = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), point)
            point = os.path.join(point, "")
            # Of two mounts on one point, the later hides the earlier.
            if path.startswith(point) and len(point) >= len(nearest):
                nearest, kind = point, its_kind
    return _NETWORK_TYPES.fullmatch(kind) is not None


def sync(path: str) -> None:
    """Of a file, or of the names in a folder."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
