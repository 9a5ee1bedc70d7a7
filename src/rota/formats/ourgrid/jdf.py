"""An OurGrid job: a bag of tasks, each of which runs in a playpen that files are copied to."""

import os
import platform
import posixpath
import re
from collections.abc import Iterator
from functools import cache
from shutil import disk_usage
from tempfile import gettempdir

from rota import classad
from rota.formats import nodes
from rota.formats.launcher import Launcher, command
from rota.formats.names import job_name
from rota.formats.nodes import Node
from rota.formats.ourgrid.requirements import translate
from rota.formats.ourgrid.syntax import Block, Transfer, read_blocks
from rota.formats.source import Source
from rota.model import text
from rota.model.draft import JobDraft, Layer, Setting, StepDraft
from rota.model.errors import InputError

_NUMBER = re.compile(r"\$(?:(JOB|TASK)(?![A-Za-z0-9])|\{(JOB|TASK)\})")
_PLACE = re.compile(r"\$(?:(PROC|PLAYPEN|STORAGE)(?![A-Za-z0-9])|\{(PROC|PLAYPEN|STORAGE)\})")
# Copies are renamed into place, since another task may be reading the one before.
_OPENING = """\
export PROC="$(uname -n)" PLAYPEN="$ROTA_SCRATCH" STORAGE="$PWD/.rota/storage"
home=$PWD
mkdir -p "$STORAGE" || exit
copy() {
    case $2 in /*) from=$2 ;; *) from=$1/$2 ;; esac
    case $4 in /*) to=$4 ;; *) to=$3/$4 ;; esac
    case $to in */ | */. | */..) to=$to/${from##*/} ;; esac
    if [ -d "$from" ]; then mkdir -p "$to" && cp -pR "$from/." "$to"; return; fi
    [ ! -d "$to" ] || to=$to/${from##*/}
    [ "$3" = "$STORAGE" ] && cmp -s "$from" "$to" && return
    mkdir -p "${to%/*}" && cp "$from" "$to.$PROC.$$" && mv -f "$to.$PROC.$$" "$to"
}"""
_ENDS = {"put": ("home", "PLAYPEN"), "store": ("home", "STORAGE"), "get": ("PLAYPEN", "home")}


def read(source: Source) -> JobDraft:
    job, *tasks = read_blocks(source)
    builder = _Builder(source, job)
    steps = [builder.step(number, task) for number, task in enumerate(tasks, 1)]
    settings = builder.settings
    if label := job.commands.get("label"):
        settings["name"] = Setting(job_name(nodes.text(label).strip('"')), label.origin)
    return source.draft(steps, settings=settings)


class _Builder:
    def __init__(self, source: Source, job: Block) -> None:
        self.settings: Layer = {}
        self._source = source
        self._job = job
        self._stored: dict[str, str] = {}
        self._translate = cache(lambda node: translate(nodes.text(node), node.origin, source))

    def step(self, number: int, task: Block) -> StepDraft:
        commands = self._job.commands | task.commands
        sections = self._job.transfers | task.transfers
        if "remote" not in commands:
            mend = 'Give it a "remote", or give the job one.'
            raise InputError(f"task {number} has no command.", mend, task.origin)
        tests = [self._translate(node) for node in [commands.get("requirements")] if node]
        init, final = (
            [_numbered(one, number) for one in self._chosen(sections.get(section, []), tests)]
            for section in ("init", "final")
        )
        launcher = Launcher()
        launcher.lines = [_OPENING, *(_copy(one, launcher) for one in init)]
        closing = [_copy(one, launcher) for one in final]
        if check := commands.get("check"):
            closing.append(f"sh -c {launcher.value(_template(nodes.text(check), number))}")
        run = 'cd "$PLAYPEN" && PATH=$PATH:$PLAYPEN:$STORAGE && exec "$@"'
        launcher.lines += [f"({launcher.shift} && {run}) || exit", *closing]
        remote = commands["remote"]
        # Only Arrebol's tasks have several lines, and it stops at one that fails.
        shell = ["sh", "-ec" if "\n" in nodes.text(remote) else "-c"]
        layer = {
            "wrapper": launcher.command(task.origin),
            "run": command([*shell, _template(nodes.text(remote), number)], remote.origin),
            "env.JOB": Setting("${ROTA_JOB}", task.origin),
            "env.TASK": Setting(str(number), task.origin),
            "inputs": Setting(list(self._inputs(init)), task.origin),
            "outputs": Setting(list(self._outputs(final)), task.origin),
        }
        if tests:
            joined = " && ".join(f"({test})" for test in tests) if tests[1:] else tests[0]
            origin = commands.get("requirements", task).origin
            layer["requires"] = Setting(nodes.expression(Node(joined, origin)), origin)
        return StepDraft(f"task{number}", task.origin, layer)

    def _chosen(self, transfers: list[Transfer], tests: list[str]) -> Iterator[Transfer]:
        """An `if` is decided for this machine, and the task then needs one that agrees."""
        for transfer in transfers:
            if transfer.test is None:
                yield transfer
                continue
            test = self._translate(transfer.test)
            holds = classad.evaluate(classad.parse(test), classad.Ad.of({}), _here(), now=0) is True
            if (agrees := f"({test}) {'=?=' if holds else '=!='} true") not in tests:
                tests.append(agrees)
            if holds == transfer.wanted:
                yield transfer

    def _inputs(self, transfers: list[Transfer]) -> Iterator[Setting]:
        for verb, path, target, origin, *_ in transfers:
            if verb == "store" and self._stored.setdefault(target, path) != path:
                cause = "tasks store different files under one name, so they run one at a time."
                if self.settings.setdefault("max_parallel", Setting(1, origin)).origin == origin:
                    self._source.warn(cause, origin)
            if _PLACE.search(path):
                continue
            if not text.names(path) and not os.path.exists(self._local(path)):
                self._source.warn(f'"{text.fill(path, {})}" does not exist yet.', origin)
            yield Setting(path, origin)

    def _outputs(self, transfers: list[Transfer]) -> Iterator[Setting]:
        for _, fetched, target, origin, *_ in transfers:
            into = posixpath.basename(target) in ("", ".", "..")
            path = posixpath.join(target, posixpath.basename(fetched)) if into else target
            if not _PLACE.search(path):
                yield Setting(path, origin)

    def _local(self, template: str) -> str:
        return os.path.join(self._source.folder, text.fill(template, {}))


def _template(written: str, number: int) -> str:
    pieces = _NUMBER.split(written)
    made = text.escape(pieces[0])
    for bare, braced, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        made += ("${ROTA_JOB}" if (bare or braced) == "JOB" else str(number)) + text.escape(after)
    return made


def _numbered(transfer: Transfer, number: int) -> Transfer:
    source, target = (_template(path, number) for path in (transfer.source, transfer.target))
    return transfer._replace(source=source, target=target)


def _copy(transfer: Transfer, launcher: Launcher) -> str:
    def word(template: str) -> str:
        pieces = re.split(rf"\$(?:{_PLACE.pattern})", template)
        made = launcher.value(pieces[0])
        for bare, braced, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            made += f'"${bare or braced}"{launcher.value(after)}'
        return made

    start, end = _ENDS[transfer.verb]
    return f'copy "${start}" {word(transfer.source)} "${end}" {word(transfer.target)} || exit'


@cache
def _here() -> classad.Ad:
    """This machine, as far as it can be told without a server."""
    from rota.formats.config import read_config
    from rota.model.config import LOCAL, ProviderConfig
    from rota.model.home import Home

    try:
        providers = read_config(Home.find().config_file).providers
    except InputError:
        providers = {}
    local = next((one for one in providers.values() if one.engine == LOCAL), ProviderConfig())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20
    facts = {
        "OpSys": "LINUX",
        "Arch": platform.machine().upper(),
        "Cpus": local.cpus or os.cpu_count() or 1,
        "Memory": local.mem_mib or memory,
        "Disk": (local.disk_mib or disk_usage(gettempdir()).free // 2**20) * 1024,
    }
    return classad.Ad.of({**facts, **local.attributes})
