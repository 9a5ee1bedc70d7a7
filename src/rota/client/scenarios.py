"""From what a user typed to a workload and a platform to simulate it on."""

import os
from collections.abc import Sequence
from math import isnan
from typing import NamedTuple

from msgspec.structs import replace

from rota.formats.config import read_config
from rota.formats.files import label, unreadable
from rota.formats.recorded import kind_of, read_recorded
from rota.model.config import LOCAL, PEER, Config, ProviderConfig
from rota.model.errors import InputError, Origin
from rota.model.home import Home
from rota.model.job import StepSpec
from rota.model.platform import Platform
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
            return workload, _sized(seen, workload, choice, own=True)
        config = _completed(config, seen)
    else:
        workload = _read(choice, config or Config())
    if workload.tasks > MAX_SIMULATED_TASKS:
        raise InputError(
            f"this is {workload.tasks:,} tasks, and the limit is {MAX_SIMULATED_TASKS:,}.",
            "Simulate a part of it.",
        )
    if config is None and not workload.cpus:
        choice = choice._replace(config=Home.find().config_file)
        return workload, _sized(read_config(choice.config or ""), workload, choice, own=True)
    return workload, _sized(config or Config(), workload, choice)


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
    config = _sized(config or Config(), blank, choice)
    usable = [one for one in config.providers.values() if one.default] or config.providers.values()
    stated = {name: value for name in ("jobs", "users", "load") if (value := getattr(choice, name))}
    recipe = Recipe(
        cpus=max(round(sum(map(_capacity, usable))), 1), widest=max(map(_widest, usable)), **stated
    )
    workload = replace(synthetic(recipe, choice.seed), notes=blank.notes)
    return _lent_out(workload, config), config


def _capacity(provider: ProviderConfig) -> float:
    """The CPUs of speed 1 that rota can hope to get there."""
    platform = provider.platform
    cpus = (provider.cpus or 1) * platform.nodes * (1 - platform.load)
    if provider.mode != "direct":
        cpus = min(cpus, provider.pilot.cpus * provider.pilot.max)
    return cpus * platform.speed


def _widest(provider: ProviderConfig) -> int:
    return (provider.cpus or 1) if provider.mode == "direct" else provider.pilot.cpus


def _history(choice: Choice) -> tuple[Workload, Config]:
    from rota.client.api import Client

    _refuse_others(choice, HISTORY)
    query = [("since_s", str(choice.since_s))] if choice.since_s else []
    replay = Client().get(Replay, "/v1/replay", query)
    if not replay.workload.arrivals:
        raise InputError("no task has run in that history yet.", "Run something first.")
    return replay.workload, replay.config


def _completed(config: Config, seen: Config) -> Config:
    """A provider of no stated size has the one that the server last saw."""
    providers = dict(config.providers)
    for name, provider in config.providers.items():
        if not provider.cpus and (known := seen.providers.get(name)):
            nodes = provider.platform.nodes if provider.platform.nodes > 1 else known.platform.nodes
            providers[name] = replace(
                provider,
                cpus=known.cpus,
                mem_mib=provider.mem_mib or known.mem_mib,
                gpus=known.gpus if provider.gpus is None else provider.gpus,
                attributes=known.attributes | provider.attributes,
                platform=replace(provider.platform, nodes=nodes),
            )
    return replace(config, providers=providers)


def _sized(config: Config, workload: Workload, choice: Choice, own: bool = False) -> Config:
    """With a size for every provider. Only the user's `own` platform includes this machine."""
    providers = dict(config.providers)
    origin = Origin(choice.config) if choice.config else None
    left_out = _unsized(providers) if own else _left_out(providers, origin)
    for name in left_out:
        del providers[name]
        workload.notes.append(f"{name} is left out, since the config does not give its cpus.")
    for name, provider in providers.items():
        if provider.engine == LOCAL and (own or not (provider.cpus or workload.cpus)):
            providers[name] = _as_detected(provider)
        elif not provider.cpus and provider.mode != "direct":
            providers[name] = _with_room_for_pilots(provider)
        elif not provider.cpus:
            providers[name] = replace(provider, cpus=workload.cpus)
    if not providers and left_out:
        raise _unknown_size(left_out[0], origin)
    if not providers:
        raise InputError("there is no provider to simulate.", "Add one, with cpus.", origin)
    return replace(config, providers=providers)


def _unsized(providers: dict[str, ProviderConfig]) -> list[str]:
    return [
        name
        for name, one in providers.items()
        if one.engine != LOCAL and one.mode == "direct" and not one.cpus
    ]


def _left_out(providers: dict[str, ProviderConfig], origin: Origin | None) -> list[str]:
    """What a file does not size, unless it is plainly meant to be simulated."""
    unsized, bare = _unsized(providers), providers.get(LOCAL) == ProviderConfig()
    nothing_else = bare and len(providers) == len(unsized) + 1
    for name in unsized:
        one = providers[name]
        if one.platform != Platform() or (nothing_else and one.engine != PEER):
            raise _unknown_size(name, origin)
    return [LOCAL, *unsized] if bare and not nothing_else else unsized


def _unknown_size(name: str, origin: Origin | None) -> InputError:
    return InputError(
        f"a simulation needs to know how large {name} is.",
        "Give it cpus, which are those of one node, and nodes.",
        origin,
    )


def _as_detected(provider: ProviderConfig) -> ProviderConfig:
    from rota.runner import machine

    return replace(
        provider,
        cpus=provider.cpus or machine.cpus(),
        mem_mib=provider.mem_mib or machine.mem_mib(),
        attributes={**machine.attributes(), **provider.attributes},
    )


def _with_room_for_pilots(provider: ProviderConfig) -> ProviderConfig:
    from rota.model.config import Gpu

    pilot, platform = provider.pilot, provider.platform
    return replace(
        provider,
        cpus=pilot.cpus,
        gpus=provider.gpus or [Gpu(str(at), pilot.gpu_type) for at in range(pilot.gpus)],
        platform=replace(platform, nodes=pilot.max) if platform.nodes == 1 else platform,
    )
