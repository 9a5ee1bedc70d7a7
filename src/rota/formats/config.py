"""The server's `config.toml`."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from rota.formats import nodes
from rota.formats.files import read_text
from rota.formats.nodes import Node
from rota.formats.toml_nodes import read_toml
from rota.model.config import Config, Gpu, ProviderConfig

MAX_CONFIG_MIB = 1

_Fields = Mapping[str, tuple[str, Callable[[Node], object]]]
"""For each key, the field that it sets and its reader."""

_PLANNED_TABLES = ("scheduling", "users", "groups", "peers")
_PLANNED_SERVER = ("shared", "socket", "listen", "lost_after")
_PLANNED_ENGINES = ("slurm", "htcondor", "nomad")
_PLANNED_PROVIDER = (
    *("mode", "ssh", "dir", "python", "poll", "options", "pilot", "address", "max_jobs"),
    *("nodes", "speed", "watts"),
)


def read_config(path: str) -> Config:
    """The settings in a file, or the defaults if there is no such file."""
    if not os.path.lexists(path):
        return Config()
    tables = nodes.mapping(read_toml(read_text(path, MAX_CONFIG_MIB), path))
    for key, node in tables.items():
        if key in _SERVER or key in _PROVIDER or key == "hooks":
            home = "providers.local" if key in _PROVIDER else "server"
            raise node.error(f'"{key}" is outside any table.', f"Put it under [{home}].")
    nodes.check_keys(tables, "the configuration", ("server", "providers"), _PLANNED_TABLES)
    server = _table(tables.get("server"), "[server]")
    nodes.check_keys(server, "[server]", ("hooks", *_SERVER), _PLANNED_SERVER)
    hooks = nodes.items(server["hooks"]) if "hooks" in server else []
    return Config(
        providers=_providers(_table(tables.get("providers"), "[providers.NAME]")),
        hooks=[_hook(node, os.path.dirname(os.path.abspath(path))) for node in hooks],
        **_read(server, _SERVER),
    )


def _table(node: Node | None, header: str) -> dict[str, Node]:
    if node is None:
        return {}
    if not isinstance(node.value, dict):
        raise node.unlike("a table", f"Start it with the line {header}.")
    return node.value


def _read(entries: dict[str, Node], fields: _Fields) -> dict[str, Any]:
    return {field: read(entries[key]) for key, (field, read) in fields.items() if key in entries}


def _hook(node: Node, folder: str) -> str:
    return os.path.normpath(os.path.join(folder, os.path.expanduser(nodes.word(node))))


def _providers(tables: dict[str, Node]) -> dict[str, ProviderConfig]:
    providers = {} if "local" in tables else {"local": ProviderConfig()}
    for name, node in tables.items():
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", name):
            raise node.error(
                f'"{name}" cannot be a provider\'s name.',
                'Use up to 64 letters, digits, "_", "." and "-".',
            )
        entries = _table(node, "[providers.NAME]")
        enabled = "enabled" not in entries or nodes.flag(entries["enabled"])
        if engine := entries.get("engine"):
            if nodes.choice(engine, ("local", *_PLANNED_ENGINES)) != "local" and not enabled:
                continue
            _check_built(engine)
        known = ("engine", "enabled", *_PROVIDER)
        nodes.check_keys(entries, f"[providers.{name}]", known, _PLANNED_PROVIDER)
        provider = ProviderConfig(**_read(entries, _PROVIDER))
        if enabled:
            providers[name] = provider
    return providers


def _check_built(engine: Node) -> None:
    if (name := nodes.word(engine).lower()) in _PLANNED_ENGINES:
        raise nodes.not_built(
            f'the engine "{name}"', engine.origin, "Remove this provider, or set enabled = false."
        )


def _gpus(node: Node) -> list[Gpu]:
    if not isinstance(node.value, list):
        raise node.unlike("a list of GPUs", 'Name each by its id, like gpus = ["0", "1"].')
    gpus: dict[str, Gpu] = {}
    for item in node.value:
        entries = item.value if isinstance(item.value, dict) else {"id": item}
        nodes.check_keys(entries, "a GPU", _GPU)
        if "id" not in entries:
            raise item.error("this GPU has no id.", 'Write it like {id = "0", mem = "40G"}.')
        gpu = Gpu(**_read(entries, _GPU))
        if re.search(r"[,\s]", gpu.id):
            raise item.error(f'"{gpu.id}" is not one GPU\'s id.', 'List each, like ["0", "1"].')
        if gpus.setdefault(gpu.id, gpu) is not gpu:
            raise item.error(f'the GPU "{gpu.id}" is listed twice.', "Remove one.")
    return list(gpus.values())


def _arguments(node: Node) -> list[str]:
    if not isinstance(node.value, list):
        raise node.unlike("a list", 'Give each argument alone, like ["--bind", "/scratch"].')
    return list(map(nodes.text, node.value))


_SERVER: _Fields = {
    "hook_timeout": ("hook_timeout_s", nodes.positive_duration),
    "idle_exit": ("idle_exit_s", nodes.duration),
    "output_limit": ("output_limit_mib", nodes.size),
    "bench": ("bench_s", nodes.duration),
}
_PROVIDER: _Fields = {
    "default": ("default", nodes.flag),
    "cpus": ("cpus", nodes.positive),
    "mem": ("mem_mib", nodes.size),
    "disk": ("disk_mib", nodes.size),
    "gpus": ("gpus", _gpus),
    "resources": ("resources", nodes.resources),
    "attributes": ("attributes", nodes.attributes),
    "start": ("start", nodes.expression),
    "max_time": ("max_time_s", nodes.positive_duration),
    "container_command": ("container_command", nodes.word),
    "container_flags": ("container_flags", _arguments),
}
_GPU: _Fields = {
    "id": ("id", nodes.word),
    "type": ("type", nodes.word),
    "mem": ("mem_mib", nodes.size),
}
