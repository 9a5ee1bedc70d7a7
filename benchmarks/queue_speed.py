"""How fast and how light the queue is, through the installed command and with durability on.

A ratio is the median over rounds in which rota and its baseline run back to back.
Exits with 1 if a target is missed. Name benchmarks to run only those.
`peers` needs GNU parallel, `ip` and `unshare`, installs the others, and takes minutes.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from unittest.mock import patch

import harness
from harness import ROTA, SLOTS, Figure, output, rota_json, seconds, server, server_mib
from peers import PEERS

ROUNDS = 7
TASKS, LINKS = 20_000, 500
_CHECKOUT = Path(__file__).resolve().parent.parent
_LOOPBACK_ONLY = (
    *("unshare", "--map-root-user", "--net", "--uts", "sh", "-ec"),
    'hostname localhost; ip link set lo up; cd "$0"; exec "$@"',
)


def xargs_s(tasks: int, slots: int) -> float:
    return seconds("xargs", f"-P{slots}", "-n1", "/bin/true", stdin="x\n" * tasks)


def array_s(tasks: int) -> float:
    return seconds(ROTA, "run", "--array", f"1-{tasks}", "--", "/bin/true")


def chain_s(folder: Path) -> float:
    steps = [f"  s{at}: {{run: [/bin/true], after: s{at - 1}}}" for at in range(1, LINKS)]
    job = folder / "chain.yaml"
    job.write_text("\n".join(["steps:", "  s0: {run: [/bin/true]}", *steps]))
    return seconds(ROTA, "run", job)


def independent() -> Iterator[Figure]:
    with server():
        pids = [rota_json("server", "status")["pid"]]
        before = _cpu_s(pids)
        rounds = [(xargs_s(TASKS, SLOTS), array_s(TASKS)) for _ in range(3)]
        each_s = (_cpu_s(pids) - before) / TASKS / len(rounds)
    ratios = [theirs / ours for theirs, ours in rounds]
    yield Figure(f"{TASKS:,} tasks, relative to xargs -P2", ratios, at_least=0.50)
    yield Figure("  tasks a second", [TASKS / ours for _, ours in rounds])
    yield Figure("  the server's CPU time for each, in ms", [1000 * each_s])


def chain() -> Iterator[Figure]:
    with server() as folder:
        ratios = [xargs_s(LINKS, 1) / chain_s(folder) for _ in range(ROUNDS)]
    yield Figure(f"A chain of {LINKS}, relative to xargs -P1", ratios, at_least=0.25)


def peers() -> Iterator[Figure]:
    """One round each, since a peer takes minutes."""
    tools = _install_peers()

    def peer_s(*arguments: object) -> float:
        with tempfile.TemporaryDirectory() as folder:
            path = f"PATH={tools}:{os.environ['PATH']}"
            script = Path(__file__).resolve().with_name("peers.py")
            said = output(*_LOOPBACK_ONLY, folder, "env", path, "python", script, *arguments)
        return float(said.split()[-1])

    with server() as folder:
        for name in PEERS:
            base, theirs = xargs_s(TASKS, SLOTS), peer_s(name, "independent", TASKS)
            yield Figure(f"{name}, {TASKS:,} tasks, relative to xargs -P2", [base / theirs])
            yield Figure(f"rota over {name} there", [theirs / array_s(TASKS)], at_least=3)
            base, theirs = xargs_s(LINKS, 1), peer_s(name, "chain", LINKS)
            yield Figure(f"{name}, a chain of {LINKS}, relative to xargs -P1", [base / theirs])
            yield Figure(f"rota over {name} there", [theirs / chain_s(folder)])


def _install_peers() -> Path:
    tools = _CHECKOUT / ".tools/peers/bin"
    if not tools.exists():
        output(sys.executable, "-m", "venv", tools.parent)
    output(tools / "pip", "install", "--requirement", _CHECKOUT / "requirements/peers.txt")
    return tools


def status() -> Iterator[Figure]:
    with server():
        ratios = [
            seconds(ROTA, "status", "--json") / seconds(sys.executable, "-c", "pass")
            for _ in range(5 * ROUNDS)
        ]
    yield Figure("rota status --json, in times python -c pass", ratios, at_most=12)


def million() -> Iterator[Figure]:
    times, sizes = [], []
    for _ in range(ROUNDS):
        with server():
            times.append(seconds(ROTA, "submit", "--array", "1-1000000", "--", "/bin/true"))
            sizes.append(server_mib())
    yield Figure("Submit an array of 1,000,000, in seconds", times, at_most=1)
    yield Figure("The server's peak memory then, in MiB", sizes, at_most=150)


def files() -> Iterator[Figure]:
    """Folders count too, and so does what is left in the tasks' folder and in TMPDIR."""
    with (
        tempfile.TemporaryDirectory() as beside,
        patch.dict(os.environ, TMPDIR=beside),
        server() as home,
    ):
        output(ROTA, "run", "-D", beside, "--array", "1-100000", "--", "/bin/true")
        left = sum(1 for folder in (home, Path(beside)) for _ in folder.rglob("*"))
    yield Figure("Files left by 100,000 silent tasks", [left], at_most=999)


def idle() -> Iterator[Figure]:
    """With nothing to do, and with a held million and a task that sleeps on one slot."""
    window_s = 60

    def percent() -> float:
        heads = rota_json("server", "status")["pid"], rota_json("providers")[0]["runner_pid"]
        before = _cpu_s(heads)
        time.sleep(window_s)
        return 100 * (_cpu_s(heads) - before) / window_s

    with server():
        yield Figure("An idle server and runner, in % of a CPU", [percent()], at_most=0.5)
        output(ROTA, "submit", "--", "sleep", "1000")
        output(ROTA, "hold", output(ROTA, "submit", "--array", "1-1000000", "--", "true").strip())
        time.sleep(5)  # A young task is sampled more often.
        yield Figure("The same with a held million and a task asleep", [percent()])


def _cpu_s(pids: Iterable[int]) -> float:
    """Of these processes and all below them, ended ones included."""
    total = 0.0
    for pid in pids:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        total += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += _cpu_s(map(int, children.read_text().split()))
    return total


if __name__ == "__main__":
    sys.exit(harness.run([independent, chain, peers, status, million, files, idle], sys.argv[1:]))
