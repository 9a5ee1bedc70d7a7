"""A Nomad job. Each task group is a step, and each copy of the group a task."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rota.formats import nodes
from rota.formats.json_nodes import read_json
from rota.formats.names import job_name
from rota.formats.nodes import Node
from rota.formats.nomad import allocation, constraints, policies
from rota.formats.nomad.stanza import Stanza
from rota.formats.nomad.task import Task, variable
from rota.formats.options import param_options
from rota.formats.source import Source
from rota.model import text
from rota.model.command import port_variable
from rota.model.draft import JobDraft, Layer, Setting, StepDraft
from rota.model.errors import InputError
from rota.model.job import Table
from rota.model.value_checks import check_namespace, check_ports

_USUAL_PRIORITY = 50
_FIRST_OPEN_PORT = 1024
_BOOKKEEPING = (
    *("CreateIndex", "ModifyIndex", "JobModifyIndex", "SubmitTime", "Version", "VersionTag"),
    *("Status", "StatusDescription", "Stable", "ParentID", "Dispatched", "NomadTokenID"),
)
_REFUSED = {
    "Multiregion": "Remove it.",
    "Payload": "Pass it with --env, or in a file.",
    "Volumes": "Use the files by their paths on the machine.",
}


class _Job(NamedTuple):
    stanza: Stanza
    is_service: bool
    variables: dict[str, str]
    meta: dict[str, str]
    dispatched: dict[str, str]
    """The meta that the command line gives."""


def read(source: Source) -> JobDraft:
    if hcl := re.search(r'^job\s+"[^"\n]*"\s*\{', source.text, re.MULTILINE):
        origin = source.at(source.text.count("\n", 0, hcl.start()) + 1)
        mend = f"Convert it: nomad job run -output {origin.file} > job.json"
        raise InputError("a Nomad job is read as JSON, not as HCL.", mend, origin)
    root = Stanza(read_json(source.text, source.at().file), source)
    stanza = root.one("Job") if root.get("Job") else root
    if not (groups := stanza.many("TaskGroups")):
        raise InputError('the job has no "TaskGroups".', "Give it one.", stanza.origin)
    params = param_options(source.options)
    source.take("param")
    name = stanza.text("Name") or stanza.text("ID") or source.name
    namespace = stanza.text("Namespace", "default")
    known = {"JOB_NAME": name, "JOB_ID": stanza.text("ID", name), "NAMESPACE": namespace}
    known |= {"REGION": "global", "DC": "dc1"}
    variables = {f"NOMAD_{key}": text.escape(value) for key, value in known.items()}
    dispatched = {key: f"${{{key}}}" for key in params}
    job = _Job(stanza, _is_service(stanza), variables, _meta(stanza), dispatched)
    _check_dispatch(job)
    steps: dict[str, StepDraft] = {}
    tables: dict[int, Table] = {}
    for group in _counted(groups):
        count = group.whole("Count", 1) or 1
        each = list(params)
        if count > 1:
            # Groups of one count share a parameter.
            copy = f"copy{len(tables) + 1}" if tables else "copy"
            tables.setdefault(count, Table(names=[copy], numbers=[(0, count - 1, 1)]))
            each += tables[count].names
        for step in _steps(job, group, count, f"${{{each[-1]}}}" if count > 1 else "0"):
            step.settings["each"] = Setting([Setting(n, step.origin) for n in each], step.origin)
            if steps.setdefault(step.name, step) is not step:
                raise InputError(f'"{step.name}" names two groups.', "Rename one.", step.origin)
    settings = {"name": Setting(job_name(name), stanza.origin)}
    if namespace != "default":
        nodes.checked(Node(namespace, stanza.origin), check_namespace)
        settings["namespace"] = Setting(namespace, stanza.origin)
    if priority := stanza.whole("Priority"):
        settings["priority"] = Setting(priority - _USUAL_PRIORITY, stanza.origin)
    stanza.close(_BOOKKEEPING, _REFUSED, usual={"Region": "global", "NodePool": "default"})
    named = {table.names[0]: table for table in tables.values()}
    draft = source.draft(list(steps.values()), settings=settings, tables=named)
    return draft._replace(params=params | draft.params)


def _is_service(job: Stanza) -> bool:
    node = job.get("Type")
    kind = nodes.choice(node, ("service", "batch", "system", "sysbatch")) if node else "service"
    if node and kind.startswith("sys"):
        cause = f'a job of the type "{kind}" runs on every node, which rota cannot do.'
        job.source.refuse(cause, 'Make it "batch" or "service", with a count.', node.origin)
    if (periodic := job.one("Periodic")) and periodic.flag("Enabled", True):
        mend = "Remove it, and let cron call `rota submit`."
        job.source.refuse("a periodic job cannot be honoured.", mend, periodic.origin)
    return kind in ("service", "system")


def _meta(stanza: Stanza) -> dict[str, str]:
    return {key: text.escape(nodes.text(node)) for key, node in stanza.pairs("Meta").items()}


def _check_dispatch(job: _Job) -> None:
    wanted, source = job.stanza.one("ParameterizedJob"), job.stanza.source
    if wanted.text("Payload") == "required":
        source.refuse("a payload cannot be given.", _REFUSED["Payload"], wanted.origin)
    for node in nodes.items(wanted.get("MetaRequired") or Node([], wanted.origin)):
        if (key := nodes.text(node)) not in job.dispatched:
            mend = f"Give it with --param {key}=VALUE."
            source.refuse(f'the job is dispatched with "{key}".', mend, node.origin)


def _counted(groups: list[Stanza]) -> list[Stanza]:
    """Those that have something to run. If none has, one copy of each is planned."""
    wanted = [group for group in groups if group.whole("Count", 1)]
    for group in groups:
        if (count := group.get("Count")) and not nodes.whole(count):
            if wanted:
                group.source.ignore("a group with a count of 0", count.origin)
            else:
                group.source.refuse("a count of 0 runs nothing.", "Raise it.", count.origin)
    return wanted or groups


def _steps(job: _Job, group: Stanza, count: int, index: str) -> Iterator[StepDraft]:
    source, name = group.source, group.text("Name", "group")
    stanzas = group.many("Tasks")
    networks = [*group.many("Networks")]
    networks += [one for task in stanzas for one in task.one("Resources").many("Networks")]
    ports = _ports(networks)
    variables = job.variables | _variables(job, name, index, ports)
    meta = job.meta | _meta(group)
    tasks = [Task(stanza, variables, meta, job.dispatched) for stanza in stanzas]
    if not any(task.hook == "main" for task in tasks):
        raise InputError(f'the group "{name}" has no main task.', "Give it one.", group.origin)
    if len({task.name for task in tasks}) < len(tasks):
        raise InputError("two tasks of this group have one name.", "Rename one.", group.origin)
    parts = {name: tasks}
    if tasks[1:] and any(task.image for task in tasks):
        if ports or any(task.hook != "main" or task.is_leader for task in tasks):
            cause = "a group's tasks cannot work together when some are containers."
            source.refuse(cause, "Put their commands in one task.", group.origin)
        else:
            source.warn("containers run as steps of their own, and share no folder.", group.origin)
            parts = {f"{name}.{task.name}": [task] for task in tasks}
    for part, members in parts.items():
        layer = allocation.settings(members, job.is_service, group.origin)
        layer |= _placement([job.stanza, group, *(task.stanza for task in members)], count)
        main = next(task for task in members if task.hook == "main")
        restart = group.one("RestartPolicy").under(main.stanza.one("RestartPolicy"))
        reschedule = job.stanza.one("Reschedule").under(group.one("ReschedulePolicy"))
        layer |= (policies.keep_up if job.is_service else policies.retry)(restart, reschedule)
        if ports:
            layer["ports"] = Setting(tuple(sorted(ports.items())), networks[0].origin)
        if size := (disk := group.one("EphemeralDisk")).whole("SizeMB"):
            layer["disk"] = Setting(size, disk.origin)
        disk.close()
        yield StepDraft(re.sub(r"^\W|[^\w.-]+", "_", part)[:128], group.origin, layer)
    for task in tasks:
        task.close()
    group.close(refused=_REFUSED)


def _ports(networks: list[Stanza]) -> dict[str, int]:
    ports = {}
    for network in networks:
        for key in ("DynamicPorts", "ReservedPorts"):
            for port in network.many(key):
                static = port.get("Value") if key == "ReservedPorts" else None
                number = nodes.whole(static, most=65535) if static else 0
                ports[re.sub(r"\W", "_", port.text("Label"))] = _unmapped(port, number)
                try:
                    check_ports(ports.items())
                except InputError as error:
                    raise InputError(error.cause, error.mend or "Use fewer.", port.origin) from None
        network.close(usual={"Mode": "host"})
    return ports


def _unmapped(port: Stanza, number: int) -> int:
    """Tasks share the machine's network. Where any port will do, so will the one listened on."""
    to = port.get("To")
    if to is None or (inner := nodes.whole(to, -1, 65535)) in (-1, 0, number):
        return number
    if number or inner < _FIRST_OPEN_PORT:
        mend = "Remove it, and listen on the port in $NOMAD_PORT_label."
        port.source.refuse("a port cannot be mapped to another.", mend, to.origin)
        return number
    message = f"the task takes the machine's own port {inner}, so a machine runs one copy at most."
    port.source.warn(message, to.origin)
    return inner


def _variables(job: _Job, group: str, index: str, ports: dict[str, int]) -> dict[str, str]:
    own = f"${{ROTA_JOB}}-{text.escape(variable(group))}-${{ROTA_INDEX}}-${{ROTA_ATTEMPT}}"
    variables = {
        "NOMAD_GROUP_NAME": text.escape(group),
        "NOMAD_ALLOC_INDEX": index,
        "NOMAD_ALLOC_NAME": f"{job.variables['NOMAD_JOB_ID']}.{text.escape(group)}[{index}]",
        "NOMAD_ALLOC_ID": own,
        "NOMAD_SHORT_ALLOC_ID": own,
        "NOMAD_ALLOC_DIR": "${ROTA_SCRATCH}/alloc",
    }
    for label in ports:
        number = f"${{{port_variable(label)}}}"
        for prefix in ("NOMAD", "NOMAD_HOST"):
            variables[f"{prefix}_PORT_{label}"] = number
            variables[f"{prefix}_IP_{label}"] = "127.0.0.1"
            variables[f"{prefix}_ADDR_{label}"] = f"127.0.0.1:{number}"
    return variables


def _placement(levels: list[Stanza], count: int) -> Layer:
    constrained = [one for level in levels for one in level.many("Constraints")]
    preferred = [one for level in levels for one in level.many("Affinities")]
    layer = {}
    for key, glue, stanzas, terms in (
        ("requires", " && ", constrained, constraints.requirements(constrained, count)),
        ("rank", " + ", preferred, constraints.preferences(preferred)),
    ):
        if terms:
            origin = stanzas[0].origin
            layer[key] = Setting(nodes.expression(Node(glue.join(terms), origin)), origin)
    return layer
