"""What `rota doctor` can learn of a queuing system before it sends a probe."""

import asyncio
import re
from collections.abc import AsyncIterator

from rota.engines.interface import RefusedError, Submission
from rota.model.access import Caller
from rota.model.config import ProviderConfig
from rota.model.errors import NotFoundError, RotaError, suggest
from rota.model.provider_views import PYTHON_MEND, Check
from rota.model.units import plural
from rota.runner.errands import Remove, Resolve, Write
from rota.service.clusters.jobs import trouble
from rota.service.clusters.layout import base_folder, offers_folder
from rota.service.clusters.provider import ClusterProvider
from rota.service.clusters.sites import Site
from rota.service.peers.checks import of_lender
from rota.service.peers.provider import PeerProvider
from rota.service.service import Service

_OLDEST_PYTHON = (3, 9)
_DESCRIBED_WITHIN_S = 10
_MENDS = {
    "ssh": "Make `ssh HOST true` work without a prompt.",
    "account": "Check that your account exists on the server's machine.",
    "engine": "Check that the engine is up, and that its own commands work for this account.",
    "dir": "Set `dir` to a folder that this account can write, and that the nodes see.",
}

_Finding = tuple[str, str, str, str]
"""A check's name, state, message and mend."""


async def check(service: Service, name: str, caller: Caller) -> list[Check]:
    """As far as the first failure, since what follows depends on it."""
    if name not in service.providers:
        mend = suggest(name, service.providers, "`rota providers` lists them.")
        raise NotFoundError(f'no provider is named "{name}".', mend)
    provider, checks = service.providers[name], []
    if isinstance(provider, PeerProvider):
        return await of_lender(provider)
    if isinstance(provider, ClusterProvider):
        async for subject, state, message, mend in _findings(provider, caller.name):
            checks.append(
                Check(provider=name, check=subject, state=state, message=message, mend=mend)
            )
            if state == "failed":
                break
    return checks


async def _findings(provider: ClusterProvider, user: str) -> AsyncIterator[_Finding]:
    config, subject = provider.config, "ssh" if provider.config.ssh else "account"
    try:
        site = provider.sites[provider.sites.account_for(user, None)]
        await site.shell.do(Resolve("~"))
        if config.ssh:
            yield subject, "ok", f"{config.ssh} answers", ""
        if site.engine.commands:
            yield await _commands(site, config)
        subject = "engine"
        description = await site.engine.describe()
        await asyncio.wait([provider.ask_again()], timeout=_DESCRIBED_WITHIN_S)
        nodes, queues = sum(shape.count for shape in description.nodes), len(description.queues)
        found = f"{config.engine} answers: {plural(nodes, 'node')}, {plural(queues, 'queue')}"
        yield subject, "ok", found, ""
        site = provider.sites[provider.sites.account_for(user, description)]
        subject = "dir"
        yield await _folder(site)
        yield await _python(site, config)
        if config.mode == "fetch":
            yield await _offers(site, config, provider.name)
        subject = "options"
        site.engine.render(
            Submission(tag="probe", argv=["true"], folder="/", options=config.options)
        )
    except RefusedError as error:
        yield subject, "failed", error.cause, error.mend or "Change `options` in the config."
    except (RotaError, OSError) as error:
        words = trouble(error)
        if subject == "dir":
            whose = f" for the account {site.account}" if site.account else ""
            words = f"{base_folder(config)}{whose}: {words}"
        yield subject, "failed", words, getattr(error, "mend", "") or _MENDS[subject]


async def _commands(site: Site, config: ProviderConfig) -> _Finding:
    script = 'for name; do command -v "$name" >/dev/null || echo "$name"; done'
    done = await site.shell.run(["/bin/sh", "-c", script, "sh", *site.engine.commands])
    if not (missing := done.stdout.split()):
        return "commands", "ok", ", ".join(site.engine.commands), ""
    mend = (
        f"Put them on the PATH that `ssh {config.ssh} env` shows."
        if config.ssh
        else "Run `rota server restart` where they are on the PATH, or set `ssh` to a login node."
    )
    return "commands", "failed", f"not found: {', '.join(missing)}", mend


async def _folder(site: Site) -> _Finding:
    root = await site.prepare()
    await site.shell.do_all([Write(f"{root}/.probe", b"probe"), Remove(f"{root}/.probe")])
    return "dir", "ok", f"{root} is writable", ""


async def _python(site: Site, config: ProviderConfig) -> _Finding:
    """Only a warning, since the nodes' Python may differ, and the probe tries theirs."""
    program = "import sys; sys.stdout.write('%d.%d' % sys.version_info[:2])"
    done = await site.shell.run([config.python, "-c", program])
    where, mend = config.ssh or "this machine", PYTHON_MEND
    version = re.fullmatch(r"(\d+)\.(\d+)", done.stdout)
    if done.status or not version:
        said = done.stderr.strip()[-200:] or f"it exits with {done.status}"
        return "python", "warning", f"{config.python} does not run on {where}: {said}", mend
    if (int(version[1]), int(version[2])) < _OLDEST_PYTHON:
        return "python", "warning", f"{config.python} is {done.stdout} on {where}", mend
    return "python", "ok", f"{config.python} is {done.stdout}", ""


async def _offers(site: Site, config: ProviderConfig, name: str) -> _Finding:
    board = await site.shell.do(Resolve(offers_folder(config)))
    try:
        await site.shell.do_all([Write(f"{board}/.probe", b""), Remove(f"{board}/.probe")])
    except OSError as error:
        mend = f"Have HTCondor's admin run `rota providers {name} --hooks FOLDER`."
        return "hooks", "failed", f"cannot leave offers in {board}: {error.strerror}", mend
    return "hooks", "ok", f"offers go in {board}", ""
