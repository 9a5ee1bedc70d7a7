"""What the engine has granted on this node, and what its job's variables mean for tasks."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping

from .. import procs
from ..protocol import Facts, GpuFacts
from .messages import Terms

_ENGINES = ("SLURM_", "SLURMD_", "_CONDOR_", "NOMAD_")
_SETTINGS = ("SLURM_CONF", "SLURM_CONF_SERVER", "NOMAD_ADDR", "NOMAD_TOKEN", "NOMAD_CACERT")
"""These say how to reach an engine, and nothing about a job."""
_OF_THE_NODE = ("TMPDIR", "TMP", "TEMP")
_IF_UNSET = ("PATH", "MODULEPATH", "CONDOR_CONFIG")
"""So that `srun` and `module` are found when nothing was captured."""
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "_CONDOR_AssignedGPUs", "NVIDIA_VISIBLE_DEVICES")
_NOMAD_GRACE_S, _USUAL_GRACE_S = 3, 20


class Node:
    def __init__(
        self, terms: Terms, as_stated: bool = False, env: Mapping[str, str] = os.environ
    ) -> None:
        """With `as_stated`, the terms replace what is detected and do not only limit it."""
        self._terms = terms
        self._as_stated = as_stated
        self._env = env
        self._detected: list[GpuFacts] = []

    @property
    def grace_s(self) -> float:
        """A little less than the engine leaves between its first signal and KILL."""
        return _NOMAD_GRACE_S if "NOMAD_ALLOC_ID" in self._env else _USUAL_GRACE_S

    def lifetime_s(self) -> float | None:
        stated = self._terms.get("time_s")
        end = self._number("SLURM_JOB_END_TIME")
        # Only the engine knows of a slow prologue, or of a limit that the site has lowered.
        if end is None or "allocation" in self._terms or end <= time.time():
            return stated
        return min(end - time.time(), stated or end)

    def offer(self, facts: Facts) -> Facts:
        """The runner has already taken the least of hardware, affinity and cgroup."""
        terms, offered = self._terms, facts.copy()
        self._detected = facts["gpus"]
        offered["gpus"] = self._gpus()
        offered["disk_mib"] = min(facts["disk_mib"], terms.get("disk_mib") or facts["disk_mib"])
        granted_cpus = self._number("SLURM_CPUS_ON_NODE") or self._of_the_slot("Cpus")
        cpus = _least(facts["cpus"], terms.get("cpus"), granted_cpus)
        mem_mib = _least(
            facts["mem_mib"],
            terms.get("mem_mib"),
            self._number("SLURM_MEM_PER_NODE"),
            (self._number("SLURM_MEM_PER_CPU") or 0) * (granted_cpus or cpus),
            self._number("NOMAD_MEMORY_LIMIT"),
            self._of_the_slot("Memory"),
        )
        if self._as_stated:
            cpus, mem_mib = terms.get("cpus", cpus), terms.get("mem_mib", mem_mib)
        offered["cpus"], offered["mem_mib"] = cpus, mem_mib
        return offered

    def gpus_for(self, count: int) -> list[str]:
        """For a direct job, whose server could not know which it would get."""
        if not count and any(map(self._env.get, ("SLURM_JOB_GPUS", "_CONDOR_AssignedGPUs"))):
            return self._granted() or []  # They were asked for in the engine's own words.
        ids = self._granted() or [gpu["id"] for gpu in self._detected] or map(str, range(count))
        return list(ids)[:count]

    def environment(self, captured: Mapping[str, str]) -> dict[str, str]:
        """The submitter may have been inside another engine job. This one takes its place."""
        env = {name: self._env[name] for name in _IF_UNSET if name in self._env}
        for name, value in captured.items():
            elsewhere = name in _OF_THE_NODE and not os.path.isdir(value)
            if name in _SETTINGS or not (name.startswith(_ENGINES) or elsewhere):
                env[name] = value
        for name, value in self._env.items():
            # Whoever joins a machine does not lend their own token to its tasks.
            if (name.startswith(_ENGINES) or name in _OF_THE_NODE) and name != "NOMAD_TOKEN":
                env[name] = value
        env.pop("ROTA_SLURM_JOB", None)
        if "allocation" in self._terms and (own := self._env.get("SLURM_JOB_ID")):
            env["ROTA_SLURM_JOB"] = own  # Unlike a pilot, it was shaped for these tasks.
        return env

    def _gpus(self) -> list[GpuFacts]:
        wanted, granted = self._terms.get("gpus"), self._granted()
        if granted is None and (self._detected or not wanted):
            return self._detected[:wanted]
        # nvidia-smi may be missing, or may not know a MIG instance. The engine's word stands.
        ids = [str(number) for number in range(wanted or 0)] if granted is None else granted
        return [self._describe(name) for name in ids[:wanted]]

    def _describe(self, name: str) -> GpuFacts:
        for gpu in self._detected:
            if name == gpu["id"] or (name.startswith("GPU-") and gpu["uuid"].startswith(name)):
                return gpu
        return {"id": name, "uuid": name, "type": "", "mem_mib": None, "foreign": False}

    def _granted(self) -> list[str] | None:
        for variable in _GPU_VARIABLES:
            if (value := self._env.get(variable)) not in (None, "all"):
                names = (name.strip().removeprefix("CUDA") for name in (value or "").split(","))
                # HTCondor hides GPUs with 10000, and others with -1 or NoDevFiles.
                return [name for name in names if re.fullmatch(r"\d{1,3}|(GPU|MIG)-.+", name)]
        return None

    def _of_the_slot(self, attribute: str) -> int | None:
        """HTCondor's grant is in a file."""
        ad = procs.read(self._env.get("_CONDOR_MACHINE_AD", "")).decode(errors="replace")
        found = re.search(rf"^{attribute} = ([0-9]{{1,15}})$", ad, re.MULTILINE)
        return int(found[1]) if found else None

    def _number(self, variable: str) -> int | None:
        """Slurm writes counts such as `24(x2)`, and 0 for no limit."""
        digits = re.match(r"[0-9]{1,15}", self._env.get(variable, ""))
        return (int(digits[0]) or None) if digits else None


def _least(detected: int, *limits: int | None) -> int:
    return min([detected, *filter(None, limits)])
