"""Where others reach a server over the network, and how they know that it is this one."""

import os
import socket
import ssl
from contextlib import suppress
from functools import cached_property

from rota.model.access import AccessConfig
from rota.model.errors import UnavailableError
from rota.model.home import Home
from rota.service import certificate

_EVERYWHERE = ("0.0.0.0", "::")


class Endpoint:
    """It takes its port at once, so that providers know the URL before anything is served."""

    def __init__(self, home: Home, config: AccessConfig) -> None:
        self._home = home
        self._config = config
        self.listener: socket.socket | None = None
        self.url: str | None = None
        """None if the config has no `listen`."""
        if config.listen:
            self._certificate  # noqa: B018  A bad one should stop the server from starting.
            self.listener = self._bind(*config.listen)
            port = (config.address and config.address[1]) or self.listener.getsockname()[1]
            self.url = f"https://{_written(self._host, port)}"

    def close(self) -> None:
        if self.listener:
            self.listener.close()

    @property
    def tls(self) -> ssl.SSLContext:
        return self._certificate[0]

    @property
    def pin(self) -> tuple[str, str]:
        """The `fingerprint` and `host` of this server's tokens."""
        return self._certificate[1], self._host if self._config.cert else ""

    @cached_property
    def _host(self) -> str:
        address, listen = self._config.address, self._config.listen
        if address:
            return address[0]
        return listen[0] if listen and listen[0] not in _EVERYWHERE else socket.gethostname()

    @cached_property
    def _certificate(self) -> tuple[ssl.SSLContext, str]:
        if self._config.cert:
            mend = "Mend `cert` and `key` in the config, or remove them to have rota make its own."
            return certificate.load(self._config.cert, self._config.key, mend)
        path = f"{self._home.dir}/server.pem"
        try:
            if not os.path.exists(path):
                certificate.make(path, self._host)
        except OSError as error:
            raise UnavailableError(f"cannot write {path}: {error.strerror}.") from None
        mend = "Restore it, or delete it and make every token afresh."
        return certificate.load(path, None, mend)

    def _bind(self, host: str, port: int) -> socket.socket:
        """For port 0, the port of last time is preferred: runners out there still know it."""
        if port:
            return _listen(host, port)
        memo = f"{self._home.dir}/run/port"
        with suppress(OSError, ValueError, OverflowError, UnavailableError), open(memo) as file:
            return _listen(host, int(file.read()))
        listener = _listen(host, 0)
        with suppress(OSError), open(memo, "w") as file:
            file.write(f"{listener.getsockname()[1]}\n")
        return listener


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        both = host == "::" and socket.has_dualstack_ipv6()
        return socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        known = error.errno and error.errno > 0
        reason = os.strerror(error.errno or 0) if known else "no such host"
        raise UnavailableError(
            f"cannot listen on {_written(host, port)}: {reason}.", "Change `listen` in the config."
        ) from None


def _written(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
