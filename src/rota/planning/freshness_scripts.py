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
_SHELL = re.compile(r"(ba|z|da|k)?sh")
# Keywords and wrappers, with such options and numbers as `timeout -k 5 1h` and `nice -n 9` take.
_BEFORE_A_COMMAND = re.compile(
    r"if|then|elif|else|while|until|do|exec|command|[!{]|\w+=.*|-.*|\d[\d.,-]*[smhd]?"
    r"|(/usr/bin/)?(time|env|nice|ionice|nohup|xargs|timeout|stdbuf|taskset|setsid|srun|mpirun)",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(rf"({text.NAME.pattern})=(.*)", re.DOTALL)
_WITH_A_VALUE = ("-o", "-O", "-W", "-X", "-I")
"""Options of interpreters."""
_BEFORE_AN_OUTPUT = ("-o", "--out", "--output")
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)|(?P<redirect>\d*[<>]+[&|]?|&>>?)|(?P<end>[;&|()`\n])|\\\n"""
    r"""|(?P<word>(?>(?:'[^']*'|"(?>(?:[^"\\]|\\.)*)"|\\.|[^\s;&|()<>`\\])+))""",
    re.DOTALL,
)
_PIECE = re.compile(r"""'([^']*)'|"((?>(?:[^"\\]|\\.)*))"|\\(.)|([^'"\\]+)""", re.DOTALL)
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
        self._captured = {} if step.environment is None else job.environments[step.environment]
        self._assigned: dict[str, str] = {}

    def spell(self, template: str) -> str:
        if "$" not in template:
            return relative(self._folder, template)
        parts = text.parse(template)
        spelt = (
            text.escape(p) if isinstance(p, str) else "${" + ":".join(filter(None, p)) + "}"
            for p in parts
        )
        return relative(self._folder, "".join(spelt))

    def read_shell(self, script: str, nesting: int) -> None:
        words: list[str] = []
        redirect = ""
        outside: list[list[str]] = []
        for token in _TOKEN.finditer(script + "\n"):
            if token["end"]:
                self.read_command(words, nesting)
                words, redirect = [], ""
                if token["end"] == "(":
                    outside.append(self._dirs.copy())
                elif token["end"] == ")" and outside:
                    self._dirs = outside.pop()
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
        elif program == "mv" and "-t" not in words:
            self.written.update(self._paths(words[-1]))
        elif program == "export" or all(map(_ASSIGNMENT.fullmatch, words)):
            for found in filter(None, map(_ASSIGNMENT.fullmatch, words)):
                self._assigned[found[1]] = found[2] if len(found[2]) < _MAX_PATH else ""
        given = _given(words, start)
        before = ""
        for at, whole in enumerate(words):
            word = whole
            if "=" in whole and before != "-c" and re.match(r"[\w-]+=\S*$", whole):
                before, _, word = whole.partition("=")
            is_code = before == "-c" or (_SHELL.fullmatch(program) and re.match(r"-\w+c$", before))
            if before == "-m" and any(_is_python(earlier) for earlier in words[:at]):
                self._add(word.replace(".", "/") + ".py", surely=True)
                self._add(word.replace(".", "/") + "/__main__.py", surely=True)
            elif nesting and (is_code or "$(" in word or "`" in word):
                dirs = self._dirs.copy()
                self.read_shell(text.fill(word, {}), nesting - 1)
                self._dirs = dirs
            elif before in _BEFORE_AN_OUTPUT and at > start and not _SHELL.fullmatch(program):
                self.written.update(self._paths(word))
            elif not word.startswith("-"):
                # Programs of the system, such as /usr/bin/env, differ from machine to machine.
                is_own = at == start and "/" in word and not self.spell(word).startswith("/")
                is_rules = before == "-f" and program.endswith(("awk", "sed", "make"))
                self._add(word, surely=is_own or is_rules or at == given)
            before = whole

    def _add(self, word: str, surely: bool) -> None:
        for path in self._paths(word):
            fixed = "$" not in path or not text.names(path)
            if surely or _SUFFIX.search(word) or (fixed and self._is_script(text.fill(path, {}))):
                self.found[path] = None

    def _paths(self, word: str) -> Iterator[str]:
        if word and len(word) < _MAX_PATH and "\n" not in word:
            for folder in self._dirs:
                path = posixpath.join(folder, word) if folder else word
                if "$" not in path or all(
                    name in self._step.each or name == "ROTA_INDEX" for name in text.names(path)
                ):
                    yield self.spell(path)

    def _template(self, word: str) -> str:
        """A word of shell text. Its variables become slots, or their values if those are known."""
        pieces = []
        if word.startswith("~/"):
            word = "${HOME}" + word[1:]
        for single, double, escaped, bare in _PIECE.findall(word):
            # Only `$name` and `${name}` mean the same to the shell and to a template.
            for at, piece in enumerate(_VARIABLE.split(double or bare)):
                pieces.append(self._value(piece.strip("${}")) if at % 2 else text.escape(piece))
            pieces.append(text.escape(single or escaped))
        return "".join(pieces)

    def _value(self, name: str) -> str:
        if name == "PWD":
            return posixpath.join(self._folder, self._dirs[-1])
        if (value := self._assigned.get(name, self._step.env.get(name))) is not None:
            return value
        if name in self._captured and name not in self._step.each:
            return text.escape(self._captured[name])
        return f"${{{name}}}"


def _is_python(word: str) -> bool:
    return posixpath.basename(word).startswith("python")


def _given(words: list[str], start: int) -> int | None:
    """Where the file is that the command runs, if that is an interpreter."""
    if not words or not _INTERPRETER.fullmatch(program := posixpath.basename(words[start])):
        return None
    no_file = r"-\w*[cs]" if _SHELL.fullmatch(program) else r"-|-\w*[cem]|-E"
    for at in range(start + 1, len(words)):
        if re.fullmatch(no_file, words[at]):
            break
        if not words[at].startswith("-") and words[at - 1] not in _WITH_A_VALUE:
            return at
    return None
