"""What holds for a DAG as a whole: DAGMan's settings, its environment, and its rescue files."""

import glob
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from rota.formats.condor import expressions, quoting
from rota.formats.condor.lines import uncommented
from rota.formats.condor.macros import Definition
from rota.formats.condor.nodes import Node, Words
from rota.formats.condor.reading import Reading
from rota.model.draft import Layer, Setting
from rota.model.errors import InputError, Origin
from rota.model.limits import MAX_NUMBER
from rota.model.text import NAME

_INHERITED = re.compile(r"PATH|PYTHONPATH|PERL\w*|PEGASUS_\w*|TZ|LANG|LC_ALL")


class Dagman:
    def __init__(self, reading: Reading) -> None:
        self.settings: Layer = {}
        """The job's."""
        self.appends = False
        """Whether plain VARS beat a submit file's own macros."""
        self.definitions: list[Definition] = []
        """Of all VARS."""
        self.environment = {n: v for n, v in os.environ.items() if _INHERITED.fullmatch(n)}
        """What scripts get."""
        self._reading = reading

    def configure(self, path: str, named_at: Origin) -> None:
        for line in self._reading.files.lines(path, named_at):
            name, _, value = (part.strip() for part in uncommented(line.text).partition("="))
            try:
                self._set(name, value, line.origin)
            except InputError as error:
                raise error.at(line.origin) from None

    def _set(self, name: str, value: str, origin: Origin) -> None:
        match name.upper():
            case "DAGMAN_MAX_JOBS_SUBMITTED":
                limit = expressions.whole(value, 0, MAX_NUMBER)
                self.settings["max_parallel"] = Setting(limit or None, origin)
            case "DAGMAN_DEFAULT_APPEND_VARS":
                self.appends = expressions.truth(value)
            case "DAGMAN_ALWAYS_RUN_POST" if expressions.truth(value):
                cause = "a POST script cannot be run after a PRE script has failed."
                self._reading.refuse(cause, "Remove this setting.", origin)
            case _:
                self._reading.ignore(name[:80], origin)

    def add_variables(self, words: Words) -> None:
        if words.keyword("GET") and words.rest:
            patterns = re.split(r"[\s,]+", words.rest)
            names = (n for n in os.environ if any(fnmatchcase(n, one) for one in patterns))
            self.environment |= {name: os.environ[name] for name in names if NAME.fullmatch(name)}
        elif words.keyword("SET") and words.rest:
            try:
                self.environment |= quoting.environment(words.rest)
            except InputError as error:
                raise error.at(words.origin) from None
        else:
            raise words.error("this neither gets nor sets a variable.")

    def rescue(self, path: str, nodes: Sequence[Node]) -> None:
        """Take up a run of DAGMan's where it stopped, as DAGMan would."""
        if not (found := glob.glob(f"{glob.escape(path)}.rescue[0-9][0-9][0-9]")):
            return
        lines = self._reading.files.lines(os.path.abspath(max(found)), Origin(path))
        said = (line.text.split() for line in lines)
        done = {words[1] for words in said if len(words) > 1 and words[0].upper() == "DONE"}
        for node in nodes:
            node.done |= node.name in done
        message = "this rescue file is used. To start afresh, remove the DAG's rescue files."
        self._reading.warn(message, Origin(max(found)))
