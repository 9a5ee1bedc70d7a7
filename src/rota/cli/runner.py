"""`rota runner`: lending this machine to a server."""

import os
import re
import secrets
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from rota.cli.arguments import Whole, positive_amount
from rota.cli.output import note, warn
from rota.model.errors import InputError, Origin, UnavailableError

if TYPE_CHECKING:
    from rota.model.mailbox import Application
    from rota.runner.relay.messages import Terms

_MOST = 2**20
_REJOIN_S = 1


@click.command(
    epilog="""\b
Examples:
  rota token create --runner lab3    on the server
  ROTA_SERVER=https://head:7447 ROTA_TOKEN=... rota runner --cpus 8 --time 12h
  rota runner --dir /shared/rota     with no network path"""
)
@click.option("--name", metavar="NAME", help="The machine's name. By default, its host's.")
@click.option(
    "--provider",
    default="runners",
    metavar="NAME",
    help="The provider to join: by default, runners.",
)
@click.option("-c", "--cpus", type=Whole(1, _MOST), metavar="N", help="CPUs to offer.")
@click.option("--mem", metavar="SIZE", help="Memory to offer.")
@click.option("--gpus", type=Whole(0, 1024), metavar="N", help="GPUs to offer.")
@click.option("-t", "--time", "lifetime", metavar="TIME", help="Be gone after this long.")
@click.option("--idle", metavar="TIME", help="Leave after this long without work.")
@click.option("--dir", "root", metavar="DIR", help="Join through the provider's shared `dir`.")
def runner(
    name: str | None,
    provider: str,
    cpus: int | None,
    mem: str | None,
    gpus: int | None,
    lifetime: str | None,
    idle: str | None,
    root: str | None,
) -> None:
    """Lend this machine to a server, until Ctrl-C.

    It joins the server that ROTA_SERVER names, with ROTA_TOKEN, and offers all that it has unless
    told otherwise. It needs no open port, and waits for a server that has gone away. Tasks that
    are running when it leaves go back to the queue, and spend no retry.
    """
    import msgspec

    from rota.model.mailbox import Application
    from rota.runner import protocol
    from rota.runner.relay.messages import Terms

    stated = {
        "cpus": cpus,
        "gpus": gpus,
        "mem_mib": positive_amount("--mem", mem, "size"),
        "time_s": positive_amount("--time", lifetime, "time"),
        "idle_s": positive_amount("--idle", idle, "time"),
    }
    offer = msgspec.convert({k: v for k, v in stated.items() if v is not None}, Terms)
    application = Application(
        name=_name(name),
        provider=provider,
        version=protocol.VERSION,
        is_root=os.geteuid() == 0,
        nonce="",
    )
    _lend(application, offer, root)


def _name(given: str | None) -> str:
    from rota.model.mailbox import MACHINE_NAME

    if given is None:
        host = re.search(MACHINE_NAME, os.uname().nodename.partition(".")[0])
        return host[0] if host else "machine"
    if not re.fullmatch(MACHINE_NAME, given):
        raise InputError(
            f'"{given}" cannot be the name of a machine.',
            "Use up to 63 letters, digits, dots, dashes and underscores.",
            Origin("--name"),
        )
    return given


def _lend(application: "Application", offer: "Terms", root: str | None) -> None:
    """Join, and join anew whenever the server has given the machine up for lost."""
    from msgspec.structs import replace

    from rota.cli.runner_words import Commentary
    from rota.client import joining
    from rota.client.connection import Connection
    from rota.runner.relay.relay import Relay
    from rota.runner.relay.signals import Signals

    connection = None if root else Connection(on_outage=note)
    os.environ.pop("ROTA_TOKEN", None)
    signals, ends = Signals(), time.monotonic() + offer.get("time_s", 0)
    while True:
        application = replace(application, nonce=secrets.token_hex(8))
        with ExitStack() as stack:
            with signals.interrupting():
                admission, mailbox, terms = stack.enter_context(
                    joining.by_calling(connection, application)
                    if connection
                    else joining.by_folder(root or "", application, note)
                )
            terms.update(offer)
            if "time_s" in terms:
                terms["time_s"] = max(ends - time.monotonic(), 0)
            try:
                leaving = Relay(mailbox, terms, signals, Commentary(admission)).run()
            except OSError as error:
                raise UnavailableError(f"cannot start a runner here: {error}.") from None
        if leaving.reason == "broken":
            raise UnavailableError(f"left {admission.machine}. {leaving.message}")
        if leaving.reason != "closed":
            note(f"Left the server. {leaving.message}")
            return
        warn("the server no longer knows this machine, so its tasks were ended. Joining again.")
        with signals.interrupting():
            time.sleep(_REJOIN_S)
