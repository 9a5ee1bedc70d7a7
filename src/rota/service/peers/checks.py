"""What `rota doctor` finds of peers, as a borrower and as a lender."""

from rota.model.access import Kind
from rota.model.provider_views import Check
from rota.model.units import format_duration, format_size, plural
from rota.service.peers.lending import Lending
from rota.service.peers.lodging import Lodging
from rota.service.peers.provider import PeerProvider
from rota.service.service import Service
from rota.service.tokens import Tokens

_LODGING_MEND = "Install bubblewrap; or run the server as root, and give [peers.{}] an `account`."


async def of_lender(provider: PeerProvider) -> list[Check]:
    name = provider.name

    def found(state: str, message: str, mend: str = "") -> list[Check]:
        return [Check(provider=name, check="peer", state=state, message=message, mend=mend)]

    if provider.config is None:
        return found("failed", "it is no longer in the config")
    await provider.ask_again()
    if trouble := provider.trouble:
        return found("failed", trouble.cause, trouble.mend)
    terms = provider.terms
    assert terms is not None
    if terms.refusal:
        return found("failed", terms.refusal, f"`rota doctor` at {name} says how to mend that.")
    cpus = plural(sum(machine.cpus for machine in terms.machines), "CPU")
    limits = f"{format_size(terms.disk_mib)} of disk, {format_duration(terms.grace_s)} of grace"
    return found("ok", f"it lends {cpus}, {terms.lodging}, with {limits}")


async def of_borrowers(service: Service, lending: Lending, tokens: Tokens) -> list[Check]:
    """Nothing is said of a peer that only lends."""
    config, checks = service.config, []
    holders = dict.fromkeys(token.name for token in tokens.valid() if token.kind is Kind.PEER)
    for name in {**dict.fromkeys(p for p in config.peers if p not in config.providers), **holders}:
        state, mend = "failed", ""
        if name not in config.peers:
            state, message = "warning", "it has a token, but is not in the config"
            mend = f"Add the line [peers.{name}] and restart the server, or revoke the token."
        elif tokens.endpoint.url is None:
            message = "this server is not on the network"
            mend = 'Set listen = "0.0.0.0:7447" under [server].'
        elif flaw := await lending.flaw(name):
            message, mend = f"this lab takes no guests: {flaw}", _LODGING_MEND.format(name)
        elif name not in holders:
            state, message = "warning", "it has no token to borrow with"
            mend = f"Send it what `rota token create --peer {name}` prints."
        else:
            lodging = Lodging.of(config.peers[name])
            state, message = "ok", f"it may borrow at {tokens.endpoint.url}, and runs {lodging}"
        checks.append(
            Check(provider=name, check="lending", state=state, message=message, mend=mend)
        )
    return checks
