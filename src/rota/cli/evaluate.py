"""`rota eval`."""

import os
import time

import click

from rota import classad
from rota.cli.output import harmless, json_option, print_json, warn
from rota.formats.files import label, read_text
from rota.model.errors import InputError, Origin

_AD_LIMIT_MIB = 16
_AD_FILE = click.Path(allow_dash=True, readable=False)


@click.command(
    "eval",
    # An expression may start with a minus sign, and its letters are then no options.
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
    epilog="""\b
Examples:
  rota eval 'ifThenElse(2 > 1, "yes", "no")'
  rota providers local --ad | rota eval 'Memory >= 16384' --my -
  rota eval Requirements --my job.ad --target machine.ad --json""",
)
@click.argument("expression", metavar="EXPR")
@click.option("--my", type=_AD_FILE, metavar="FILE", help="The ad that names are looked up in.")
@click.option("--target", type=_AD_FILE, metavar="FILE", help="The ad that it is matched against.")
@json_option
def evaluate(expression: str, my: str | None, target: str | None, as_json: bool) -> None:
    """Evaluate a ClassAd expression. Ads may be in the old syntax or the new; - is stdin."""
    if expression == "-h":
        print(click.get_current_context().get_help())
        return
    try:
        parsed = classad.parse(expression)
    except classad.ClassAdSyntaxError as error:
        raise InputError(error.cause, error.mend, Origin(f"EXPR, column {error.column}")) from None
    for name in parsed.unknown_functions:
        warn(f"there is no function {name}, so calling it gives error.")
    ads = _read_ad(my, "--my"), _read_ad(target, "--target")
    now, seed = time.time(), int.from_bytes(os.urandom(4))
    if as_json:
        print_json(classad.describe(parsed, *ads, now=now, seed=seed))
    else:
        print(harmless(classad.format_value(classad.evaluate(parsed, *ads, now=now, seed=seed))))


def _read_ad(path: str | None, option: str) -> classad.Ad | None:
    if path is None:
        return None
    text = read_text(path, _AD_LIMIT_MIB, Origin(option))
    try:
        ad, parts = classad.parse_ad(text), classad.parse_ads(text)
    except classad.ClassAdSyntaxError as error:
        raise InputError(error.cause, error.mend, Origin(label(path), error.line)) from None
    # A blank line within one ad is harmless. Between two, the same names come again.
    names = [name.lower() for part in parts for name in part]
    if len(names) > len(set(names)):
        raise InputError(
            f"the text holds {len(parts)} ads, with blank lines between them.",
            "Give exactly one.",
            Origin(label(path)),
        )
    return ad
