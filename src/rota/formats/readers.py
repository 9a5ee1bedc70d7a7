"""Reading a file that describes a job, in whichever format it is."""

from collections.abc import Sequence
from importlib import import_module

from rota.formats import nodes
from rota.formats.detect import recognise
from rota.formats.files import read_text
from rota.formats.nodes import Node
from rota.formats.options import Options, origin_of
from rota.formats.registry import FORMATS, SCRIPT
from rota.formats.source import Source
from rota.model.draft import JobDraft
from rota.model.errors import InputError

MAX_JOB_FILE_MIB = 16
MAX_LIST_MIB = 100


def format_named(node: Node) -> str:
    wanted = nodes.word(node).lower()
    meant = (name for name, known in FORMATS.items() if wanted in known.other_names)
    return next(meant, None) or nodes.choice(node, [*FORMATS, SCRIPT])


def read_file(
    path: str, kind: str | None, arguments: Sequence[str], options: Options
) -> tuple[JobDraft, Options]:
    """The job, and the options that are still to be applied. With no `kind`, the content tells."""
    text = read_text(path, MAX_LIST_MIB if kind == "commands" else MAX_JOB_FILE_MIB)
    source = Source(text, path, arguments, options)
    if (kind := kind or recognise(text, path)) == SCRIPT:
        raise InputError(
            "this is a script, which runs from a file that is not named like a job file.",
            "Save it as one, or give --format sbatch to run a copy.",
            source.at(),
        )
    known = FORMATS[kind]
    if arguments and not known.is_script:
        raise InputError(
            f'"{arguments[0]}" follows {known.title}, which takes no arguments.',
            "Name one file. To change a parameter, use --param NAME=A,B.",
        )
    if "array" in options and not known.is_script:
        raise InputError(
            f"an array is for a script or a command, not for {known.title}.",
            'In a job file, give the step "each", over a parameter like {range: 1-100}.',
            origin_of("array"),
        )
    return import_module(f"rota.formats.{known.module}").read(source), source.options
