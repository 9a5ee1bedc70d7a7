"""What `run` and `submit` do about outputs that rota has no record of."""

from rota.cli.output import note
from rota.model.job import JobSpec
from rota.model.units import plural


def adopt_outputs(job: JobSpec) -> None:
    spans = [span for step in job.steps for span in step.skip_grounds.get("times", ())]
    if spans:
        from rota.client.freshness import adopt

        adopt(job)
        tasks = plural(sum(stop - start for start, stop in spans), "task")
        note(f"Skipping {tasks} on file times alone, with no record of how the outputs were made.")
