"""This machine's capacity, and its attributes under HTCondor's names."""

from __future__ import annotations

import os
import re
from typing import Union

from . import cgroups, procs

Attributes = dict[str, Union[str, int, float, bool]]

_ARCHES = {"x86_64": "X86_64", "i386": "INTEL", "i686": "INTEL"}
_SYSTEMS = {
    "almalinux": "AlmaLinux",
    "amzn": "AmazonLinux",
    "centos": "CentOS",
    "opensuse-leap": "openSUSE",
    "rhel": "RedHat",
    "scientific": "SL",
    "sles": "SLES",
}
_FLAGS = "ssse3 sse4_1 sse4_2 avx avx2 avx512f avx512dq avx512_vnni"
_MICROARCHES = {
    "x86_64-v2": "cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3",
    "x86_64-v3": "abm avx avx2 bmi1 bmi2 f16c fma movbe xsave",
    "x86_64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}
_CPU_NUMBERS = {"CpuFamily": "cpu family", "CpuModelNumber": "model", "CpuCacheSize": "cache size"}


def cpus(proc: str = "/proc/self") -> int:
    return max(1, int(min(len(os.sched_getaffinity(0)), cgroups.cpu_limit(proc))))


def mem_mib(proc: str = "/proc/self") -> int:
    return int(min(_installed_bytes(), cgroups.memory_limit(proc))) // 2**20


def disk_mib(folder: str) -> int:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return 0
    return disk.f_bavail * disk.f_frsize // 2**20


def attributes() -> Attributes:
    system = os.uname()
    release = procs.read("/etc/os-release") or procs.read("/usr/lib/os-release")
    return {
        "Machine": system.nodename,
        "Arch": _ARCHES.get(system.machine, system.machine),
        "OpSys": "LINUX",
        "OpSysLegacy": "LINUX",
        "DetectedCpus": os.cpu_count() or 1,
        "DetectedMemory": _installed_bytes() // 2**20,
        "UtsnameSysname": system.sysname,
        "UtsnameNodename": system.nodename,
        "UtsnameRelease": system.release,
        "UtsnameVersion": system.version,
        "UtsnameMachine": system.machine,
        **distribution(release.decode(errors="replace")),
        **processor(procs.fields("/proc/cpuinfo")),
    }


def distribution(os_release: str) -> Attributes:
    pairs = (text.partition("=") for text in os_release.splitlines())
    found = {key: value.strip().strip("\"'") for key, _, value in pairs}
    word = found.get("ID", "linux")
    name = _SYSTEMS.get(word, word.capitalize())
    major, minor, *_ = [*map(int, re.findall("[0-9]+", found.get("VERSION_ID", ""))), 0, 0]
    return {
        "OpSysName": name,
        "OpSysShortName": name,
        "OpSysLongName": found.get("PRETTY_NAME", name),
        "OpSysMajorVer": major,
        "OpSysVer": major * 100 + minor,
        "OpSysAndVer": f"{name}{major or ''}",
    }


def processor(cpuinfo: dict[str, str]) -> Attributes:
    """As in HTCondor, a flag that the processor lacks is undefined rather than false."""
    flags = set(cpuinfo.get("flags", "").split())
    found: Attributes = {f"has_{flag}": True for flag in _FLAGS.split() if flag in flags}
    if "lm" in flags:
        found["Microarch"] = "x86_64-v1"
        for level, needs in _MICROARCHES.items():
            if not flags.issuperset(needs.split()):
                break
            found["Microarch"] = level
    for name, key in _CPU_NUMBERS.items():
        if number := re.match("[0-9]+", cpuinfo.get(key, "")):
            found[name] = int(number[0])
    return found


def _installed_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
