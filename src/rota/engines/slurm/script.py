"""A submission as an `sbatch` script."""

import re
from math import ceil

from rota.engines import launch
from rota.engines.interface import INDEX_VARIABLE, RefusedError, Submission
from rota.engines.options import Chosen, Value, choose, entries, one_line
from rota.model.job import Options, Request
from rota.model.limits import MAX_NUMBER

_MEMORY = ("mem", "mem_per_cpu", "mem_per_gpu")
_GPUS = ("gpus", "gpus_per_node", "gpus_per_task", "gpus_per_socket")
_SPREAD = ("nodes", "ntasks", "ntasks_per_node")
_ROTAS_OWN = ("array", "parsable", "quiet", "test_only", "wait", "wrap")
_OTHERS = """
account acctg_freq batch bb bbf begin chdir cluster_constraint clusters comment constraint
contiguous core_spec cores_per_socket cpu_freq cpus_per_gpu cpus_per_task deadline delay_boot
dependency distribution error exclude exclusive export extra extra_node_info get_user_env gpu_bind
gpu_freq gres gres_flags highmem hint hold input job_name kill_on_invalid_dep licenses mail_type
mail_user mcs_label mem_bind mincpus network nice no_kill no_requeue nodefile nodelist
ntasks_per_core ntasks_per_gpu ntasks_per_socket open_mode output overcommit oversubscribe
partition prefer priority profile propagate qos reboot requeue reservation signal sockets_per_node
spread_job switches thread_spec threads_per_core time time_min tmp tres_per_task use_min_nodes
wait_all_nodes wckey
"""
_KNOWN = frozenset((*_MEMORY, *_GPUS, *_SPREAD, *_ROTAS_OWN, *_OTHERS.split()))
_ALIASES = {"queue": "qos", "task_cpus": "cpus_per_task", "licences": "licenses"}
_BARE = re.compile(r"[\w%+,./:=@-]+", re.ASCII)


def chosen(options: Options) -> Chosen:
    return choose(options, "slurm", _KNOWN, _ALIASES)


def script(submission: Submission) -> str:
    options = chosen(submission.options)
    wanted = directives(submission)
    lines = ["#!/bin/sh", *(_directive(name, value) for name, value in wanted.items())]
    if options.unused:
        lines.append(f"# Not for Slurm: {one_line('An option', options.unused)}")
    index = '"$SLURM_ARRAY_TASK_ID"' if submission.count > 1 else "0"
    lines.append(f"export {INDEX_VARIABLE}={index}")
    if "cpus_per_task" in wanted and options.given.keys() & _SPREAD:
        # From Slurm 22.05 to 23.02, srun does not inherit it from the job.
        lines.append('export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"')
    return "\n".join([*lines, *map(launch.plain, launch.lines(submission)), ""])


def directives(submission: Submission) -> dict[str, Value]:
    request, tag, folder = submission.request, submission.tag, submission.folder
    options = chosen(submission.options)
    given = options.given
    for name in _ROTAS_OWN:
        if name in given or name in options.dropped:
            raise RefusedError(f'The option "{name}" is for rota alone to set.', "Remove it.")
    if "\\" in folder:
        mend = "Give the provider another dir."
        raise RefusedError(f"Slurm cannot write below {folder}, for its backslash.", mend)
    stem = f"{folder.replace('%', '%%')}/{tag}.{'%a' if submission.count > 1 else 0}"
    single = None if given.keys() & _SPREAD else "1"
    generated: dict[str, Value | None] = {
        # Either of these two is enough to find the job by.
        "job_name": tag,
        "comment": tag,
        "array": f"0-{submission.count - 1}" if submission.count > 1 else None,
        "chdir": folder,
        "output": f"{stem}.out",
        "error": f"{stem}.err",
        "no_requeue": None if "requeue" in given else True,
        "nodes": single,
        "ntasks": single,
        "cpus_per_task": None if "cpus_per_gpu" in given else str(request.cpus),
        "time": _clock(request.time_s),
        "tmp": f"{request.disk_mib}M" if request.disk_mib else None,
        **_take_memory(request, given),
        **_take_counted(request, given),
        **_take_constraint(given),
    }
    wanted = options.over(generated)
    if tag not in (wanted.get("job_name"), wanted.get("comment")):
        mend = "Leave one of the two as it is."
        raise RefusedError('rota finds its jobs by their "job-name" or their "comment".', mend)
    return wanted


def _take_memory(request: Request, given: dict[str, Value]) -> dict[str, Value | None]:
    """One flag at most: the strongest option's. As a bare flag, it restates the request."""
    flags = [(name, given.pop(name)) for name in list(given) if name in _MEMORY]
    name, value = flags[-1] if flags else ("mem", True)
    if value is not True:
        return {name: value}
    shares = {"mem": 1, "mem_per_cpu": request.cpus, "mem_per_gpu": ceil(request.gpus)}[name]
    if not shares:
        name, shares = "mem", 1
    return {name: f"{ceil(request.mem_mib / shares)}M" if request.mem_mib else None}


def _take_counted(request: Request, given: dict[str, Value]) -> dict[str, Value | None]:
    """Each is one list, since a repeated flag would replace the one before."""
    gres, licenses = entries(given.pop("gres", None)), entries(given.pop("licenses", None))
    named = {re.split("[:@]", entry)[0] for entry in (*gres, *licenses)}
    if request.gpus and "gpu" not in named and not given.keys() & _GPUS:
        kind = re.sub(r"[^\w.-]+", "_", request.gpu_type or "")
        gres.insert(0, ":".join(filter(None, ["gpu", kind, str(ceil(request.gpus))])))
    licenses += [f"{name}:{count}" for name, count in request.resources if name not in named]
    return {"gres": gres or None, "licenses": licenses or None}


def _take_constraint(given: dict[str, Value]) -> dict[str, Value | None]:
    value = given.pop("constraint", [])
    parts = list(value) if isinstance(value, list) else [str(value)]
    if given.pop("highmem", False):
        parts.append("highmem")
    if len(parts) > 1:
        parts = [f"({part})" if "|" in part and "[" not in part else part for part in parts]
    return {"constraint": "&".join(parts) or None}


def _clock(time_s: int | None) -> str | None:
    """Slurm counts whole minutes."""
    if time_s is None or time_s >= MAX_NUMBER:
        return None
    hours, minutes = divmod(ceil(time_s / 60), 60)
    return f"{hours // 24}-{hours % 24:02}:{minutes:02}:00".removeprefix("0-")


def _directive(name: str, value: Value) -> str:
    if not re.fullmatch(r"\w[\w.+]*", name):
        raise RefusedError(f"{name!r} cannot be the name of an option.")
    flag = "--" + name.replace("_", "-")
    if value is True:
        return f"#SBATCH {flag}"
    text = one_line(flag, value)
    if not _BARE.fullmatch(text):
        text = '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
    return f"#SBATCH {flag}={text}"
