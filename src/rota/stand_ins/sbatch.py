"""It takes every option that rota reads in an #SBATCH line, and --wrap, --parsable and --wait."""

import os
import sys
import tempfile
from contextlib import ExitStack

from rota.client.api import Client
from rota.client.connection import Connection
from rota.client.prepare import check_honoured, prepare
from rota.formats.files import STDIN, check_utf8
from rota.formats.nodes import Node
from rota.formats.sbatch.directives import Directives, read_options
from rota.model.errors import InputError, Origin
from rota.model.requests import Selection
from rota.stand_ins.rows import PARTITION

_OWN = ("wrap", "parsable", "wait", "quiet", "verbose", "test-only")
_WAIT_S = 30


def read_words(words: list[str]) -> tuple[Directives, list[str]]:
    """Its options, and the script or command with its arguments."""
    check_utf8(words)
    given, rest = read_options(Node(word, Origin("the command line")) for word in words)
    if "partition" in given and given["partition"].value == PARTITION:
        del given["partition"]  # It is what squeue shows, and means nothing to a real Slurm.
    after = [str(word.value) for word in rest]
    return given, after[1:] if after[:1] == ["--"] else after


def main(words: list[str]) -> int:
    given, script = read_words(words)
    directives = [
        f"--{name}={node.value}" if node.value else f"--{name}"
        for name, node in given.items()
        if name not in _OWN and (node.value or name not in ("comment", "partition", "account"))
    ]
    with ExitStack() as stack:
        if "wrap" in given:
            if script:
                raise InputError("Script arguments not permitted with --wrap option")
            script = [os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "wrap")]
            with open(script[0], "w", encoding="utf-8") as file:
                file.write(f"#!/bin/sh\n:\n{given['wrap'].value}\n")
        prepared = prepare(script or [STDIN], {"format": "sbatch", "directives": directives})
    check_honoured(prepared)
    if "test-only" in given:
        print("sbatch: the job is valid", file=sys.stderr)
        return 0
    client = Client(Connection(on_outage=_warn))
    # Slurm too refuses what no node could ever run.
    submitted = client.submit(prepared.job, refuse_unrunnable=True)
    if "parsable" in given:
        print(submitted.id, flush=True)
    elif "quiet" not in given:
        print(f"Submitted batch job {submitted.id}", flush=True)
    if "quiet" not in given:  # After the id, for tools that read both streams as one.
        for warning in (*prepared.warnings, *submitted.warnings):
            _warn(warning)
    return _wait(client, Selection(ids=[str(submitted.id)])) if "wait" in given else 0


def _warn(message: str) -> None:
    print(f"sbatch: warning: {message}", file=sys.stderr)


def _wait(client: Client, job: Selection) -> int:
    """The highest exit status of its tasks."""
    while not (progress := client.progress(job, _WAIT_S)).done:
        pass
    codes = (last.exit_code or 0 for task in client.tasks(job) for last in task.attempts[-1:])
    return 0 if progress.succeeded else max([1, *codes])
