r"""Strings in old-syntax ads, where a backslash is an ordinary character unless a quote follows.

That syntax cannot hold a line break, so we add `\000` to `\037` for control characters, and
`\134` for a backslash that would otherwise be misread.
"""

import re

from rota.classad.printer import CANONICAL, Printer

_OCTAL = r"0[0-3][0-7]|134"
_NEEDS_ESCAPE = re.compile(rf'["\x00-\x08\x0a-\x1f]|\\(?={_OCTAL}|\Z)')
_ESCAPE = re.compile(rf'\\("|{_OCTAL})')
# A `\"` that ends the line closes its string: that is how HTCondor writes "C:\".
_QUOTED = re.compile(r"""'(?>(?:[^'\\]|\\.)*)'?|"((?>(?:\\"(?!\Z)|[^"])*))("?)""")


class _OldPrinter(Printer):
    def string(self, text: str) -> str:
        escaped = _NEEDS_ESCAPE.sub(lambda c: '\\"' if c[0] == '"' else f"\\{ord(c[0]):03o}", text)
        return f'"{escaped}"'


OLD = _OldPrinter()


def to_new_syntax(expression: str) -> str:
    return _QUOTED.sub(_requote, expression) if "\\" in expression else expression


def _requote(found: re.Match[str]) -> str:
    if not found[2]:
        return found[0]  # A quoted name, or an unclosed string for the parser to report.
    text = _ESCAPE.sub(lambda e: '"' if e[1] == '"' else chr(int(e[1], 8)), found[1])
    return CANONICAL.string(text)
