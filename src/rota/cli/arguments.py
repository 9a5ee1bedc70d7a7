"""Arguments that several commands share: ids, states, parameter filters and amounts."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal

import click

from rota.model.errors import InputError, Origin, suggest
from rota.model.limits import MAX_NUMBER
from rota.model.states import TaskState

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from rota.model.requests import Selection

Command = Callable[..., None]


def complete_id(_ctx: click.Context, _param: click.Parameter, typed: str) -> "list[CompletionItem]":
    from rota.cli.completion import id_completions

    return id_completions(typed)


id_argument = click.argument(
    "reference", default="last", metavar="[ID]", shell_complete=complete_id
)


def state_option(kind: type[StrEnum], noun: str) -> Callable[[Command], Command]:
    """`--state`, repeated or with commas, passed as the list `states`."""
    known = [state.value for state in kind]

    def read(_ctx: click.Context, _param: click.Parameter, given: Sequence[str]) -> list[StrEnum]:
        words = [word.strip().lower() for text in given for word in text.split(",")]
        for word in words:
            if word not in known:
                mend = suggest(word, known, f"The states are {', '.join(known)}.")
                raise InputError(f'"{word}" is not a state of a {noun}.', mend, Origin("--state"))
        return [kind(word) for word in words]

    return click.option(
        "-s",
        "--state",
        "states",
        multiple=True,
        metavar="STATE",
        callback=lambda ctx, param, given: [] if ctx.resilient_parsing else read(ctx, param, given),
        shell_complete=lambda _ctx, _param, typed: [s for s in known if s.startswith(typed)],
        help=f"Only {noun}s in these states: {', '.join(known)}.",
    )


class Whole(click.ParamType):  # type: ignore[type-arg]  # Not generic in Click 8.2.
    """Unlike Click's range, it keeps its bounds out of the help."""

    name = "number"

    def __init__(self, least: int, most: int = MAX_NUMBER) -> None:
        self._least, self._most = least, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        with suppress(ValueError):
            if self._least <= (number := int(value)) <= self._most:
                return number
        bounds = f"from {self._least} to {self._most:,}"
        raise click.BadParameter(f"{value} is not a whole number {bounds}.", ctx, param)


def amount(option: str, text: str, kind: Literal["time", "size"]) -> int:
    """Seconds or MiB. An error names the option."""
    from rota.model.units import parse_duration, parse_size

    try:
        return parse_duration(text) if kind == "time" else parse_size(text)
    except InputError as error:
        raise error.at(Origin(option)) from None


def positive_amount(option: str, text: str | None, kind: Literal["time", "size"]) -> int | None:
    value = None if text is None else amount(option, text, kind)
    if value == 0:
        mend = "Give more than 0, or leave it out."
        raise InputError(f"this {kind} cannot be zero.", mend, Origin(option))
    return value


namespace_option = click.option("--namespace", metavar="NAME", help="Only jobs in this namespace.")


def selection_arguments(command: Command) -> Command:
    """Ids, `--state`, `--where` and `--namespace`, passed as `selection`."""

    @click.argument("ids", nargs=-1, metavar="[ID]...", shell_complete=complete_id)
    @state_option(TaskState, "task")
    @click.option(
        "-w",
        "--where",
        multiple=True,
        metavar="NAME=VALUE",
        help="Only tasks with this parameter value. Repeat it for other values or names.",
    )
    @namespace_option
    @wraps(command)
    def with_selection(
        ids: Sequence[str],
        states: list[TaskState],
        where: Sequence[str],
        namespace: str | None,
        **others: Any,
    ) -> None:
        from rota.model.requests import Selection

        command(
            selection=Selection(
                ids=list(ids), states=states, where=_read(where), namespace=namespace
            ),
            **others,
        )

    return with_selection


def _read(pairs: Sequence[str]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise InputError(
                f'"{pair}" is not NAME=VALUE.', "Write it like lr=0.1.", Origin("--where")
            )
        where.setdefault(name, []).append(value)
    return where


def is_empty(selection: "Selection") -> bool:
    return not (selection.ids or selection.states or selection.where or selection.namespace)


def or_last(selection: "Selection") -> "Selection":
    """With nothing named, the commands that only look mean the latest job."""
    return type(selection)(ids=["last"]) if is_empty(selection) else selection
