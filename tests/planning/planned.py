"""Planning a job that a test gives as plain values, in the current folder."""

import json
from pathlib import Path
from textwrap import dedent

from msgspec.structs import replace

from rota.client.prepare import prepare
from rota.formats.command_line import read_command_line
from rota.model.ranges import RangeSet
from rota.model.validate import validate_job
from rota.planning.batches import plan_batches
from rota.planning.preview import Preview
from rota.planning.resolve import resolve


def write(name, content):
    """Text is written as it is, and anything else as JSON, which is YAML too."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    is_text = isinstance(content, str)
    path.write_text(dedent(content).lstrip("\n") if is_text else json.dumps(content, indent=1))


def graph(**after):
    """Steps of one task each: `b="a"` runs after a."""
    return {name: {"after": earlier.split()} for name, earlier in after.items()}


class Planned:
    """The job is called W. `done` has the positions of each step that are up to date."""

    def __init__(self, steps, rules=None, *, job=None, done=None, providers=None, **options):
        steps = {name: {"run": ["true"], **step} for name, step in steps.items()}
        described = {"name": "W", **(job or {}), "steps": steps}
        if rules is not None:
            write("rules.yaml", rules)
            described["rules"] = "rules.yaml"
        write("job.yaml", described)
        if done is None and providers is None:
            self.job, parameters, self.warnings, self.settings, chains, self.remarks, _ = prepare(
                ["job.yaml"], options
            )
        else:
            parameters, chains = self._plan(options, done or {}, providers or {})
        validate_job(self.job)
        self.steps = {step.name: step for step in self.job.steps}
        self.preview = Preview(self.job, parameters, chains)

    def _plan(self, options, done, providers):
        job, parameters, warnings, settings, chains, *_ = resolve(
            *read_command_line(["job.yaml"], False, options), {}
        )
        steps = [
            replace(step, up_to_date=list(RangeSet.each(done.get(step.name, ())).spans()))
            for step in job.steps
        ]
        job = replace(job, steps=steps)
        plan = plan_batches(job, parameters, settings, chains, providers)
        self.job = replace(job, batches=plan.batches)
        self.settings = settings
        self.warnings = warnings + plan.splits + plan.warnings
        self.remarks = plan.splits + plan.notes
        return parameters, chains

    @property
    def tasks(self):
        return {task.id: task for task in self.preview.tasks()}

    @property
    def batches(self):
        return list(self.preview.batches())

    @property
    def members(self):
        """Each batch's tasks in run order. A step that has one task stands for it."""
        lone = {f"{step.name}:0": step.name for step in self.job.steps if not step.each}
        return [" ".join(lone.get(task, task) for task in batch.tasks) for batch in self.batches]

    def config_keys(self, step):
        return [key for key in self.steps[step].env["ROTA_CONFIG_KEYS"].split(",") if key]
