"""A submit file, as `condor_submit` takes it."""

from rota.formats.condor import lines
from rota.formats.condor.cluster import Submission, read_runs
from rota.formats.condor.reading import Reading
from rota.formats.condor.sweep import Names, Sweeps, retry_settings
from rota.formats.names import step_name
from rota.formats.source import Source
from rota.model.draft import JobDraft, Layer, StepDraft


def read(source: Source) -> JobDraft:
    reading, sweeps, names = Reading(source), Sweeps(), Names()
    runs = read_runs(lines.split(source.text, source.at().file), Submission(source.at()), reading)
    steps = []
    for layer, shared in sweeps.layers(runs):
        origin = layer["run"].origin
        layer.update(retry_settings(shared.tries.retries, shared.tries.final_codes, origin))
        program = layer["run"].value.argv[0].value.rpartition("/")[2]
        steps.append(StepDraft(names.take(step_name(program)), origin, layer))
    settings: Layer = {}
    for run in reversed(runs):
        settings |= run.proc.shared.whole_job
    if "held" in settings and not all("held" in run.proc.shared.whole_job for run in runs):
        reading.warn("every task starts on hold, not only some.", settings["held"].origin)
    return source.draft(steps, folder=reading.folder, settings=settings, tables=sweeps.tables)
