"""The rules for one name or value. Readers apply them too, since they know its line."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from rota.model import text
from rota.model.errors import InputError, suggest
from rota.model.ids import is_id
from rota.model.job import MAX_PORTS, Request
from rota.model.limits import (
    MAX_NAME_LENGTH,
    MAX_TASKS,
)

STEP_NAME = re.compile(rf"\w[\w.+#@-]{{0,{MAX_NAME_LENGTH - 1}}}")
_RESERVED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|PWD|OLDPWD|IFS|ENV|CDPATH|TMPDIR|LANG|PS4|SHELLOPTS|GLOBIGNORE"
    r"|E?UID|PPID|RANDOM|SECONDS|LINENO|GROUPS|_|CUDA_VISIBLE_DEVICES|OMP_NUM_THREADS"
    r"|OPT(IND|ARG|ERR)|SHLVL|HISTCMD|EPOCH(SECONDS|REALTIME)|SRANDOM|FUNCNAME|FUNCNEST|DIRSTACK"
    r"|PIPESTATUS|PS[12]|COMP_WORDBREAKS|POSIXLY_CORRECT|EXECIGNORE"
    r"|PYTHON(PATH|HOME)|BASH\w*|(LD|LC|ROTA)_\w*"
)
_COUNTED = {*Request.__struct_fields__, "memory", "disk"} - {"ports"}
SIGNALS = ("HUP", "INT", "QUIT", "USR1", "USR2", "TERM", "ALRM", "TSTP", "URG", "XCPU", "WINCH")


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
    if not STEP_NAME.fullmatch(name):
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
    check_unique("resource", [name for name, _ in request.resources])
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
    check_unique("port", [label for label, _ in ports])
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


def check_unique(kind: str, names: Collection[str]) -> None:
    if len(set(names)) < len(names):
        [(name, count)] = Counter(names).most_common(1)
        raise InputError(f'there are {count} {kind}s called "{name}".', "Rename one.")


def check_variables(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise InputError(f"{name!r} cannot be set as an environment variable.")
