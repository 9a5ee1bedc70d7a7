"""Nomad's restarts on a node and reschedules to another, as rota's one kind of retry."""

from rota.formats import nodes
from rota.formats.nomad.stanza import Stanza
from rota.model.draft import Layer, Setting
from rota.model.limits import MAX_NUMBER

_DAY_S = 86400


def keep_up(restart: Stanza, reschedule: Stanza) -> Layer:
    """For a service."""
    for name, policy in (("restart", restart), ("reschedule", reschedule)):
        if policy:
            why = "a service is always restarted, after pauses that double up to 5 minutes"
            policy.source.ignore(f"the {name} policy", policy.origin, why)
    return {"restart": Setting("always", restart.origin)}


def retry(restart: Stanza, reschedule: Stanza) -> Layer:
    """For batch work: as many attempts in all as Nomad would make, with its defaults."""
    restarts, moves = restart.whole("Attempts", 3), reschedule.whole("Attempts", 1)
    mode = restart.get("Mode")
    waits = mode is not None and nodes.choice(mode, ("fail", "delay")) == "delay"
    endless = waits or reschedule.flag("Unlimited")
    attempts = MAX_NUMBER if endless else min((restarts + 1) * (moves + 1) - 1, MAX_NUMBER)
    values: dict[str, object] = {"attempts": attempts, "grow": 1}
    policy = restart if restarts or waits else reschedule
    delay_s = values["delay"] = policy.seconds("Delay", 15 if policy is restart else 5)
    if policy is reschedule and (function := reschedule.get("DelayFunction")) and delay_s:
        values["backoff"] = nodes.choice(function, ("constant", "exponential", "fibonacci"))
        values["max_delay"] = reschedule.seconds("MaxDelay") or None
    window_s = (reschedule if moves else restart).seconds("Interval", _DAY_S)
    if window_s > delay_s and not endless:
        values["window"] = window_s
    if waits:
        restart.source.ignore('the pause of the mode "delay"', restart.origin, "retries go on")
    elif restarts and moves and reschedule:
        why = "every retry waits the restart policy's"
        reschedule.source.ignore("the reschedule policy's delay", reschedule.origin, why)
    if not attempts:
        return {}
    return {f"retries.{key}": Setting(value, policy.origin) for key, value in values.items()}
