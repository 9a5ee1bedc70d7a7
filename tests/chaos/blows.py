"""Ways to harm one scratch home. Only processes that it gave rise to are signalled, by id."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

from rota.runner.procs import read
from tests.support.waiting import alive, until

_HALF_A_RECORD = b'{"type":"ended","allocation":1,"member":0,"outcome":"succee'


class Blows:
    def __init__(self, rota, chance):
        self._rota = rota
        self._chance = chance
        self.struck = set()
        """The tokens of the runners and the pids of the slots that were killed."""

    def kill_server(self):
        """It holds the lock from early on, so this may also catch one that is starting."""
        _kill([until(self._server, "a server")])

    def kill_runner(self):
        runner, _ = self._stop_runner()
        _kill([runner])

    def kill_both(self):
        runner, _ = self._stop_runner()
        _kill([*filter(None, [self._server()]), runner])

    def kill_slot(self):
        slot = self._chance.choice(until(self._slots, "a slot"))
        self.struck.add(str(slot))
        _kill([slot])

    def kill_any(self, whom):
        """If there is one: on a full disk, neither may be able to start."""
        if whom == "server":
            _kill(list(filter(None, [self._server()])))
        elif whom == "runner" and self._runner():
            self.kill_runner()

    def tear_journal(self):
        """The runner dies in the middle of a write."""
        runner, spool = self._stop_runner()
        with suppress(OSError), _last_segment(spool).open("ab") as segment:
            segment.write(_HALF_A_RECORD[: self._chance.randrange(1, len(_HALF_A_RECORD))])
        _kill([runner])

    def cut_power(self):
        """Every process dies, clients too, and the end of the journal never reaches the disk."""
        runner, spool = self._stop_runner()
        stopped = {runner}
        while more := set(self._rota.processes()) - stopped:
            _signal(more, signal.SIGSTOP)
            stopped |= more
        with suppress(OSError), _last_segment(spool).open("r+b") as segment:
            size = segment.seek(0, os.SEEK_END)
            segment.truncate(max(0, size - self._chance.randrange(1, 8000)))
            if self._chance.random() < 0.5:  # Some filesystems keep the length, and give zeros.
                segment.truncate(size)
        identity = spool / "identity.json"
        identity.write_text(json.dumps(json.loads(identity.read_text()) | {"boot_id": "earlier"}))
        # While the runner's lock is held, no new server takes the others for gone.
        _kill(stopped - {runner})
        _kill([runner])

    def _stop_runner(self):
        runner, spool = until(self._runner, "a runner")
        self.struck.add(json.loads((spool / "identity.json").read_text())["token"])
        _signal([runner], signal.SIGSTOP)
        until(lambda: _state(runner) in "TZ", "the runner to stop")
        return runner, spool

    def _server(self):
        with suppress(OSError, IndexError, ValueError):
            pid = int((self._rota.home / "server.lock").read_text().split()[1])
            return pid if pid in self._rota.processes() else None

    def _runner(self):
        """Slots are its forks and look the same, but it alone is an orphan that has the lock."""
        ours = self._rota.processes()
        for pid in ours:
            with suppress(OSError):
                if b"rota-runner" in read(f"/proc/{pid}/cmdline") and _parent(pid) not in ours:
                    files = [fd.readlink() for fd in Path(f"/proc/{pid}/fd").iterdir()]
                    if locks := [file for file in files if file.name == "lock"]:
                        return pid, locks[0].parent
        return None

    def _slots(self):
        with suppress(OSError):
            noted = {int(path.name) for path in self._rota.home.glob("runners/*/slots/*")}
            return sorted(noted.intersection(self._rota.processes()))


def _last_segment(spool):
    return max((spool / "journal").iterdir(), default=spool / "journal" / ("0" * 16))


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _parent(pid):
    return int(_stat(pid)[1])


def _state(pid):
    with suppress(OSError):
        return _stat(pid)[0]
    return "Z"


def _signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _kill(pids):
    _signal(pids, signal.SIGKILL)
    until(lambda: not any(map(alive, pids)), "the killed to go")
