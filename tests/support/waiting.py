"""Waiting for conditions, so that no test depends on how fast the machine is."""

import time
from pathlib import Path

_LONGEST_PAUSE_S = 0.25
_THREADS = 17


def until(condition, what="the condition", timeout=60):
    """Poll until `condition` gives something true, and return that.

    The longer a wait has lasted, the less often it looks: looking may take a whole command.
    """
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"gave up waiting for {what}"
        time.sleep(min(0.005 + waited / 4, _LONGEST_PAUSE_S))
    return result


def alive(pid):
    """Whether the process exists and is no zombie. Its last thread may outlast its first."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return fields[0] != "Z" or int(fields[_THREADS]) > 1
    except OSError:
        return False
