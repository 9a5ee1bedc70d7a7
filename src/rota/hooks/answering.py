"""Inside the hook process: take calls, run the site's code, and turn any fault into a reply."""

import contextlib
import faulthandler
import inspect
import os
import socket
import sys
import traceback
from functools import partial

import msgspec
from msgspec.structs import replace

from rota.hooks import carod, native
from rota.hooks.loading import ROLES, Hooks, Loader, installed_sources
from rota.hooks.messages import MAX_REPLY_BYTES, Call, Discover, Entered, Failure, Reply, point_of
from rota.model.errors import InputError, Origin, RotaError
from rota.model.hooks import (
    AfterQuestion,
    Answer,
    BeforeQuestion,
    EndQuestion,
    Question,
    SubmitQuestion,
)

_MAX_MESSAGE = 2000


def _plain_text(value: object) -> str:
    """msgspec encodes no subclass of `str`, and hooks hand back enumerations and the like."""
    if not isinstance(value, str):
        raise InputError(f"a {type(value).__name__} is not a plain value.")
    return str.__str__(value)


class Answerer:
    def __init__(self, channel: int) -> None:
        self._channel = socket.socket(fileno=channel)
        self._pid = os.getpid()
        self._loader = Loader()
        self._encode = msgspec.json.Encoder(enc_hook=_plain_text).encode
        self._place = Entered(Origin("rota"), "starting")

    def serve(self) -> None:
        faulthandler.enable()
        carod.provide_jobhooks()
        decoder: msgspec.json.Decoder[Call | Discover] = msgspec.json.Decoder(Call | Discover)
        with contextlib.suppress(ConnectionError):
            for line in self._channel.makefile("rb"):
                if line.endswith(b"\n"):
                    self._send(self._reply(decoder.decode(line)))

    def _reply(self, call: Call | Discover) -> bytes:
        points = None
        try:
            if isinstance(call, Discover):
                self._enter(Origin("entry points"), "listing them")
                return self._encode(Reply(sources=installed_sources()))
            self._enter(Origin(call.source.name), "loading it")
            hooks = self._loader.load(call.source)
            points, answer = hooks.points, Answer()
            if call.question and point_of(call.question) in points:
                answer = self._answer(hooks, call.question, call.will_retry)
            reply = self._encode(Reply(answer=_tidied(answer), points=points))
            if len(reply) >= MAX_REPLY_BYTES:
                raise InputError(f"its changes take more than {MAX_REPLY_BYTES >> 20} MiB.")
        except BaseException as error:  # sys.exit() among them.
            reply = self._encode(Reply(failure=self._failure(error), points=points))
        return reply

    def _answer(self, hooks: Hooks, question: Question, will_retry: bool | None) -> Answer:
        functions = {name: partial(self._run, hooks, name) for name in hooks.functions}
        function = functions.get(point_of(question))
        match question:
            case SubmitQuestion():
                return native.on_submit(functions["on_submit"], question)
            case BeforeQuestion() if function:
                return native.before_attempt(function, question)
            case BeforeQuestion():
                return carod.before_attempt(functions, question)
            case AfterQuestion() if function:
                return native.after_attempt(function, question, will_retry)
            case AfterQuestion():
                return carod.after_attempt(functions, question)
            case EndQuestion():
                return native.on_job_end(functions["on_job_end"], question)

    def _run(self, hooks: Hooks, name: str, *arguments: object) -> object:
        self._enter(hooks.origin(name), name)
        result = hooks.functions[name](*arguments)
        if inspect.iscoroutine(result):
            import asyncio

            return asyncio.run(result)
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise InputError("it never ran, because it holds a `yield`.")
        return result

    def _enter(self, origin: Origin, what: str) -> None:
        self._place = Entered(origin, what)
        self._send(self._encode(self._place))

    def _send(self, message: bytes) -> None:
        if os.getpid() != self._pid:  # A hook forked, and both copies came back.
            os._exit(0)
        self._channel.sendall(message + b"\n")

    def _failure(self, error: BaseException) -> Failure:
        origin, what = self._place.origin, self._place.what
        module = origin.file.partition(":")[0]  # An entry point's file is not known until it loads.
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_filename == origin.file or frame.f_globals.get("__name__") == module:
                origin = Origin(frame.f_code.co_filename, line)
        if isinstance(error, RotaError):
            cause = error.cause if error.origin else f"{what}: {error.cause}"
            return Failure(error.origin or origin, _printable(cause), _printable(error.mend))
        if what in ROLES:
            _log(error)
        return Failure(origin, _printable(f"{what} {_happening(error)}"))


def _log(error: BaseException) -> None:
    """Print the traceback for the hook's author, from their own code down."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_globals.get("__package__") == __package__:
        entry = entry.tb_next
    with contextlib.suppress(Exception):
        traceback.print_exception(type(error), error, entry, file=sys.__stderr__)


def _happening(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    if isinstance(error, SystemExit):
        return f"called sys.exit({message})."
    return f"raised {type(error).__name__}" + (f": {message}" if message else ".")


def _tidied(answer: Answer) -> Answer:
    refusal = answer.refusal and _printable(answer.refusal)
    return replace(answer, refusal=refusal, warnings=[*map(_printable, answer.warnings[:100])])


def _printable(message: str) -> str:
    """Short, and safe to store and to show: it may quote whatever a user submitted."""
    shown = "".join(
        character if character.isprintable() or character == "\n" else repr(character)[1:-1]
        for character in message[:_MAX_MESSAGE]
    )
    return shown + "..." * (len(message) > _MAX_MESSAGE)
