"""Utilisation, queue length and power over time, and how long tasks waited."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain
from math import ceil

from rota.model.schedule import Schedule
from rota.sim.energy import Spell, power
from rota.sim.page.svg import COLOURS, Frame, legend, round_step, text
from rota.sim.statistics import waited_s

Named = Sequence[tuple[str, Schedule]]

_FRAME = Frame(left=54, width=450, height=170)
_BINS = 150
_WAITS_S = {"<1s": 1, "<10s": 10, "<1m": 60, "<10m": 600, "<1h": 3600, "<6h": 21600, "<1d": 86400}
_LONGER = "more"


def all_of(runs: Named) -> Iterator[str]:
    yield _over_time(runs, "Utilisation", "of all CPUs", _utilisation, "{:g}%".format)
    yield _over_time(runs, "Queue length", "tasks ready to run", _queued, "{:,g}".format)
    yield _waits(runs)
    if any(log.watts for _, schedule in runs for log in schedule.machines):
        yield _over_time(runs, "Power", "", _power, _watts)
    else:
        yield (
            '<figure class="card"><figcaption>Power</figcaption><p class="note">Unknown. Give a '
            "provider <code>watts = {idle = 10, busy = 50}</code> in the config.</p></figure>"
        )


def _utilisation(schedule: Schedule) -> Iterator[Spell]:
    each = 100 / max(sum(log.cpus for log in schedule.machines), 1)
    return ((one.started, one.finished, one.request.cpus * each) for one in schedule.attempts)


def _queued(schedule: Schedule) -> Iterator[Spell]:
    return ((one.ready, one.started, 1) for one in schedule.attempts)


def _power(schedule: Schedule) -> Iterator[Spell]:
    start, end = schedule.start, schedule.end
    spells = chain.from_iterable(power(log, start, end) for log in schedule.machines)
    return ((a, min(b, end), watts) for a, b, watts in spells)


def _watts(watts: float) -> str:
    return f"{watts / 1000:,g} kW" if watts >= 1000 else f"{watts:g} W"


def binned(spells: Iterable[Spell], start: float, length_s: float, bins: int) -> list[float]:
    """The mean, in each of so many equal parts of the time, of all spells together."""
    steps, per_s = [0.0] * (bins + 2), bins / length_s
    for began, ended, amount in spells:
        first, last = max((began - start) * per_s, 0), min((ended - start) * per_s, bins)
        if first < last:
            # A change in the middle of a bin counts in part there, and in full from the next.
            for at, change in ((first, amount), (last, -amount)):
                whole = int(at)
                steps[whole] += change * (1 - (at - whole))
                steps[whole + 1] += change * (at - whole)
    return [max(round(value, 9), 0) for value in accumulate(steps[:bins])]


def _over_time(
    runs: Named,
    title: str,
    hint: str,
    spells: Callable[[Schedule], Iterable[Spell]],
    show: Callable[[float], str],
) -> str:
    start = runs[0][1].start
    length_s = max(max(schedule.end for _, schedule in runs) - start, 0.01)
    series = [binned(spells(schedule), start, length_s, _BINS) for _, schedule in runs]
    most, frame = _ceiling(max(map(max, series))), _FRAME
    marks = [*frame.value_axis(most, show), *frame.time_axis(length_s, 6)]
    for at, values in enumerate(series):
        heights = [f"{frame.bottom - frame.height * value / most:.1f}" for value in values]
        steps = "".join(f"V{y}h{frame.width / _BINS:g}" for y in heights)
        line = f"M{frame.left:g} {heights[0]}{steps}"
        if not runs[1:]:
            marks.append(f'<path class="area c0" d="{line}V{frame.bottom:g}H{frame.left:g}Z"/>')
        marks.append(f'<path class="line c{at % COLOURS}" d="{line}"/>')
    return frame.figure(title, hint, marks, _key(runs))


def _waits(runs: Named) -> str:
    bounds, names, frame = list(_WAITS_S.values()), [*_WAITS_S, _LONGER], _FRAME
    counts = [
        Counter(bisect_right(bounds, waited_s(one)) for one in schedule.attempts if one.final)
        for _, schedule in runs
    ]
    most = _ceiling(max(max(count.values(), default=0) for count in counts))
    marks = list(frame.value_axis(max(most, 4), "{:,.0f}".format))
    room = frame.width / len(names)
    bar = 0.76 * room / len(runs)
    for bucket, name in enumerate(names):
        marks.append(frame.below(frame.left + (bucket + 0.5) * room, name))
        for at, count in enumerate(counts):
            if count[bucket]:
                x = frame.left + (bucket + 0.12) * room + at * bar
                height = max(frame.height * count[bucket] / max(most, 4), 1)
                marks.append(
                    f'<rect class="c{at % COLOURS}" x="{x:.1f}" y="{frame.bottom - height:.1f}" '
                    f'width="{bar * 0.92:.1f}" height="{height:.1f}" rx="1.5">'
                    f"<title>{text(runs[at][0])} {count[bucket]:,}</title></rect>"
                )
    return frame.figure("Waits", "tasks, by how long they waited", marks, _key(runs))


def _ceiling(most: float) -> float:
    if most < 0.01:
        return 1
    step = round_step(most / 4)
    return step * ceil(most / step - 1e-6)


def _key(runs: Named) -> str:
    return (
        legend((f"c{at % COLOURS}", name) for at, (name, _) in enumerate(runs)) if runs[1:] else ""
    )
