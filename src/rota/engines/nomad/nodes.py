"""Reading Nomad's nodes: into a description, and to see whether a job can ever be placed."""

from collections import Counter
from fnmatch import fnmatchcase

from rota.engines import capacity
from rota.engines.nomad.allocations import detail, devices, dig
from rota.engines.nomad.api import Json
from rota.model.description import Description, QueueDescription

DEFAULT_POOL = "default"
EVERY_POOL = "all"


def description(
    nodes: list[Json], live: list[Json], pending: list[Json], pool: str, mhz_per_cpu: int
) -> Description:
    """Each node pool is a queue. `live` are allocations, and `pending` are jobs."""
    held: dict[str, list[Json]] = {}
    for allocation in live:
        held.setdefault(allocation.get("NodeID", ""), []).append(allocation)
    pools: dict[str, list[Json]] = {}
    for node in nodes:
        pools.setdefault(_pool(node), []).append(node)
    counted = {n["ID"]: _node(n, held.get(n["ID"], []), mhz_per_cpu) for n in nodes}
    waiting = Counter(map(_pool, pending))
    queues = [
        QueueDescription(
            name=name,
            default=name == pool,
            waiting=waiting[name],
            running=sum(len(held.get(node["ID"], [])) for node in members),
            units=capacity.units([counted[node["ID"]] for node in members]),
            nodes=capacity.shapes([counted[node["ID"]] for node in members]),
        )
        for name, members in sorted(pools.items())
    ]
    every = counted.values()
    return Description(units=capacity.units(every), queues=queues, nodes=capacity.shapes(every))


def misfit(job: Json, metrics: Json, nodes: list[Json]) -> str | None:
    """Why no node could take the job even if it were empty. None when in doubt."""
    if not nodes:
        return None  # It may grow on demand.
    centres = job.get("Datacenters") or ["*"]
    allowed = [
        node
        for node in nodes
        if _pool(job) in (_pool(node), EVERY_POOL)
        and any(fnmatchcase(node.get("Datacenter", ""), centre) for centre in centres)
    ]
    if not allowed:
        return f'there is no node in the pool "{_pool(job)}" and datacenters {", ".join(centres)}'
    evaluated = metrics.get("NodesEvaluated") or 0
    group = job["TaskGroups"][0]
    task = group["Tasks"][0]
    resources = task["Resources"]
    if evaluated >= len(allowed) and metrics.get("NodesFiltered") == evaluated:
        # Nomad's own reason is mostly "computed class ineligible", so list what was asked.
        asked = [
            f"the driver {task['Driver']}",
            *(f"a suitable {device['Name']}" for device in resources.get("Devices") or []),
            *(f"{one['LTarget']} = {one['RTarget']}" for one in job.get("Constraints") or []),
        ]
        return "no node has " + " and ".join(asked)
    wanted = {
        "MHz": resources.get("CPU") or 0,
        "cores": resources.get("Cores") or 0,
        "MiB of memory": resources.get("MemoryMB") or 0,
        "MiB of disk": dig(group, "EphemeralDisk", "SizeMB") or 0,
    }
    offers = list(map(_offer, allowed))
    if any(all(offer[name] >= amount for name, amount in wanted.items()) for offer in offers):
        return None
    short = [name for name in wanted if any(offer[name] < wanted[name] for offer in offers)]
    return "no node has " + " and ".join(
        f"{wanted[name]} {name} (the most is {max(offer[name] for offer in offers)})"
        for name in short
    )


def _pool(node_or_job: Json) -> str:
    return node_or_job.get("NodePool") or DEFAULT_POOL


def _offer(node: Json) -> dict[str, int]:
    def amount(*keys: str) -> int:
        whole: int = dig(node, "NodeResources", *keys) or 0
        return whole - int(dig(node, "ReservedResources", *keys) or 0)

    return {
        "MHz": amount("Cpu", "CpuShares"),
        "cores": amount("Cpu", "TotalCpuCores"),
        "MiB of memory": amount("Memory", "MemoryMB"),
        "MiB of disk": amount("Disk", "DiskMB"),
    }


def _node(node: Json, allocations: list[Json], mhz_per_cpu: int) -> capacity.Node:
    offer = _offer(node)
    total = Counter({"cpus": offer["MHz"] // mhz_per_cpu, "mem_mib": offer["MiB of memory"]})
    models = set()
    for device in dig(node, "NodeResources", "Devices") or []:
        total[_unit(device["Type"])] += len(device.get("Instances") or [])
        if device["Type"] == "gpu":
            models.add(device.get("Name"))
    details = list(map(detail, allocations))
    used = Counter(
        cpus=-(-sum(one.cpu_mhz or 0 for one in details) // mhz_per_cpu),
        mem_mib=sum(one.mem_mib or 0 for one in details),
    )
    for allocation in allocations:
        used.update({_unit(kind): len(ids) for kind, ids in devices(allocation).items()})
    used["cpus"] = min(used["cpus"], total["cpus"])
    up = node.get("Status") == "ready" and node.get("SchedulingEligibility") == "eligible"
    return capacity.Node(total, used, up, models.pop() if len(models) == 1 else None)


def _unit(device_type: str) -> str:
    return "gpus" if device_type == "gpu" else device_type
