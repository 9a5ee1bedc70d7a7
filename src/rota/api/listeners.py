"""One application behind several sockets: Unix, TLS and plain loopback."""

import asyncio
import os
import socket
import ssl
import struct
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from rota.model.errors import UnavailableError

_FIRST_REQUEST_WITHIN_S = 30
_CREDENTIALS = struct.Struct("iII")


class _Connection(H11Protocol):
    """uvicorn has no public way to tell an application which account has connected."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline: asyncio.TimerHandle | None = None
        peer = transport.get_extra_info("socket")
        if peer.family == socket.AF_UNIX:
            credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            self.app_state = {"uid": _CREDENTIALS.unpack(credentials)[1]}
        else:
            self._deadline = self.loop.call_later(_FIRST_REQUEST_WITHIN_S, self._drop_if_silent)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _drop_if_silent(self) -> None:
        """A stranger must not hold a connection for ever by never finishing a request."""
        if self.cycle is None:
            self.transport.abort()


class Listeners(uvicorn.Server):
    """uvicorn's own start-up gives every socket the same TLS setting, so they are added here."""

    def __init__(self, app: Any) -> None:
        settings = uvicorn.Config(
            app,
            http=_Connection,
            interface="asgi3",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        super().__init__(settings)
        self.loopback_ports: list[int] = []

    async def listen(self, listener: socket.socket, tls: ssl.SSLContext | None = None) -> None:
        if listener.family != socket.AF_UNIX:
            # Or else each reply's body waits 40 ms for its head to be acknowledged.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = await asyncio.get_running_loop().create_server(
            lambda: _Connection(self.config, self.server_state, {}),
            sock=listener,
            backlog=self.config.backlog,
            ssl=tls,
            ssl_handshake_timeout=_FIRST_REQUEST_WITHIN_S if tls else None,
        )
        self.servers.append(server)

    async def open_loopback(self, port: int) -> str:
        """Asked again, it gives the latest listener that it has."""
        known = self.loopback_ports
        if port == 0 and known:
            port = known[-1]
        if port not in known:
            try:
                listener = socket.create_server(("127.0.0.1", port))
            except OSError as error:
                cause = f"cannot listen on port {port}: {os.strerror(error.errno or 0)}."
                raise UnavailableError(cause, "Choose another.") from None
            known.append(port := listener.getsockname()[1])
            await self.listen(listener)
        return f"http://127.0.0.1:{port}"
