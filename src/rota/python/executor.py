"""`rota.Executor`."""

import concurrent.futures
import copy
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from types import TracebackType
from typing import Any, ParamSpec, Self, TypeVar, Unpack

from rota.client.prepare import prepare_draft
from rota.formats.names import job_name
from rota.formats.nodes import Node
from rota.formats.params import declare
from rota.formats.settings import job_layer, step_layer
from rota.model import text
from rota.model.draft import JobDraft, Layer, Overrides, StepDraft
from rota.model.errors import InputError, Origin
from rota.model.job import JobSpec
from rota.python import worker
from rota.python.client import log
from rota.python.dispatcher import Dispatcher
from rota.python.future import Future
from rota.python.parcels import pack
from rota.python.settings import Path, Settings, caller, entries, node

P = ParamSpec("P")
T = TypeVar("T")

_NOT_FOR_CALLS = ("run", "each", "after", "inputs", "outputs", "restart", "max_parallel")
_OWN_PYTHON = ("conda", "venv", "container")
_NUMBER = "rota_call"


class Executor(concurrent.futures.Executor):
    """Runs each call as a task, with the job file's settings for what a task needs.

        with rota.Executor(cpus=2, mem="4G") as executor:
            squares = list(executor.map(lambda x: x * x, range(1000), chunksize=100))
            model = executor.with_resources(gpus=1).submit(train, squares).result()

    Calls and answers travel as files in a private folder inside `folder`, which tasks must see
    at the same path. `name`, `namespace` and `priority` are those of its jobs.
    """

    def __init__(
        self,
        *,
        name: str | None = None,
        namespace: str | None = None,
        priority: int | None = None,
        folder: Path = ".",
        **settings: Unpack[Settings],
    ) -> None:
        origin = caller()
        script = os.path.basename(sys.argv[0]) if sys.argv and os.path.isfile(sys.argv[0]) else ""
        own = {"name": name or job_name(script or "python"), "namespace": namespace}
        given = {k: v for k, v in {**own, "priority": priority}.items() if v is not None}
        job = job_layer(entries(given, origin))
        self._recipe = _Recipe(origin, os.getcwd(), job, _layer(settings, origin))
        self._recipes: dict[str, _Recipe] = {}
        self._dispatcher = Dispatcher(os.path.abspath(os.path.expanduser(folder)))

    def with_resources(self, **settings: Unpack[Settings]) -> Self:
        """The same executor with other settings, for some calls. They are shut down together."""
        base, origin, other = self._recipe, caller(), copy.copy(self)
        layer = base.settings | _layer(settings, origin)
        # Calls with equal settings share a recipe, and so can share a job.
        values = repr(sorted((key, setting.value) for key, setting in layer.items()))
        other._recipe = self._recipes.setdefault(values, _Recipe(origin, base.dir, base.job, layer))
        return other

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Queue `fn(*args, **kwargs)`, which is pickled now: later changes do not reach it."""
        parcel: bytes | Exception
        try:
            parcel = pack(fn, args, kwargs)
        except Exception as error:
            error.add_note("A call's function and arguments must be picklable.")
            parcel = error
        return self._dispatcher.add(self._recipe, parcel)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[T]:
        """The results in order. Each `chunksize` calls share a task, and so its limits."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        calls = zip(*iterables, strict=False)
        chunks = iter(lambda: tuple(islice(calls, chunksize)), ())
        results = super().map(partial(worker.call_each, fn), chunks, timeout=timeout)
        return (result for chunk in results for result in chunk)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. `cancel_futures` cancels those that have not started."""
        unended = self._dispatcher.close()
        for future in unended if cancel_futures else ():
            future.cancel()
        try:
            if wait:
                self._dispatcher.join()
        except KeyboardInterrupt:
            self._terminate()
            raise

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """Wait for every call; but after Ctrl-C, which local workers would get too, stop them."""
        if isinstance(error, KeyboardInterrupt):
            self._terminate()
        self.shutdown()

    def _terminate(self) -> None:
        for future in self._dispatcher.close():
            future.terminate()
        self._dispatcher.join()


class _Recipe:
    """How calls with the same settings become a job."""

    def __init__(self, origin: Origin, folder: str, job: Layer, settings: Layer) -> None:
        self.origin, self.dir, self.job, self.settings = origin, folder, job, settings

    def __call__(self, folder: str, numbers: list[int]) -> JobSpec:
        origin, settings = self.origin, self.settings
        has_own = any(settings[key].value for key in _OWN_PYTHON if key in settings)
        python = "python3" if has_own else text.escape(sys.executable)
        run = [python, "-P", "-m", worker.__name__, f"{text.escape(folder)}/${{{_NUMBER}}}"]
        step = step_layer({"run": node(run, origin), "each": Node(_NUMBER, origin)}, "a call")
        draft = JobDraft(
            origin=origin,
            dir=self.dir,
            settings=self.job,
            params={_NUMBER: declare(_NUMBER, node(numbers, origin), "")},
            defaults={},
            steps=[StepDraft("call", origin, settings | step)],
            warnings=[],
        )
        prepared = prepare_draft(draft, Overrides({}, {}, {}, {}))
        for warning in prepared.warnings:
            log.warning(warning)
        return prepared.job


def _layer(settings: Mapping[str, object], origin: Origin) -> Layer:
    for key in settings:
        if key in (*_NOT_FOR_CALLS, "max_workers"):
            raise InputError(
                f'"{key}" is not a setting of an executor.',
                "Say what each call needs, like cpus=4, and the queue runs as many as fit.",
                origin,
            )
    return step_layer(entries(settings, origin), "an executor")
