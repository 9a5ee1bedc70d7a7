"""What kind of file a user has named, told by its content."""

import os
import re

from rota.formats.files import STDIN, label, read_text, unreadable
from rota.formats.nodes import not_built
from rota.model.errors import InputError, Origin

MAX_JOB_FILE_MIB = 16

_HEAD_BYTES = 65536
_JOB_FILE_ENDINGS = (".yaml", ".yml", ".json")
_INTERPRETERS = {
    **dict.fromkeys((".sh", ".bash", ".sbatch", ".slurm"), "bash"),
    ".py": "python3",
    ".r": "Rscript",
    ".pl": "perl",
    ".jl": "julia",
    ".rb": "ruby",
}
_JOB_FILE = re.compile(r"""^["']?(?:steps|params|defaults)["']?\s*:|\A\s*\{""", re.MULTILINE)
_SBATCH = re.compile(r"^#SBATCH\b", re.MULTILINE)
_NOMAD = r'\A\s*\{[\s\S]*?"TaskGroups"\s*:|^job\s+"[^"\n]*"\s*\{'
_PLANNED = {
    "Nomad jobs": _NOMAD,
    "DAGMan files": r"^[ \t]*(?:JOB|SPLICE|SUBDAG[ \t]+EXTERNAL)[ \t]+[^\s:=]+[ \t]+\S",
    "HTCondor submit files": r"^[ \t]*(?:executable[ \t]*=|queue(?:[ \t]+[^:=\s].*)?$)",
    "OurGrid job files": r"\A(?:\s|#.*\n)*+job[ \t]*:[\s\S]*?^[ \t]*task[ \t]*:",
}


def is_script(path: str) -> bool:
    """Whether this is a file to run, as opposed to one that describes a job."""
    if not os.path.isfile(path) or path.lower().endswith(_JOB_FILE_ENDINGS):
        return False
    head = _head(path)
    if head.startswith(("#!", "\x7fELF")) or _ending(path) in _INTERPRETERS:
        return True
    if _SBATCH.search(head):
        return True
    return os.access(path, os.X_OK) and not _JOB_FILE.search(head) and not _planned(head)


def job_file_text(path: str) -> str:
    """The text of a file that is no script, unless it is of a format that is not built yet."""
    text = read_text(path, MAX_JOB_FILE_MIB)
    head, origin = text[:_HEAD_BYTES], Origin(label(path))
    named = path.lower().endswith(_JOB_FILE_ENDINGS)
    if re.search(_NOMAD, head) or not (named or _JOB_FILE.search(text)):
        if kind := _planned(head):
            raise not_built(f"reading {kind}", origin, "Describe the work in a job file.")
        if text.strip() and not re.search(r"^[\w-]+:(\s|$)", head, re.MULTILINE):
            raise InputError(
                'this is neither a job file, which has "steps:", nor a script, which starts with '
                '"#!". Reading a list of commands is not built yet.',
                "To run each line as a task: rota run --wrap 'eval {}' :::: "
                + (path if path == STDIN else "FILE"),
                origin,
            )
    return text


def script_argv(path: str) -> list[str]:
    """The start of a command that runs this script, executable or not."""
    head, absolute = _head(path), os.path.join(os.getcwd(), path.removeprefix("./"))
    if head.startswith("\x7fELF"):
        if not os.access(path, os.X_OK):
            raise InputError(f'"{path}" is not executable.', "Make it so, with chmod +x.")
        return [absolute]
    if directive := _SBATCH.search(head):
        raise not_built(
            "reading #SBATCH lines",
            Origin(path, head.count("\n", 0, directive.start()) + 1),
            f"To ignore them, give the requests as options and end with: -- bash {path}",
        )
    first = head.partition("\n")[0]
    named = first[2:].strip().split(None, 1) if first.startswith("#!") else []
    interpreter = named or [_INTERPRETERS.get(_ending(path), "bash")]
    if first.endswith("\r") and re.search(r"\b(ba|da|z|k)?sh\b", " ".join(interpreter)):
        raise InputError(
            "the script has Windows line endings, which a shell cannot read.",
            "Convert it with dos2unix.",
            Origin(path, 1),
        )
    with open(path, "rb") as file:
        direct = file.read(2) == b"#!" and named and not first.endswith("\r")
    return [absolute] if direct and os.access(path, os.X_OK) else [*interpreter, absolute]


def _ending(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _head(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
    except OSError as error:
        raise unreadable(path, error) from None


def _planned(head: str) -> str | None:
    flags = re.MULTILINE | re.IGNORECASE
    return next((kind for kind, sign in _PLANNED.items() if re.search(sign, head, flags)), None)
