"""Giving a size to each provider of a config, as a simulation needs."""

from msgspec.structs import replace

from rota.model.config import LOCAL, PEER, Config, Gpu, ProviderConfig
from rota.model.errors import InputError, Origin
from rota.model.platform import Platform
from rota.model.workload import Workload


def capacity(provider: ProviderConfig) -> float:
    """The CPUs of speed 1 that rota can hope to get there."""
    platform = provider.platform
    cpus = (provider.cpus or 1) * platform.nodes * (1 - platform.load)
    if provider.mode != "direct":
        cpus = min(cpus, provider.pilot.cpus * provider.pilot.max)
    return cpus * platform.speed


def widest(provider: ProviderConfig) -> int:
    return (provider.cpus or 1) if provider.mode == "direct" else provider.pilot.cpus


def completed(config: Config, seen: Config) -> Config:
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


def sized(config: Config, workload: Workload, file: str | None, own: bool = False) -> Config:
    """With a size for every provider. Only the user's `own` platform includes this machine."""
    providers = dict(config.providers)
    origin = Origin(file) if file else None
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
    pilot, platform = provider.pilot, provider.platform
    return replace(
        provider,
        cpus=pilot.cpus,
        gpus=provider.gpus or [Gpu(str(at), pilot.gpu_type) for at in range(pilot.gpus)],
        platform=replace(platform, nodes=pilot.max) if platform.nodes == 1 else platform,
    )
