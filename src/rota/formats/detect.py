"""What kind of file a user has named, told by its content."""

import os
import re

from rota.formats.files import unreadable, wide_encoding
from rota.formats.registry import FORMATS, NOMAD_SIGN, SCRIPT
from rota.model.errors import InputError, Origin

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
_STEPS = re.compile(r"""^["']?steps["']?\s*:""", re.MULTILINE)
_KEY = re.compile(r"^[\w-]+:(\s|$)", re.MULTILINE)
_SBATCH = re.compile(r"^#SBATCH\b", re.MULTILINE)
_COMMENTS = re.compile(r"(?>(?:[ \t]*+(?:#[^\r\n]*+)?(?:[\r\n]|\Z))*)")
_UP_TO_QUEUE = re.compile(
    r"(?>(?:[ \t]*+(?:#.*|include\b.*|[+\w.]++[ \t]*=(?>(?:.*\\\r?\n)*).*|\r)?\n)*)[ \t]*queue\b",
    re.IGNORECASE,
)
_PROGRAM = re.compile(r"^[ \t]*(?:executable|universe)[ \t]*=", re.IGNORECASE | re.MULTILINE)
_SIGNS = {name: known.sign for name, known in FORMATS.items()}
_ENDINGS = {ending: name for name, known in FORMATS.items() for ending in known.endings}
_FAINT_SIGNS = {name: known.faint_sign for name, known in FORMATS.items()}


def is_script(path: str) -> bool:
    """Whether this is a file to run, as opposed to one that describes a job."""
    if not os.path.isfile(path) or path.lower().endswith(_JOB_FILE_ENDINGS):
        return False
    head = _head(path)
    if _is_submit_file(head):
        return False
    if head.startswith(("#!", "\x7fELF")) or _ending(path) in _INTERPRETERS:
        return True
    if _SBATCH.search(head):
        return True
    return os.access(path, os.X_OK) and not _JOB_FILE.search(head) and not _shown(_SIGNS, head)


def has_directives(path: str) -> bool:
    """Whether `#SBATCH` lines come before this script's first command. Later ones are comments."""
    return _has_directives(_head(path))


def late_directive(path: str) -> Origin | None:
    head = _head(path)
    found = None if head.startswith("\x7fELF") else _SBATCH.search(head)
    return found and Origin(path, head.count("\n", 0, found.start()) + 1)


def recognise(text: str, path: str) -> str:
    """The format of a file that is not to be run as it is. A name counts only if content fails."""
    head = text[:_HEAD_BYTES]
    if _is_submit_file(head):
        return "condor"
    if _has_directives(head) and (is_script(path) or not _STEPS.search(text)):
        return "sbatch"
    if head.startswith("#!") and not _JOB_FILE.search(text):
        return SCRIPT
    if "{" in head and not _STEPS.search(text) and re.search(NOMAD_SIGN, text, re.IGNORECASE):
        return "nomad"
    if not text.strip():
        return _ENDINGS.get(_ending(path), "job")
    if path.lower().endswith(_JOB_FILE_ENDINGS) or _JOB_FILE.search(text):
        return "job"
    found = _shown(_SIGNS, head) or _ENDINGS.get(_ending(path)) or _shown(_FAINT_SIGNS, head)
    return found or ("job" if _KEY.search(head) else "commands")


def script_argv(path: str) -> list[str]:
    """The start of a command that runs this script, executable or not."""
    head, absolute = _head(path), os.path.join(os.getcwd(), path.removeprefix("./"))
    if head.startswith("\x7fELF"):
        if not os.access(path, os.X_OK):
            raise InputError(f'"{path}" is not executable.', "Make it so, with chmod +x.")
        return [absolute]
    first = head.partition("\n")[0]
    words = interpreter(first, path)
    if first.endswith("\r") and re.search(r"\b(ba|da|z|k)?sh\b", " ".join(words)):
        raise InputError(
            "the script has Windows line endings, which a shell cannot read.",
            "Convert it with dos2unix.",
            Origin(path, 1),
        )
    with open(path, "rb") as file:
        direct = file.read(2) == b"#!" and first[2:].strip() and not first.endswith("\r")
    return [absolute] if direct and os.access(path, os.X_OK) else [*words, absolute]


def interpreter(first_line: str, path: str) -> list[str]:
    """As the kernel reads `#!`: a program, and at most one argument."""
    named = first_line[2:].strip().split(None, 1) if first_line.startswith("#!") else []
    return named or [_INTERPRETERS.get(_ending(path), "bash")]


def _has_directives(head: str) -> bool:
    comments = found[0] if (found := _COMMENTS.match(head)) else ""
    if "#sbatch" not in comments.lower():
        return False
    from rota.formats.sbatch.directives import misplaced

    return any(_SBATCH.match(line) or misplaced(line) for line in comments.splitlines())


def _is_submit_file(head: str) -> bool:
    """Whatever else it looks like: many have a `#!`, or a name that ends in `.sh`."""
    if re.match(r"#!.*\bcondor_submit\b", head):
        return True
    return bool((found := _UP_TO_QUEUE.match(head)) and _PROGRAM.search(found[0]))


def _ending(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _head(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_HEAD_BYTES)
    except OSError as error:
        raise unreadable(path, error) from None
    wide = data.decode(wide_encoding(data) or "utf-8", "replace")
    # A script is run as it is, so only one that is copied may be in another encoding.
    return wide if _has_directives(wide) else data.decode("utf-8-sig", "replace")


def _shown(signs: dict[str, str | None], head: str) -> str | None:
    flags = re.MULTILINE | re.IGNORECASE
    shown = (kind for kind, sign in signs.items() if sign and re.search(sign, head, flags))
    return next(shown, None)
