"""One of HTCondor's jobs, which is a *proc* here, since it becomes a task and not a job."""

import os
import posixpath
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from rota.formats.condor import ad, marks, policy, quoting, transfer, wrappers
from rota.formats.condor.commands import Commands
from rota.formats.condor.requests import read_requests
from rota.formats.condor.transfer import Transfer
from rota.formats.launcher import ENTRY_POINT
from rota.model.command import is_address
from rota.model.draft import Export, Layer, Setting
from rota.model.errors import InputError
from rota.model.text import NAME

STREAMS = {"stdin": "input", "stdout": "output", "stderr": "error"}
_NO_ENVIRONMENT = Export(everything=False)
_MOST_CHECKED = 1000
_PROXY_STAYS = "the proxy is not sent to a provider that does not see it."
_LEFT_BEHIND = (
    "a provider that does not see this folder sends home only the files that "
    "transfer_output_files names, and this job names none."
)


class Shared(NamedTuple):
    """What the tasks of one step must agree on."""

    settings: Layer
    tries: policy.Tries
    whole_job: Layer
    requests: Mapping[str, object]
    inherited: Mapping[str, str]
    """The variables that `getenv` names."""


class Proc(NamedTuple):
    shared: Shared
    texts: Layer
    """Lists of words, which may hold marks. Paths start from the job's folder."""


class ProcReader:
    """For the procs of one `queue` statement. `base` is where they would be submitted from."""

    def __init__(self, commands: Commands, base: str) -> None:
        self._commands = commands
        self._base = base
        self._settled: tuple[Shared, ad.Late] | None = None
        self._runnable: dict[str, bool] = {}
        self._checked = 0

    def read(self) -> Proc:
        commands = self._commands
        shared, self._late = self._settled or self._shared()
        if commands.flag("noop_job"):
            return Proc(shared, {"run": commands.setting("noop_job", ["true"])})
        self._folder = start = joined(self._base, self._path("initialdir"))
        texts: Layer = {"dir": commands.setting("initialdir", [start])} if start else {}
        for key, name in STREAMS.items():
            if (path := self._path(name)) not in ("", "/dev/null"):
                texts[key] = commands.setting(name, [joined(start, path)])
        texts |= self._container()
        argv, sent = self._program("container" in texts)
        argv += commands.read("arguments", self._arguments) or ()
        texts["run"] = commands.setting("executable", argv)
        own = commands.read("environment", self._environment) or {}
        if proxy := self._path("x509userproxy"):
            own = {"X509_USER_PROXY": self._absolute(joined(start, proxy)), **own}
            commands.reading.warn_if_staged(_PROXY_STAYS, commands.where("x509userproxy"))
        variables = {"_CONDOR_SCRATCH_DIR": marks.SCRATCH, **shared.inherited, **own}
        texts |= {f"env.{n}": commands.setting("environment", [v]) for n, v in variables.items()}

        # HTCondor makes what it transfers executable, so people often do not.
        anyway = "container" in texts or (sent and not self._is_runnable(argv[0]))
        wrapper: list[str] = []
        if in_scratch := transfer.is_wanted(commands, anyway):
            program = [Transfer("run", argv[0], posixpath.basename(argv[0]))] if sent else []
            transfers = [*program, *transfer.read_transfers(commands, self._late)]
            texts |= self._declared(transfers)
            wrapper += wrappers.in_scratch(transfers)
        wrapper += self._inner_wrappers(shared, in_scratch)
        if any("$$(" in word and ad.HOST.search(word) for word in (*argv, *own.values())):
            wrapper += wrappers.naming_host()
        if "container" in texts:
            wrapper += wrappers.pinning_folder()
        if wrapper:
            texts["wrapper"] = Setting(wrapper, commands.origin)
        if not self._checked:
            self._check_files(texts, argv[0] if sent else "")
            if "transfer_output_files" not in commands:
                commands.reading.warn_if_staged(_LEFT_BEHIND, commands.origin)
        return Proc(shared, texts)

    def _shared(self) -> tuple[Shared, ad.Late]:
        commands, macros = self._commands, self._commands.macros
        varied = macros.varied
        requests, stated = self._requests()
        export, inherited = commands.read("getenv", _getenv) or (_NO_ENVIRONMENT, {})
        settings = requests | policy.read_policy(commands)
        settings["export"] = commands.setting("getenv", export)
        whole_job = policy.read_job_settings(commands)
        shared = Shared(settings, policy.read_tries(commands), whole_job, stated, inherited)
        found = shared, ad.Late(commands, stated)
        if macros.varied == varied:
            self._settled = found
        return found

    def _requests(self) -> tuple[Layer, dict[str, object]]:
        """All of a task's attempts make one request, so it is that of a node's first try."""
        commands, live = self._commands, self._commands.macros.live
        if live.get("retry") != marks.RETRY:
            return read_requests(commands)
        tries = []
        for retry in ("0", "1"):
            commands.macros.enter(live | {"retry": retry})
            tries.append(read_requests(commands))
        commands.macros.enter(live)
        for key, setting in tries[0][0].items():
            if setting != tries[1][0].get(key) and "." not in key:
                message = "$(RETRY) is 0 here for every try. Memory that runs out is doubled."
                commands.reading.warn(message, setting.origin)
        return tries[0]

    def _path(self, name: str) -> str:
        path = self._commands.read(name, lambda text: self._late.fill(name, text)) or ""
        return path and transfer.local(self._commands, name, quoting.unquoted(path))

    def _arguments(self, text: str) -> list[str]:
        return quoting.arguments(self._late.fill("arguments", text, at_start=True))

    def _shell_text(self, text: str) -> str:
        return self._late.fill("shell", text, at_start=True)

    def _environment(self, text: str) -> dict[str, str]:
        return quoting.environment(self._late.fill("environment", text, at_start=True))

    def _container(self) -> Layer:
        commands = self._commands
        for name in ("container_image", "docker_image"):
            if not (image := quoting.unquoted(commands.text(name))):
                continue
            if name == "docker_image":
                image = "docker://" + image.removeprefix("docker://")
            elif not image.startswith(("docker://", "oras://", "library://")):
                image = joined(self._folder, transfer.local(commands, name, image))
                image = f"./{image}" if is_address(image) and "://" not in image else image
            return {"container": commands.setting(name, [image])}
        if (universe := commands.text("universe").lower()) in ("docker", "container"):
            cause = f"the {universe} universe needs an image."
            raise InputError(cause, f"Set {universe}_image.", commands.where("universe"))
        return {}

    def _program(self, contained: bool) -> tuple[list[str], bool]:
        """As the task's folder sees it, and whether it is a file here that goes with the job."""
        commands = self._commands
        path, sent = self._path("executable"), commands.flag("transfer_executable")
        if not path and (line := commands.read("shell", self._shell_text)):
            return ["/bin/sh", "-c", line], False
        if not path and contained:
            return [ENTRY_POINT], False
        if not path:
            mend = 'Add "executable = PROGRAM" above it.'
            raise InputError("this queues a job that has no executable.", mend, commands.origin)
        if posixpath.isabs(path):
            return [path], not contained if sent is None else sent
        if sent is False and (contained or not self._exists(joined(self._base, path))):
            return [path], False
        # Unlike every other path, it starts from where the file is submitted.
        path = joined(self._base, path)
        if posixpath.isabs(self._folder) or ".." in self._folder.split("/"):
            return [posixpath.join(commands.reading.folder, path)], True
        path = posixpath.relpath(path or ".", self._folder) if self._folder else path
        return [path if path.startswith(("../", "/")) else f"./{path}"], True

    def _exists(self, path: str) -> bool:
        return marks.EDGE not in path and os.path.exists(self._absolute(path))

    def _absolute(self, path: str) -> str:
        return posixpath.join(self._commands.reading.folder, path)

    def _is_runnable(self, program: str) -> bool:
        if program not in self._runnable:
            path = posixpath.normpath(joined(self._folder, program))
            self._runnable[program] = not self._exists(path) or os.access(
                self._absolute(path), os.X_OK
            )
        return self._runnable[program]

    def _declared(self, transfers: list[Transfer]) -> Layer:
        """So that they travel to and from a provider which does not see the job's folder."""
        inputs = [source for kind, source, _ in transfers if kind in ("in", "run")]
        outputs = [to for kind, _, to in transfers if kind == "out" and to != "."]
        return {
            key: self._commands.setting(name, [joined(self._folder, path) or "." for path in paths])
            for key, name, paths in (
                ("inputs", "transfer_input_files", inputs),
                ("outputs", "transfer_output_files", outputs),
            )
            if paths
        }

    def _inner_wrappers(self, shared: Shared, in_scratch: bool) -> list[str]:
        commands, words = self._commands, []
        if any(self._companions):
            words += wrappers.around(*self._companions)
        if code := commands.whole("checkpoint_exit_code", 1, 255):
            files = transfer.listed(commands, self._late, "transfer_checkpoint_files") or ["."]
            saved = self._absolute(f".rota/checkpoints/{marks.TASK}") if in_scratch else ""
            words += wrappers.checkpointing(code, saved, files)
        if shared.tries.success_code:
            words += wrappers.succeeding(shared.tries.success_code)
        return words

    @cached_property
    def _companions(self) -> tuple[list[str], list[str]]:
        return _companion(self._commands, "pre"), _companion(self._commands, "post")

    def _check_files(self, texts: Layer, program: str) -> None:
        """Only a warning: a provider may have the file, or an earlier job may make it."""
        self._checked += 1
        named = [(joined(self._folder, program), texts["run"].origin)] if program else []
        if "job" not in self._commands.macros.live:  # In a DAG, other nodes make the inputs.
            lists = (texts[key] for key in ("stdin", "inputs") if key in texts)
            named += [(path, origin) for paths, origin in lists for path in paths[:_MOST_CHECKED]]
        for written, origin in named:
            path = posixpath.normpath(written)
            if marks.EDGE not in path and "://" not in written and not self._exists(path):
                self._commands.reading.warn(f'"{path}" does not exist.', origin)


def joined(folder: str, path: str) -> str:
    """The job's own folder is the empty path."""
    path = posixpath.join(folder, path) if folder else path
    if "./" in path or path.endswith(("/", ".")):
        parts = (part for part in path.split("/") if part not in ("", "."))
        path = "/" * path.startswith("/") + "/".join(parts)
    return path


def _companion(commands: Commands, when: str) -> list[str]:
    def string(name: str) -> str:
        return quoting.unquoted(commands.text(f"my.{when}{name}")).replace('\\"', '"')

    if not (program := string("cmd")):
        return []
    try:
        words = quoting.words(string("arguments")) or string("args").split()
    except InputError as error:
        raise error.at(commands.where(f"my.{when}arguments")) from None
    return [posixpath.join(".", program), *words]


def _getenv(text: str) -> tuple[Export, dict[str, str]]:
    """True or false, or patterns of names, of which those that start with `!` are left out."""
    if text.lower() in ("true", "yes", "t", "1", "false", "no", "f", "0"):
        return Export(everything=text[0] in "tTyY1"), {}
    patterns = re.findall(r"[^\s,;]+", marks.known(text).upper())
    barred = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    names = tuple(
        name
        for name in sorted(os.environ)
        if NAME.fullmatch(name)
        and not name.startswith("ROTA_")
        and any(fnmatchcase(name.upper(), pattern) for pattern in wanted)
        and not any(fnmatchcase(name.upper(), pattern) for pattern in barred)
    )
    if "*" in wanted:  # All but a few may hold secrets, which a plan must not show.
        return Export(False, names), {}
    return _NO_ENVIRONMENT, {name: os.environ[name] for name in names}
