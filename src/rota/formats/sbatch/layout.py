"""Slurm's nodes and tasks, as what one of rota's tasks needs on the node where the script runs."""

import re
from math import ceil

from rota.formats import nodes
from rota.formats.nodes import Node
from rota.formats.sbatch.directives import Directives
from rota.formats.source import Source
from rota.model.draft import Layer, Setting
from rota.model.limits import MAX_NUMBER
from rota.model.units import parse_size

SPREAD = ("nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu")
_GPUS = ("gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")
_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
NAMES = frozenset((*SPREAD, *_GPUS, *_MEMORY, "cpus-per-task", "cpus-per-gpu", "mincpus", "gres"))


class Layout:
    def __init__(self, given: Directives, source: Source) -> None:
        self._given = given
        self._source = source
        self.settings: Layer = {}
        per_node, tasks = self._count("ntasks-per-node"), self._count("ntasks")
        self.nodes = self._least_nodes() or (ceil(tasks / per_node) if tasks and per_node else 1)
        if tasks:
            self.nodes = min(self.nodes, tasks)
        self.tasks = tasks or self.nodes * (per_node or 1)
        self.gpus = self._read_gpus()
        if not tasks and (per_gpu := self._count("ntasks-per-gpu")) and self.gpus:
            self.tasks = self.nodes * self.gpus * per_gpu
        self._read_cpus()
        self._read_memory()
        if self.tasks > 1:
            self._pass_on()
        if self.nodes > 1:
            source.refuse(
                f"the script asks for {self.nodes:,} nodes, which only Slurm can give one task.",
                "Send it to a Slurm provider in direct mode, or give --option nodes=1.",
                (given.get("nodes") or given["ntasks"]).origin,
                engine="slurm",
            )

    @property
    def _tasks_here(self) -> int:
        return ceil(self.tasks / self.nodes)

    def _count(self, name: str) -> int | None:
        return nodes.positive(self._given[name]) if name in self._given else None

    def _set(self, key: str, amount: int, node: Node) -> None:
        if amount > MAX_NUMBER:
            raise node.error(f"this comes to {amount:,}, which is too many.", "Ask for less.")
        self.settings[key] = Setting(amount, node.origin)

    def _least_nodes(self) -> int | None:
        node = self._given.get("nodes")
        return node and nodes.positive(Node(re.split("[-,]", nodes.word(node))[0], node.origin))

    def _read_gpus(self) -> int:
        """How many on each node."""
        count = 0
        if (gres := self._given.get("gres")) and nodes.word(gres).lower() != "none":
            listed = [entry.strip().removeprefix("gres/") for entry in nodes.word(gres).split(",")]
            self.settings["options.gres"] = Setting(",".join(listed), gres.origin)
            for entry in listed:
                name, _, rest = entry.partition(":")
                if name == "gpu":
                    count += int(n[1]) if (n := re.search(r"(?:^|:)([0-9]{1,6})$", rest)) else 1
                else:
                    self._source.pass_on(f"--gres={entry}", gres.origin, "slurm")
        for name in (name for name in self._given if name in _GPUS):
            node = self._given[name]
            kinds = [entry.rpartition(":") for entry in nodes.word(node).split(",")]
            count = sum(nodes.whole(Node(number, node.origin)) for _, _, number in kinds)
            if name == "gpus":
                count = ceil(count / self.nodes)
            elif name == "gpus-per-task":
                count *= self._tasks_here
            elif name == "gpus-per-socket":
                count *= self._count("sockets-per-node") or 1
            self._set("gpus", count, node)
            if len(kinds) == 1 and kinds[0][0]:
                self.settings["gpu_type"] = Setting(kinds[0][0], node.origin)
            elif len(kinds) > 1:
                self._source.ignore("the choice of several kinds of GPU", node.origin)
        return count

    def _read_cpus(self) -> None:
        given = self._given
        cpus = (self._count("cpus-per-task") or 1) * (
            1 if "overcommit" in given else self._tasks_here
        )
        if "cpus-per-task" not in given:
            cpus = max(cpus, (self._count("cpus-per-gpu") or 0) * self.gpus)
        cpus = max(cpus, self._count("mincpus") or 0)
        for name in ("cpus-per-task", "cpus-per-gpu", "mincpus", *reversed(SPREAD)):
            if name in given:
                self._set("cpus", cpus, given[name])
                return

    def _read_memory(self) -> None:
        *earlier, name = [name for name in self._given if name in _MEMORY] or [""]
        for other in earlier:
            self._source.ignore(f"--{other}", self._given[other].origin, f"--{name} replaces it")
        if not name:
            return
        node = self._given[name]
        mib = nodes.checked(node, parse_size)
        if not mib:
            self.settings["options.mem"] = Setting("0", node.origin)
            self._source.pass_on(f"--{name}=0, for all of a node's memory,", node.origin, "slurm")
        elif name == "mem-per-cpu":
            self.settings["options.mem_per_cpu"] = Setting(str(mib), node.origin)
        else:
            self._set("mem", mib * (max(self.gpus, 1) if name == "mem-per-gpu" else 1), node)

    def _pass_on(self) -> None:
        """Slurm is asked in the script's own terms, so that `srun` does what it always did."""
        given = self._given
        names = [*SPREAD, "cpus-per-task", "cpus-per-gpu", "mincpus"]
        names += _GPUS if "gpus" not in self._source.options else ()
        for name in given.keys() & names:
            self.settings[f"options.{name}"] = Setting(nodes.word(given[name]), given[name].origin)
        origin = next(given[name].origin for name in SPREAD if name in given)
        if self.nodes == 1 and ("nodes" not in given or not nodes.word(given["nodes"]).isdigit()):
            self.settings["spread"] = Setting(True, origin)
        if not given.keys() & {"cpus-per-task", "cpus-per-gpu"}:
            self.settings["options.cpus-per-task"] = Setting("1", origin)
        if "options.mem_per_cpu" in self.settings and "mem" not in self._source.options:
            each, origin = self.settings["options.mem_per_cpu"]
            self.settings["options.slurm.mem-per-cpu"] = Setting(f"{each}M", origin)
