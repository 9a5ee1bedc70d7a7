"""One task's command, made from its step's templates. Plans and real runs both use this."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple

from rota.model import text
from rota.model.ids import task_id
from rota.model.job import JobSpec, Request, StepSpec
from rota.model.join import Join
from rota.model.ranges import RangeSet
from rota.model.space import Parameters

SHELL = ("bash", "-eu", "-o", "pipefail", "-c")

ATTEMPT_VARIABLES = frozenset(
    {"ROTA_JOB", "ROTA_TASK", "ROTA_INDEX", "ROTA_ATTEMPT", "ROTA_CPUS", "ROTA_MEM_MIB"}
)
RUNNER_VARIABLES = frozenset({"ROTA_SCRATCH", "ROTA_INPUTS"})
"""Paths that only the runner knows. Arguments and `env` may use them."""
TICKET_VARIABLE = "ROTA_TERMINAL"
"""In the `env` of a `pty` step: how its runner finds the client. The task is not given it."""


def port_variable(label: str) -> str:
    """The variable in which the runner gives a port's number."""
    return f"ROTA_PORT_{label}"


def attempt_variables(
    job: int | None, step: str, index: int, attempt: int, request: Request
) -> dict[str, str]:
    """The `ROTA_*` variables of an attempt. In a plan there is no job number yet."""
    variables = {
        "ROTA_INDEX": str(index),
        "ROTA_ATTEMPT": str(attempt),
        "ROTA_CPUS": str(request.cpus),
        "ROTA_MEM_MIB": str(request.mem_mib or 0),
    }
    if job is not None:
        variables |= {"ROTA_JOB": str(job), "ROTA_TASK": task_id(job, step, index)}
    return variables


def path(job: JobSpec, template: str, values: Mapping[str, str]) -> str:
    """The absolute path that a template gives."""
    return posixpath.join(job.dir, text.fill(template, values))


def is_address(image: str) -> bool:
    """Whether a container's image is named like `docker://debian`, rather than by a path."""
    return re.match(r"[a-z][a-z-]*:", image) is not None


def inputs(
    parameters: Parameters, step: StepSpec, position: int, values: Mapping[str, str]
) -> list[str]:
    """A task's inputs, as written. A parameter outside `each` takes every value that agrees."""
    found: dict[str, None] = {}
    for template in step.inputs:
        found.update(dict.fromkeys(_expander(parameters, step, template)(position, values)))
    return list(found)


_Expander = Callable[[int, Mapping[str, str]], list[str]]


def _expander(parameters: Parameters, step: StepSpec, template: str) -> _Expander:
    """A function from a task's position and values to the paths that a template gives."""
    if "$" not in template:
        return lambda _, values: [template]
    own, fill = parameters.of(step), _filler(template)
    free = [name for name in text.names(template) if name in parameters and name not in own.names]
    if not free:
        return lambda _, values: [fill(values)]
    wider = parameters.space([*step.each, *free])
    join = Join(own, wider)
    return lambda position, values: [
        fill({**values, **wider.params(at)}) for at in join.image(RangeSet.of(position))
    ]


@lru_cache(maxsize=4096)
def _filler(template: str) -> Callable[[Mapping[str, str]], str]:
    """`text.fill`, several times faster where the template has only plain parameters."""
    if "$" not in template:
        return lambda _: template
    parts = text.parse(template)
    if "ROTA_" in template or any(isinstance(p, text.Slot) and p.modifier for p in parts):
        return partial(text.fill, template)
    form = (p.replace("%", "%%") if isinstance(p, str) else f"%({p.name})s" for p in parts)
    return "".join(form).__mod__


def relative(folder: str, path: str) -> str:
    """One spelling of a path, which starts from the folder if it lies within."""
    if "./" in path or "//" in path or path.endswith(("/", "/.")):
        # `..` stays: after a link, it does not undo the name before it.
        parts = [part for part in path.split("/") if part not in ("", ".")]
        path = "/" * path.startswith("/") + "/".join(parts)
    if path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/"):
        path = path[len(folder) + 1 :]
    return path or "."


class Digest(NamedTuple):
    """All that decides a task's result, other than files. It is in parts, to say which changed."""

    parameters: str
    """With the step's own `env`."""
    command: str
    setting: str
    """Its directory, standard input and software."""
    awaited: str
    """Which tasks it waits for."""


class Recipe:
    """What a step's tasks make, how, and from which files, named as `relative` names them.

    A runner notes these, and a later client compares. Neither the step's name nor its request is
    part of them, nor the job's folder, number or captured environment, nor a task's position.
    """

    def __init__(self, job: JobSpec, parameters: Parameters, step: StepSpec) -> None:
        self._job = job
        self._step = step
        self._names = sorted(parameters.of(step).names)
        image = step.container if step.container and not is_address(step.container) else None
        self.input_templates = [*step.inputs, *filter(None, [step.stdin])]
        self._inputs = [(t, _expander(parameters, step, t)) for t in self.input_templates]
        scripts = [*step.scripts, *filter(None, [image])]
        self._scripts = [(t, _expander(parameters, step, t)) for t in scripts]
        self._outputs = [_filler(template) for template in step.outputs]

        env, self._command, self._setting, uses_index = step.recipe or signature(job, step, {})
        self._names += ["ROTA_INDEX"] * uses_index
        self._env = env + digest_of(self._names)

    def digest(self, position: int, values: Mapping[str, str]) -> Digest:
        parameters = digest_of([self._env, *[values[name] for name in self._names]])
        awaited = self._step.awaited
        return Digest(
            parameters,
            self._command,
            self._setting,
            awaited[position % len(awaited)] if awaited else "",
        )

    def outputs(self, values: Mapping[str, str]) -> list[str]:
        return [relative(self._job.dir, fill(values)) for fill in self._outputs]

    def aliases(self, values: Mapping[str, str], digest: Digest) -> list[str]:
        """Names for a task that has no outputs to be known by. The second outlasts a renaming."""
        # The first is the same however the task is run, so that its last run is the one found.
        task = digest_of([values[name] for name in self._names if name != "ROTA_INDEX"])
        return [f"//{self._job.name}/{self._step.name}/{task}", "//" + ".".join(digest)]

    def inputs(
        self, position: int, values: Mapping[str, str], but: Collection[str]
    ) -> dict[str, str]:
        """Each with the template that gave it."""
        return self._expand(self._inputs, position, values, but)

    def scripts(
        self, position: int, values: Mapping[str, str], but: Collection[str]
    ) -> dict[str, str]:
        return self._expand(self._scripts, position, values, but)

    def _expand(
        self,
        templates: list[tuple[str, _Expander]],
        position: int,
        values: Mapping[str, str],
        but: Collection[str],
    ) -> dict[str, str]:
        folder, found = self._job.dir, {}
        for template, expand in templates:
            for written in expand(position, values):
                if (name := relative(folder, written)) not in but:
                    found[name] = template
        return found


def signature(
    job: JobSpec, step: StepSpec, exported: Mapping[str, str]
) -> tuple[str, str, str, bool]:
    """Digests of the step's env, command and setting, and whether it uses `ROTA_INDEX`."""
    folder = text.escape(job.dir)
    paths = (step.dir or ".", step.stdin, step.conda, step.venv, step.container)
    setting = [*(relative(folder, path) if path else "" for path in paths), *step.modules]
    variables = {name: text.escape(value) for name, value in exported.items()} | step.env
    # Merely having rules sets this one.
    env = sorted(item for item in variables.items() if item != ("ROTA_CONFIG_KEYS", ""))
    commands = [*step.argv, "setup:", *step.setup] if step.setup else step.argv
    return (
        digest_of(chain(*env)),
        digest_of(map(_spelling, commands)),
        digest_of(map(_spelling, setting)),
        any("ROTA_INDEX" in template for template in chain(commands, setting, *env)),
    )


def _spelling(template: str) -> str:
    """The same for `$x` and `${x}`."""
    if "$" not in template:
        return template
    parts = text.parse(template)
    return "".join(text.escape(p) if isinstance(p, str) else f"${{{p[0]}:{p[1]}}}" for p in parts)


def digest_of(words: Iterable[str]) -> str:
    joined = "\0".join(words).encode(errors="surrogatepass")
    return blake2b(joined, digest_size=8).hexdigest()
