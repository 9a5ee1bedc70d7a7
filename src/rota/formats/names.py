"""Names for jobs and steps that were given none."""

import os
import re
from collections.abc import Sequence

from rota.model.ids import LAST

_LONGEST = 64
_INTERPRETER = re.compile(r"(?:python|pypy|perl|ruby|node|julia|Rscript|(?:ba|da|z|k)?sh)[0-9.]*")
_SCRIPT = re.compile(r"[\w./+-]+\.\w+")


def job_name(wanted: str) -> str:
    """The nearest name that can also be typed as an id."""
    name = re.sub(r"[^\w.+@-]+", "-", wanted)[:_LONGEST].strip("-") or "job"
    return f"job-{name}" if name == LAST or re.fullmatch(r"a?[0-9]+(_[0-9]+)?", name) else name


def step_name(program: str) -> str:
    stem = re.sub(r"\.[A-Za-z]\w*$", "", program)
    return re.sub(r"[^\w.-]+", "-", stem)[:_LONGEST].strip("-.") or "main"


def program_name(words: Sequence[str]) -> str:
    """What a command runs: `train.py` for `python -u train.py`."""
    program = os.path.basename(words[0])
    if _INTERPRETER.fullmatch(program):
        operand = next((word for word in words[1:] if not word.startswith("-")), "")
        if _SCRIPT.fullmatch(operand):
            return os.path.basename(operand)
    return program


def shell_program_name(script: str) -> str:
    """The first program in shell text, or `wrap` if that is not plain to see."""
    for part in re.split(r"&&|[;\n]", script):
        words = [word for word in part.split() if not re.match(r"\w+=", word)]
        if words and words[0] not in ("cd", "set", "export", "source", ".", "module"):
            plain = re.fullmatch(r"[\w./+-]+", words[0])
            keyword = words[0] in ("for", "if", "while", "until", "case", "exec", "exit", "trap")
            return program_name(words) if plain and not keyword else "wrap"
    return "wrap"
