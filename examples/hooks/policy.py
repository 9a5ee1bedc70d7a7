"""A site's policy: limits and defaults at submission, and a variable for every attempt."""

from rota.hooks import Machine, Step, Task, mib, seconds

LONGEST = "2d"
MOST_MEMORY = "256G"
GPU_TIME = "4h"
LARGE_SWEEP = 1000


def on_submit(step: Step) -> None:
    if step.mem_mib and step.mem_mib > mib(MOST_MEMORY):
        step.refuse(f"a task may have {MOST_MEMORY} of memory at most. Split up its input.")
    if step.time_s and step.time_s > seconds(LONGEST):
        step.refuse(f"a task may run for {LONGEST} at most. Use `checkpoint` for longer work.")
    if step.gpus and step.time_s is None and "time" not in step.auto:
        step.time_s = GPU_TIME
        step.warn(f"GPU tasks that state no time get {GPU_TIME}.")
    if step.tasks > LARGE_SWEEP and step.priority > 0:
        step.priority = 0
        step.warn(f"steps of more than {LARGE_SWEEP} tasks run at ordinary priority.")


def before_attempt(task: Task, machine: Machine) -> None:
    # Set in the config: attributes = {Datasets = "/fast/datasets"}
    if folder := machine.attributes.get("Datasets"):
        task.env.setdefault("DATASETS", folder)
