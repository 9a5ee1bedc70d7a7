"""From a peer's batch to a guest job. The job is built here, so it holds only what is allowed."""

import posixpath

from msgspec.structs import replace

from rota.model import text
from rota.model.errors import InputError
from rota.model.job import BatchSpec, Dependency, JobSpec, Request, StepSpec
from rota.model.peers import GuestBatch, GuestTask, PeerConfig, Word

_LONGEST_PATH = 4000
MAX_DEPTH = 100
NAMESPACE = "guests"


def within(folder: str, path: str) -> str:
    """A path from the batch's folder, as one from the guest's quarters."""
    found = posixpath.normpath(posixpath.join(folder, path))
    if not path or "\0" in found or len(found) > _LONGEST_PATH:
        raise InputError(f"{path[:80]!r} is not a path.")
    if found.count("/") >= MAX_DEPTH:
        raise InputError(f'the path "{path[:80]}..." is more than {MAX_DEPTH} folders deep.')
    if found.partition("/")[0] in ("", ".."):
        raise InputError(
            f'the path "{path[:200]}" is outside the folder that a guest gets.',
            "Give it from the job's folder.",
        )
    return found


def guest_job(name: str, batch: GuestBatch, quarters: str, peer: PeerConfig) -> JobSpec:
    """One step for each task, and all in one batch."""
    folder = within(".", batch.folder)
    for path in batch.files:
        within(folder, path)
    steps = [_step(at, task, folder, peer) for at, task in enumerate(batch.tasks)]
    members = [(at, 0, 1) for at in range(len(steps))]
    return JobSpec(
        name=name,
        dir=posixpath.normpath(f"{quarters}/{folder}"),
        steps=steps,
        batches=[BatchSpec(members=members, time_s=batch.time_s)] if len(steps) > 1 else [],
        environments=[{"HOME": quarters}],
        namespace=NAMESPACE,
        umask=batch.umask,
    )


def _step(at: int, task: GuestTask, folder: str, peer: PeerConfig) -> StepSpec:
    def path(written: str) -> str:
        within(folder, written)
        return text.escape(written)

    if any(earlier >= at for earlier in task.after):
        raise InputError("a task of a batch can wait only for earlier ones.")
    return StepSpec(
        name=f"t{at}",
        argv=_templates(task.argv),
        after=[Dependency(step=f"t{earlier}") for earlier in dict.fromkeys(task.after)],
        request=Request(
            cpus=task.cpus,
            mem_mib=task.mem_mib,
            time_s=task.time_s,
            gpus=task.gpus,
            gpu_mem_mib=task.gpu_mem_mib,
            gpu_type=task.gpu_type,
        ),
        # Whether it carries on is for its own lab to decide.
        checkpoint=task.checkpoint and replace(task.checkpoint, max=0),
        grace_s=min(task.grace_s, peer.grace_s),
        setup=_templates(task.setup),
        cleanup=_templates(task.cleanup),
        sidecars={name: _templates(argv) for name, argv in task.sidecars.items()},
        environment=0,
        env={name: _template(word) for name, word in task.env.items()},
        dir=None if task.dir == "." else path(task.dir),
        stdin=None if task.stdin is None else path(task.stdin),
        stdout=None if task.stdout is None else path(task.stdout),
        stderr=None if task.stderr is None else path(task.stderr),
        inputs=list(map(path, task.inputs)),
        outputs=list(map(path, task.outputs)),
    )


def _templates(words: list[Word]) -> list[str]:
    return list(map(_template, words))


def _template(word: Word) -> str:
    if isinstance(word, str):
        return text.escape(word)
    return text.show_open([x if at % 2 else text.escape(x) for at, x in enumerate(word)])
