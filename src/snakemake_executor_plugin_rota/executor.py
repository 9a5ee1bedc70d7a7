"""Each of Snakemake's jobs is one of rota's, and one request asks after them all."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor

import rota
from snakemake_executor_plugin_rota.resources import settings_of

if TYPE_CHECKING:
    from rota.model.feed import Feed

_WAIT_S = 0.5
_PAUSE_S = 0.1
_LOG_LINES = 30
_HIGHEST_PRIORITY = 1_000_000


class Executor(RemoteExecutor):  # type: ignore[misc]
    """Every run of Snakemake imports every plugin, so rota's own modules are loaded late."""

    def __post_init__(self) -> None:
        from rota.client import api
        from rota.python.events import Follower

        if self.workflow.remote_execution_settings.immediate_submit:
            raise WorkflowError("--immediate-submit does not work with --executor rota.")
        self._client = rota.Client()
        self._follower = Follower(api.Client())
        self._unfinished: set[int] = set()
        self._last_states: dict[int, rota.TaskState] = {}
        self._outage = ""

    def run_job(self, job: Any) -> None:
        from rota.client import api
        from rota.formats.names import job_name
        from rota.python.work import prepare_work

        options = {
            "name": job_name(str(job.name)),
            "priority": min(int(job.priority), _HIGHEST_PRIORITY),
            "env": self.envvars(),
            **settings_of(job.threads, dict(job.resources.items())),
        }
        try:
            prepared = prepare_work(["bash", "-c", self.format_job_exec(job)], options)
            submitted = api.Client().submit(prepared.job, refuse_unrunnable=True)
        except rota.RotaError as error:
            refusal = f"rota did not take the job: {error.cause} {error.mend}\n"
            self.report_job_error(SubmittedJobInfo(job), msg=refusal)
            return
        self._unfinished.add(submitted.id)
        for warning in (*prepared.warnings, *submitted.warnings):
            self.logger.warning(f"rota: {warning}")
        self.logger.info(f"Job {job.jobid} is job {submitted.id} in rota.")
        self.report_job_submission(SubmittedJobInfo(job, external_jobid=str(submitted.id)))

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        self.next_seconds_between_status_checks = _PAUSE_S
        active = {int(info.external_jobid): info for info in active_jobs}
        if active and (news := self._news(list(active))):
            states = {change.task.job: change.task.state for change in news.changes}
            for number in news.ended + news.missing:
                seen = self._last_states.pop(number, None)
                self._unfinished.discard(number)
                if states.pop(number, seen) is rota.TaskState.SUCCEEDED:
                    self.report_job_success(active.pop(number))
                else:
                    self.report_job_error(active.pop(number), msg=self._explain(number))
            self._last_states |= states
        for info in active.values():
            yield info

    def _news(self, jobs: list[int]) -> Feed | None:
        """None while the server is away, which says nothing about the jobs."""
        self._follower.jobs = {job: self._follower.jobs.get(job, []) for job in jobs}
        try:
            news = self._follower.next(_WAIT_S)
        except rota.UnavailableError as error:
            if error.cause != self._outage:
                self.logger.warning(f"rota: {error.cause} Waiting for it to return.")
            self._outage = error.cause
            return None
        self._outage = ""
        return news

    def _explain(self, job: int) -> str:
        try:
            why = self._client.why(job).message
            lines = self._client.logs(job, stderr=True).decode(errors="replace").splitlines()
        except rota.RotaError as error:
            return f"rota job {job}: {error.cause}\n"
        # The last lines are Snakemake's own farewell, so more are shown than `why` quotes.
        said = "".join(f"    | {line}\n" for line in lines[-_LOG_LINES:])
        heading = f"The end of `rota logs --stderr {job}`:\n" if said else ""
        return f"rota job {job}: {why.splitlines()[0]}\n{heading}{said}"

    def cancel_jobs(self, active_jobs: list[Any]) -> None:
        """The list lacks those that are being asked after, so it is not used."""
        if jobs := list(self._unfinished):
            try:
                self._client.cancel(*jobs)
            except rota.NotFoundError:  # One that is purged must not spare the others.
                for job in jobs:
                    with suppress(rota.NotFoundError):
                        self._client.cancel(job)
