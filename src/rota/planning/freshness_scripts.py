"""The scripts that a step's command names.

A data file is none, or a log that the task appends to would leave it stale for ever.
"""

import posixpath
import re
from collections.abc import Callable, Iterator

from rota.model import text
from rota.model.command import SHELL, relative
from rota.model.job import JobSpec, StepSpec

_SUFFIX = re.compile(
    r"[^/]\.(py|sh|bash|zsh|[rR]|[rR]md|qmd|ipynb|pl|rb|jl|lua|js|mjs|ts|php|tcl|awk|sed|m|do|sql"
    r"|jar|gp|nf|smk|mk)$"
)
_INTERPRETER = re.compile(
    r"(python|pypy|perl|ruby|julia|lua|php|tclsh)[\d.]*|(ba|z|da|k)?sh|Rscript|node|source|\."
)
_BEFORE_A_COMMAND = re.compile(
    r"if|then|elif|else|while|until|do|time|exec|env|nice|nohup|command|xargs|[!{]|\w+=.*",
    re.DOTALL,
)
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)|(?P<redirect>\d*[<>]+[&|]?|&>>?)|(?P<end>[;&|()`\n])|\\\n"""
    r"""|(?P<word>(?:'[^']*'|"(?:[^"\\]|\\.)*+"|\\.|[^\s;&|()<>`\\])++)""",
    re.DOTALL,
)
_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\(.)|([^'"\\]+)""", re.DOTALL)
_VARIABLE = re.compile(rf"(\${text.NAME.pattern}|\$\{{{text.NAME.pattern}\}})")
_MAX_NESTING = 2
_MAX_PATH = 1024


def find_scripts(job: JobSpec, step: StepSpec, is_script: Callable[[str], bool]) -> list[str]:
    """Templates of paths. `is_script` tells whether a file exists and starts with `#!`."""
    finder = _Finder(job, step, is_script)
    if tuple(step.argv[: len(SHELL)]) == SHELL and len(step.argv) > len(SHELL):
        finder.read_shell(text.fill(step.argv[len(SHELL)], {}), _MAX_NESTING)
    else:
        finder.read_command(step.argv, _MAX_NESTING)
    written = finder.written.union(
        finder.spell(path) for path in (*step.outputs, step.stdout, step.stderr) if path
    )
    return [script for script in finder.found if script not in written]


class _Finder:
    def __init__(self, job: JobSpec, step: StepSpec, is_script: Callable[[str], bool]) -> None:
        self.found: dict[str, None] = {}
        self.written: set[str] = set()
        self._folder = text.escape(job.dir)
        self._step = step
        self._is_script = is_script
        self._dirs = [step.dir or ""]
        """Where the task starts, and where its last `cd` led."""

    def spell(self, template: str) -> str:
        parts = text.parse(template)
        spelt = (
            text.escape(p) if isinstance(p, str) else "${" + ":".join(filter(None, p)) + "}"
            for p in parts
        )
        return relative(self._folder, "".join(spelt))

    def read_shell(self, script: str, nesting: int) -> None:
        words: list[str] = []
        redirect = ""
        for token in _TOKEN.finditer(script + "\n"):
            if token["end"]:
                self.read_command(words, nesting)
                words, redirect = [], ""
            elif token["redirect"]:
                redirect = token["redirect"]
            elif token["word"]:
                word = self._template(token["word"])
                if ">" in redirect:
                    self.written.update(self._paths(word))
                else:
                    words.append(word)
                redirect = ""

    def read_command(self, words: list[str], nesting: int) -> None:
        start = next((at for at, w in enumerate(words) if not _BEFORE_A_COMMAND.fullmatch(w)), 0)
        program = posixpath.basename(words[start]) if words else ""
        if program == "cd":
            self._dirs[1:] = [posixpath.join(self._dirs[-1], words[-1])]
        elif program == "tee":
            self.written.update(path for word in words[start + 1 :] for path in self._paths(word))
        before = ""
        for at, word in enumerate(words):
            if before == "-m" and program.startswith("python"):
                self._add(word.replace(".", "/") + ".py", surely=True)
            elif nesting and (before == "-c" or "$(" in word or "`" in word):
                self.read_shell(text.fill(word, {}), nesting - 1)
            elif not word.startswith("-"):
                # Programs of the system, such as /usr/bin/env, differ from machine to machine.
                is_own = at == start and "/" in word and not self.spell(word).startswith("/")
                is_run = (
                    _INTERPRETER.fullmatch(program) is not None
                    if at == start + 1
                    else before == "-f" and program.endswith(("awk", "sed", "make"))
                )
                self._add(word, surely=is_own or is_run)
            before = word

    def _add(self, word: str, surely: bool) -> None:
        for path in self._paths(word):
            fixed = not text.names(path)
            if surely or _SUFFIX.search(word) or (fixed and self._is_script(text.fill(path, {}))):
                self.found[path] = None

    def _paths(self, word: str) -> Iterator[str]:
        if word and len(word) < _MAX_PATH and "\n" not in word:
            for folder in self._dirs:
                path = posixpath.join(folder, word)
                if all(
                    name in self._step.each or name == "ROTA_INDEX" for name in text.names(path)
                ):
                    yield self.spell(path)

    def _template(self, word: str) -> str:
        """A word of shell text. Its variables become slots, or the values that the step sets."""
        pieces = []
        for single, double, escaped, bare in _PIECE.findall(word):
            # Only `$name` and `${name}` mean the same to the shell and to a template.
            for at, piece in enumerate(_VARIABLE.split(double or bare)):
                name = piece.strip("${}")
                pieces.append(
                    self._step.env.get(name, f"${{{name}}}") if at % 2 else text.escape(piece)
                )
            pieces.append(text.escape(single or escaped))
        return "".join(pieces)
