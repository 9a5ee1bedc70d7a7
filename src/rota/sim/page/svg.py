"""The frame that all charts share: axes, grid and legend."""

from collections.abc import Callable, Iterable, Iterator
from html import escape
from itertools import count
from math import floor, log10
from typing import NamedTuple

from rota.model.units import format_duration

COLOURS = 8
_TIME_STEPS_S = (
    *(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)),
)
_DAY_S = 86400


def text(value: str) -> str:
    return escape("".join(c if c.isprintable() else "\ufffd" for c in value))


def short(value: str, most: int) -> str:
    return value if len(value) <= most else f"…{value[1 - most :]}"


class Frame(NamedTuple):
    """The plot's rectangle within a drawing."""

    left: float
    width: float
    height: float
    top: float = 10

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def figure(self, title: str, hint: str, marks: Iterable[str], key: str = "") -> str:
        return (
            f'<figure class="card"><figcaption>{text(title)} <span>{text(hint)}</span></figcaption>'
            f'<svg viewBox="0 0 {self.right + 18:g} {self.bottom + 24:g}" role="img" '
            f'aria-label="{text(title)}">{"".join(marks)}</svg>{key}</figure>'
        )

    def time_axis(self, length_s: float, most_ticks: int) -> Iterator[str]:
        least_s = length_s / most_ticks
        fitting = (step for step in _TIME_STEPS_S if step >= least_s)
        step_s = next(fitting, None) or _DAY_S * max(round_step(least_s / _DAY_S), 1)
        for time_s in _ticks(step_s, length_s):
            x = self.left + self.width * time_s / length_s
            name = f"{time_s:g}s" if step_s < 1 else format_duration(time_s)
            yield f'<path class="grid" d="M{x:.1f} {self.top:g}V{self.bottom + 4:g}"/>'
            yield self.below(x, name)

    def value_axis(self, most: float, show: Callable[[float], str]) -> Iterator[str]:
        for value in _ticks(round_step(most / 4), most):
            y = self.bottom - self.height * value / most
            yield f'<path class="grid" d="M{self.left:g} {y:.1f}H{self.right:g}"/>'
            yield self.beside(y, show(value))

    def below(self, x: float, name: str) -> str:
        return (
            f'<text x="{x:.1f}" y="{self.bottom + 18:g}" text-anchor="middle">{text(name)}</text>'
        )

    def beside(self, y: float, name: str) -> str:
        return f'<text x="{self.left - 8:g}" y="{y + 4:.1f}" text-anchor="end">{text(name)}</text>'


def legend(entries: Iterable[tuple[str, str]]) -> str:
    """Each entry is a colour's class and a name."""
    items = (
        f'<li class="{colour}"><span>{text(short(name, 40))}</span></li>'
        for colour, name in entries
    )
    return f'<ul class="legend">{"".join(items)}</ul>'


def round_step(least: float) -> float:
    scale = 10.0 ** floor(log10(least))
    return next(scale * factor for factor in (1, 2, 5, 10) if scale * factor >= least * 0.999)


def _ticks(step: float, most: float) -> Iterator[float]:
    for at in count():
        if at * step > most * 1.001:
            return
        yield round(at * step, 9)
