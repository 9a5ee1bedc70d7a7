"""The real adapters, over a shell that runs nothing and recites what an engine might print."""

import asyncio
import json
import re

from msgspec import ValidationError

from rota.engines.guard import Guarded
from rota.engines.interface import Element, Submission
from rota.engines.registry import adapter
from rota.engines.shell import Completed, Shell
from rota.model.config import ProviderConfig
from rota.model.errors import RotaError
from tests.fuzz import oracle

_ELEMENTS = [Element("t", number) for number in range(4)]
_SUBMISSION = Submission(tag="t", argv=["true"], folder="/d", count=2)


class _Reciter(Shell):
    host = "nowhere"

    def __init__(self, answer):
        self._answer = answer

    async def batch(self, errands, timeout_s=None):
        raise AssertionError("an adapter only runs commands")

    async def run(self, argv, *, stdin=b"", **_):
        return self._answer(argv, stdin)


def _transcript(text):
    """Each `$ WORDS` line heads the output of commands that have those words."""
    parts = re.split(r"^\$ (.*)\n", text.encode(errors="replace").decode(), flags=re.MULTILINE)

    def answer(argv, _):
        for words, output in zip(parts[1::2], parts[2::2], strict=True):
            if set(words.removesuffix("fails").split()) <= set(argv):
                return Completed(1, "", output) if "fails" in words else Completed(0, output, "")
        return Completed(0, "", "")

    return answer


def _read(name, answer, may_trip=ValidationError):
    """The guard takes any exception for no answer. Those that an adapter `may_trip` over pass."""
    engine = Guarded(adapter(name)(ProviderConfig(), _Reciter(answer)))
    answers = {}

    async def ask(method, *arguments):
        try:
            found = answers[method.__name__] = await method(*arguments)
        except RotaError as error:
            if "adapter failed" in error.cause and not isinstance(error.__context__, may_trip):
                raise error.__context__ from None
            return
        for stored in found.values() if isinstance(found, dict) else [found]:
            oracle.storable(stored)

    async def ask_everything():
        await ask(engine.submit, _SUBMISSION)
        await ask(engine.explain, _ELEMENTS)
        await ask(engine.describe)
        await ask(engine.cancel, _ELEMENTS)

    asyncio.run(ask_everything())
    return answers


def slurm(text):
    return _read("slurm", _transcript(text))


def htcondor(text):
    return _read("htcondor", _transcript(text))


def nomad(text):
    """The text has a reply for each route. This adapter leaves wrong shapes to its guard."""
    try:
        replies = dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        replies = {}

    def answer(_, stdin):
        routes = (path.partition("/")[0] for _, path, *_ in json.loads(stdin)[1])
        bodies = (json.dumps(replies[route]) if route in replies else text for route in routes)
        return Completed(0, json.dumps([[200, body] for body in bodies]), "")

    return _read("nomad", answer, may_trip=Exception)
