"""What the reader of another tool's format is given, and how it tells what it cannot carry over."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rota.formats.files import STDIN, label
from rota.formats.names import job_name
from rota.model.draft import (
    Declaration,
    JobDraft,
    Layer,
    Passed,
    Refusal,
    Repeat,
    Setting,
    StepDraft,
)
from rota.model.errors import InputError, Origin
from rota.model.job import Table
from rota.model.limits import MAX_STEPS


class Source:
    """A file's text, with plain newlines and no byte order mark."""

    def __init__(
        self,
        text: str,
        path: str,
        arguments: Sequence[str] = (),
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.text = text
        self.path = path
        self.arguments = arguments
        """The words that followed the file's name, for the formats that take any."""
        self.options = dict(options or {})
        """The command line's. They override a draft by themselves, so few readers need them."""
        self.warnings: list[str] = []
        self.refusals: list[Refusal] = []
        self._passed: list[Passed] = []
        self._if_staged: list[str] = []

    @property
    def piped(self) -> bool:
        return self.path == STDIN or bool(re.match(r"/dev/(fd/|stdin)|/proc/self/fd/", self.path))

    @property
    def folder(self) -> str:
        """The file's, absolute. That of a pipe is the current one."""
        folder = "" if self.piped else os.path.dirname(self.path)
        return os.path.realpath(folder) if ".." in folder.split("/") else os.path.abspath(folder)

    @property
    def name(self) -> str:
        """For a job that gives itself none."""
        return job_name("job" if self.piped else os.path.splitext(os.path.basename(self.path))[0])

    def at(self, line: int | None = None) -> Origin:
        return Origin(label(self.path), line)

    def take(self, option: str) -> Any:
        """An option that the reader applies itself, or None."""
        return self.options.pop(option, None)

    def warn(self, message: str, origin: Origin) -> None:
        self.warnings.append(f"{origin}: {message}")

    def warn_if_staged(self, message: str, origin: Origin) -> None:
        """For what goes wrong only on a provider that does not see the job's folder."""
        self._if_staged.append(f"{origin}: {message}")

    def ignore(self, what: str, origin: Origin, why: str = "") -> None:
        """Name something that has no effect here, and cannot change the result."""
        self.warn(f"{what} is ignored{f': {why}' if why else ''}.", origin)

    def pass_on(self, what: str, origin: Origin, engine: str) -> None:
        """Like `ignore`, unless the job can run only where this engine is asked for it directly."""
        self._passed.append(Passed(what, origin, engine))

    def refuse(self, cause: str, mend: str, origin: Origin, engine: str | None = None) -> None:
        """Name something that would change the result. Read on: the job is planned, but not run."""
        self.refusals.append(Refusal(cause, mend, origin, engine))

    def draft(
        self,
        steps: Sequence[StepDraft | Repeat],
        *,
        folder: str | None = None,
        settings: Layer | None = None,
        tables: Mapping[str, Table] | None = None,
    ) -> JobDraft:
        """The job. A step's `each` may name one of the `tables`, for all of its rows."""
        origin = self.at()
        if len(steps) > MAX_STEPS:
            cause = f"the job has {len(steps):,} steps, and the limit is {MAX_STEPS:,}."
            raise InputError(cause, "Split it into several jobs.", origin)
        return JobDraft(
            origin=origin,
            dir=folder or self.folder,
            settings={"name": Setting(self.name, origin), **(settings or {})},
            params={name: declared(table, origin) for name, table in (tables or {}).items()},
            defaults={},
            steps=steps,
            warnings=self.warnings,
            refusals=self.refusals,
            passed=self._passed,
            if_staged=self._if_staged,
            imported=True,
        )


def declared(table: Table, origin: Origin) -> Declaration:
    return Declaration(origin, lambda: table)
