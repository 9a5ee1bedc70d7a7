"""Text files as people save them: any common encoding, any line ending."""

import codecs
import os
import re
from collections.abc import Iterable

from rota.model.errors import InputError, Origin, suggest
from rota.model.units import format_size

STDIN = "-"

# UTF-32's little-endian mark starts with UTF-16's, so it goes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def label(path: str) -> str:
    """What messages call this file."""
    return "stdin" if path == STDIN else path


def read_text(path: str, limit_mib: int, named_at: Origin | None = None) -> str:
    """A file's text, with plain newlines. `named_at` is blamed if the file cannot be read."""
    limit = limit_mib * 2**20
    try:
        with open(0 if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            too_large = os.fstat(file.fileno()).st_size > limit
            data = b"" if too_large else file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise unreadable(path, error).at(named_at) from None
    if too_large or len(data) > limit:
        raise InputError(
            f'"{label(path)}" is larger than the limit of {format_size(limit_mib)}.',
            "Check that it is the file you meant, or split it.",
            named_at,
        )
    return decode(data, label(path))


def unreadable(path: str, error: OSError | ValueError) -> InputError:
    if isinstance(error, FileNotFoundError):
        folder, name = os.path.split(path)
        try:
            neighbours = os.listdir(folder or ".")[:1000]
        except OSError:
            neighbours = []
        return InputError(f'"{path}" does not exist.', suggest(name, neighbours, "Check the path."))
    why = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return InputError(f'"{path}" cannot be read: {why.lower()}.', "Name a file that you may read.")


def check_utf8(words: Iterable[str], origin: Origin | None = None) -> None:
    """Refuse arguments and files' names that the system gave as undecodable bytes."""
    for word in words:
        try:
            word.encode()
        except UnicodeEncodeError:
            raise not_utf8(word).at(origin) from None


def not_utf8(word: str) -> InputError:
    shown = re.sub("[\ud800-\udfff]", lambda char: f"\\x{ord(char[0]) & 0xFF:02x}", word[:200])
    return InputError(
        f'"{shown}" is not valid UTF-8, which all the text of a job must be.',
        "If it is a file's name, rename the file, for example with convmv.",
    )


def lookalike(text: str, line: int) -> str | None:
    """A mend, if this line or the one before has a character that word processors slip in."""
    from unicodedata import name

    near = "".join(text.split("\n")[max(line - 2, 0) : line])
    found = re.search("[\xa0\u2002-\u200b\u2018\u2019\u201c\u201d\u202f\u3000]", near)
    return found and f"Retype the {name(found[0]).lower()} near here as a plain space or quote."


def decode(data: bytes, file: str) -> str:
    if data.startswith(_WORKBOOKS):
        raise InputError(
            "this is a workbook or an archive, not text.", "Save it as CSV or text.", Origin(file)
        )
    text = _characters(data, file).replace("\r\n", "\n")
    if not (text.startswith("#!") and "\n" in text.strip()):  # A script may mean to have one.
        text = text.replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            "this is not text: it holds a NUL byte.", "Save it as UTF-8.", Origin(file, line)
        )
    # Files that were joined with `cat` have marks in the middle; DOS ended files with Ctrl-Z.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").rstrip("\x1a")


def _characters(data: bytes, file: str) -> str:
    encoding = wide_encoding(data) or "utf-8"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        # UTF-8 with a damaged byte is not Windows-1252: reading it so would garble the rest.
        if encoding == "utf-8" and data.decode("utf-8", "ignore").isascii():
            try:
                return data.decode("cp1252")
            except UnicodeDecodeError:
                pass
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"this line is not valid {encoding.upper()}.",
            "Save the file as UTF-8.",
            Origin(file, line),
        ) from None


def wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if re.match(rb"(?:[^\0]\0){2}", data):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[^\0]){2}", data) else None
