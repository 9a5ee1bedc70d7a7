"""From an allocation's members to the batch that a peer is sent."""

import posixpath
from collections.abc import Sequence
from typing import cast

from rota.core.job import Job, Step
from rota.model import command
from rota.model.config import ProviderConfig
from rota.model.peers import GuestBatch, GuestTask, Listed
from rota.model.records import AllocationRecord, Member
from rota.runner.staging import Stage
from rota.service.launch import environment, launch
from rota.service.staging.needs import Needs
from rota.service.staging.tickets import Sent


def obstacle(step: Step, member: Member, needs: Needs) -> str | None:
    """Why no peer could run it."""
    spec, request = step.spec, step.lanes[member.profile].profile.request
    asked = {
        "conda": spec.conda,
        "venv": spec.venv,
        "modules": spec.modules,
        "container": spec.container,
        "ports": request.ports,
        "resources": request.resources,
    }
    for key in (key for key, value in asked.items() if value):
        return f'a guest cannot have "{key}".'
    for path in filter(posixpath.isabs, _paths(needs)):
        return f'a guest has no "{path}". Give the path from the job\'s folder.'
    return None


def _paths(needs: Needs) -> list[str]:
    single = (needs.paths.get(key) for key in ("dir", "stdin", "stdout", "stderr"))
    listed = (*needs.paths.get("inputs", ()), *needs.paths.get("outputs", ()), *needs.inputs)
    return [*filter(None, single), *listed]


def pack(
    job: Job,
    record: AllocationRecord,
    members: Sequence[tuple[Needs, Sent]],
    provider: ProviderConfig,
) -> GuestBatch:
    """`members` may be only the first few of the allocation's."""
    files: dict[str, Listed] = {}
    for _, sent in members:
        files = sent.lists | files
    paths = [posixpath.normpath(path) for needs, _ in members for path in _paths(needs)]
    ups = max(path.split("/").count("..") for path in paths)
    names = posixpath.normpath(job.spec.dir).strip("/").split("/")
    return GuestBatch(
        tasks=[
            _task(job.steps[member.step], member, needs, sent, provider)
            for member, (needs, sent) in zip(record.members, members, strict=False)
        ],
        folder="/".join(names[-ups:]) if ups else ".",
        files=files,
        time_s=record.request.time_s if len(members) == len(record.members) else None,
        umask=job.spec.umask,
    )


def _task(
    step: Step, member: Member, needs: Needs, sent: Sent, provider: ProviderConfig
) -> GuestTask:
    request, paths = step.lanes[member.profile].profile.request, needs.paths
    stage = cast(Stage, {"folder": step.job.spec.dir, "inputs": sent.lists})
    staged = needs.staged(launch(step, member, 0, provider), stage)
    companions = staged.get("companions")

    def stream(key: str) -> str | None:
        return command.relative("/", paths[key]) if key in paths else None

    return GuestTask(
        argv=staged["argv"],
        env={**environment(step, provider), **staged["env"]},
        dir=paths["dir"],
        stdin=stream("stdin"),
        stdout=stream("stdout"),
        stderr=stream("stderr"),
        inputs=paths.get("inputs", []),
        outputs=needs.outputs,
        after=member.after,
        cpus=request.cpus,
        mem_mib=staged.get("mem_mib"),
        time_s=request.time_s,
        gpus=request.gpus,
        gpu_mem_mib=request.gpu_mem_mib,
        gpu_type=request.gpu_type,
        grace_s=step.spec.grace_s,
        checkpoint=step.spec.checkpoint,
        setup=companions["setup"] if companions else [],
        cleanup=companions["cleanup"] if companions else [],
        sidecars=companions["sidecars"] if companions else {},
    )
