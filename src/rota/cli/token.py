"""`rota token create`, `list` and `revoke`."""

from collections.abc import Sequence

import click

from rota.cli import wording
from rota.cli.arguments import positive_amount
from rota.cli.output import json_option, note, print_json, print_table, warn
from rota.client.api import Client
from rota.model.access import IssuedToken, Kind, Revocation, TokenRequest, TokenView
from rota.model.errors import InputError


@click.group(
    epilog="""\b
Examples:
  rota token create --note laptop --expires 90d
  rota token create --runner spare     for `rota runner` on another machine
  rota token revoke 3f9a1c0b7e52"""
)
def token() -> None:
    """Make, list or revoke tokens for reaching a server over the network.

    Elsewhere, set ROTA_SERVER to the server's URL and ROTA_TOKEN to the token.
    """


@token.command()
@click.option("--user", metavar="NAME", help="For this user, and not yourself. Admins only.")
@click.option("--runner", metavar="NAME", help="For a machine to join with. Admins only.")
@click.option("--peer", metavar="NAME", help="For another lab's server. Admins only.")
@click.option(
    "--expires", metavar="TIME", help="How long it lasts, like 90d. By default, for ever."
)
@click.option("--note", "remark", metavar="TEXT", default="", help="What it is for.")
@json_option
def create(expires: str | None, remark: str, as_json: bool, **holders: str | None) -> None:
    """Make a token and print it. It cannot be shown again."""
    named = [(Kind(kind), name) for kind, name in holders.items() if name is not None]
    if len(named) > 1:
        raise InputError("a token has one holder.", "Give one of --user, --runner and --peer.")
    kind, name = named[0] if named else (Kind.USER, None)
    request = TokenRequest(
        kind=kind,
        name=name,
        note=remark,
        lifetime_s=positive_amount("--expires", expires, "time"),
    )
    issued = Client().post(IssuedToken, "/v1/tokens", request)
    if as_json:
        print_json(issued)
    else:
        print(issued.token, flush=True)
        where = f" Use it as ROTA_TOKEN, with ROTA_SERVER={issued.url}" if issued.url else ""
        if issued.url and kind is Kind.PEER:
            where = (
                f" This server's config needs [peers.{name}]. In theirs, under a [peers.NAME] for"
                f' this lab, go url = "{issued.url}" and a token_file that holds it.'
            )
        note(f"Made token {issued.id} for the {issued.kind} {issued.name}.{where}")
    if issued.url is None:
        warn('the server is not on the network. Set listen = "0.0.0.0:7447" under [server].')


@token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List your tokens. An admin sees everyone's."""
    tokens = Client().get(list[TokenView], "/v1/tokens")
    if as_json:
        print_json(tokens)
    elif tokens:
        print_table(("ID", "KIND", "NAME", "MADE", "EXPIRES", "NOTE"), map(_row, tokens))
    else:
        note("There are no tokens. `rota token create` makes one.")


def _row(one: TokenView) -> tuple[object, ...]:
    expires = wording.date(one.expires) if one.expires else "never"
    return one.id, one.kind, one.name, wording.date(one.created), expires, one.note or one.scope


@token.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@json_option
def revoke(ids: Sequence[str], as_json: bool) -> None:
    """End tokens at once, and any that were made with them. Give each one's id, or its text."""
    wanted = [text.strip().removeprefix("rota_").partition("_")[0] for text in ids]
    revoked = Client().post(list[TokenView], "/v1/tokens/revoke", Revocation(ids=wanted))
    if as_json:
        print_json(revoked)
        return
    for one in revoked:
        print(f"Revoked token {one.id} of the {one.kind} {one.name}.")
