"""The rules that every resolved job obeys. The server applies them to whatever it is sent."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import chain, filterfalse, pairwise, repeat

from msgspec import DecodeError
from msgspec.structs import replace

from rota.model import text
from rota.model.columns import Column
from rota.model.command import ATTEMPT_VARIABLES, RUNNER_VARIABLES, port_variable
from rota.model.errors import InputError, suggest
from rota.model.ids import is_id
from rota.model.job import MAX_PORTS, MAX_SIDECARS, JobSpec, Request, StepSpec, StepTable, Table
from rota.model.limits import (
    MAX_BATCH_TASKS,
    MAX_NAME_LENGTH,
    MAX_STEPS,
    MAX_TASKS,
    check_submission_size,
)
from rota.model.ranges import RangeSet
from rota.model.space import Parameters, Space
from rota.model.steps import Steps, graph_of, names_of, samples, sizes_of

_STEP_NAME = re.compile(rf"\w[\w.+#@-]{{0,{MAX_NAME_LENGTH - 1}}}")
_RESERVED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|PWD|OLDPWD|IFS|ENV|CDPATH|TMPDIR|LANG|PS4|SHELLOPTS|GLOBIGNORE"
    r"|E?UID|PPID|RANDOM|SECONDS|LINENO|GROUPS|_|CUDA_VISIBLE_DEVICES|OMP_NUM_THREADS"
    r"|OPT(IND|ARG|ERR)|SHLVL|HISTCMD|EPOCH(SECONDS|REALTIME)|SRANDOM|FUNCNAME|FUNCNEST|DIRSTACK"
    r"|PIPESTATUS|PS[12]|COMP_WORDBREAKS|POSIXLY_CORRECT|EXECIGNORE"
    r"|PYTHON(PATH|HOME)|BASH\w*|(LD|LC|ROTA)_\w*"
)
_COUNTED = {*Request.__struct_fields__, "memory", "disk"} - {"ports"}
_WORDS = frozenset({"argv", "wrapper", "dir", "stdin", "stdout", "stderr", "inputs", "outputs"})
_EMPTY = re.compile(r"\[\s*\]")
_LARGEST_NUMBER = 10**18 - 1
SIGNALS = ("HUP", "INT", "QUIT", "USR1", "USR2", "TERM", "ALRM", "TSTP", "URG", "XCPU", "WINCH")


def validate_job(job: JobSpec) -> Parameters:
    """Raise InputError unless the job can be run as it stands."""
    steps = job.steps
    if isinstance(steps, StepTable):
        _check_step_table(steps)
    _check_unique("step", names_of(steps))
    parameters = check_settings(job, [steps[at] for at in samples(steps)])
    if isinstance(steps, StepTable):
        _check_rows(steps, parameters)
    else:
        _check_dependencies(steps)
    check_task_count(sum(sizes_of(steps, parameters)))
    if len(steps) > 1 or steps[0].after:
        _check_cycles(steps)
    _check_batches(job, parameters)
    return parameters


def check_settings(job: JobSpec, steps: Iterable[StepSpec]) -> Parameters:
    """The part of `validate_job` that is about the job's own settings, and these steps' own."""
    check_job_name(job.name)
    check_namespace(job.namespace)
    if not job.dir.startswith("/") or "\0" in job.dir:
        raise InputError(f'the job\'s folder "{job.dir}" is not an absolute path.')
    if not 1 <= len(job.steps) <= MAX_STEPS:
        raise InputError(f"a job has 1 to {MAX_STEPS:,} steps, and this has {len(job.steps):,}.")
    _check_unique("parameter", [name for table in job.tables for name in table.names])
    for table in job.tables:
        _check_table(table)
    for environment in job.environments:
        _check_variables(environment)
    parameters = Parameters(job.tables)
    for step in steps:
        try:
            _check_step(job, step, parameters)
        except InputError as error:
            raise _about(step, error) from None
    return parameters


def step_order(job: JobSpec) -> list[int]:
    """The steps' places in the job, each after those that it waits for."""
    return graph_of(job.steps).by_depth()


def check_task_count(count: int) -> None:
    if count > MAX_TASKS:
        raise InputError(
            f"the job has {count:,} tasks, and the limit is {MAX_TASKS:,}.",
            "Split it into several jobs, or give each task more to do.",
        )


def check_job_name(name: str) -> None:
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise InputError(
            f"{name[:40]!r} cannot be a job's name.",
            f"Use 1 to {MAX_NAME_LENGTH} printable characters.",
        )
    if is_id(name):
        raise InputError(
            f'a job called "{name}" could not be told from an id.',
            f'Choose another name, such as "job-{name}".',
        )


def check_namespace(name: str) -> None:
    if not re.fullmatch(rf"[A-Za-z0-9-]{{1,{MAX_NAME_LENGTH}}}", name):
        raise InputError(f'"{name}" cannot be a namespace.', "Use letters, digits and hyphens.")


def check_step_name(name: str) -> None:
    if not _STEP_NAME.fullmatch(name):
        raise InputError(
            f'"{name}" cannot be a step\'s name.',
            f'Use up to {MAX_NAME_LENGTH} letters, digits, "_", "-" and ".", with no spaces.',
        )


def check_parameter_name(name: str) -> None:
    """Parameters become environment variables, so a name must be one, and a harmless one."""
    if not text.NAME.fullmatch(name):
        raise InputError(
            f'"{name}" cannot be a parameter\'s name.',
            'Use letters, digits and "_", and do not start with a digit.',
        )
    if _RESERVED.fullmatch(name):
        raise InputError(
            f'a parameter called "{name}" would replace the environment variable of that name.',
            "Choose another name. Lower-case names are safe.",
        )


def check_request(request: Request) -> None:
    if request.gpus > 1 and request.gpus != int(request.gpus):
        raise InputError(
            f"{request.gpus:g} GPUs is neither a whole number nor a share of one.",
            "Ask for whole GPUs, or for less than one.",
        )
    if not request.gpus and (request.gpu_mem_mib or request.gpu_type):
        raise InputError("a GPU type or memory is asked for, but no GPU.", "Ask for one too.")
    for name, _ in request.resources:
        if name.lower() in _COUNTED:
            raise InputError(
                f'"{name}" cannot name a resource: rota counts that itself.', "Rename it."
            )
    _check_unique("resource", [name for name, _ in request.resources])
    check_ports(request.ports)


def check_ports(ports: Collection[tuple[str, int]]) -> None:
    if len(ports) > MAX_PORTS:
        raise InputError(f"a task has at most {MAX_PORTS} ports, and this has {len(ports):,}.")
    for label, _ in ports:
        if len(label) > MAX_NAME_LENGTH or not text.NAME.fullmatch(label):
            raise InputError(
                f'"{label[:40]}" cannot be a port\'s label.',
                'Use letters, digits and "_", and start with a letter, like http or http=8888.',
            )
    _check_unique("port", [label for label, _ in ports])
    for number, count in Counter(number for _, number in ports if number).most_common(1):
        if count > 1:
            raise InputError(f"port {number} has {count} labels.", "Give it one.")


def check_sidecar_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) or name in ("setup", "cleanup"):
        raise InputError(
            f'"{name[:80]}" cannot be a sidecar\'s name.',
            'Use up to 64 letters, digits, "_" and "-", a letter first, and not setup or cleanup.',
        )


def check_template(template: str, known: Collection[str]) -> None:
    if "\0" in template:
        raise InputError("a command or path holds a NUL character.", "Remove it.")
    for name in text.names(template) if "$" in template else ():
        if name not in known:
            raise InputError(
                f'"${name}" is not a parameter or a ROTA_ variable that can be used here.',
                suggest(name, known, "For a dollar sign write $$."),
            )


def _about(step: StepSpec, error: InputError) -> InputError:
    return InputError(f'step "{step.name}": {error.cause}', error.mend)


def _check_unique(kind: str, names: Collection[str]) -> None:
    if len(set(names)) < len(names):
        [(name, count)] = Counter(names).most_common(1)
        raise InputError(f'there are {count} {kind}s called "{name}".', "Rename one.")


def _check_step_table(table: StepTable) -> None:
    """That it can be read at all."""
    check_submission_size(sum(map(len, map(table.heads.get, table.kind, repeat("")))))
    try:
        sound = (
            len(table) == len(table.kind) == len(table.rows) == len(table.waits)
            and sum(table.waits) == len(table.after)
            and max(table.after, default=-1) < len(table)
            and max(table.kind, default=-1) < len(table.kinds)
            and len(set(table.fields)) == len(table.fields)
            and all(
                len(row) == len(table.fields)
                for row in map(table.decoder.decode, table.whole_rows())
            )
        )
    except DecodeError:
        sound = False
    if not sound:
        raise InputError("the table of steps is malformed.")


def _check_rows(table: StepTable, parameters: Parameters) -> None:
    """Words with no dollar sign are right for any step, so most rows need no closer look."""
    for name in filterfalse(_STEP_NAME.fullmatch, table.names):
        check_step_name(name)
    plain = _WORDS.issuperset(table.fields) and all(kind.replicas == 1 for kind in table.kinds)
    for at, row in enumerate(table.whole_rows()):
        # A slot, an escape that may hide one or a NUL, or what may be an empty command.
        if not plain or "$" in row or "\\u" in row or _EMPTY.search(row):
            step = replace(table.kinds[table.kind[at]], name=table.names[at], **table.own(at))
            try:
                _check_own(step, parameters)
            except InputError as error:
                raise _about(step, error) from None


def _check_dependencies(steps: list[StepSpec]) -> None:
    names = {step.name for step in steps}
    for step in steps:
        for dependency in step.after:
            if dependency.step not in names:
                cause = f'it runs after "{dependency.step}", but no step has that name.'
                raise _about(step, InputError(cause, suggest(dependency.step, names)))


def _check_cycles(steps: Steps) -> None:
    if cycle := graph_of(steps).cycle():
        names = names_of(steps)
        raise InputError(
            f"steps wait for each other: {' -> '.join(names[at] for at in reversed(cycle))}.",
            'Remove one of them from an "after".',
        )


def _check_variables(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise InputError(f"{name!r} cannot be set as an environment variable.")


def _check_table(table: Table) -> None:
    for name in table.names:
        check_parameter_name(name)
    if table.numbers:
        runs = table.numbers
        sound = (
            len(table.names) == 1
            and not table.columns
            and all(-_LARGEST_NUMBER <= a <= b <= _LARGEST_NUMBER and by > 0 for a, b, by in runs)
            and all(one[1] < two[0] for one, two in pairwise(runs))
        )
        if sound:
            check_task_count(sum((last - first) // by + 1 for first, last, by in runs))
    else:
        sound = (
            len(table.columns) == len(table.names)
            and all(map(_is_sound, table.columns))
            and len({len(column) for column in table.columns}) == 1
        )
    if not sound:
        raise InputError(f"the values of {', '.join(table.names) or 'a table'} are malformed.")


def _is_sound(column: Column) -> bool:
    if isinstance(column, list):
        return bool(column) and "\0" not in "".join(column)
    return column.is_sound


def _check_batches(job: JobSpec, parameters: Parameters) -> None:
    taken: dict[int, RangeSet] = {}
    sizes = sizes_of(job.steps, parameters) if job.batches else []
    for batch in job.batches:
        if not 0 < sum(stop - start for _, start, stop in batch.members) <= MAX_BATCH_TASKS:
            raise InputError(f"a batch has 1 to {MAX_BATCH_TASKS:,} tasks.")
        for at, start, stop in batch.members:
            if at >= len(sizes) or not start < stop <= sizes[at]:
                raise InputError("a batch names tasks that the job does not have.")
            tasks = taken.setdefault(at, RangeSet())
            if tasks.within(start, stop):
                raise InputError(f'a task of step "{job.steps[at].name}" is in two batches.')
            tasks.add(start, stop)


def _check_step(job: JobSpec, step: StepSpec, parameters: Parameters) -> None:
    check_step_name(step.name)
    check_request(step.request)
    for name in step.each:
        if name not in parameters:
            raise InputError(f'"{name}" is not a parameter.', suggest(name, parameters))
    if step.indexed and not _counts_from_zero(parameters.space(step.each), step):
        raise InputError("an array has one parameter, of whole numbers from 0 up.")
    _check_own(step, parameters)
    _check_lifecycle(step)
    if step.pty and (len(job.steps) > 1 or parameters.of(step).size > 1):
        raise InputError("a terminal is for a job of one task.", "Give --pty one command.")
    if step.environment is not None and step.environment >= len(job.environments):
        raise InputError("it names an environment that the job does not hold.")
    if step.checkpoint and step.checkpoint.signal not in SIGNALS:
        raise InputError(
            f'"{step.checkpoint.signal}" is not a signal that a task can catch.',
            f"Use one of {', '.join(SIGNALS)}.",
        )


def _counts_from_zero(space: Space, step: StepSpec) -> bool:
    numbers = space.axes[0].numbers if len(step.each) == 1 else None
    return numbers is not None and numbers.number(0) >= 0


def _check_lifecycle(step: StepSpec) -> None:
    if len(step.sidecars) > MAX_SIDECARS:
        raise InputError(f"it has {len(step.sidecars):,} sidecars; the limit is {MAX_SIDECARS}.")
    for name, argv in step.sidecars.items():
        check_sidecar_name(name)
        if not argv:
            raise InputError(f'sidecar "{name}" has no command.')
    if step.replicas > 1 and step.restart == "always":
        raise InputError(
            "replicas race to finish, and with restart: always a task never does.", "Use one."
        )
    if step.replicas > 1 and step.checkpoint:
        raise InputError("replicas run in scratch, where a checkpoint would be lost.", "Use one.")
    unfit = {
        "replicas": step.replicas > 1,
        "restart": step.restart == "always",
        "overflow": step.overflow,
        "retries": step.retries and step.retries.attempts,
        "checkpoint": step.checkpoint,
        "a file for its input or output": step.stdin or step.stdout or step.stderr,
    }
    for name, given in unfit.items():
        if step.pty and given:
            raise InputError(f"a task on a terminal cannot have {name}.", "Leave one of them out.")


def _check_own(step: StepSpec, parameters: Parameters) -> None:
    """All that rests on what may differ between steps of one kind."""
    if not step.argv:
        raise InputError("it has no command.")
    _check_variables(step.env)
    commands = (step.argv, step.wrapper, step.setup, step.cleanup, *step.sidecars.values())
    paths = (step.dir, step.stdin, step.stdout, step.stderr, step.venv, step.conda, step.container)
    ports = [port_variable(label) for label, _ in step.request.ports]
    for templates, others in (
        (chain(*commands, step.env.values()), (RUNNER_VARIABLES, ports)),
        (chain(step.inputs, step.scripts, step.stale), (parameters,)),
        (chain(filter(None, paths), step.outputs, step.modules), ()),
    ):
        for template in templates:
            if "$" in template or "\0" in template:
                check_template(template, ATTEMPT_VARIABLES.union(step.each, *others))
    if step.replicas > 1 and any(output.startswith("/") for output in step.outputs):
        raise InputError(
            "replicas would all write to an output whose path is absolute.",
            "Give the path from the job's folder, in the command too.",
        )
    for start, stop in chain(step.up_to_date, *step.stale.values(), *step.skip_grounds.values()):
        if not 0 <= start < stop <= parameters.of(step).size:
            raise InputError("it calls tasks stale or up to date that it does not have.")
