"""Shell text that sets the scene which another tool would, and then runs the user's command.

It travels in the job, so it reaches any provider. Users' values are its arguments, or are quoted.
"""

from collections.abc import Iterable

from rota.model import text
from rota.model.draft import Command, Setting
from rota.model.errors import Origin

ENTRY_POINT = "/.singularity.d/runscript"
"""Where Apptainer keeps an image's ENTRYPOINT and CMD."""


def command(templates: Iterable[str], origin: Origin) -> Setting:
    """The value of `run`, or of a key like it."""
    return Setting(Command([Setting(word, origin) for word in templates]), origin)


class Launcher:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._values: list[str] = []

    def value(self, template: str) -> str:
        """A word of shell text that gives this template's value, whatever it holds."""
        self._values.append(template)
        return f'"${{{len(self._values)}}}"'

    @property
    def shift(self) -> str:
        """Shell text that leaves only the command in "$@". No value can be added after it."""
        return f"shift {len(self._values)}"

    def command(self, origin: Origin) -> Setting:
        script = text.escape("\n".join(self.lines))
        return command(["sh", "-c", script, "rota", *self._values], origin)
