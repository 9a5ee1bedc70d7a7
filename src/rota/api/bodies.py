"""Requests whose bodies, if they cannot be read, are the sender's mistake and no bug."""

from typing import Any

from litestar import Request

from rota.model.errors import InputError


class CheckedRequest(Request[Any, Any, Any]):
    __slots__ = ()

    async def json(self) -> Any:
        try:
            return await super().json()
        except RecursionError:
            raise InputError("the body's JSON is nested too deeply.") from None
