"""The server's `config.toml`. Each of its subjects has a reader of its own."""

import os

from rota.formats import nodes
from rota.formats.config import access, fields, peers, providers, retention, sharing
from rota.formats.files import read_text
from rota.formats.toml_nodes import read_toml
from rota.model.config import BROKERS, Config

MAX_CONFIG_MIB = 1

_SERVER: fields.Fields = {
    "hook_timeout": ("hook_timeout_s", nodes.positive_duration),
    "idle_exit": ("idle_exit_s", nodes.duration),
    "output_limit": ("output_limit_mib", nodes.size),
    "bench": ("bench_s", nodes.duration),
    "lost_after": ("lost_after_s", nodes.positive_duration),
}
_SCHEDULING: fields.Fields = {"broker": ("broker", lambda node: nodes.choice(node, BROKERS))}
_HOMES = {
    "server": ("hooks", *_SERVER, *access.SERVER_KEYS),
    "scheduling": (*_SCHEDULING, *sharing.SCHEDULING_KEYS),
    "retention": tuple(retention.KEYS),
    "providers.local": providers.LOCAL_KEYS,
}
_TABLES = ("server", "providers", "scheduling", "retention", *sharing.TABLES, *peers.TABLES)


def read_config(path: str) -> Config:
    """The settings in a file, or the defaults if there is no such file."""
    if not os.path.lexists(path):
        return Config()
    folder = os.path.dirname(os.path.abspath(path))
    tables = nodes.mapping(read_toml(read_text(path, MAX_CONFIG_MIB), path))
    for key, node in tables.items():
        for home, keys in _HOMES.items():
            if key in keys and key not in _TABLES:
                raise node.error(f'"{key}" is outside any table.', f"Put it under [{home}].")
    nodes.check_keys(tables, "the configuration", _TABLES)
    server, scheduling = (_checked(tables, name) for name in ("server", "scheduling"))
    hooks = nodes.items(server["hooks"]) if "hooks" in server else []
    own = providers.read(fields.table(tables.get("providers"), "[providers.NAME]"), folder)
    known, lenders = peers.read(tables, folder, own)
    return Config(
        providers=own | lenders,
        peers=known,
        hooks=[fields.path(node, folder) for node in hooks],
        access=access.read(server, tables, folder),
        sharing=sharing.read(scheduling, tables, folder),
        retention=retention.read(_checked(tables, "retention")),
        **fields.read(server, _SERVER),
        **fields.read(scheduling, _SCHEDULING),
    )


def _checked(tables: fields.Entries, name: str) -> fields.Entries:
    entries = fields.table(tables.get(name), f"[{name}]")
    nodes.check_keys(entries, f"[{name}]", _HOMES[name])
    return entries
