"""A server's settings, with units already read. None means that the runner detects the value."""

from typing import Literal

from msgspec import Struct, field

from rota.model.access import AccessConfig
from rota.model.job import Attribute, Options
from rota.model.peers import PeerConfig
from rota.model.platform import Platform
from rota.model.sharing import SharingConfig

LOCAL, JOINING, PEER = "local", "runner", "peer"
"""As an `engine`: the server's machine, machines that join by `rota runner`, and another rota."""
ENGINES = ("slurm", "htcondor", "nomad")
"""The queuing systems. Each is a module of `rota.engines`."""
ENGINE_PLUGINS = "rota.engines"
"""The group of entry points that holds others' adapters."""
JOINED = "runners"
"""The provider that a machine joins unless it names another. It needs no entry in the config."""
BROKERS = ("soonest_start", "least_load", "round_robin")


class Gpu(Struct, frozen=True):
    id: str
    """As `CUDA_VISIBLE_DEVICES` takes it: an index or a UUID."""
    type: str | None = None
    mem_mib: int | None = None


class PilotConfig(Struct, frozen=True, kw_only=True):
    cpus: int = 1
    mem_mib: int | None = None
    """None takes the site's default."""
    gpus: int = 0
    gpu_type: str | None = None
    time_s: int = 3600
    max: int = 4
    idle_s: int = 60
    via: Literal["directory", "connect"] | None = None

    @property
    def margin_s(self) -> float:
        """A pilot has this long to start up, and stops its tasks this long before its end."""
        return min(self.time_s / 10, 60)

    @property
    def usable_s(self) -> int:
        return int(self.time_s - 2 * self.margin_s)


class ProviderConfig(Struct, frozen=True, kw_only=True):
    engine: str = LOCAL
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
    mode: Literal["direct", "pilot", "fetch"] = "direct"
    ssh: str | None = None
    ssh_command: list[str] = field(default_factory=lambda: ["ssh"])
    dir: str | None = None
    """Seen by the nodes. It may start with `~`, which is the account's home there."""
    stage: Literal["auto", "always", "never"] = "auto"
    cache_mib: int = 20480
    python: str = "python3"
    poll_s: int = 30
    options: Options = {}
    pilot: PilotConfig = PilotConfig()
    address: str | None = None
    namespace: str | None = None
    token_file: str | None = None
    ca_file: str | None = None
    max_jobs: int = 100
    platform: Platform = field(default_factory=Platform)

    @property
    def queues(self) -> bool:
        """Whether work waits in somebody else's queue there."""
        return self.engine not in (LOCAL, JOINING)


class RetentionConfig(Struct, frozen=True, kw_only=True):
    """How much of finished jobs is kept. None is no limit, so that an upgrade deletes nothing."""

    job_age_s: int | None = None
    database_mib: int | None = None
    log_age_s: int | None = None
    log_mib: int | None = None


_JOINED = ProviderConfig(engine=JOINING)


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
    lost_after_s: int = 300
    broker: str = BROKERS[0]
    access: AccessConfig = field(default_factory=AccessConfig)
    sharing: SharingConfig = field(default_factory=SharingConfig)
    peers: dict[str, PeerConfig] = {}
    retention: RetentionConfig = RetentionConfig()

    def provider(self, name: str) -> ProviderConfig | None:
        return self.providers.get(name, _JOINED if name == JOINED else None)
