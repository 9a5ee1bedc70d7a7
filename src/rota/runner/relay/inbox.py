"""The server's orders, made fit for this node's runner. No allocation is ever passed on twice."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..protocol import Assign, Order
from .node import Node

_NOTHING_CAPTURED = "node"


class Seen:
    """A set of allocations that takes about a bit for each."""

    def __init__(self) -> None:
        self._pages: dict[int, int] = {}

    def add(self, number: int) -> bool:
        """Whether it is new."""
        page, bit = divmod(number, 1024)
        before = self._pages.get(page, 0)
        self._pages[page] = before | 1 << bit
        return self._pages[page] != before


class Inbox:
    def __init__(self, node: Node, direct: bool) -> None:
        self.refusing = False
        """Whether new allocations are to be released unrun."""
        self._node = node
        self._direct = direct
        self._seen = Seen()
        self._environments: set[str] = set()

    def begin(self) -> Iterator[Order]:
        """A server that starts afresh will send again the environments that it needs."""
        while self._environments:
            yield {"type": "environment", "id": self._environments.pop(), "variables": None}
        variables = self._node.environment({})
        yield {"type": "environment", "id": _NOTHING_CAPTURED, "variables": variables}

    def adapt(self, order: Any) -> Iterator[Order]:
        kind = order["type"]
        if kind == "assign":
            if self._seen.add(number := order["allocation"]):
                yield (
                    {"type": "recall", "allocation": number} if self.refusing else self._fit(order)
                )
        elif kind == "environment":
            if order["variables"] is None:
                self._environments.discard(order["id"])
            else:
                self._environments.add(order["id"])
                order["variables"] = self._node.environment(order["variables"])
            yield order
        elif "allocation" in order:
            self._seen.add(order["allocation"])
            yield order

    def _fit(self, order: Assign) -> Assign:
        for launch in order["members"]:
            launch.setdefault("environment", _NOTHING_CAPTURED)
        if self._direct:
            most = max(launch.get("gpus", 0) for launch in order["members"])
            order["gpus"] = self._node.gpus_for(max(most, len(order.get("gpus", ()))))
            for launch in order["members"] if not most else ():
                launch["gpus"] = len(order["gpus"])
        return order
