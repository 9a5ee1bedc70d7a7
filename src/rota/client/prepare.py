"""From what a user typed to a job that is ready to submit. No server is needed."""

import os
from collections.abc import Sequence
from functools import cache

import msgspec

from rota.client.umask import own_umask
from rota.formats.command_line import read_command_line
from rota.formats.files import not_utf8
from rota.formats.options import Options
from rota.model.collector import collector_paused
from rota.model.config import JOINING, ProviderConfig
from rota.model.draft import JobDraft, Overrides
from rota.model.errors import InputError
from rota.model.home import Home
from rota.model.job import JobSpec
from rota.model.limits import MAX_SUBMISSION_BYTES
from rota.model.units import format_size
from rota.planning.resolve import Resolved, resolve

Prepared = Resolved
"""With what is up to date marked, and its batches planned."""
_MOST_LISTED = 9


@collector_paused()
def prepare(words: Sequence[str], options: Options, is_command: bool = False) -> Prepared:
    """Read and resolve a job file, a script or (after `--`, or with `is_command`) a command."""
    try:
        os.getcwd()
    except OSError:
        raise InputError(
            "the current folder no longer exists.", "Change to one that does."
        ) from None
    return prepare_draft(*read_command_line(words, is_command, options))


@collector_paused()
def prepare_draft(draft: JobDraft, overrides: Overrides) -> Prepared:
    """Resolve a job that has been read, or built in code."""
    job, parameters, warnings, settings, chains, remarks, refusals = resolve(
        draft, overrides, os.environ, os.uname().nodename, elsewhere=cache(_may_run_elsewhere)
    )
    if draft.imported:  # Its own tool would run every task, so none is up to date.
        from rota.planning.refusals import judge, not_passed

        providers = _providers([])
        job, refusals = judge(job, settings, refusals, providers, _has_program)
        warnings += not_passed(job, draft.passed, providers)
    elif any(step.outputs for step in job.steps):
        from rota.client.freshness import mark_up_to_date

        job = mark_up_to_date(job, parameters, overrides.force, settings)
    if chains or settings.any_has("pack", "skip"):
        from rota.planning.batches import plan_batches

        plan = plan_batches(job, parameters, settings, chains, _providers(warnings))
        job = msgspec.structs.replace(job, batches=plan.batches)
        warnings += plan.splits + plan.warnings
        remarks += plan.splits + plan.notes
    tables = [table.compact() for table in job.tables]
    job = msgspec.structs.replace(job, tables=tables, umask=own_umask())
    _check_sendable(msgspec.structs.replace(job, steps=settings.in_full))
    return Prepared(job, parameters, warnings, settings, chains, remarks, refusals)


def check_honoured(prepared: Prepared) -> None:
    """Raise InputError for a job that would not do what its file says, naming every reason."""
    if prepared.refusals:
        first, *others = prepared.refusals
        listed = [*map(str, others[:_MOST_LISTED])]
        if len(others) > _MOST_LISTED:
            listed.append(f"... and {len(others) - _MOST_LISTED:,} more. `rota plan` lists them.")
        raise InputError(first.cause, "\n".join([first.mend, *listed]), first.origin)


def _has_program(name: str) -> bool:
    from shutil import which

    return which(name) is not None


def _providers(warnings: list[str]) -> dict[str, ProviderConfig]:
    """Those whose limits batches must keep to. A server elsewhere splits what it cannot place."""
    from rota.formats.config import read_config

    if os.environ.get("ROTA_SERVER"):
        return {}
    try:
        return read_config(Home.find().config_file).providers
    except InputError as error:
        where = f"{error.origin}: " if error.origin else ""
        warnings.append(f"{where}{error.cause} Batches are planned without providers' limits.")
        return {}


def _may_run_elsewhere() -> bool:
    """Whether tasks may run on a host that has files of its own."""
    remote = (provider.ssh or provider.engine == JOINING for provider in _providers([]).values())
    return "://" in os.environ.get("ROTA_SERVER", "") or any(remote)


def _check_sendable(job: JobSpec) -> None:
    try:
        size = len(msgspec.json.encode(job))
    except UnicodeEncodeError as error:
        raise not_utf8(error.object) from None
    if size > MAX_SUBMISSION_BYTES:
        raise InputError(
            f"the job is {format_size(size / 2**20)} with its parameters' values, and the limit is "
            f"{format_size(MAX_SUBMISSION_BYTES / 2**20)}.",
            "Split it into several jobs.",
        )
