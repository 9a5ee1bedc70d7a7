"""From what `Client.submit` is given to a job that is ready to send."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import TypedDict

from rota.client.prepare import Prepared, check_honoured, prepare_draft
from rota.formats import nodes
from rota.formats.command_line import read_command_line
from rota.formats.options import Options, forced_steps, job_options, param_options, read_changes
from rota.formats.parallel import SEPARATORS
from rota.formats.settings import step_layer
from rota.model import text as templates
from rota.model.draft import JobDraft, Layer, Overrides, Setting, in_full
from rota.model.errors import InputError, Origin
from rota.model.requests import Changes
from rota.python.job import Job, draft_of
from rota.python.settings import Needs, Path, Settings, caller, entries, node, text, written

Work = Job | Path | Sequence[Path | float]


class _Whole(TypedDict, total=False):
    name: str
    namespace: str
    priority: int
    max_parallel: int
    max_fails: int
    params: Mapping[str, object]
    array: str
    dependency: str
    hold: bool
    force: bool | str | Sequence[str]
    format: str
    args: Sequence[Path | float]


class Submission(Settings, _Whole, total=False):
    """Settings for every step, and what concerns the job as a whole."""


class Edits(Needs, total=False):
    priority: int
    max_parallel: int
    options: Mapping[str, object]


def prepare_work(work: Work, given: Mapping[str, object]) -> Prepared:
    origin = caller()
    values = entries(given, origin)
    whole = {key: values.pop(key) for key in _Whole.__annotations__ if key in values}
    arguments = [nodes.text(word) for word in nodes.items(whole.pop("args", node(None, origin)))]
    options = _options({key: value for key, value in whole.items() if not value.null})
    if "cpus" in values and not values["cpus"].null:  # A Slurm script's layout depends on it.
        options["cpus"] = str(nodes.positive(values["cpus"]))
    if isinstance(work, Job):
        draft, overrides = _built(work, options, arguments, origin)
    elif isinstance(work, str | os.PathLike):
        draft, overrides = _file(text(work, origin), options, arguments, origin)
    else:
        words = [nodes.text(word) for word in nodes.items(node(work, origin))]
        draft, overrides = _command([*words, *arguments], options, origin)
    every_step = overrides.every_step | step_layer(values, "a step")
    prepared = prepare_draft(draft, overrides._replace(every_step=every_step))
    check_honoured(prepared)
    return prepared


def changes(given: Mapping[str, object]) -> Changes:
    origin = caller()
    values = entries(given, origin)
    nodes.check_keys(values, "a change", list(Edits.__annotations__))
    options: dict[str, object] = {}
    for key, value in values.items():
        if key == "resources":
            options["resource"] = [f"{k}={n}" for k, n in nodes.resources(value).items()]
        elif key == "options":
            options["option"] = [f"{k}={nodes.text(v)}" for k, v in nodes.mapping(value).items()]
        elif key == "provider":
            options[key] = list(map(nodes.word, nodes.items(value)))
        else:
            options[key] = "0" if value.null and key in _LIMITS else nodes.text(value)
    return read_changes(options)


_LIMITS = ("mem", "time", "disk", "max_parallel")


def _options(whole: dict[str, nodes.Node]) -> dict[str, object]:
    """As the command line would give them, since the readers of files act on some."""
    options: dict[str, object] = {}
    for key, value in whole.items():
        if key == "params":
            options["param"] = [
                f"{name}={json.dumps(_listed(written(values)), ensure_ascii=False)}"
                for name, values in nodes.mapping(value, '{"depth": [10, 30]}').items()
            ]
        elif key == "hold":
            options |= {key: True} if nodes.flag(value) else {}
        elif key == "force" and not value.quoted and value.value in ("true", "false"):
            options[key] = ["*"] if nodes.flag(value) else []
        elif key in ("force", "dependency"):
            options[key] = list(map(nodes.word, nodes.items(value)))
        else:
            options[key] = nodes.text(value)
    return options


def _listed(values: object) -> object:
    return [values] if isinstance(values, str) else values


def _file(
    path: str, options: Options, arguments: list[str], origin: Origin
) -> tuple[JobDraft, Overrides]:
    if not os.path.exists(path):
        mend = 'Give a command as a list, like ["echo", "hello"].'
        raise InputError(f'there is no file "{path[:200]}".', mend, origin)
    return read_command_line([path, *arguments], False, options)


def _command(words: list[str], options: Options, origin: Origin) -> tuple[JobDraft, Overrides]:
    """Its words are taken as they are: neither `{}` nor `:::` means anything here."""
    program = [word for word in words[:2] if word not in SEPARATORS and "{" not in word]
    if not words or not words[0]:
        raise InputError("there is nothing to run.", 'Give a list, like ["echo", "hi"].', origin)
    draft, overrides = read_command_line(program or ["command"], True, options)
    run = step_layer({"run": node(list(map(templates.escape, words)), origin)}, "a command")
    steps = [step._replace(settings=step.settings | run) for step in map(in_full, draft.steps)]
    return draft._replace(steps=steps), overrides


def _built(
    job: Job, options: Options, arguments: list[str], origin: Origin
) -> tuple[JobDraft, Overrides]:
    for key in ("args",) * bool(arguments) + tuple(options.keys() & {"array", "format"}):
        raise InputError(f'"{key}" is not for a job that is built in code.', "Remove it.", origin)
    draft, own = draft_of(job), job_options(options)
    every_step: Layer = {"priority": Setting(None, origin)} if "priority" in own else {}
    forced = forced_steps(options, [step.name for step in draft.steps])
    return draft, Overrides(own, param_options(options), every_step, {}, forced)
