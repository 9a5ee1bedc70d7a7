"""A list of commands: each line is shell text, and a task."""

import os
import re
from collections.abc import Iterator
from shutil import which

from rota.formats.files import lookalike
from rota.formats.names import step_name
from rota.formats.shell import uncommented
from rota.formats.source import Source
from rota.model.draft import Command, JobDraft, Setting, StepDraft
from rota.model.errors import InputError
from rota.model.job import Table

_PARAMETER = "command"
_LONGEST_BYTES = 2**17 - 64
"""Linux passes no longer argument or variable."""
_SAMPLED = 50
_OF_THE_SHELL = re.compile(
    r"[({!]|\w+=|(cd|for|if|while|until|case|time|exit|exec|eval|export|set|source|trap|ulimit"
    r"|umask|command|module|ml|conda|\[\[|[.:])(\s|$)|\S*[/$]"
)
_PASTED = re.compile(r"[\w./-]+\xa0")
_ENDS_A_BLOCK = re.compile(r"(done|fi|esac|then|else|do|\})(\s|;|$)")
_SETS_THE_SCENE = re.compile(r"(cd|export|source|\.|module|ml|conda activate|set)\s[^;&|]*$")


def read(source: Source) -> JobDraft:
    lines = list(_lines(source))
    if not lines:
        raise InputError("the list has no commands.", "Write one on each line.", source.at())
    _check(source, lines)
    origin = source.at()
    argv = [Setting(word, origin) for word in ("bash", "-c", f"${{{_PARAMETER}}}")]
    layer = {
        "run": Setting(Command(argv), origin),
        "each": Setting([Setting(_PARAMETER, origin)], origin),
    }
    return source.draft(
        [StepDraft(step_name(source.name), origin, layer)],
        folder=os.getcwd(),
        tables={_PARAMETER: Table(names=[_PARAMETER], columns=[[line for _, line in lines]])},
    )


def _lines(source: Source) -> Iterator[tuple[int, str]]:
    """Each command with the number of its first line. A final backslash continues one."""
    parts: list[str] = []
    for number, line in enumerate([*source.text.split("\n"), ""], 1):
        if not parts and line.lstrip()[:1] in ("", "#"):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            parts.append(line[:-1])
            continue
        whole = uncommented("".join([*parts, line]).lstrip())
        if command := whole if whole.rstrip().endswith("\\") else whole.rstrip():
            yield number - len(parts), command
        parts.clear()


def _check(source: Source, lines: list[tuple[int, str]]) -> None:
    warned = False
    for number, line in lines:
        if len(line) * 4 > _LONGEST_BYTES and len(line.encode()) > _LONGEST_BYTES:
            cause = f"this command is longer than the limit of {_LONGEST_BYTES:,} bytes."
            raise InputError(cause, "Put it in a script.", source.at(number))
        if block := _ENDS_A_BLOCK.match(line):
            raise InputError(
                f'"{block[1]}" starts a line, but each line is a command by itself.',
                "Put the whole block on one line. If the file is a script, start it with "
                '"#!/bin/bash".',
                source.at(number),
            )
        if not warned and _SETS_THE_SCENE.match(line):
            warned = True
            message = "this line is a task of its own, and has no effect on the others."
            source.warn(f"{message} Join commands with &&.", source.at(number))
    if pasted := next((pair for pair in lines if _PASTED.match(pair[1])), None):
        message = f"the shell will misread this program's name. {lookalike(pasted[1], 1)}"
        source.warn(message, source.at(pasted[0]))
    if "format" not in source.options and not any(_runs(line) for _, line in lines[:_SAMPLED]):
        source.refuse(
            "this is no job file, and its first lines name no program that is installed here.",
            "If it is a list of commands all the same, give --format commands.",
            source.at(lines[0][0]),
        )


def _runs(line: str) -> bool:
    return bool(_OF_THE_SHELL.match(line) or which(re.split(r"[\s;&|<>]", line)[0].strip("'\"")))
