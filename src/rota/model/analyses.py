"""What a server asks of the process that reads its history for it."""

from typing import NamedTuple

from rota.model.config import Config
from rota.model.statistics import Export


class AskReport(NamedTuple):
    job: int | None = None
    since: float = 0
    deadline_s: int | None = None
    exports: tuple[Export, ...] = ()


class AskReplay(NamedTuple):
    since: float = 0
    viewer: str | None = None
    """Unless an admin asks: the one user whose attributes and requirements may be told."""


class AskForecasts(NamedTuple):
    jobs: tuple[int, ...]
    problems: dict[str, str]
    """Machines and providers that take no work just now. This and the next are not stored."""
    foreign_gpus: dict[str, frozenset[str]]
    budget_s: float


class Inquiry(NamedTuple):
    database: str
    on_network: bool
    config: Config
    question: AskReport | AskReplay | AskForecasts
