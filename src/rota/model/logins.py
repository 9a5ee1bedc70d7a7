"""What `rota ui` asks for, and is given."""

from typing import Annotated

from msgspec import Meta, Struct

from rota.model.views import View


class LoginRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    port: Annotated[int, Meta(ge=0, le=65535)] | None = 0
    """Of the server's 127.0.0.1, where 0 is any. None means the TLS port."""


class LoginView(View, kw_only=True):
    url: str
    """It logs one browser in, once."""
    expires: float
    port: int | None = None
    """The port of the server's 127.0.0.1 that the URL leads to, unless it is the TLS port."""
    tls_url: str | None = None
    """Another way to use the same code, if the server listens on the network."""
