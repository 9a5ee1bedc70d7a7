"""What all the files of one job share while they are read."""

import os
import re
from itertools import islice

from rota.formats.condor.lines import Files
from rota.formats.condor.macros import calendar
from rota.formats.source import Source
from rota.model.errors import Origin

_NAMED_FILE = re.compile(
    r"^[ \t]*(?:executable[ \t]*=|include[ \t]*:?|queue\b.{0,200}\bfrom"
    r"|(?:job|node|splice|subdag[ \t]+external)[ \t]+\S+[ \t])[ \t]*(\S+)",
    re.IGNORECASE | re.MULTILINE,
)


class Reading:
    """A thousand nodes may have one flaw, so each thing is said once, where it is first met."""

    def __init__(self, source: Source) -> None:
        self.folder = _folder(source)
        self.files = Files(source.path)
        self.calendar = calendar()
        self._source = source
        self._said: set[str] = set()

    def warn(self, message: str, origin: Origin, topic: str = "") -> None:
        if self._is_new(topic or message):
            self._source.warn(message, origin)

    def warn_if_staged(self, message: str, origin: Origin) -> None:
        if self._is_new(message):
            self._source.warn_if_staged(message, origin)

    def ignore(self, name: str, origin: Origin, why: str = "") -> None:
        if self._is_new(name.lower() + why):
            self._source.ignore(f'"{name}"', origin, why)

    def pass_on(self, name: str, origin: Origin) -> None:
        if self._is_new(name):
            self._source.pass_on(f'"{name}"', origin, "htcondor")

    def refuse(self, cause: str, mend: str, origin: Origin) -> None:
        if self._is_new(f"{origin}{mend}"):
            self._source.refuse(cause, mend, origin)

    def _is_new(self, topic: str) -> bool:
        new = topic not in self._said
        self._said.add(topic)
        return new


def _folder(source: Source) -> str:
    """The file's own, unless what it names is found from the current one, as HTCondor would."""
    names = [found[1] for found in islice(_NAMED_FILE.finditer(source.text), 100)]

    def found_from(folder: str) -> int:
        return sum(os.path.exists(os.path.join(folder, name)) for name in names)

    return max(source.folder, os.getcwd(), key=found_from)
