"""HTCondor's file transfer: inputs go into a flat scratch folder, and outputs come back from it."""

import posixpath
import re
from typing import NamedTuple

from rota.formats.condor import marks
from rota.formats.condor.ad import Late
from rota.formats.condor.commands import Commands
from rota.formats.condor.quoting import unquoted
from rota.model.errors import InputError

URL = re.compile(r"([A-Za-z][\w+.-]*)://")

_FETCHED = ("http", "https", "ftp")
_LISTS = ("transfer_input_files", "transfer_output_files", "transfer_output_remaps")
_REMAP = re.compile(r"((?>(?:\\.|[^=;\\])*))(=?)((?>(?:\\.?|[^;\\])*))(?:;|$)", re.DOTALL)


class Transfer(NamedTuple):
    kind: str
    """As for `wrappers.in_scratch`."""
    source: str
    destination: str


def is_wanted(commands: Commands, anyway: bool) -> bool:
    """With IF_NEEDED a pool decides. A job that lists files may well rely on it, so gets it."""
    answer = commands.read("should_transfer_files", _answer) or "IF_NEEDED"
    commands.text("when_to_transfer_output")  # Each answer means "when it ends" too.
    if answer == "NO" or commands.text("universe").lower() in ("local", "scheduler"):
        for name in _LISTS:
            commands.ignore(name, "this job transfers no files")
        return False
    return anyway or answer == "YES" or any(commands.text(name) for name in _LISTS)


def _answer(text: str) -> str:
    answer = {"TRUE": "YES", "FALSE": "NO"}.get(text.upper(), text.upper())
    if answer not in ("YES", "NO", "IF_NEEDED"):
        raise InputError(f'"{marks.shown(text)}" is no answer here.', "Use YES, NO or IF_NEEDED.")
    return answer


def listed(commands: Commands, late: Late, name: str) -> list[str]:
    text = commands.read(name, lambda text: late.fill(name, unquoted(text))) or ""
    return [path for entry in re.split("[,\n]", text) if (path := entry.strip())]


def read_transfers(commands: Commands, late: Late) -> list[Transfer]:
    """Paths outside scratch start from the initial folder."""
    keep_paths = bool(commands.flag("preserve_relative_paths"))
    inputs = listed(commands, late, "transfer_input_files")
    return [
        *(_input(commands, path, keep_paths) for path in inputs),
        *_outputs(commands, late, keep_paths),
    ]


def _landing(path: str, keep_paths: bool) -> str:
    """Where a path arrives. With a final slash it means a folder's content."""
    if keep_paths and not posixpath.isabs(path) and ".." not in path.split("/"):
        return path
    name = posixpath.basename(path)
    return "." if name in ("", "..") else name


def local(commands: Commands, name: str, path: str) -> str:
    """The path that a `file:` address names. Any other address is refused."""
    if url := URL.match(path):
        if url[1].lower() == "file":
            return path[url.end() :]
        cause = f'"{marks.shown(path)}" needs a transfer plugin that rota does not have.'
        commands.refuse(name, cause, "Copy it yourself, and give its path.")
    return path


def _input(commands: Commands, path: str, keep_paths: bool) -> Transfer:
    if (url := URL.match(path)) and url[1].lower() in _FETCHED:
        return Transfer("url", path, posixpath.basename(path.partition("?")[0]) or "index.html")
    path = local(commands, "transfer_input_files", path)
    return Transfer("in", path, _landing(path, keep_paths))


def _outputs(commands: Commands, late: Late, keep_paths: bool) -> list[Transfer]:
    name = "transfer_output_remaps"
    written = commands.read(name, lambda text: _remaps(late.fill(name, text))) or {}
    remaps = {source: local(commands, name, to) for source, to in written.items()}
    if "transfer_output_files" not in commands:
        return [*(Transfer("map", *remap) for remap in remaps.items()), Transfer("new", "", "")]
    outputs = []
    for path in listed(commands, late, "transfer_output_files"):
        landing = _landing(path, keep_paths)
        outputs.append(Transfer("out", path, remaps.pop(landing, remaps.pop(path, landing))))
    # The other remaps can only be of files within a folder that comes back.
    within = [
        Transfer("map", posixpath.join(folder, source.removeprefix(f"{landing}/")), to)
        for _, folder, landing in outputs
        for source, to in remaps.items()
        if landing == "." or source.startswith(f"{landing}/")
    ]
    return [*within, *outputs]


def _remaps(text: str) -> dict[str, str]:
    remaps = {}
    for entry in _REMAP.finditer(unquoted(text)):
        source, to = (re.sub(r"\\([;=])", r"\1", entry[at]).strip() for at in (1, 3))
        if not (source or entry[2] or to):
            continue
        # A file that has been remapped is removed, so its name must stay within scratch.
        parts = set(source.split("/"))
        if not (source and to) or ".." in parts or parts <= {"", "."}:
            mend = 'Write it like "out.txt = results/1.txt; log = logs/1".'
            raise InputError(f'"{marks.shown(entry[0])}" is not a remap.', mend)
        remaps[source] = to
    return remaps
