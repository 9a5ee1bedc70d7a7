"""A server's settings, with units already read. None means that the runner detects the value."""

from msgspec import Struct, field

from rota.model.job import Attribute


class Gpu(Struct, frozen=True):
    id: str
    """As `CUDA_VISIBLE_DEVICES` takes it: an index or a UUID."""
    type: str | None = None
    mem_mib: int | None = None


class ProviderConfig(Struct, frozen=True, kw_only=True):
    engine: str = "local"
    default: bool = True
    """Whether work that names no provider may run here."""
    cpus: int | None = None
    mem_mib: int | None = None
    disk_mib: int | None = None
    gpus: list[Gpu] | None = None
    resources: dict[str, int] = {}
    attributes: dict[str, Attribute] = {}
    start: str | None = None
    """A ClassAd expression: which tasks this provider takes, and when."""
    max_time_s: int | None = None
    """The longest time that one allocation may ask for. None is no limit."""
    container_command: str = "apptainer"
    container_flags: list[str] = []
    """Arguments that go between `exec` and the image."""


class Config(Struct, frozen=True, kw_only=True):
    providers: dict[str, ProviderConfig] = field(
        default_factory=lambda: {"local": ProviderConfig()}
    )
    """Enabled providers only."""
    hooks: list[str] = []
    """Absolute paths."""
    hook_timeout_s: int = 30
    idle_exit_s: int = 1800
    """How long a server that started on first use stays without work or requests. 0 is for ever."""
    output_limit_mib: int = 1024
    """For each of an attempt's two streams."""
    bench_s: int = 600
    """How long a machine that fails others' tasks is left alone."""
