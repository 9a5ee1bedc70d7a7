"""What `rota server backup` and `restore` report."""

from rota.model.views import View


class BackupView(View, kw_only=True):
    path: str
    made: float
    size_mib: float
    jobs: int
    unfinished: int
    holds: list[str]
    """Of `database`, `config`, `certificate` and `logs`."""


class RestoreView(View, kw_only=True):
    home: str
    made: float
    """When the backup was."""
    jobs: int
    unfinished: int
    logs: bool
    """Whether the backup held them."""
    next_job: int
    replaced: str | None
    """The folder that holds whatever was there before."""
    other_config: str | None
    """The backup's config, if the home has a different one, which stays in force."""
