"""A step's templates as the plain text that a submit hook sees, and back.

A slot shows as `${name}`. Any other dollar sign is itself, so that a hook never escapes one.
"""

import posixpath
import re
from collections.abc import Collection, Iterable

from rota.model import text

_SLOT = re.compile(rf"\$\{{({text.NAME.pattern})(?::(?:{'|'.join(text.MODIFIERS)}))?\}}")
_SHELLS = ("bash", "sh", "dash", "ksh", "zsh")


class _Shown(str):
    """Remembers its template, so that text which a hook keeps or moves comes back exactly."""

    template: str


def show(template: str) -> str:
    shown = _Shown("".join(map(_plain, text.parse(template))))
    shown.template = template
    return shown


def read(plain: str, names: Collection[str]) -> str:
    """The template for this text, in which only these names are slots."""
    if isinstance(plain, _Shown):
        return plain.template
    template, at = "", 0
    for slot in _SLOT.finditer(plain):
        if slot[1] in names:
            template += text.escape(plain[at : slot.start()]) + slot[0]
            at = slot.end()
    return template + text.escape(plain[at:])


def read_command(argv: list[str], names: Collection[str], before: Iterable[str]) -> list[str]:
    """Like `read`, but a `${name}` that the submitter meant literally never becomes a slot.

    Nor does one in a shell's script: the shell reads the variable, and no value is pasted in.
    """
    literal = {
        name
        for template in before
        for part in text.parse(template)
        if isinstance(part, str)
        for name in _SLOT.findall(part)
    }
    slots = set(names) - literal
    return [read(word, () if _is_script(argv, at) else slots) for at, word in enumerate(argv)]


def _is_script(argv: list[str], at: int) -> bool:
    follows_c = at > 0 and re.fullmatch(r"-[a-z]*c", argv[at - 1]) is not None
    return follows_c and any(posixpath.basename(word) in _SHELLS for word in argv[:at])


def _plain(part: str | text.Slot) -> str:
    if isinstance(part, str):
        return part
    return f"${{{part.name}:{part.modifier}}}" if part.modifier else f"${{{part.name}}}"
