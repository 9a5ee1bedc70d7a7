"""`[providers.NAME]`."""

import re
from collections.abc import Collection
from functools import partial

from rota.formats import nodes
from rota.formats.config import fields, platform
from rota.formats.nodes import Node
from rota.model.config import (
    ENGINE_PLUGINS,
    ENGINES,
    JOINING,
    LOCAL,
    Gpu,
    PilotConfig,
    ProviderConfig,
)
from rota.model.hosts import destination
from rota.model.job import Options


def read(tables: fields.Entries, folder: str) -> dict[str, ProviderConfig]:
    providers = {} if "local" in tables else {"local": ProviderConfig()}
    for name, node in tables.items():
        fields.check_name(name, node, "provider")
        entries = fields.table(node, "[providers.NAME]")
        if "enabled" not in entries or nodes.flag(entries["enabled"]):
            providers[name] = _provider(name, entries, folder)
    return providers


def _provider(name: str, entries: fields.Entries, folder: str) -> ProviderConfig:
    engine = _engine(entries["engine"]) if "engine" in entries else LOCAL
    files: fields.Fields = {
        key: (key, partial(fields.path, folder=folder)) for key in ("token_file", "ca_file")
    }
    known = {**_ANY, **_REMOTE, **_QUEUING, **files}
    nodes.check_keys(entries, f"[providers.{name}]", ("engine", "enabled", *known, *platform.KEYS))
    if engine in (LOCAL, JOINING):
        misplaced = {*_QUEUING, *files, *(_REMOTE if engine == LOCAL else ())}
        for key in (key for key in entries if key in misplaced):
            raise entries[key].error(
                f'"{key}" is for a queuing system, and {name} is not one.',
                f'Add a line such as engine = "{ENGINES[0]}", or remove this one.',
            )
    provider = ProviderConfig(
        engine=engine, platform=platform.read(entries, folder), **fields.read(entries, known)
    )
    _check_together(provider, entries)
    return provider


def _engine(node: Node) -> str:
    known: Collection[str] = (LOCAL, *ENGINES, JOINING)
    if nodes.word(node).lower() not in known:
        from importlib.metadata import entry_points  # Slow, and seldom needed.

        known = (*known, *sorted(entry_points(group=ENGINE_PLUGINS).names))
    return nodes.choice(node, known)


def _check_together(provider: ProviderConfig, entries: fields.Entries) -> None:
    if provider.mode == "fetch" and provider.engine != "htcondor":
        raise entries["mode"].error("only HTCondor can fetch work.", 'Use mode = "pilot".')
    if "pilot" in entries and provider.mode == "direct" and "mode" not in entries:
        raise entries["pilot"].error(
            "pilots are described, but the mode is direct.", 'Add the line mode = "pilot".'
        )
    if "ssh_command" in entries and not provider.ssh_command:
        raise entries["ssh_command"].error("the command is empty.", 'Write it like ["ssh", "-4"].')


def _gpus(node: Node) -> list[Gpu]:
    if not isinstance(node.value, list):
        raise node.unlike("a list of GPUs", 'Name each by its id, like gpus = ["0", "1"].')
    gpus: dict[str, Gpu] = {}
    for item in node.value:
        entries = item.value if isinstance(item.value, dict) else {"id": item}
        nodes.check_keys(entries, "a GPU", _GPU)
        if "id" not in entries:
            raise item.error("this GPU has no id.", 'Write it like {id = "0", mem = "40G"}.')
        gpu = Gpu(**fields.read(entries, _GPU))
        if re.search(r"[,\s]", gpu.id):
            raise item.error(f'"{gpu.id}" is not one GPU\'s id.', 'List each, like ["0", "1"].')
        if gpus.setdefault(gpu.id, gpu) is not gpu:
            raise item.error(f'the GPU "{gpu.id}" is listed twice.', "Remove one.")
    return list(gpus.values())


def _pilot(node: Node) -> PilotConfig:
    entries = nodes.mapping(node, 'pilot = {cpus = 4, time = "1h"}')
    nodes.check_keys(entries, '"pilot"', _PILOT)
    return PilotConfig(**fields.read(entries, _PILOT))


def _options(node: Node) -> Options:
    """Here `false` is kept, since it drops a directive that rota would write."""
    options: Options = {}
    for name, entry in nodes.mapping(node, 'options = {partition = "short"}').items():
        if not re.fullmatch(r"\+?\w[\w.+-]*", name):
            raise entry.error(
                f'"{name}" cannot be an option\'s name.',
                'Use letters, digits, "_", "." and "-", with no dashes in front.',
            )
        if isinstance(entry.value, list):
            options[name] = fields.arguments(entry)
        else:
            written = nodes.text(entry)
            options[name] = written if entry.quoted else nodes.FLAGS.get(written, written)
    return options


def _host(node: Node) -> str:
    nodes.checked(node, destination)
    return nodes.word(node)


def _address(node: Node) -> str:
    if not re.match(r"https?://\S+$", address := nodes.word(node)):
        raise node.error(f'"{address}" is not a URL.', "Write it like http://localhost:4646.")
    return address.rstrip("/")


def _folder(node: Node) -> str:
    if not (folder := nodes.word(node)).startswith(("/", "~")):
        raise node.error(f'"{folder}" is not a whole path.', 'Start it with "/" or "~/".')
    return folder


_ANY: fields.Fields = {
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
    "container_flags": ("container_flags", fields.arguments),
}
LOCAL_KEYS = tuple(_ANY)
_REMOTE: fields.Fields = {
    "dir": ("dir", _folder),
    "cache": ("cache_mib", nodes.size),
    "stage": ("stage", lambda node: nodes.choice(node, ("auto", "always", "never"))),
}
_QUEUING: fields.Fields = {
    "mode": ("mode", lambda node: nodes.choice(node, ("direct", "pilot", "fetch"))),
    "ssh": ("ssh", _host),
    "ssh_command": ("ssh_command", fields.arguments),
    "python": ("python", nodes.word),
    "poll": ("poll_s", nodes.positive_duration),
    "options": ("options", _options),
    "pilot": ("pilot", _pilot),
    "address": ("address", _address),
    "namespace": ("namespace", nodes.word),
    "max_jobs": ("max_jobs", nodes.positive),
}
_PILOT: fields.Fields = {
    "cpus": ("cpus", nodes.positive),
    "mem": ("mem_mib", nodes.size),
    "gpus": ("gpus", nodes.whole),
    "gpu_type": ("gpu_type", nodes.word),
    "time": ("time_s", nodes.positive_duration),
    "max": ("max", nodes.positive),
    "idle": ("idle_s", nodes.duration),
    "via": ("via", lambda node: nodes.choice(node, ("directory", "connect"))),
}
_GPU: fields.Fields = {
    "id": ("id", nodes.word),
    "type": ("type", nodes.word),
    "mem": ("mem_mib", nodes.size),
}
