"""The submitter's umask, which goes with a job."""

import os


def own_umask() -> int:
    """It can be read only by setting it. For that instant, other threads get a strict one."""
    mask = os.umask(0o077)
    os.umask(mask)
    return mask
