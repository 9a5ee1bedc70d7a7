"""`fcfs`: in order of arrival, and nothing passes the first task that does not fit."""

from rota.core.policy.base import Policy, Reserves


class FirstComeFirstServed(Policy):
    reserves = Reserves.EVERYTHING


POLICY = FirstComeFirstServed
