"""`easy`: in order of arrival, but a later task may start if it does not delay the first."""

from rota.core.policy.base import Policy, Reserves


class Easy(Policy):
    reserves = Reserves.ONCE


POLICY = Easy
