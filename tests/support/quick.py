"""A driver that spares the start of a process for commands that only ask or set a scene."""

from contextlib import chdir
from subprocess import CompletedProcess

from click.testing import CliRunner

from rota.cli.main import rota
from tests.support.rota import Rota

_IN_THIS_PROCESS = (
    *("submit", "wait", "cancel", "edit", "status", "tasks", "allocs", "why", "ui", "token"),
    *("simulate", "report", "forecast"),
)


class Quick(Rota):
    """Its server must be running."""

    def __call__(self, *args, **options):
        if options or args[0] not in _IN_THIS_PROCESS:
            return super().__call__(*args, **options)
        with chdir(self.work):
            env = {"ROTA_SERVER": None, **self.env}
            done = CliRunner().invoke(rota, [*map(str, args)], env=env, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return CompletedProcess(args, 0, done.stdout, done.stderr)
