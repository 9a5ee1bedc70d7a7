"""The two syntaxes of `arguments` and `environment`. The new one is in double quotes."""

import re

from rota.formats.condor import marks
from rota.model.errors import InputError

_QUOTED = re.compile(r'"((?>(?:[^"]|"")*))"')
_WORD = re.compile(r"(?>(?:[^ \t\n']|'(?>(?:[^']|'')*)')+)|(')")
_SINGLY = re.compile(r"'((?>(?:[^']|'')*))'")


def arguments(text: str) -> list[str]:
    text = text.strip()
    if text.startswith('"'):
        return words(_inside(text))
    if '"' in text and re.search(r'(?<!\\)"', text):
        raise InputError(
            "these arguments hold a bare double quote.",
            """To keep words together, write it like arguments = "one 'two words'".""",
        )
    return re.findall(r"[^ \t\n]+", text.replace('\\"', '"'))


def environment(text: str) -> dict[str, str]:
    text = text.strip()
    entries = words(_inside(text)) if text.startswith('"') else re.split(r"[;\n]", text)
    variables = {}
    for entry in filter(str.strip, entries):
        name, equals, value = entry.lstrip().partition("=")
        if not equals or not name:
            mend = """Write it like environment = "A=1 B='two words'"."""
            raise InputError(f'"{marks.shown(entry)}" is not of the form NAME=value.', mend)
        variables[marks.known(name)] = value
    return variables


def words(text: str) -> list[str]:
    """Single quotes keep spaces, and two of them within those are one."""
    found = []
    for word in _WORD.finditer(text):
        if word[1]:
            raise InputError("a single quote is never closed.", "For one itself, write ''''.")
        found.append(_SINGLY.sub(lambda part: part[1].replace("''", "'"), word[0]))
    return found


def _inside(text: str) -> str:
    if not (quoted := _QUOTED.fullmatch(text)):
        raise InputError(
            "this starts with a double quote, but does not end with the one that closes it.",
            'Put the whole value in double quotes, and write "" for one within.',
        )
    return quoted[1].replace('""', '"')


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text
