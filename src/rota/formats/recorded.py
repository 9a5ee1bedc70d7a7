"""Files that record past work. Archives keep them gzipped."""

import gzip
import re
import zlib
from typing import Literal

from rota.formats.files import STDIN, decode, label, unreadable
from rota.model.errors import InputError, Origin
from rota.model.units import format_size

MAX_RECORD_MIB = 512

_GZIP = b"\x1f\x8b"
_SWF = re.compile(r"\s*(?:;|(?:[-+]?[0-9.]+[ \t]+){8})")
_WFFORMAT = (re.compile(r'"workflow"\s*:\s*\{'), re.compile(r'"(specification|schemaVersion)"'))


def read_recorded(path: str) -> str:
    limit = MAX_RECORD_MIB * 2**20
    try:
        with open(0 if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            data = (gzip.open(file) if file.peek(2).startswith(_GZIP) else file).read(limit + 1)  # noqa: SIM115
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(
            "this gzip file is damaged or cut short.", "Fetch it again.", Origin(label(path))
        ) from None
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from None
    if len(data) > limit:
        raise InputError(
            f'"{label(path)}" is larger than the limit of {format_size(MAX_RECORD_MIB)}.',
            "Simulate a part of it.",
        )
    return decode(data, label(path))


def kind_of(path: str, text: str) -> Literal["swf", "wfformat"] | None:
    if path.lower().removesuffix(".gz").endswith(".swf") or _SWF.match(text):
        return "swf"
    return "wfformat" if all(sign.search(text) for sign in _WFFORMAT) else None
