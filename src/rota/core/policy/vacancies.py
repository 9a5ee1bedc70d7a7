"""Which machines may have room for a request, without asking those that had none last time."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from rota.core.front import Front
from rota.core.machine import Machine
from rota.core.policy.matching import Matches
from rota.core.queue import Need
from rota.model.job import Request

Vacancy = tuple[Machine, tuple[str, ...]]
"""With the GPUs that a request would get there."""


class Vacancies:
    def __init__(self) -> None:
        self.open: dict[Machine, int] = {}
        """Those with a free CPU, each with the number of its last change, latest last."""
        self._changes = 0

    def survey(self, machines: Iterable[Machine]) -> None:
        self.open.clear()
        for machine in machines:
            self.note(machine)

    def note(self, machine: Machine) -> None:
        self.open.pop(machine, None)
        if machine.room.free_cpus > 0 and not isinstance(machine, Front):
            self.open[machine] = self._changes = self._changes + 1

    def rooms(self, need: Need, request: Request, matches: Matches) -> Iterable[Vacancy]:
        """The machines where it fits now, best first."""
        if len(matches.ranks) != 1:
            return self._among_many(need, request, matches)
        [machine] = matches.ranks
        if request.cpus > machine.room.free_cpus:
            return ()
        gpus = machine.room.fit(request, machine.foreign_gpus)
        return ((machine, gpus),) if isinstance(gpus, tuple) else ()

    def _among_many(self, need: Need, request: Request, matches: Matches) -> Iterator[Vacancy]:
        self._catch_up(need, matches)
        at = 0
        while at < len(need.untried):
            machine = need.untried[at][1]
            gpus = machine.room.fit(request, machine.foreign_gpus)
            if isinstance(gpus, tuple):
                yield machine, gpus
            elif not machine.foreign_gpus:  # Those come free without any allocation ending.
                del need.untried[at]
                continue
            at += 1

    def _catch_up(self, need: Need, matches: Matches) -> None:
        if need.matches is not matches:
            need.matches, need.seen, need.untried = matches, 0, []
            need.places = {machine: at for at, machine in enumerate(matches.ranks)}
        for machine, change in reversed(self.open.items()):
            if change <= need.seen:
                break
            if (place := need.places.get(machine)) is not None:
                at = bisect_left(need.untried, (place,))
                if at == len(need.untried) or need.untried[at][0] != place:
                    need.untried.insert(at, (place, machine))
        need.seen = self._changes
