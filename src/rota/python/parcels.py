"""The files in which calls go out and answers come back. Only this account can read them."""

import io
import marshal
import os
import pickle
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from types import CodeType
from typing import Any

import cloudpickle

from rota.model.errors import InputError
from rota.python.future import RemoteError
from rota.python.worker import ANSWER, RETURNED


class RemoteTraceback(Exception):  # noqa: N818
    """The cause of a call's exception, so that Python prints where it was raised."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        """cloudpickle drops the file's name from code, and a traceback then shows no source."""
        if type(value) is CodeType:
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def pack(function: object, args: object, kwargs: object) -> bytes:
    parcel = io.BytesIO()
    pickle.dump((sys.version_info[:2], [os.path.abspath(entry) for entry in sys.path]), parcel)
    _Pickler(parcel).dump((function, args, kwargs))
    return parcel.getvalue()


class Parcels:
    """A private folder, made inside `parent`."""

    def __init__(self, parent: str) -> None:
        try:
            os.makedirs(parent, exist_ok=True)
            self.folder = tempfile.mkdtemp(prefix=".rota-calls-", dir=parent)
        except OSError as error:
            raise InputError(
                f"cannot keep calls in {parent}: {error.strerror}.",
                "Give the executor a `folder` that you and your tasks can write to.",
            ) from None

    def put(self, number: int, call: bytes) -> None:
        with open(os.open(self._path(number), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(call)

    def has_answer(self, number: int, within_s: float = 0) -> bool:
        deadline = time.monotonic() + within_s
        while not os.path.exists(self._path(number) + ANSWER):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.1)
            with suppress(OSError):
                os.listdir(self.folder)  # It makes NFS forget that the file was not there.
        return True

    def answer(self, number: int, task: str) -> tuple[Any, BaseException | None]:
        """What the call returned, or what it raised."""
        with open(self._path(number) + ANSWER, "rb") as file:
            kind, summary, told = pickle.load(file)
            try:
                value = pickle.load(file)
            except Exception as error:
                if kind == RETURNED:
                    failure = RemoteError(f"the result of {task} cannot be read here: {error!r}")
                    failure.__cause__ = error
                    return None, failure
                value = None
        if kind == RETURNED:
            return value, None
        if not isinstance(value, BaseException):
            value = RemoteError(f"the call raised what cannot be sent back: {summary}")
        cause = RemoteTraceback(f'in task {task}\n"""\n{told}"""')
        BaseException.__setattr__(value, "__cause__", cause)  # Its class may be a frozen one.
        return None, value

    def discard(self, number: int) -> None:
        for suffix in ("", ANSWER):
            with suppress(OSError):
                os.remove(self._path(number) + suffix)

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _path(self, number: int) -> str:
        return f"{self.folder}/{number}"
