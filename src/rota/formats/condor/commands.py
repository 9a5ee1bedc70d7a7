"""The commands of the job that is being read. Each is a macro with a name that HTCondor knows."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeVar

from rota.formats.condor import expressions
from rota.formats.condor.macros import Definition, Macros
from rota.formats.condor.reading import Reading
from rota.model.draft import Setting
from rota.model.errors import InputError, Origin

T = TypeVar("T")

_OTHER_NAMES = {
    "executable": ("cmd",),
    "arguments": ("args",),
    "environment": ("env",),
    "input": ("stdin",),
    "output": ("stdout",),
    "error": ("stderr",),
    "initialdir": ("initial_dir", "iwd"),
    "priority": ("prio", "jobprio"),
    "batch_name": ("jobbatchname", "my.jobbatchname"),
    "rank": ("preferences",),
    "transfer_input_files": ("transferinput", "my.transferinput"),
    "transfer_output_files": ("transferoutput", "my.transferoutput"),
    "checkpoint_exit_code": ("my.successcheckpointexitcode",),
    "container_image": ("my.singularityimage",),
    "max_materialize": ("jobmaterializelimit",),
}


@cache
def _spellings(name: str) -> tuple[str, ...]:
    """Most commands may also go by the name of the attribute that they set."""
    attribute = name.replace("_", "")
    own = (f"my.{attribute}",) if name.startswith("request_") else ()
    return tuple(dict.fromkeys((name, attribute, *own, *_OTHER_NAMES.get(name, ()))))


class Commands:
    def __init__(self, macros: Macros, reading: Reading, origin: Origin) -> None:
        """`origin` is that of the `queue` statement, whose items may be commands too."""
        self.macros = macros
        self.reading = reading
        self.origin = origin
        self._found: dict[str, tuple[str, Origin] | None] = {}

    def _find(self, name: str) -> tuple[str, Origin] | None:
        if name not in self._found:
            self._found[name] = None
            for key in reversed(_spellings(name)):
                if key in self.macros.live:
                    self._found[name] = key, self.origin
                elif definition := self.macros.definitions.get(key):
                    self._found[name] = key, definition.origin
        return self._found[name]

    def __contains__(self, name: str) -> bool:
        return self._find(name) is not None

    def where(self, name: str) -> Origin:
        return found[1] if (found := self._find(name)) else self.origin

    def read(self, name: str, reader: Callable[[str], T]) -> T | None:
        """None if the command is absent or empty."""
        if not (found := self._find(name)):
            return None
        try:
            text = (self.macros.lookup(found[0]) or "").strip()
            return reader(text) if text else None
        except InputError as error:
            raise error.at(found[1]) from None

    def text(self, name: str) -> str:
        return self.read(name, str) or ""

    def flag(self, name: str) -> bool | None:
        return self.read(name, expressions.truth)

    def whole(self, name: str, least: int, most: int) -> int | None:
        return self.read(name, lambda text: expressions.whole(text, least, most))

    def setting(self, name: str, value: object) -> Setting:
        return Setting(value, self.where(name))

    def starting(self, prefix: str) -> Iterator[Definition]:
        return (one for key, one in self.macros.definitions.items() if key.startswith(prefix))

    def ignore(self, name: str, why: str = "") -> None:
        if self.text(name):
            self.reading.ignore(name, self.where(name), why)

    def refuse(self, name: str, cause: str, mend: str) -> None:
        self.reading.refuse(cause, mend, self.where(name))
