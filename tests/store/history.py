"""A past to keep, damage or back up, made by the real core and store."""

from pathlib import Path

from rota.model.home import Home
from rota.service.launch import log_name
from tests.support.simulation import Simulation


class Past(Simulation):
    def __init__(self, folder):
        self.home = Home(str(folder), f"{folder}/config.toml")
        self.logs, self.database = Path(self.home.logs), Path(self.home.database)
        self.logs.mkdir(parents=True)
        Path(self.home.runners).mkdir()
        super().__init__(self.database)
        self.store.session.connection.execute("PRAGMA synchronous = OFF")

    def ran(self, tasks=1, output=b"", **settings):
        """A job that succeeds. Its first task writes the output."""
        job = self.sweep(tasks, **settings)
        self.finish_all()
        if output:
            self.log(job).parent.mkdir(parents=True)
            self.log(job).write_bytes(output)
        return job

    def log(self, job, attempt=1):
        return self.logs / f"{log_name(job, 0, 0, attempt)}.out"

    def kept(self):
        return [job for (job,) in self.sql("SELECT id FROM jobs")]

    def logged(self):
        return sorted(int(folder.name) for folder in self.logs.iterdir())

    def sql(self, statement, *values):
        return self.store.session.connection.execute(statement, values).fetchall()
