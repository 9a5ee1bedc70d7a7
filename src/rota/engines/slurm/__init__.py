"""Slurm, through its commands. It needs no accounting database."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import ClassVar

from msgspec.structs import replace

from rota.engines import commands
from rota.engines.commands import answer, liveliest
from rota.engines.interface import BusyError, Element, Phase, RefusedError, Sighting, Submission
from rota.engines.options import entries, provider_only
from rota.engines.shell import Completed, Shell, UnreachableError
from rota.engines.slurm import nodes, script, status
from rota.model.config import ProviderConfig
from rota.model.description import Description

# An enclosing job's variables clash with a new job's, and the rest filter or overrule our flags.
_DROPPED = ("SLURM_", "SLURMD_", "SRUN_", "SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_", "SACCT_")
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_USERS_DEFAULTS = ("account", "partition", "qos", "reservation")
_NO_DISK = "Temporary disk specification can not be satisfied"
_WHOLE_RANGES = {"SLURM_BITSTR_LEN": "0"}


class Slurm:
    commands: ClassVar[tuple[str, ...]] = ("sbatch", "squeue", "scancel", "sinfo", "scontrol")

    def __init__(self, config: ProviderConfig, shell: Shell) -> None:
        self._shell = shell
        self._options = config.options
        self._told: set[str] = set()
        self._disks_unknown = False

    @staticmethod
    def render(submission: Submission) -> str:
        return script.script(submission)

    async def submit(self, submission: Submission) -> list[str]:
        if self._disks_unknown:
            submission = replace(submission, request=replace(submission.request, disk_mib=None))
        options = script.chosen(submission.options)
        provider_only("clusters", script.chosen(self._options), options)
        done = await commands.run(
            self._shell,
            ["sbatch", "--parsable", "--ignore-pbs"],
            stdin=self.render(submission),
            drop=_DROPPED,
            keep=[
                *_KEPT,
                *(f"SBATCH_{n.upper()}" for n in _USERS_DEFAULTS if n not in options.given),
            ],
        )
        if _NO_DISK in done.stderr and submission.request.disk_mib and await self._knows_no_disks():
            self._disks_unknown = True
            return await self.submit(submission)
        if done.status or not (found := status.submitted(done.stdout)):
            raise status.failure(done, submission.count) or await self._full_or_refused(
                done, submission.count
            )
        job, cluster = found
        if cluster:
            self._told.add(cluster)
        ids = [f"{job}_{n}" for n in range(submission.count)] if submission.count > 1 else [job]
        return [_placed(native_id, cluster) for native_id in ids]

    async def _knows_no_disks(self) -> bool:
        """Most sites record no sizes, and then refuse any `--tmp`."""
        sizes = await self._ask(self._clusters()[0], "sinfo", "-h", "-e", "-o", "%d")
        return set(sizes.split()) == {"0"}

    async def _full_or_refused(self, done: Completed, count: int) -> BusyError | RefusedError:
        """No limit on their number keeps out an account's only job."""
        crowded = count > 1
        for cluster in self._clusters():
            crowded = crowded or bool(await self._ask(cluster, "squeue", "-h", "--me", "-o", "%i"))
        return (BusyError if crowded else RefusedError)(commands.words(done))

    async def observe(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        return liveliest(
            [
                (element, replace(seen, native_id=_placed(seen.native_id, cluster)))
                for cluster in self._clusters()
                for element, seen in await self._queued(cluster, elements)
            ]
        )

    async def explain(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        seen = await self.observe(elements)
        missing = [element for element in elements if element not in seen]
        names = ",".join(sorted({element.tag for element in missing}))
        found = []
        for cluster in self._clusters() if missing else ():
            with suppress(UnreachableError):  # Many sites keep no accounts.
                # Left to itself, sacct looks back only as far as midnight.
                query = ["--starttime=now-7days", f"--name={names}", "-o", status.ACCOUNTING_FORMAT]
                text = await self._ask(cluster, "sacct", "-n", "-P", "-X", *query)
                found += [
                    (element, replace(past, native_id=_placed(past.native_id, cluster)))
                    for element, past in status.accounted(text, missing)
                    if past.phase is Phase.ENDED  # Its accounts lag behind the controller.
                ]
        return {**liveliest(found), **seen}

    async def cancel(self, elements: Collection[Element]) -> None:
        for cluster in self._clusters():
            found = await self._queued(cluster, elements)
            if ids := [seen.native_id for _, seen in found if seen.phase is not Phase.ENDED]:
                await self._ask(cluster, "scancel", "--quiet", *ids)

    async def purge(self, elements: Collection[Element]) -> None:
        """Slurm forgets an ended job by itself."""

    async def describe(self) -> Description:
        cluster = self._clusters()[0]
        listed = await self._ask(cluster, "sinfo", "-h", "-N", "-O", nodes.NODE_FORMAT)
        load = await self._ask(cluster, "squeue", "-h", "-t", "PD,R", "-O", nodes.LOAD_FORMAT)
        licenses = await self._run(cluster, "scontrol", "-o", "show", "licenses")
        account = await self._shell.run(["id", "-un"])
        return nodes.description(listed, load, licenses.stdout, account.stdout.strip() or None)

    def _clusters(self) -> list[str | None]:
        """None is the login node's own. Naming any needs the accounting database."""
        named = entries(script.chosen(self._options).given.get("clusters"))
        return [*dict.fromkeys([*named, *sorted(self._told)])] or [None]

    async def _queued(
        self, cluster: str | None, elements: Collection[Element]
    ) -> list[tuple[Element, Sighting]]:
        if not elements:
            return []
        query = ["-h", "--me", "--all", "--array", "--states=all", "-O", status.QUEUE_FORMAT]
        return list(status.queued(await self._ask(cluster, "squeue", *query), elements))

    async def _ask(self, cluster: str | None, program: str, *arguments: str) -> str:
        text = answer(await self._run(cluster, program, *arguments))
        return text.removeprefix(f"CLUSTER: {cluster}\n")

    async def _run(self, cluster: str | None, program: str, *arguments: str) -> Completed:
        argv = [program, *([f"--clusters={cluster}"] if cluster else []), *arguments]
        return await commands.run(self._shell, argv, env=_WHOLE_RANGES, drop=_DROPPED, keep=_KEPT)


def _placed(native_id: str, cluster: str | None) -> str:
    return f"{native_id};{cluster}" if cluster else native_id


ENGINE = Slurm
