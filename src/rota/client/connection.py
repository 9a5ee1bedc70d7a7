"""Reaching a server: finding it, starting it on first use, and trying again if it dies."""

import math
import os
import socket
import time
from collections.abc import Callable

from rota.client import wire
from rota.client.discovery import other_server
from rota.model.errors import (
    ForbiddenError,
    InputError,
    NotFoundError,
    RotaError,
    UnavailableError,
    UnknownCallerError,
)
from rota.model.home import Home

_TRIES = 6
_UNAVAILABLE = 503


class NoServerError(UnavailableError):
    """No server is running, and this client may not start one."""


class DeadlineError(RotaError):
    """The time that the user allowed has run out."""

    exit_status = 124  # As timeout(1) has it.


class _SetbackError(UnavailableError):
    """One try failed in a way that the next might not."""


class _OutageError(_SetbackError):
    """A setback that may last, and that a patient client sits out."""


class Connection:
    """Any request may be sent twice, so each must be safe to repeat."""

    def __init__(
        self,
        *,
        may_start: bool = True,
        on_outage: Callable[[str], None] | None = None,
        timeout_s: float = 300,
    ) -> None:
        """With `on_outage`, a server that has answered once is waited for, however long it is away.

        The function is told the cause of each such wait.
        """
        other = other_server()
        self.home = Home.find()
        self.route = other or wire.Local(self.home.socket)
        self.is_own = other is None
        if isinstance(other, wire.Tunnel):
            other.may_start = may_start
        self.deadline = math.inf
        """On the monotonic clock: when to stop waiting for the server."""
        self.on_try: Callable[[socket.socket | None], None] = lambda _: None
        """Called before each try, and then with its stream, so that a wait can be cut short."""
        self._may_start = may_start and self.is_own
        self._on_outage = on_outage
        self._timeout_s = timeout_s
        self._answered = False
        self._saw_stop = False

    def send(self, path: str, query: wire.Query = (), body: bytes | None = None) -> bytes:
        resource = wire.target(path, query)
        failures, outages, told = 0, 0, ""
        while True:
            try:
                return self._try(resource, body)
            except _SetbackError as setback:
                if self._on_outage and self._answered and isinstance(setback, _OutageError):
                    outages += 1
                    # A crash that is mended at once is not worth a word.
                    if setback.cause != told and (self._saw_stop or outages >= _TRIES):
                        told = setback.cause
                        self._on_outage(f"{told[:1].upper()}{told[1:]} Waiting for it to return.")
                elif (failures := failures + 1) >= _TRIES:
                    raise
                if time.monotonic() > self.deadline:
                    raise DeadlineError(f"the time ran out: {setback.cause}") from None
            time.sleep(0.01 * 2 ** min(failures + outages, _TRIES - 1))

    def start_afresh(self) -> None:
        """Act as a new command would, which starts a server even after a stop."""
        self._answered = self._saw_stop = False

    def fork(self, on_outage: Callable[[str], None] | None = None) -> "Connection":
        """Another way to the same server, as a new command would have it."""
        other = object.__new__(Connection)
        vars(other).update(vars(self), deadline=math.inf, _on_outage=on_outage)
        other.start_afresh()
        return other

    def open(self) -> socket.socket:
        """A stream to the server, for one request."""
        timeout_s = min(self._timeout_s, max(self.deadline - time.monotonic(), 0) + 5)
        try:
            peer = self.route.connect(timeout_s)
        except wire.NoListenerError:
            self._start()
            peer = self.route.connect(timeout_s)
        peer.settimeout(timeout_s)
        return peer

    def _try(self, resource: str, body: bytes | None) -> bytes:
        kind = _OutageError if self._patient else UnavailableError
        self.on_try(None)
        try:
            with self.open() as peer:
                self.on_try(peer)
                reply = wire.exchange(peer, resource, body, self.route.headers)
        except ConnectionError:
            raise _OutageError("the server went away.", self._see_log()) from None
        except TimeoutError:
            raise self._silence(kind) from None
        except OSError as error:
            cause = f"cannot reach the server at {self.route.name}: {error.strerror or error}."
            if self.is_own and isinstance(error, PermissionError):
                mend = "A home is private. To use a shared server, set ROTA_SERVER to its socket."
                raise UnavailableError(cause, mend) from None
            raise kind(cause) from None
        if reply.status >= 300:
            raise self._refusal(reply)
        self._answered, self._saw_stop = True, False
        return reply.body

    @property
    def _patient(self) -> bool:
        return self._answered and self._on_outage is not None

    def _start(self) -> None:
        if not self._may_start:
            if self._patient:
                raise _OutageError(f"the server at {self.route.name} went away.")
            raise NoServerError(f"no server is running at {self.route.name}.", self._alternative())
        # Once seen, a stop is remembered: its mark goes while the next server is still starting.
        self._saw_stop |= self._answered and os.path.exists(self.home.stopped)
        if self._saw_stop:
            raise _OutageError("the server was stopped.", "`rota server start` starts it.")
        from rota.client import launch

        try:
            launch.start(self.home, exit_when_idle=True)
        except launch.NotOnDemandError as error:
            raise (_OutageError if self._patient else NoServerError)(
                error.cause, error.mend
            ) from None
        except InputError as error:
            if not self._answered:
                raise
            # Status 2 would claim that nothing had been submitted.
            raise UnavailableError(f"the server cannot start again: {error}") from None

    def _refusal(self, reply: wire.Reply) -> RotaError:
        import msgspec

        from rota.model.views import ErrorView

        try:
            view = msgspec.json.decode(reply.body, type=ErrorView)
        except msgspec.DecodeError:
            view = ErrorView(cause=f"the server answered with HTTP status {reply.status}.")
        if reply.status == _UNAVAILABLE:
            return _OutageError(view.cause, view.mend)
        if reply.status >= 500:
            return _SetbackError(view.cause, view.mend or self._see_log())
        kinds = {401: UnknownCallerError, 403: ForbiddenError, 404: NotFoundError}
        return kinds.get(reply.status, InputError)(view.cause, view.mend)

    def _silence(self, kind: type[UnavailableError]) -> UnavailableError:
        pid = self.is_own and wire.listener_pid(self.home.socket)
        if not pid:
            return kind("the server does not answer.", self._see_log())
        mend = f"If it is stuck, `kill -9 {pid}` ends it, and tasks carry on. {self._see_log()}"
        return kind(f"the server (pid {pid}) does not answer.", mend.rstrip())

    def _alternative(self) -> str:
        if self.is_own:
            return ""
        if os.environ.get("ROTA_SERVER"):
            return "Start it, or unset ROTA_SERVER to use your own."
        return (
            "It is this machine's shared server. Ask its admin, or set ROTA_HOME to run your own."
        )

    def _see_log(self) -> str:
        return f"Its log is {self.home.server_log}." if self.is_own else ""
