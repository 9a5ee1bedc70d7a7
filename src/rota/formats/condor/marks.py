"""Stand-ins for values that are not known while a file is read.

A mark is the name of a template's slot between two NULs, which no file can hold. It passes through
macros, quoting and paths like the digits that it stands for, so a million jobs are read as one.
"""

from rota.model.errors import InputError

EDGE = "\0"
PROCESS = "\0Process\0"
UNTOLD = "\0Step\0"
"""It differs between the jobs being read, and has no slot. To read it is to vary."""
JOB = "\0ROTA_JOB\0"
TASK = "\0ROTA_TASK\0"
ATTEMPT = "\0ROTA_ATTEMPT\0"
RETRY = "\0ROTA_ATTEMPT:less1\0"
CPUS = "\0ROTA_CPUS\0"
SCRATCH = "\0ROTA_SCRATCH\0"


class VariesError(Exception):
    """The jobs of a `queue` differ in a way that no template can say. Read them one by one."""


def known(text: str) -> str:
    """The text, for a use that needs all of it now."""
    if PROCESS in text:
        raise VariesError
    if EDGE in text:
        raise InputError(
            f'"{shown(text)}" is needed now, but is known only when a task starts.',
            "Use $(Cluster) and $(RETRY) by themselves, and compute with them in the program.",
        )
    return text


def shown(text: str) -> str:
    """For a message."""
    for mark, name in ((PROCESS, "$(Process)"), (JOB, "$(Cluster)"), (RETRY, "$(RETRY)")):
        text = text.replace(mark, name)
    return " ".join(text.replace(EDGE, "").split())[:80]
