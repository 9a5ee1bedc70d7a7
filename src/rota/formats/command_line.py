"""A whole command line: a job file or a command, and the options that override it."""

import os
import re
from collections.abc import Sequence

from rota.formats import detect, names, nodes, readers, slurm
from rota.formats.files import STDIN, check_utf8
from rota.formats.nodes import Node
from rota.formats.options import (
    Options,
    forced_steps,
    job_options,
    option_node,
    origin_of,
    param_options,
    rules_reader,
    set_options,
    step_options,
)
from rota.formats.parallel import SEPARATORS, Placeholders
from rota.formats.registry import SCRIPT
from rota.formats.settings import step_layer
from rota.formats.shell import mentions
from rota.formats.sweep import COMMAND_LINE, Sweep
from rota.model import text
from rota.model.draft import (
    Command,
    Declaration,
    JobDraft,
    Layer,
    Overrides,
    Setting,
    StepDraft,
    in_full,
)
from rota.model.errors import InputError

_ARGUMENT = re.compile(r"arg[0-9]+")
_SHELL_TEXT = re.compile(r"[\s|;&<>]")


def names_job_file(word: str) -> bool:
    """Whether a first word, with no `--` before it, is a job file and not something to run."""
    if word in SEPARATORS:
        return False
    if os.path.isfile(word):
        return not detect.is_script(word)
    from shutil import which

    return word == STDIN or "/" in word or which(word) is None


def read_command_line(
    words: Sequence[str], is_command: bool, options: Options
) -> tuple[JobDraft, Overrides]:
    """`is_command` says that the words came after `--`."""
    check_utf8(words)
    params = param_options(options)
    from_file = bool(words) and not is_command and "wrap" not in options
    kind = readers.format_named(option_node(options, "format")) if "format" in options else None
    if kind and not from_file:
        raise InputError(
            "a format is for a file.", "Name one, or - for stdin.", origin_of("format")
        )
    if from_file and _is_read(words[0], kind):
        if not kind and _SHELL_TEXT.search(words[0]) and not os.path.lexists(words[0]):
            mend = "For shell text, use --wrap. Otherwise, check the path."
            raise InputError(f'"{words[0]}" does not exist.', mend)
        draft, options = readers.read_file(words[0], kind, words[1:], options)
        params = params if "param" in options else {}
    else:
        script = from_file and os.path.isfile(words[0])
        draft, params = _one_step(words, script, options, params), {}
    if "rules" in options:
        files = [Node(path, origin_of("rules"), quoted=True) for path in options["rules"]]
        draft = draft._replace(rules=rules_reader(files, ""))
    job = job_options(options)
    every_step = step_options(options)
    if "priority" in job:
        every_step["priority"] = Setting(None, job["priority"].origin)
    every_step |= _path_options(options, draft, (job.get("name") or draft.settings["name"]).value)
    step_names = [step.name for step in draft.steps]
    layers = set_options(options, step_names)
    every_step |= layers.get(None, {})
    steps = {name: layer for name, layer in layers.items() if name is not None}
    return draft, Overrides(job, params, every_step, steps, forced_steps(options, step_names))


def _is_read(path: str, kind: str | None) -> bool:
    """As opposed to run as it is."""
    if kind:
        return kind != SCRIPT or not os.path.isfile(path)
    return names_job_file(path) or (os.path.isfile(path) and detect.has_directives(path))


def _one_step(
    words: Sequence[str], script: bool, options: Options, params: dict[str, Declaration]
) -> JobDraft:
    warnings: list[str] = []
    array = option_node(options, "array") if "array" in options else None
    sweep = Sweep(words, array, params, warnings)
    words = sweep.words
    if "wrap" in options:
        program, step = _wrap(words, options, sweep.placeholders)
    else:
        program, step = _command(words, script, sweep.placeholders)
        warnings += _mistaken_for_shell(words, params)
        if script and "format" not in options and (late := detect.late_directive(words[0])):
            warnings.append(f"{late}: #SBATCH after the first command is ignored, as by Slurm.")
    settings = {"name": Setting(names.job_name(program), COMMAND_LINE), **sweep.job_settings}
    step["each"] = sweep.each
    draft = StepDraft(names.step_name(program), COMMAND_LINE, step, indexed=bool(array))
    folder = _folder(options) if "chdir" in options else os.getcwd()
    return JobDraft(COMMAND_LINE, folder, settings, sweep.params, {}, [draft], warnings)


def _wrap(words: list[str], options: Options, placeholders: Placeholders) -> tuple[str, Layer]:
    node = option_node(options, "wrap")
    if words:
        raise node.error(
            f'"{words[0]}" is given as well as shell text.', "Put all of the text in one quote."
        )
    nodes.word(node)
    script, env = placeholders.script(options["wrap"], node.origin)
    # As with sbatch and parallel, and unlike a job file's `run`, the shell has its usual options.
    argv = [Setting(word, node.origin) for word in ("bash", "-c", text.escape(script))]
    layer = {f"env.{name}": Setting(template, node.origin) for name, template in env.items()}
    layer["run"] = Setting(Command(argv, mentions(script)), node.origin)
    return names.shell_program_name(options["wrap"]), layer


def _command(words: list[str], script: bool, placeholders: Placeholders) -> tuple[str, Layer]:
    if not words or not words[0]:
        raise InputError(
            "there is nothing to run.",
            "Name a job file or a script, give a command after --, or use --wrap 'shell text'.",
        )
    if script:
        argv = [*map(text.escape, detect.script_argv(words[0])), *placeholders.argv(words[1:])]
    else:
        argv = placeholders.argv(words)
    command = Command([Setting(word, COMMAND_LINE) for word in argv])
    return names.program_name(words), {"run": Setting(command, COMMAND_LINE)}


def _mistaken_for_shell(words: list[str], params: dict[str, Declaration]) -> list[str]:
    mend = "For shell text, use --wrap."
    if " " in words[0] and not os.path.exists(words[0]):
        return [f'"{words[0][:60]}" is taken as the name of one program. {mend}']
    uses = (re.fullmatch(r"(?:[\w-]+=)?(?:\$(\w+)|\$?\{(\w+)\})", word) for word in words)
    return [
        f'"{use[0]}" is passed as it is: a command gets parameters in its environment. {mend}'
        for use in uses
        if use and (use[1] or use[2]) in params
    ]


def _folder(options: Options) -> str:
    node = option_node(options, "chdir")
    folder = os.path.abspath(os.path.expanduser(nodes.word(node)))
    if not os.path.isdir(folder):
        raise node.error(f'"{node.value}" is not a folder.', "Make it first, or check the path.")
    return folder


def _path_options(options: Options, draft: JobDraft, job_name: str) -> Layer:
    """`-o`, `-e`, `-D` and the like, whose paths do not start from a job file's folder."""
    first = in_full(draft.steps[0])
    from_file = draft.origin != COMMAND_LINE
    each = [] if from_file else [name for name, _ in first.settings["each"].value]
    placeholders = Placeholders(
        dict.fromkeys(filter(_ARGUMENT.fullmatch, each), ()), draft.warnings
    )
    many = bool(draft.params) or len(draft.steps) > 1
    folder = _folder(options) if "chdir" in options else os.getcwd()
    layer: Layer = {}
    if "chdir" in options and from_file:
        layer["dir"] = Setting(text.escape(folder), origin_of("chdir"))
    for key, name in (
        ("stdout", "output"),
        ("stderr", "error" if "error" in options else "output"),
    ):
        if name in options:
            node = option_node(options, name)
            _refuse_own_variables(node, has_parameters=from_file or "param" in options)
            node = node._replace(value=placeholders.template(options[name]))
            node = node._replace(value=slurm.output_template(node, job_name, many))
            layer |= _from(folder, draft, step_layer({key: node}, "a step"))
    is_path = {
        "venv": True,
        "conda": "/" in options.get("conda", ""),
        "container": not re.match(r"[a-z-]+:", options.get("container", "")),
    }
    for name in is_path:
        if name in options and is_path[name]:
            layer |= _from(os.getcwd(), draft, step_layer({name: option_node(options, name)}, ""))
    return layer


def _refuse_own_variables(path: Node, has_parameters: bool) -> None:
    """Parameters are not read yet, so where there are any, only names that none can have."""
    for name in nodes.checked(path, text.names):
        if name in ("HOME", "USER", "PWD", "TMPDIR") or (
            name in os.environ and not has_parameters and not name.startswith(("ROTA_", "arg"))
        ):
            raise path.error(
                f'"${name}" is a variable of your shell, which rota does not replace.',
                "Leave it outside single quotes. For a dollar sign write $$.",
            )


def _from(folder: str, draft: JobDraft, paths: Layer) -> Layer:
    if folder == draft.dir:
        return paths
    start = text.escape(folder)
    return {key: Setting(os.path.join(start, path), at) for key, (path, at) in paths.items()}
