"""The value of `ports`: `http`, `[http, db=5432]` or `{http: dynamic, db: 5432}`."""

from rota.formats import nodes
from rota.formats.nodes import Node
from rota.model.errors import InputError
from rota.model.value_checks import check_ports


def read_ports(node: Node) -> tuple[tuple[str, int], ...]:
    ports: list[tuple[str, int]] = []
    for item in nodes.names(node):
        if isinstance(item.value, dict):
            ports += [(label, _number(entry)) for label, entry in item.value.items()]
        else:
            label, _, number = nodes.word(item).partition("=")
            ports.append((label.strip(), _number(Node(number, item.origin))))
    try:
        check_ports(ports)
    except InputError as error:
        raise error.at(node.origin) from None
    return tuple(sorted(ports))


def _number(node: Node) -> int:
    if node.null or nodes.text(node).strip().lower() in ("dynamic", "auto"):
        return 0
    return nodes.whole(node, most=65535)
