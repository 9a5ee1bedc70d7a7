"""Each parser that rota has, as a function of a text. `corpus/NAME.txt` has samples for it.

A target returns, or raises an InputError. It runs in a copy of `folder/`.
"""

import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
import msgspec

from rota import classad
from rota.cli.job_options import JobCommand, change_options, job_options
from rota.client.prepare import prepare
from rota.client.scenarios import Choice, scenario
from rota.formats.config import read_config
from rota.formats.numbers import number_table
from rota.formats.registry import FORMATS
from rota.hooks import carod
from rota.model import ids, text, units
from rota.model.errors import InputError, Origin
from rota.model.hosts import destination
from rota.model.job import JobSpec
from rota.model.peers import GuestBatch, PeerConfig
from rota.model.requests import Changes
from rota.runner import journal, nvidia
from rota.service import messages
from rota.service.peers.admission import guest_job
from rota.service.remote import notices
from rota.stand_ins import sbatch
from tests.fuzz import engines, oracle
from tests.hooks import questions

HERE = Path(__file__).parent


class Target(NamedTuple):
    read: Callable[[str], object]
    sources: tuple[str, ...]
    """Patterns for the modules whose keywords are worth trying."""
    is_file: bool = True
    """Its errors must then say where."""


def samples(name):
    """A line of `%%` stands between two. Without one, each line is a sample."""
    content = (HERE / "corpus" / f"{name}.txt").read_text()
    return content.split("%%\n") if "\n%%\n" in content else content.splitlines()


def _saved(name, content):
    Path(name).unlink(missing_ok=True)  # To truncate it would make ext4 wait for the disk.
    Path(name).write_bytes(_bytes(content))
    return name


def _bytes(content):
    """A lone surrogate stands for a byte that is not UTF-8."""
    try:
        return content.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return content.encode(errors="replace")


def _job(kind, content):
    oracle.plans_and_queues(prepare([_saved("input", content)], {"format": kind}))


def _both_ways(kind, threshold, content):
    """The short cut for a large file gives the job, or the error, that the long way does."""
    results = []
    for fewest in (2, len(content) + 3):
        with patch(f"rota.formats.{threshold}", fewest):
            try:
                prepared = prepare([_saved("input", content)], {"format": kind})
                found = msgspec.json.encode([list(prepared.job.steps), prepared.warnings])
                results.append(re.sub(rb"(returns/\S+\.)[0-9a-f]{8}", rb"\1RANDOM", found))
            except InputError as error:
                results.append(str(error))
    assert results[0] == results[1], f"{results[0]}\n{results[1]}"
    if isinstance(results[0], str):
        raise InputError(results[0], origin=Origin("input"))


def _unnamed(content):
    oracle.plans_and_queues(prepare([_saved("input", content)], {}))


def _beside(job, content):
    _saved("input", content)
    oracle.plans_and_queues(prepare([job], {}))


def _config(content):
    oracle.storable(read_config(_saved("input", content)))
    oracle.simulates(*scenario(Choice("chained.yaml", config="input", rules=["site.yaml"])))


def _workload(name, content):
    oracle.simulates(*scenario(Choice(_saved(name, content), cpus=8)))


@click.command(cls=JobCommand, add_help_option=False)
@job_options
def _plan(prepared):
    oracle.plans_and_queues(prepared)


@click.command(add_help_option=False)
@change_options(max_parallel=True)
def _edit(changes):
    oracle.storable(changes, Changes)


def _words(line):
    try:
        return shlex.split(os.fsdecode(_bytes(line)).replace("\0", ""))
    except ValueError:
        return []


def _command(command, line):
    try:
        command.main(_words(line), "rota", standalone_mode=False)
    except click.UsageError as error:
        raise InputError(error.message) from None


def _expression(content):
    try:
        parsed = classad.parse(content)
    except classad.ClassAdSyntaxError as error:
        raise InputError(error.cause, error.mend, Origin("EXPR", error.line)) from None
    my, target = _two_ads()
    classad.format_value(classad.evaluate(parsed, my, target, now=0))
    classad.describe(parsed, my, target, now=0)
    classad.explain(parsed, my, {"machine": target}, now=0)
    return parsed.references, parsed.unknown_functions, str(parsed)


@cache
def _two_ads():
    return [classad.parse_ad(ad) for ad in samples("ad")[:2]]


def _ad(content):
    try:
        ads = classad.parse_ads(content)
    except classad.ClassAdSyntaxError as error:
        raise InputError(error.cause, error.mend, Origin("ad", error.line)) from None
    for ad in ads[:3]:
        classad.match(ad, ads[0], now=0)
        for expression in ad.values():
            classad.describe(expression, ad, ads[0], now=0)
        assert str(ad) + ad.to_old_text()


def _word(content):
    for parse in (
        *(units.parse_size, units.parse_duration, ids.parse_reference, ids.parse_allocation),
        *(text.parse, destination, partial(number_table, "n")),
    ):
        with suppress(InputError):
            parse(content)


def _hook_reply(content):
    module = {"shouldRetryJob": lambda ad: True}
    module |= dict.fromkeys(("customizeClassAds", "buildRetryJob"), lambda *ads: ads[-1] + content)
    oracle.storable(carod.before_attempt(module, questions.before()))
    oracle.storable(carod.after_attempt(module, questions.after()))


def _journal(content):
    os.makedirs("journal", exist_ok=True)
    _saved(f"journal/{0:016d}", content + "\n")
    records, _ = journal.read("journal", 0)
    return list(map(oracle.storable, messages.events_of(messages.undamaged(records))))


def _notices(content):
    for notice in filter(None, map(notices.read, _bytes(content).split(b"\n"))):
        if notice["type"] == "here":
            oracle.storable(messages.machine_up("node", notice["facts"]))
        for event in messages.events_of([notice]):
            oracle.storable(event)


def _nvidia(content):
    found = nvidia.visible(nvidia.devices(content), content.rpartition("\n")[2] or None)
    return nvidia.attributes(found), nvidia.users(content)


def _decoded(content, kind):
    try:
        return msgspec.json.decode(_bytes(content), type=kind)
    except (ValueError, RecursionError) as error:
        raise InputError(str(error)) from None


def _resolved(job):
    oracle.validate(job)
    oracle.queues(job)
    oracle.runs(job)


def _loan(content):
    _resolved(guest_job("loan", _decoded(content, GuestBatch), "/quarters", PeerConfig()))


_SETTINGS = ("formats/settings.py", "formats/params.py", "formats/nodes.py")
_OPTIONS = ("cli/job_options.py", "formats/parallel.py", "formats/slurm.py", *_SETTINGS)
_CLASSAD = ("classad/**/*.py",)


def _sources_of(module):
    package, dot, _ = module.partition(".")
    return (f"formats/{package}/*.py",) if dot else (f"formats/{module}.py", *_SETTINGS)


TARGETS = {
    **{name: Target(partial(_job, name), _sources_of(f.module)) for name, f in FORMATS.items()},
    "many_steps": Target(partial(_both_ways, "job", "repeats.FEWEST_STEPS"), _SETTINGS),
    "many_nodes": Target(
        partial(_both_ways, "dag", "condor.dag.FEWEST_NODES"), _sources_of("condor.dag")
    ),
    "unnamed": Target(_unnamed, ("formats/detect.py",), is_file=False),
    "rules": Target(partial(_beside, "chained.yaml"), ("formats/rule*.py", *_SETTINGS)),
    "sheet": Target(partial(_beside, "sheet.yaml"), ("formats/sheets.py",)),
    "config": Target(_config, ("formats/config/*.py",)),
    "swf": Target(partial(_workload, "input.swf"), ("formats/swf.py",)),
    "wfformat": Target(partial(_workload, "input.json"), ("formats/wfformat.py",)),
    "options": Target(partial(_command, _plan), _OPTIONS, is_file=False),
    "changes": Target(partial(_command, _edit), _OPTIONS, is_file=False),
    "sbatch_options": Target(
        lambda line: sbatch.read_words(_words(line)), ("formats/sbatch/*.py",), is_file=False
    ),
    "expression": Target(_expression, _CLASSAD),
    "ad": Target(_ad, _CLASSAD),
    "word": Target(_word, ("model/units.py", "model/text.py"), is_file=False),
    "hook_reply": Target(_hook_reply, ("hooks/carod.py",), is_file=False),
    "slurm": Target(engines.slurm, ("engines/slurm/*.py",)),
    "htcondor": Target(engines.htcondor, ("engines/htcondor/*.py",)),
    "nomad_api": Target(engines.nomad, ("engines/nomad/*.py",)),
    "nvidia": Target(_nvidia, ("runner/nvidia.py",)),
    "journal": Target(_journal, ("runner/protocol.py",)),
    "notices": Target(_notices, ("runner/protocol.py", "runner/relay/messages.py")),
    "resolved": Target(
        lambda content: _resolved(_decoded(content, JobSpec)), ("model/job.py",), is_file=False
    ),
    "loan": Target(_loan, ("model/peers.py",), is_file=False),
}
