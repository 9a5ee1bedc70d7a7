"""From what a user typed to a workload and a platform to simulate it on."""

import os
from collections.abc import Sequence
from math import isnan
from typing import NamedTuple

from msgspec.structs import replace

from rota.client.platforms import capacity, completed, sized, widest
from rota.formats.config import read_config
from rota.formats.files import label, unreadable
from rota.formats.recorded import kind_of, read_recorded
from rota.model.config import LOCAL, PEER, Config, ProviderConfig
from rota.model.errors import InputError, Origin
from rota.model.home import Home
from rota.model.job import StepSpec
from rota.model.units import format_duration, plural
from rota.model.workload import MAX_SIMULATED_TASKS, Arrival, Replay, Workload

SYNTHETIC, HISTORY = "synthetic", "history"
_JOB_FILE = "a job file"
_UNTIMED_S = 60
_ONLY_FOR = {
    "since_s": HISTORY,
    **dict.fromkeys(("jobs", "users", "load"), SYNTHETIC),
    **dict.fromkeys(("param", "set", "rules"), _JOB_FILE),
}


class Choice(NamedTuple):
    workload: str
    config: str | None = None
    cpus: int | None = None
    seed: int = 0
    since_s: int | None = None
    jobs: int | None = None
    users: int | None = None
    load: float | None = None
    param: Sequence[str] = ()
    set: Sequence[str] = ()
    rules: Sequence[str] = ()


def scenario(choice: Choice) -> tuple[Workload, Config]:
    if choice.config is not None and choice.cpus:
        raise InputError("it cannot be combined with --config.", "Use one.", Origin("--cpus"))
    config = _pool(choice.cpus) if choice.cpus else None
    if choice.config is not None:
        try:
            os.stat(choice.config)
        except (OSError, ValueError) as error:
            raise unreadable(choice.config, error).at(Origin("--config")) from None
        config = read_config(choice.config)
    is_word = not os.path.isfile(choice.workload)
    if is_word and choice.workload == SYNTHETIC:
        return _synthetic(choice, config)
    if is_word and choice.workload == HISTORY:
        workload, seen = _history(choice)
        if config is None:
            return workload, sized(seen, workload, choice.config, own=True)
        config = completed(config, seen)
    else:
        workload = _read(choice, config or Config())
    if workload.tasks > MAX_SIMULATED_TASKS:
        raise InputError(
            f"this is {workload.tasks:,} tasks, and the limit is {MAX_SIMULATED_TASKS:,}.",
            "Simulate a part of it.",
        )
    if config is None and not workload.cpus:
        own = Home.find().config_file
        return workload, sized(read_config(own), workload, own, own=True)
    return workload, sized(config or Config(), workload, choice.config)


def _lent_out(workload: Workload, config: Config) -> Workload:
    """Recorded and made-up work cannot say that it may go to a peer, so all of it may."""
    if all(provider.engine != PEER for provider in config.providers.values()):
        return workload
    for arrival in workload.arrivals:
        steps = [replace(step, overflow=True) for step in arrival.spec.steps]
        arrival.spec = replace(arrival.spec, steps=steps)
    return workload


def with_policy(config: Config, policy: str | None) -> Config:
    """It is loaded now, so that a mistake in the last of several costs no wait."""
    from rota.service.policies import load_policy

    try:
        load_policy(config.sharing.policy if policy is None else policy)
        for provider in config.providers.values():
            load_policy(provider.platform.policy)
    except InputError as error:
        raise error.at(None if policy is None else Origin("--policy")) from None
    if policy is None:
        return config
    return replace(config, sharing=replace(config.sharing, policy=policy))


def _pool(cpus: int) -> Config:
    return Config(providers={LOCAL: ProviderConfig(cpus=cpus)})


def _refuse_others(choice: Choice, kind: str) -> None:
    for name, only in _ONLY_FOR.items():
        if getattr(choice, name) and only != kind:
            flag = Origin(f"--{name.removesuffix('_s')}")
            raise InputError(f"it is only for {only} as the workload.", "Leave it out.", flag)


def _read(choice: Choice, config: Config) -> Workload:
    path = choice.workload
    text = read_recorded(path)
    kind = kind_of(path, text)
    _refuse_others(choice, kind or _JOB_FILE)
    if kind == "swf":
        from rota.formats.swf import read_swf

        return _lent_out(read_swf(text, label(path)), config)
    if kind == "wfformat":
        from rota.formats.wfformat import read_wfformat

        return _lent_out(read_wfformat(text, label(path)), config)
    if not os.path.isfile(path):
        raise InputError(
            "this is neither an SWF trace nor WfFormat.",
            "A job file must be a plain file.",
            Origin(label(path)),
        )
    return _job_file(choice)


def _job_file(choice: Choice) -> Workload:
    """Everything runs, whatever is up to date, held or waited for."""
    from rota.client.prepare import prepare

    options = {name: getattr(choice, name) for name in ("param", "set", "rules")}
    stated = {name: values for name, values in options.items() if values}
    prepared = prepare([choice.workload], {**stated, "force": ("*",)})
    steps = [replace(step, restart="never") for step in prepared.job.steps]
    spec = replace(prepared.job, steps=steps, after=[], held=False)
    notes = list(prepared.warnings)
    if untimed := [step for step in steps if not step.request.time_s]:
        notes.append(_untimed(untimed))
    run_s: list[float | list[float]] = [step.request.time_s or _UNTIMED_S for step in steps]
    arrival = Arrival(1, 0, "user", spec, run_s)
    return Workload(name=os.path.basename(choice.workload), arrivals=[arrival], notes=notes)


def _untimed(steps: list[StepSpec]) -> str:
    first = steps[0].name
    which = (
        f"{plural(len(steps), 'step')}, such as {first}, state" if steps[1:] else f"{first} states"
    )
    return (
        f"{which} no time, so {format_duration(_UNTIMED_S)} is assumed. "
        f"To change that: --set {first}.time=10m"
    )


def _synthetic(choice: Choice, config: Config | None) -> tuple[Workload, Config]:
    from rota.sim.synthetic import Recipe, synthetic

    _refuse_others(choice, SYNTHETIC)
    if choice.load and isnan(choice.load):
        raise InputError("this is not a number.", "Write it like 0.8.", Origin("--load"))
    blank = Workload(name="", arrivals=[], cpus=Recipe().cpus)
    config = sized(config or Config(), blank, choice.config)
    usable = [one for one in config.providers.values() if one.default] or config.providers.values()
    stated = {name: value for name in ("jobs", "users", "load") if (value := getattr(choice, name))}
    recipe = Recipe(
        cpus=max(round(sum(map(capacity, usable))), 1), widest=max(map(widest, usable)), **stated
    )
    workload = replace(synthetic(recipe, choice.seed), notes=blank.notes)
    return _lent_out(workload, config), config


def _history(choice: Choice) -> tuple[Workload, Config]:
    from rota.client.api import Client

    _refuse_others(choice, HISTORY)
    query = [("since_s", str(choice.since_s))] if choice.since_s else []
    replay = Client().get(Replay, "/v1/replay", query)
    if not replay.workload.arrivals:
        raise InputError("no task has run in that history yet.", "Run something first.")
    return replay.workload, replay.config
