"""The work that suffers: one graph, and a crowd of clients with a small job each."""

import json
import signal
from dataclasses import dataclass

TRAIL = "trail"
"""Tasks append to this file, so its lines are in the order in which things happened."""

# The lock is held by all of an attempt's processes, even the one that leaves its session.
_SCRIPT = """\
note() { echo "$1 $ROTA_TASK $ROTA_ATTEMPT ${item:-all} $ROTA_RUNNER $PPID" >> TRAIL; }
note began
if (( ROTA_INDEX % 20 == 1 )); then
    exec 9> "lock.${ROTA_TASK/\\//.}"
    flock --nonblock 9 || note overlapped
    setsid sleep 600 &
    sleep 0.02
fi
note ended
""".replace("TRAIL", TRAIL)

AFTER = {"split": "first", "work": "split", "merge": "work", "last": "merge"}
UNAVAILABLE = 3


def graph(items):
    """A job of four tasks an item, and two more. The last stays until there is a file `go`."""
    steps = {
        "first": {},
        "split": {"each": "item"},
        "work": {"each": ["item", "half"]},
        "merge": {"each": "item"},
        "last": {"run": f"until [ -e go ]; do sleep 0.05; done\n{_SCRIPT}"},
    }
    for name, before in AFTER.items():
        steps[name]["after"] = before
    params = {"item": {"range": f"1-{items}"}, "half": [1, 2]}
    steps = {name: {"run": _SCRIPT, **step} for name, step in steps.items()}
    return json.dumps({"name": "graph", "params": params, "steps": steps})


@dataclass
class Visit:
    """What one client asked for, and what it was told."""

    name: str
    cancels: bool
    job: int | None = None
    """None if the submission was not acknowledged."""
    status: int | None = None
    """That of `rota wait`."""


def attempt(rota, *args):
    """A command's result, or None if it found no server or died along with the machine."""
    done = rota(*args, expect=None, timeout=3600)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode != 2, done.stderr
    return None if done.returncode in (UNAVAILABLE, -signal.SIGKILL) else done


def insist(rota, *args):
    while not (done := attempt(rota, *args)):
        pass
    return done


def submit(rota, visit, *options):
    """Only once, so that two jobs of one name show a fault."""
    options = [*options, "--name", visit.name, "--array", "1-2", "--priority", "1", "--hold"]
    if done := attempt(rota, "submit", *options, "--wrap", _SCRIPT):
        visit.job = int(done.stdout)
    return visit


def see_through(rota, visit):
    if visit.job is not None:
        insist(rota, "cancel" if visit.cancels else "release", visit.job)
        visit.status = insist(rota, "wait", visit.job).returncode
    return visit
