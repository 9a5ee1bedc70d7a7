"""Each consumer's share: as it is now, and sampled over time for a chart."""

import asyncio
from collections import Counter
from functools import partial

from rota.core.consumers import UNTRUSTED, Consumer
from rota.core.limits import unstarted
from rota.core.shares import deserved_shares
from rota.core.state import State
from rota.model.commit import Commit
from rota.model.sharing import GROUP_PREFIX, PEER_PREFIX, ShareSample, ShareView
from rota.service.service import Service

_SAMPLE_GAP_S = 10
"""For each consumer in a sample, so that the series has the same size however many there are."""


def share_views(state: State, now: float) -> list[ShareView]:
    """All that the config names or that have had work. A group comes just before its users."""
    accounts, config = state.accounts, state.config
    for name in (
        *config.sharing.users,
        *(GROUP_PREFIX + name for name in config.sharing.groups),
        *(PEER_PREFIX + name for name in config.peers),
    ):
        accounts.of(name)
    queued: Counter[Consumer | None] = Counter()
    for job in state.jobs.values():
        owner = accounts.of(job.record.owner)
        queued.update(dict.fromkeys((owner, owner.group), unstarted(job)))
    deserved = deserved_shares(state)
    return [
        _view(one, deserved.get(one, 0), queued[one], now)
        for one in sorted(accounts.consumers.values(), key=_place)
    ]


def _place(one: Consumer) -> tuple[float, str, bool, str]:
    return one.standing, (one.group or one).record.name, one.group is not None, one.name


def _view(one: Consumer, deserved: float, queued: int, now: float) -> ShareView:
    peer = one.kind == "peer"
    return ShareView(
        name=one.name,
        kind=one.kind,
        group=one.group.name if one.group else None,
        weight=one.weight,
        deserved=round(deserved, 6),
        used=round(one.share, 6),
        past_use=round(one.history(now)[1], 9),
        balance_s=round(one.balance_s(now), 3) if peer else None,
        trust=int(one.standing) if peer and one.standing != UNTRUSTED else None,
        cpus=one.held.cpus,
        mem_mib=one.held.mem_mib,
        gpus=round(one.held.gpus, 3),
        running=one.held.running,
        queued=queued,
        limits=one.limits,
    )


async def sample_shares(service: Service) -> None:
    """Until cancelled. A consumer that has gone quiet gets one last sample, of nothing."""
    before: dict[Consumer, float] = {}
    while True:
        await asyncio.sleep(_SAMPLE_GAP_S * max(1, len(before)))
        now, deserved = service.clock(), deserved_shares(service.state)
        shares = {one.record.name: (0.0, 0.0) for one in before}
        shares |= {one.record.name: (share, one.share) for one, share in deserved.items()}
        if shares:
            samples = [ShareSample(now, name, *pair) for name, pair in shares.items()]
            service.post([], partial(_add, samples))
        before = deserved


def _add(samples: list[ShareSample], commit: Commit) -> None:
    commit.share_samples += samples
