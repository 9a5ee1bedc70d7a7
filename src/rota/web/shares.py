"""What each consumer deserves against what it uses, now and over time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

from rota.model.sharing import GROUP_PREFIX, PEER_PREFIX, ShareSample, ShareView
from rota.model.units import parse_duration
from rota.service.shares import share_views
from rota.web.capacity import colours
from rota.web.visit import Page, Visit

_POINTS = 120
_CONSUMERS = 24
_PREFIXES = {"group": GROUP_PREFIX, "peer": PEER_PREFIX}


class Period(StrEnum):
    HOUR = "1h"
    DAY = "1d"
    WEEK = "7d"


class Chart(NamedTuple):
    """Paths in a square of 100, from its bottom left."""

    consumer: ShareView
    key: str
    deserved: str
    used: str


def shares(visit: Visit) -> Page:
    service, now = visit.desk.service, visit.now
    period = visit.choice("period", Period) or Period.HOUR
    span_s = parse_duration(period)
    series: dict[str, list[ShareSample]] = defaultdict(list)
    for sample in service.store.mean_share_samples(now - span_s, span_s / _POINTS):
        series[sample.consumer].append(sample)
    start = min([now - 60, *(samples[0].time for samples in series.values())])
    views = share_views(service.state, now)
    page, charts = visit.slice(len(views), _CONSUMERS), []
    for view in views[page.start : page.stop]:
        key = _PREFIXES.get(view.kind, "") + view.name.removeprefix(_PREFIXES.get(view.kind, ""))
        points = [*series[key], ShareSample(now, key, view.deserved, view.used)]
        paths = (_path(points, attrgetter(field), start) for field in ("deserved", "used"))
        charts.append(Chart(view, key, *paths))
    return Page(
        "shares",
        {
            "charts": charts,
            "peers": [view for view in views if view.kind == "peer"],
            "page": page,
            "span_s": now - start,
            "period": period,
            "periods": list(Period),
            "policy": service.config.sharing.policy.rpartition("/")[2],
            "colours": colours(visit),
        },
    )


def _path(
    points: Sequence[ShareSample], value: Callable[[ShareSample], float], start: float
) -> str:
    """Each sample holds until the next."""
    scale = 100 / (points[-1].time - start)
    steps = (f"H{(p.time - start) * scale:.1f}V{100 - 100 * min(value(p), 1):.1f}" for p in points)
    return f"M0 100{''.join(steps)}"
