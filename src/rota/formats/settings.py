"""A step's keys and a job's own, read into layers. Job files, options and `--set` all come here."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial

from rota.formats import nodes
from rota.formats.nodes import Node
from rota.formats.ports import read_ports
from rota.model import text
from rota.model.draft import AUTO, Command, Export, Layer, Pack, Setting
from rota.model.job import MAX_REPLICAS, Dependency
from rota.model.limits import MAX_NUMBER
from rota.model.states import When
from rota.model.value_checks import SIGNALS, check_job_name, check_namespace, check_sidecar_name

_Readers = Mapping[str, Callable[[Node], object]]

_OTHER_WORDS = {
    **dict.fromkeys(("cmd", "command", "script", "shell"), "run"),
    **dict.fromkeys(("needs", "depends", "depends_on", "dependencies"), "after"),
    **dict.fromkeys(("threads", "cores"), "cpus"),
    **dict.fromkeys(("memory", "ram"), "mem"),
    **dict.fromkeys(("timeout", "walltime", "runtime"), "time"),
    **dict.fromkeys(("cwd", "workdir"), "dir"),
    "environment": "env",
    "foreach": "each",
    "port": "ports",
    "prestart": "setup",
    "poststop": "cleanup",
}
_NOMAD_WORDS = {"interval": "window", "delay_function": "backoff"}


def step_layer(entries: dict[str, Node], where: str) -> Layer:
    layer: Layer = {}
    for key, node in entries.items():
        if read := _VALUES.get(key):
            layer[key] = Setting(None if node.null else read(node), node.origin)
        elif read_group := _GROUPS.get(key):
            layer |= {f"{key}.{name}": value for name, value in read_group(node).items()}
        elif key in _OTHER_WORDS:
            mend = f'Did you mean "{_OTHER_WORDS[key]}"?'
            raise node.error(f'"{key}" is not a key of {where}.', mend)
        else:
            nodes.check_keys({key: node}, where, STEP_KEYS)
    return layer


def job_layer(entries: dict[str, Node]) -> Layer:
    """The job's own settings among these entries."""
    return _layer({key: node for key, node in entries.items() if key in JOB_VALUES}, JOB_VALUES)


def _layer(entries: dict[str, Node], readers: _Readers) -> Layer:
    return {
        key: Setting(None if node.null else readers[key](node), node.origin)
        for key, node in entries.items()
    }


def _run(node: Node) -> Command:
    if isinstance(node.value, list):
        if not node.value or not nodes.text(node.value[0]):
            raise node.error("this command names no program.", "Write it like [gzip, $file].")
        return Command([Setting(nodes.text(item), item.origin) for item in node.value])
    from rota.formats.shell import shell_command

    nodes.word(node)
    return shell_command(nodes.text(node), node.origin)


def _sidecars(node: Node) -> Layer:
    layer: Layer = {}
    for name, entry in nodes.mapping(node, "{monitor: nvidia-smi -l 5}").items():
        nodes.checked(Node(name, entry.origin), check_sidecar_name)
        command = entry
        if isinstance(entry.value, dict):
            nodes.check_keys(entry.value, "a sidecar", ("run",))
            command = entry.value.get("run", entry)
        layer[name] = Setting(None if command.null else _run(command), command.origin)
    return layer


def _after(node: Node) -> list[Setting]:
    return [Setting(_dependency(item), item.origin) for item in nodes.names(node)]


def _dependency(node: Node) -> Dependency:
    if not isinstance(node.value, dict):
        return Dependency(step=nodes.word(node))
    entries = node.value
    nodes.check_keys(entries, "a dependency", ("step", "when", "all"))
    if "step" not in entries:
        raise node.error("this dependency names no step.", "Write it like {step: map, all: true}.")
    return Dependency(
        step=nodes.word(entries["step"]),
        when=When(nodes.choice(entries["when"], list(When))) if "when" in entries else When.SUCCESS,
        all="all" in entries and nodes.flag(entries["all"]),
    )


def _names(node: Node) -> list[Setting]:
    return [Setting(nodes.word(item), item.origin) for item in nodes.names(node)]


def _path(node: Node) -> str:
    nodes.word(node)
    written = nodes.text(node)
    head, slash, rest = written.partition("/")
    if head.startswith("~") and (home := os.path.expanduser(head)) != head:
        return text.escape(home) + slash + rest
    return written


def _paths(node: Node) -> list[Setting]:
    return [Setting(_path(item), item.origin) for item in nodes.items(node)]


def _modules(node: Node) -> list[Setting]:
    return [Setting(name, at) for names, at in _names(node) for name in names.split()]


def _mem(node: Node) -> int | str:
    return AUTO if nodes.text(node).lower() == AUTO else nodes.size(node)


def _time(node: Node) -> int | str | None:
    written = nodes.text(node).lower()
    if written in ("0", "unlimited", "infinite"):  # Slurm's ways to say that there is no limit.
        return None
    return AUTO if written == AUTO else nodes.positive_duration(node)


def _gpus(node: Node) -> float:
    if typed := re.fullmatch(r"([\w-]+):([0-9]+)", nodes.text(node)):
        raise node.unlike("a number", f'Ask for {typed[2]}, and give "{typed[1]}" as the GPU type.')
    count = nodes.number(node)
    if count > 1 and count != int(count):
        raise node.error(
            f"{count:g} GPUs is neither a whole number nor a share of one.",
            "Ask for whole GPUs, or for less than one.",
        )
    return count


def _priority(node: Node) -> int:
    return nodes.whole(node, least=-MAX_NUMBER)


def _limit(node: Node) -> int | None:
    """A count where 0 lifts the limit."""
    return nodes.whole(node) or None


def _export(node: Node) -> Export:
    everything, names, values = False, [], []
    for item in nodes.names(node):
        name, equals, value = nodes.word(item).partition("=")
        if not text.NAME.fullmatch(name):
            raise item.unlike("all, none or names of variables", "Write it like PATH,LANG.")
        if equals:
            values.append((name, value))
        elif name.lower() == "all":
            everything = True
        elif name.lower() != "none":
            names.append(name)
    return Export(everything, tuple(names), tuple(values))


def _env(node: Node) -> Layer:
    layer: Layer = {}
    for name, entry in nodes.mapping(node, "{TZ: UTC}").items():
        if not text.NAME.fullmatch(name):
            raise entry.error(
                f'"{name}" cannot be a variable\'s name.',
                'Use letters, digits and "_", and do not start with a digit.',
            )
        layer[name] = Setting(text.escape(nodes.text(entry)), entry.origin)
    return layer


def _pack(node: Node) -> Pack | None:
    if isinstance(node.value, dict):
        nodes.check_keys(node.value, '"pack"', _PACK)
        pack = Pack(
            *(read(node.value[k]) if k in node.value else None for k, read in _PACK.items())
        )
    elif re.fullmatch(r"[-+]?[0-9.]+", written := nodes.word(node).lower()):
        pack = Pack(tasks=nodes.whole(node) or None)
    elif written in ("false", "no", "off"):
        return None
    elif written[0].isdigit():
        pack = Pack(time_s=nodes.positive_duration(node))
    else:
        raise node.unlike("a count or a time", "Write it like 100 or 30m.")
    return pack if any(pack) and pack.tasks != 1 else None


def _rule(node: Node) -> str:
    if not re.fullmatch(r"([^#,]+#)?[^#,]+", written := nodes.word(node)):
        raise node.unlike("a workflow and a task", "Write it like Align#map, with no spaces.")
    return written


def _options(node: Node) -> Layer:
    layer: Layer = {}
    for name, entry in nodes.mapping(node, "{partition: short}").items():
        if not re.fullmatch(r"\w[\w.+-]*", name):
            raise entry.error(
                f'"{name}" cannot be an option\'s name.',
                'Use letters, digits, "_", "." and "-", with no dashes in front.',
            )
        layer[name] = Setting(_option(entry), entry.origin)
    return layer


def _option(node: Node) -> str | bool | list[str] | None:
    """A flag that is false is not set, since engines know only flags that are given."""
    if isinstance(node.value, list):
        return list(map(nodes.text, node.value)) or None
    written = nodes.text(node)
    flag = None if node.quoted else nodes.FLAGS.get(written.lower())
    return None if node.null or not written or flag is False else flag or written


def _placed(read: Callable[[Node], Mapping[str, object]], node: Node) -> Layer:
    entries = nodes.mapping(node, "{name: 1}")
    return {name: Setting(value, entries[name].origin) for name, value in read(node).items()}


def _retries(node: Node) -> Layer:
    if not isinstance(node.value, dict):
        return _layer({"attempts": node}, _RETRIES)
    entries: dict[str, Node] = {}
    for key, entry in node.value.items():
        ours = _NOMAD_WORDS.get(key, key)
        if entries.setdefault(ours, entry) is not entry:
            raise entry.error(f'"{ours}" is given twice, under two names.', "Remove one.")
    nodes.check_keys(entries, '"retries"', _RETRIES)
    return _layer(entries, _RETRIES)


def _checkpoint(node: Node) -> Layer:
    if not isinstance(node.value, dict):
        return {"on": Setting(not node.null and nodes.flag(node), node.origin)}
    nodes.check_keys(node.value, '"checkpoint"', _CHECKPOINT)
    return {"on": Setting(True, node.origin), **_layer(node.value, _CHECKPOINT)}


def _signal(node: Node) -> str:
    name = nodes.word(node).upper().removeprefix("SIG")
    if name not in SIGNALS:
        raise node.unlike("a signal that a task can catch", f"Use one of {', '.join(SIGNALS)}.")
    return name


def _valid(check: Callable[[str], None], node: Node) -> str:
    nodes.checked(node, check)
    return nodes.text(node)


_exit_code = partial(nodes.whole, least=1, most=255)

_RETRIES: _Readers = {
    "attempts": nodes.whole,
    "window": nodes.positive_duration,
    "delay": nodes.duration,
    "backoff": partial(nodes.choice, choices=("constant", "exponential", "fibonacci")),
    "max_delay": nodes.positive_duration,
    "final_exit_codes": lambda node: tuple(map(_exit_code, nodes.names(node))),
    "elsewhere": nodes.flag,
    "grow": partial(nodes.number, least=1, most=100),
}
_CHECKPOINT: _Readers = {
    "signal": _signal,
    "before": nodes.duration,
    "exit_code": _exit_code,
    "max": nodes.whole,
}
_PACK = {"count": nodes.positive, "time": nodes.positive_duration}
_VALUES: _Readers = {
    **dict.fromkeys(("run", "setup", "cleanup"), _run),
    "each": _names,
    "after": _after,
    "inputs": _paths,
    "outputs": _paths,
    "cpus": nodes.positive,
    "mem": _mem,
    "time": _time,
    "disk": nodes.size,
    "gpus": _gpus,
    "gpu_mem": nodes.size,
    "gpu_type": nodes.word,
    "provider": lambda node: tuple(dict.fromkeys(map(nodes.word, nodes.names(node)))),
    "requires": nodes.expression,
    "rank": nodes.expression,
    "priority": _priority,
    "max_parallel": _limit,
    "grace": nodes.duration,
    "preemptible": nodes.flag,
    "overflow": nodes.flag,
    "replicas": partial(nodes.whole, least=1, most=MAX_REPLICAS),
    "restart": partial(nodes.choice, choices=("never", "always")),
    "ports": read_ports,
    "export": _export,
    **dict.fromkeys(("dir", "stdin", "stdout", "stderr", "conda", "venv", "container"), _path),
    "modules": _modules,
    "pack": _pack,
    "rule": _rule,
}
_GROUPS: Mapping[str, Callable[[Node], Layer]] = {
    "env": _env,
    "resources": partial(_placed, nodes.resources),
    "attributes": partial(_placed, nodes.attributes),
    "retries": _retries,
    "checkpoint": _checkpoint,
    "options": _options,
    "sidecars": _sidecars,
}
STEP_KEYS = (*_VALUES, *_GROUPS)
JOB_VALUES: _Readers = {
    "name": partial(_valid, check_job_name),
    "namespace": partial(_valid, check_namespace),
    "priority": _priority,
    "max_parallel": _limit,
    "max_fails": _limit,
}
