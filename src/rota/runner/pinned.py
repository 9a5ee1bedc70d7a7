"""A token's text, and the TLS connection that it may be sent over.

A token names its server's certificate, so a URL and a token are all that a caller needs.
"""

from __future__ import annotations

import hashlib
import re
import socket
import ssl
from typing import NamedTuple
from urllib.parse import urlsplit

DEFAULT_PORT = 7447

_TEXT = re.compile(
    r"rota_([0-9a-f]{12})_([0-9a-f]{40})_([0-9a-f]{64})(?:_([A-Za-z0-9.:-]{1,253}))?"
)


class ImpostorError(OSError):
    """Something answered, but not the server that made the token. Nothing was sent to it."""


class Token(NamedTuple):
    id: str
    secret: str
    fingerprint: str
    """The SHA-256 of the server's certificate."""
    host: str = ""
    """Set if the site has its own certificate: a renewed one is believed if it is for this host
    and an authority that this system trusts has signed it."""

    @classmethod
    def parse(cls, text: str) -> Token:
        found = _TEXT.fullmatch(text.lstrip("\ufeff").strip())
        if found is None:
            raise ValueError("this is not the whole text of a rota token")
        return cls(*found.groups(""))

    @property
    def text(self) -> str:
        return "_".join(filter(None, ("rota", *self)))

    def __repr__(self) -> str:
        return f"<token {self.id}>"


def host_and_port(url: str) -> tuple[str, int]:
    parts = urlsplit(url.strip())
    extras = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
    if parts.scheme != "https" or not parts.hostname or extras:
        raise ValueError("a server's URL is https://HOST or https://HOST:PORT")
    parts.hostname.encode("idna")  # Or else connecting would raise this ValueError.
    return parts.hostname, parts.port or DEFAULT_PORT


def fingerprint(certificate: bytes) -> str:
    """Of a certificate in DER form."""
    return hashlib.sha256(certificate).hexdigest()


def connect(url: str, token: Token, timeout_s: float) -> ssl.SSLSocket:
    """A connection to the server that made the token. Send `Authorization: Bearer TEXT` on it."""
    address = host_and_port(url)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE  # The fingerprint stands in for an authority.
    connection = _shake_hands(context, address, token.host or address[0], timeout_s)
    if fingerprint(connection.getpeercert(binary_form=True) or b"") == token.fingerprint:
        return connection
    connection.close()
    refusal = "its certificate is not the one that the token was made for"
    if not token.host:
        raise ImpostorError(refusal)
    try:
        return _shake_hands(ssl.create_default_context(), address, token.host, timeout_s)
    except ssl.SSLCertVerificationError as error:
        raise ImpostorError(f"{refusal} ({error.verify_message.rstrip('.')})") from None


def _shake_hands(
    context: ssl.SSLContext, address: tuple[str, int], name: str, timeout_s: float
) -> ssl.SSLSocket:
    with socket.create_connection(address, timeout_s) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return context.wrap_socket(plain, server_hostname=name)
