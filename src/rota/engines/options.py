"""Which of a batch's `options` are for an engine, and how they overlay generated directives."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

from rota.engines.interface import RefusedError
from rota.model.config import ENGINES
from rota.model.job import Options

T = TypeVar("T")

Value = str | bool | list[str]


class Chosen(NamedTuple):
    given: dict[str, Value]
    """Under the engine's names, with `_` between words, weakest first."""
    dropped: set[str]
    unused: list[str]

    def over(self, generated: Mapping[str, T | None]) -> dict[str, T | Value]:
        merged: dict[str, T | Value | None] = {**generated, **self.given}
        return {
            name: value
            for name, value in merged.items()
            if value is not None and name not in self.dropped
        }


def choose(
    options: Options, engine: str, known: Collection[str], aliases: Mapping[str, str]
) -> Chosen:
    """One job may run anywhere, so a name that is not `known` is another engine's, or rbbt's.

    `slurm.NAME` is for Slurm alone, known or not, and beats a plain `NAME`.
    """
    chosen = Chosen({}, set(), [])
    prefix = f"{engine}."
    for written, value in sorted(options.items(), key=lambda item: item[0].startswith(prefix)):
        name = _spelled(written.removeprefix(prefix), aliases)
        if name == "drop":
            chosen.dropped.update(_spelled(word, aliases) for word in entries(value))
        elif name in known or written.startswith(prefix):
            chosen.given.pop(name, None)
            if value is False:
                chosen.dropped.add(name)
            else:
                chosen.given[name] = value
        elif written.partition(".")[0] not in ENGINES:
            if near := get_close_matches(name, known, n=1, cutoff=0.87):
                mend = f'Did you mean "{near[0]}"? If not, write it as "{prefix}{written}".'
                raise RefusedError(f'There is no option "{written}".', mend)
            chosen.unused.append(written)
    for name in chosen.dropped:
        chosen.given.pop(name, None)
    return chosen


def _spelled(written: str, aliases: Mapping[str, str]) -> str:
    name = written.replace("-", "_")
    return aliases.get(name, name)


def entries(value: Value | None) -> list[str]:
    """A list, or text with commas."""
    words = [value] if isinstance(value, str) else value if isinstance(value, list) else []
    return [entry.strip() for word in words for entry in word.split(",") if entry.strip()]


def one_line(what: str, value: Value) -> str:
    text = ",".join(value) if isinstance(value, list) else "true" if value is True else str(value)
    if not text.isprintable():
        raise RefusedError(f"{what} holds a line break or a control character: {text!r}.")
    return text


def provider_only(name: str, provider: Chosen, batch: Chosen) -> None:
    """Jobs are looked for where the provider's options say, so a batch cannot go elsewhere."""
    if batch.given.get(name, provider.given.get(name)) != provider.given.get(name):
        mend = "Set it in the options of a provider, and send the job to that provider."
        raise RefusedError(f'A job cannot choose its own "{name}".', mend)
