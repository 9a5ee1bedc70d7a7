"""`rota plan --script`: what each queuing system would be sent."""

from collections.abc import Iterator

from msgspec import Struct

from rota.cli.output import harmless_lines, note, print_json
from rota.client.prepare import Prepared
from rota.engines.interface import MAX_COUNT, RefusedError, Submission
from rota.formats.config import read_config
from rota.model.config import PEER, ProviderConfig
from rota.model.errors import InputError, Origin
from rota.model.home import Home
from rota.model.units import plural
from rota.planning.preview import Kind, Preview
from rota.runner.errands import Resolve
from rota.service.clusters.layout import output_folder, own_folder
from rota.service.clusters.shapes import Need, Shape, batch_shape, pilot_shape
from rota.service.clusters.sites import engine_of
from rota.service.remote.office import PostOffice

_TAG = "rota-TAG"


class Script(Struct, kw_only=True):
    provider: str
    engine: str
    mode: str
    steps: list[str]
    batches: int
    script: str


def print_scripts(prepared: Prepared, preview: Preview, as_json: bool) -> None:
    path = Home.find().config_file
    known = read_config(path).providers
    queuing = {name: one for name, one in known.items() if one.queues and one.engine != PEER}
    kinds = preview.kinds()
    scripts = [
        script for name in queuing for script in _scripts(prepared, kinds, name, queuing[name])
    ]
    if kinds and not scripts:
        mend = "Name one with --provider." if queuing else f"Add one to {path}."
        raise InputError("no queuing system would get any of this job.", mend, Origin("--script"))
    if as_json:
        print_json(scripts)
        return
    for at, script in enumerate(scripts):
        # On stderr, so that a lone script can be piped to the engine.
        work = f"{plural(script.batches, 'batch', 'batches')} of {', '.join(script.steps)}"
        carried = work if script.mode == "direct" else f"each pilot, for {work}"
        note("\n" * bool(at) + f"{script.provider} ({script.engine}): {carried}")
        print(harmless_lines(script.script.rstrip("\n")), flush=True)


def _scripts(
    prepared: Prepared, kinds: list[Kind], name: str, config: ProviderConfig
) -> Iterator[Script]:
    steps = {step.name: step for step in prepared.job.steps}
    taken = [kind for kind in kinds if _takes(name, config, kind)]
    groups = [[kind] for kind in taken] if config.mode == "direct" else filter(None, [taken])
    for group in groups:
        first, batches = group[0], sum(kind.count for kind in group)
        if config.mode == "direct":
            needs = [Need.of(steps[s], steps[s].request, n) for s, n in first.members.items()]
            shape = batch_shape(config, None, first.request, needs, first.options, first.time_s)
            count = min(batches, config.max_jobs, MAX_COUNT)
        else:
            shape, count = pilot_shape(config), 1
        yield Script(
            provider=name,
            engine=config.engine,
            mode=config.mode,
            steps=list(dict.fromkeys(step for kind in group for step in kind.members)),
            batches=batches,
            script=_render(name, config, shape, count),
        )


def _takes(name: str, config: ProviderConfig, kind: Kind) -> bool:
    return name in kind.request.providers if kind.request.providers else config.default


def _render(name: str, config: ProviderConfig, shape: Shape, count: int) -> str:
    root = own_folder(config, None)
    if not config.ssh:
        root = Resolve(root).perform()
    submission = Submission(
        tag=_TAG,
        argv=PostOffice.command_line(root, config.python, _TAG),
        folder=output_folder(root),
        count=count,
        request=shape.request,
        options=shape.options,
    )
    try:
        return engine_of(config).render(submission)
    except RefusedError as error:
        raise InputError(f"{name} could not be sent this: {error.cause}", error.mend) from None
