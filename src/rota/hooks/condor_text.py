"""How HTCondor writes a command's arguments and environment inside one string."""

import re
from collections.abc import Iterable, Mapping

from rota.model.errors import InputError

_WORD = re.compile(r"(?:[^ \t\r\n']|'[^']*')+")
_QUOTED = re.compile(r"'((?:[^']|'')*)'")


def join_words(words: Iterable[str]) -> str:
    """As in `Arguments`: single quotes group, and two of them inside stand for one."""
    return " ".join(
        word if re.fullmatch(r"[^\s']+", word) else "'" + word.replace("'", "''") + "'"
        for word in words
    )


def split_words(text: str) -> list[str]:
    if text.count("'") % 2:
        raise InputError("a single quote is never closed.", "Inside quotes, write one as ''.")
    return [
        _QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word)
        for word in _WORD.findall(text)
    ]


def join_env(variables: Mapping[str, str]) -> str:
    """As in `Env`. It cannot hold a semicolon, so variables that do are left out."""
    entries = (f"{name}={value}" for name, value in variables.items())
    return ";".join(entry for entry in entries if ";" not in entry)


def read_variables(entries: Iterable[str]) -> dict[str, str]:
    variables = {}
    for entry in filter(str.strip, entries):
        name, equals, value = entry.partition("=")
        if not equals:
            raise InputError(f"{entry[:40]!r} is not of the form NAME=value.")
        variables[name.strip()] = value
    return variables
