"""A script with `#SBATCH` lines, as a job of one step."""

import os
import re
import signal

from rota.formats import names, nodes, slurm
from rota.formats.nodes import Node
from rota.formats.options import origin_of, param_options
from rota.formats.sbatch import layout
from rota.formats.sbatch.directives import KNOWN, Directives, read_header, read_options
from rota.formats.sbatch.scene import scene
from rota.formats.sbatch.streams import Identity, Streams
from rota.formats.settings import step_layer
from rota.formats.source import Source
from rota.formats.sweep import COMMAND_LINE, Sweep
from rota.model import text
from rota.model.draft import JobDraft, Layer, Setting, StepDraft
from rota.model.errors import InputError
from rota.model.limits import MAX_NUMBER
from rota.model.value_checks import SIGNALS, check_job_name

_FROM_THE_COMMAND_LINE = {
    **{name: name for name in ("array", "chdir", "output", "error")},
    "cpus": "cpus-per-task",
}
_ALSO_ON_THE_COMMAND_LINE = {
    **{name: name for name in ("partition", "account", "gres")},
    "name": "job-name",
}
_READ = layout.NAMES.union(
    ("array", "chdir", "input", "output", "error", "open-mode", "job-name", "time", "tmp"),
    ("export", "signal", "dependency", "hold", "nice"),
)
_USUAL = (
    *("partition", "account", "qos", "constraint", "reservation", "exclusive", "licenses"),
    *("hint", "mail-type", "mail-user", "nodelist", "exclude"),
)
"""The rest are marked as Slurm's, since another engine may mean something else by the name."""
_IGNORED = {
    **dict.fromkeys(("parsable", "quiet", "verbose", "ignore-pbs", "get-user-env", "wrap"), ""),
    **dict.fromkeys(("requeue", "no-requeue"), "rota runs a lost or preempted task again itself"),
    "share": "Slurm no longer has it",
    "wait": "`rota run` waits, and `rota submit` does not",
    "clusters": "choose one with --provider",
    "kill-on-invalid-dep": "a job whose dependency fails is always cancelled",
}
_REFUSED = {
    **dict.fromkeys(("uid", "gid"), "Submit it from that account."),
    "export-file": "Use --export or --env.",
    "test-only": "Use `rota plan`.",
}
_SRUN = re.compile(r"^[^#\n]*\bsrun\s", re.MULTILINE)


def read(source: Source) -> JobDraft:
    """The option `directives` may hold arguments of `sbatch`, which beat the script's lines."""
    if not source.text.strip():
        raise InputError("the script is empty.", "Give it a command.", source.at())
    given = read_header(source)
    for name, node in _typed(source).items():
        given.pop(name, None)
        given[name] = node
    params = param_options(source.options)
    source.take("param")
    sweep = Sweep([source.path, *source.arguments], given.get("array"), params, source.warnings)
    usual = "sbatch" if source.piped else os.path.basename(source.path)
    name = nodes.text(given["job-name"]) if "job-name" in given else ""
    identity = Identity(name or usual, many=bool(sweep.each.value))
    folder = os.path.expanduser(nodes.word(given["chdir"])) if "chdir" in given else ""
    shape = layout.Layout(given, source)
    streams = Streams(given, identity, folder, source.at())
    arguments = sweep.placeholders.argv(sweep.words[1:])
    step = {
        **_limits(given, source),
        **_site_options(given, source),
        **shape.settings,
        **streams.settings,
        **scene(source, given, identity, sweep.indices, shape.tasks, streams.shell, arguments),
        "each": sweep.each,
    }
    if folder:
        step["dir"] = Setting(text.escape(folder), given["chdir"].origin)
    if shape.tasks > 1 and shape.nodes == 1 and (call := _SRUN.search(source.text)):
        line = source.text.count("\n", 0, call.start()) + 1
        source.pass_on("MPI between the tasks that srun starts", source.at(line), "slurm")
    draft = source.draft(
        [StepDraft(names.step_name(identity.name), source.at(), step, bool(sweep.indices))],
        folder=os.getcwd(),
        settings=_job_settings(given, source, identity.name) | sweep.job_settings,
    )
    return draft._replace(params=sweep.params)


def _typed(source: Source) -> Directives:
    """What the command line says of things that the script's settings are worked out from."""
    words = [Node(word, COMMAND_LINE) for word in source.options.get("directives", ())]
    typed, rest = read_options(words)
    if rest:
        raise rest[0].unlike("an option", 'Start it with "--".')
    for pair in source.options.get("option", ()):
        name, _, value = pair.replace("_", "-").partition("=")
        if name in layout.SPREAD:
            typed[name] = Node(value, origin_of("option"))
    for option, name in _ALSO_ON_THE_COMMAND_LINE.items():
        if option in source.options:
            typed[name] = Node(source.options[option], origin_of(option), quoted=True)
    for option, name in _FROM_THE_COMMAND_LINE.items():
        if (value := source.take(option)) is not None:
            typed[name] = Node(value, origin_of(option), quoted=True)
    return typed


def _limits(given: Directives, source: Source) -> Layer:
    layer: Layer = {}
    if time := given.get("time"):
        unlimited = re.fullmatch(r"-1|[0:-]*0|unlimited|infinite", nodes.word(time).lower())
        layer["time"] = Setting(None if unlimited else nodes.positive_duration(time), time.origin)
    if (disk := given.get("tmp")) and disk.value != "0":
        layer["disk"] = Setting(nodes.size(disk), disk.origin)
    if export := given.get("export"):
        listed = re.sub(r"(?i)^nil$", "none", nodes.word(export))
        layer |= step_layer({"export": export._replace(value=listed)}, "a script")
    if "signal" in given:
        layer |= _warning_signal(given["signal"], source)
    return layer


def _warning_signal(node: Node, source: Source) -> Layer:
    found = re.fullmatch(r"(?:[RB]+:)?(?:SIG)?(\w+)(?:@([0-9]{1,5}))?", nodes.word(node).upper())
    if not found:
        raise node.unlike("a signal", "Write it like B:USR1@120.")
    name = {str(one.value): one.name[3:] for one in signal.Signals}.get(found[1], found[1])
    if name not in SIGNALS:
        source.ignore("--signal", node.origin, f"rota sends only {', '.join(SIGNALS)}")
        return {}
    values = {"on": True, "signal": name, "before": int(found[2] or 60), "max": 0}
    return {f"checkpoint.{key}": Setting(value, node.origin) for key, value in values.items()}


def _site_options(given: Directives, source: Source) -> Layer:
    layer: Layer = {}
    for name, node in given.items():
        flag, value = f"--{name}", nodes.text(node)
        if name in _READ:
            continue
        if name in _IGNORED:
            source.ignore(flag, node.origin, _IGNORED[name])
        elif name in _REFUSED or name.startswith("container"):
            mend = _REFUSED.get(name, "Remove it, and name an Apptainer image with --container.")
            source.refuse(f"{flag} cannot be honoured.", mend, node.origin)
        else:
            key = name if name in _USUAL else f"slurm.{name}"
            layer[f"options.{key}"] = Setting(value or True, node.origin)
            mend = "Send the job to a Slurm provider in direct mode, or remove the line."
            if name not in KNOWN:
                cause = f"{flag} is not an option of sbatch, unless a site has added it."
                source.refuse(cause, mend, node.origin, engine="slurm")
            elif name == "begin" and value.lower() != "now":
                source.refuse("only Slurm can put off a start.", mend, node.origin, engine="slurm")
            else:
                source.pass_on(flag, node.origin, "slurm")
    return layer


def _job_settings(given: Directives, source: Source, name: str) -> Layer:
    try:
        check_job_name(name)
    except InputError:
        name = names.job_name(name)
    layer = {
        "name": Setting(name, given["job-name"].origin if "job-name" in given else source.at())
    }
    if "hold" in given:
        layer["held"] = Setting(True, given["hold"].origin)
    if nice := given.get("nice"):
        by = nodes.whole(nice, least=-MAX_NUMBER) if nice.value else 100
        layer["priority"] = Setting(-by, nice.origin)
    if (after := given.get("dependency")) and after.value and "dependency" not in source.options:
        if re.fullmatch(r"[0-9]+", nodes.text(after)):
            after = after._replace(value=f"afterany:{after.value}")
        try:
            layer["after"] = Setting(slurm.read_dependencies(after), after.origin)
        except InputError as error:
            source.refuse(error.cause, error.mend, after.origin)
    return layer
