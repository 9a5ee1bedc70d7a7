"""A group's tasks as one step: its command, its companions, and what they need together."""

import re
from collections import Counter
from collections.abc import Sequence
from math import ceil

from rota.formats import nodes
from rota.formats.launcher import Launcher, command
from rota.formats.nodes import Node
from rota.formats.nomad.task import Task
from rota.model.draft import Layer, Setting
from rota.model.errors import Origin

_MHZ_PER_CPU = 1000
_OPENING = 'mkdir -p "$NOMAD_ALLOC_DIR/data" "$NOMAD_ALLOC_DIR/logs" "$NOMAD_ALLOC_DIR/tmp" || exit'
# When the launcher ends, the runner ends whatever it has left running.
_TOGETHER = """\
verdict=$ROTA_SCRATCH/.verdict.$$
trap 'read -r status <"$verdict"; exit "$status"' USR1
decide() { (set -C; echo "$1" >"$verdict") 2>/dev/null && kill -USR1 $$; }"""


def settings(tasks: Sequence[Task], is_service: bool, origin: Origin) -> Layer:
    def hooked(*hooks: str) -> list[Task]:
        return [task for task in tasks if task.hook in hooks and not task.is_sidecar]

    running, sidecars = hooked("main", "poststart"), [task for task in tasks if task.is_sidecar]
    running.sort(key=lambda task: task.hook != "main")
    first = running[0]
    layer = _needs([running + sidecars, hooked("prestart") + sidecars, hooked("poststop")], origin)
    # What one task sets for itself is no business of the others.
    shared = [(k, v) for k, v in first.env.items() if all(t.env.get(k) == v for t in tasks)]
    layer |= {f"env.{name}": Setting(value, origin) for name, value in shared}
    layer["run"] = command(first.argv, first.stanza.origin)
    layer["wrapper"] = _launcher(running, dict(shared), is_service, True).command(origin)
    if first.image:
        layer["container"] = first.image
    for key, hook in (("setup", "prestart"), ("cleanup", "poststop")):
        if around := hooked(hook):
            layer[key] = _launcher(around, dict(shared)).command(around[0].stanza.origin)
    for task in sidecars:
        name = re.sub(r"^(?![A-Za-z_])|^(?=setup$|cleanup$)|[^A-Za-z0-9_-]", "_", task.name)[:60]
        while f"sidecars.{name}" in layer:
            name += "_"
        layer[f"sidecars.{name}"] = _launcher([task], dict(shared)).command(task.stanza.origin)
    if first.grace_s:
        layer["grace"] = Setting(max(task.grace_s or 0 for task in running), first.stanza.origin)
    return layer


def _needs(phases: list[list[Task]], origin: Origin) -> Layer:
    def most(amounts: list[int]) -> Setting:
        return Setting(nodes.positive(Node(str(max(amounts)), origin)), origin)

    def cpus(tasks: list[Task]) -> int:
        return ceil(sum(task.cores * _MHZ_PER_CPU or task.mhz for task in tasks) / _MHZ_PER_CPU)

    layer = {
        "cpus": most([cpus(tasks) for tasks in phases]),
        "mem": most([sum(task.mem_mib for task in tasks) for tasks in phases]),
    }
    devices: Counter[str] = Counter()
    for tasks in phases:
        devices |= sum((task.devices for task in tasks), Counter())
    for name, count in devices.items():
        parts = name.split("/", 2)  # A type, or a vendor, a type and perhaps a model.
        kind = parts[len(parts) > 1]
        if kind == "gpu":
            layer["gpus"] = most([count + layer.get("gpus", Setting(0, origin)).value])
            if model := "".join(parts[2:]):
                layer["gpu_type"] = Setting(model, origin)
        else:
            nodes.resources(Node({kind: Node(str(count), origin)}, origin))
            layer[f"resources.{kind}"] = Setting(count, origin)
    return layer


def _launcher(
    tasks: Sequence[Task], shared: dict[str, str], is_service: bool = False, wraps: bool = False
) -> Launcher:
    """With `wraps`, the first task's command is that which follows the launcher's arguments."""
    launcher = Launcher()
    lines = [_enter(task, shared, launcher) for task in tasks]
    for at, task in list(enumerate(tasks))[wraps:]:
        lines[at] += f" && exec {' '.join(map(launcher.value, task.argv))}"
    if wraps:
        lines[0] += f' && {launcher.shift} && exec "$@"'
    if len(tasks) == 1:
        launcher.lines = [_OPENING, *lines]
        return launcher
    launcher.lines = [_OPENING, _TOGETHER]
    for task, line in zip(tasks, lines, strict=True):
        decides = task.hook == "main" and (task.is_leader or is_service)
        launcher.lines.append(f"{{ ({line}){';' if decides else ' ||'} decide $?; }} &")
    launcher.lines.append("wait")
    return launcher


def _enter(task: Task, shared: dict[str, str], launcher: Launcher) -> str:
    value = launcher.value
    steps = [f"mkdir -p {value(task.folder)}", f"cd {value(task.folder)}"]
    steps += ["mkdir -p local secrets tmp", "ln -sfn ../alloc alloc"]
    for path, mode, content in task.files:
        file = value(path)
        steps += [f'mkdir -p "$(dirname {file})"', f"printf %s {value(content)} >{file}"]
        steps.append(f"chmod {mode} {file}")
    if task.image:
        steps += _for_the_runtime(task, launcher)
    else:
        steps += [f"cd {value(folder)}" for folder in task.work_dir]
    own = [(name, made) for name, made in task.env.items() if name not in shared]
    steps += [f"export {value(f'{n}={made}')}" for n, made in own if re.fullmatch(r"(?!\d)\w+", n)]
    # Nomad looks for a program in the task's own folders too.
    steps.append("PATH=$PWD/local:$PWD:$PATH")
    return " && ".join(steps)


def _for_the_runtime(task: Task, launcher: Launcher) -> list[str]:
    """Apptainer takes its options from variables too, and adds these binds to the runner's."""
    options = {"PWD": launcher.value(task.work_dir[0]) if task.work_dir else '"$PWD"'}
    if task.binds:
        options["BIND"] = launcher.value(",".join(task.binds))
    # As under Docker, a source that is missing becomes a folder.
    sources = (launcher.value(bind.partition(":")[0]) for bind in task.binds)
    return [
        *(f"{{ [ -e {source} ] || mkdir -p -- {source}; }}" for source in sources),
        *(f"export APPTAINER_{name}={v} SINGULARITY_{name}={v}" for name, v in options.items()),
    ]
