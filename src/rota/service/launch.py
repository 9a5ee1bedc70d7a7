"""From a member of an allocation to the exact thing that a runner starts."""

import math
import posixpath
from collections.abc import Mapping
from typing import NamedTuple

from rota.core.job import Step
from rota.model import command, text
from rota.model.config import PEER, ProviderConfig
from rota.model.job import JobSpec, StepSpec
from rota.model.records import Amendment, Member
from rota.model.space import Parameters
from rota.runner.protocol import Apart, Companions, Fingerprint, Launch, Text

_UNAMENDED = Amendment()
_LOGS_PER_FOLDER = 1000


class Command(NamedTuple):
    """An attempt's command. Variables that only the runner knows are still open."""

    argv: list[Text]
    dir: str
    env: dict[str, Text]
    stdin: str | None
    stdout: str | None
    stderr: str | None
    values: dict[str, str]


def resolve(step: Step, member: Member) -> Command:
    spec, job, amended = step.spec, step.job.spec, member.amendment or _UNAMENDED
    request = step.lanes[member.profile].profile.request
    index = step.space.index(member.position)
    values = step.space.params(member.position)
    values |= command.attempt_variables(step.job.id, spec.name, index, member.attempt, request)

    def path(override: str | None, template: str | None) -> str | None:
        chosen = text.escape(override) if override else template
        return command.path(job, chosen, values) if chosen else None

    own = {name: _text(value, values) for name, value in spec.env.items()}
    own.pop(command.TICKET_VARIABLE, None)
    argv = [_text(arg, values) for arg in spec.argv]
    if amended.argv:
        # Words that a hook left alone keep the variables that the runner fills in.
        original = {shown(arg): arg for arg in argv}
        argv = [original.get(word, word) for word in amended.argv]
    return Command(
        argv=argv,
        dir=path(amended.dir, spec.dir) or job.dir,
        env={**values, **own, **amended.env},
        stdin=path(amended.stdin, spec.stdin),
        stdout=path(amended.stdout, spec.stdout),
        stderr=path(amended.stderr, spec.stderr),
        values=values,
    )


def _text(template: str, values: Mapping[str, str]) -> Text:
    if "$" not in template:
        return template
    pieces = text.fill_known(template, values)
    return pieces[0] if len(pieces) == 1 else pieces


def shown(value: Text) -> str:
    """With the runner's variables written as `${name}`."""
    return value if isinstance(value, str) else text.show_open(value)


def log_name(job: int, step: int, position: int, attempt: int) -> str:
    return f"{job}/{step}/{position // _LOGS_PER_FOLDER}/{position}.{attempt}"


def companion_logs(job: int) -> str:
    return f"{job}/companions"


def is_foreign(provider: ProviderConfig) -> bool:
    """Whether it is another site, where a captured environment is both useless and a leak."""
    return bool(provider.ssh) or provider.engine == PEER


def environment_id(step: Step, provider: ProviderConfig) -> str | None:
    if step.spec.environment is None:
        return None
    name = f"{step.job.id}.{step.spec.environment}"
    return f"{name}.{command.digest_of(step.spec.exported)}" if is_foreign(provider) else name


def environment(step: Step, provider: ProviderConfig) -> dict[str, str]:
    """What of the submitter's environment goes to this provider."""
    if step.spec.environment is None:
        return {}
    captured = step.job.spec.environments[step.spec.environment]
    if is_foreign(provider):
        return {name: captured[name] for name in step.spec.exported if name in captured}
    return captured


def launch(step: Step, member: Member, output_limit_mib: int, provider: ProviderConfig) -> Launch:
    spec, job, resolved = step.spec, step.job, resolve(step, member)
    request, values = step.lanes[member.profile].profile.request, resolved.values
    made = Launch(
        argv=[*(_text(word, values) for word in spec.wrapper), *resolved.argv],
        dir=resolved.dir,
        env=resolved.env,
        log=log_name(job.id, step.index, member.position, member.attempt),
        cpus=request.cpus,
        gpus=math.ceil(request.gpus),
        grace_s=spec.grace_s,
        output_limit_mib=output_limit_mib,
    )
    optional = {
        "environment": environment_id(step, provider),
        "stdin": resolved.stdin,
        "stdout": resolved.stdout,
        "stderr": resolved.stderr,
        "inputs": spec.inputs and _inputs(step, member.position, resolved),
        "outputs": [command.path(job.spec, output, values) for output in spec.outputs],
        "fingerprint": fingerprint(job.spec, job.parameters, spec, member.position, values),
        "after": member.after,
        "wrapper": len(spec.wrapper),
        "time_s": request.time_s,
        "mem_mib": request.mem_mib and max(request.mem_mib, spec.mem_floor_mib),
        "conda": spec.conda and text.fill(spec.conda, values),
        "venv": spec.venv and command.path(job.spec, spec.venv, values),
        "modules": [text.fill(module, values) for module in spec.modules],
        "companions": _companions(step, values),
        "apart": spec.replicas > 1 and _apart(step, member, values),
    }
    made.update({key: value for key, value in optional.items() if value})  # type: ignore[typeddict-item]
    if job.spec.umask is not None:
        made["umask"] = job.spec.umask
    if spec.container:
        image = text.fill(spec.container, values)
        made["container"] = {
            "image": image if command.is_address(image) else posixpath.join(job.spec.dir, image),
            "command": provider.container_command,
            "flags": provider.container_flags,
            "folder": job.spec.dir,
        }
    if spec.pty:
        ticket = spec.env.get(command.TICKET_VARIABLE, "")
        made["terminal"] = {"ticket": ticket, "owner": job.record.owner}
    if rule := spec.checkpoint:
        made["checkpoint"] = {
            "signal": rule.signal,
            "before_s": rule.before_s,
            "exit_code": rule.exit_code,
        }
    return made


def _companions(step: Step, values: Mapping[str, str]) -> Companions | None:
    spec = step.spec
    if not (spec.setup or spec.cleanup or spec.sidecars):
        return None

    def words(argv: list[str]) -> list[Text]:
        return [_text(word, values) for word in argv]

    return {
        "setup": words(spec.setup),
        "cleanup": words(spec.cleanup),
        "sidecars": {name: words(argv) for name, argv in spec.sidecars.items()},
        "logs": companion_logs(step.job.id),
    }


def _apart(step: Step, member: Member, values: Mapping[str, str]) -> Apart:
    job, position = step.job, member.position
    recipe = command.Recipe(job.spec, job.parameters, step.spec)
    # Two servers may both have a job of this number in the folder, but not with one token.
    group = f"{job.id}-{command.digest_of([job.record.token])}"
    return {
        "folder": job.spec.dir,
        "claim": f"{group}/{step.index}.{position}.{member.round or member.attempt}",
        "shown": [*recipe.inputs(position, values, ()), *recipe.scripts(position, values, ())],
    }


def _inputs(step: Step, position: int, resolved: Command) -> list[str]:
    """As written, unless the task runs elsewhere than in the job's folder."""
    job = step.job
    paths = command.inputs(job.parameters, step.spec, position, resolved.values)
    if resolved.dir == job.spec.dir:
        return paths
    return [command.path(job.spec, text.escape(path), {}) for path in paths]


def fingerprint(
    job: JobSpec, parameters: Parameters, step: StepSpec, position: int, values: Mapping[str, str]
) -> Fingerprint | None:
    """Hooks' changes to an attempt are left out, since the next client cannot foresee them."""
    # A step without outputs has reasons to be stale only if it leads to one with some.
    if not (step.outputs or step.stale):
        return None
    recipe = command.Recipe(job, parameters, step)
    outputs, digest = recipe.outputs(values), recipe.digest(position, values)
    return {
        "folder": job.dir,
        "keys": outputs or recipe.aliases(values, digest),
        "digest": ".".join(digest),
        "inputs": list(recipe.inputs(position, values, but=outputs)),
        "scripts": list(recipe.scripts(position, values, but=outputs)),
        "outputs": outputs,
    }
