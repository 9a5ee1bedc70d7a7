"""The built-in policies. Each name in `POLICIES` is a module beside this, which has a `POLICY`."""

from collections.abc import Callable
from importlib import import_module

from rota.core.policy.base import Policy
from rota.core.state import State

MakePolicy = Callable[[State], Policy]


def built_in(name: str) -> MakePolicy:
    policy: MakePolicy = import_module(f"{__package__}.{name}").POLICY
    return policy
