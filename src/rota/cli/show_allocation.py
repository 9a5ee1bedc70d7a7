"""What `rota show` prints of an allocation."""

from rota.cli import wording
from rota.cli.output import print_fields, print_heading, print_section
from rota.model.allocation_detail import PartState
from rota.model.units import format_duration
from rota.model.views import AllocationView, JobView


def show_allocation(allocation: AllocationView, job: JobView) -> None:
    print_heading(f"Allocation {allocation.id}", allocation.state)
    print_fields(
        {
            "Job": f"{job.id} ({job.name}), version {allocation.job_version}",
            "Tasks": wording.first_few(allocation.tasks),
            "Provider": allocation.provider,
            "Machine": allocation.machine,
            "Host": allocation.host,
            "Ports": wording.addresses(allocation),
            "Native id": allocation.native_id,
            "CPUs": allocation.cpus,
            "Memory": wording.size(allocation.mem_mib),
            "Disk": wording.size(allocation.disk_mib),
            "GPUs": ", ".join(allocation.gpus),
            "Time limit": allocation.time_s and format_duration(allocation.time_s),
            "Created": wording.date(allocation.created),
            "Finished": allocation.finished and wording.date(allocation.finished),
            "Cause": allocation.cause,
            "Note": (allocation.message or "").splitlines(),
            "Migrating": "yes" if allocation.migrating else None,
            "Previous": allocation.previous,
            "Next": allocation.next,
            "Next try": allocation.next_try and wording.date_ahead(allocation.next_try),
            "Preempted by": allocation.preempted_by,
            "Preempted": ", ".join(allocation.preempted),
            "In the engine": (own := allocation.engine) and f"{own.native_id}, {own.state}",
        }
    )
    print_section(
        ("MEMBER", "STATE", "RESTARTS", "LAST EVENT"),
        ((part.name, part.state, part.restarts, _last_event(part)) for part in allocation.states),
        fit=False,
    )
    print_section(
        ("RESCHEDULED", "AFTER", "ON", "DELAY", "WHY"),
        (
            (
                wording.date(e.time),
                e.previous,
                e.machine,
                format_duration(e.delay_s),
                wording.one_line(e.message),
            )
            for e in allocation.reschedule_events
        ),
        fit=False,
    )


def _last_event(part: PartState) -> str | None:
    if not part.events:
        return None
    return wording.one_line(part.events[-1].message or part.events[-1].type)
