"""Random pipelines and histories, against a reference that lists every task and every edge."""

import tempfile
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from rota.client.freshness import mark_up_to_date
from rota.model.job import Dependency, JobSpec, StepSpec, Table
from rota.model.validate import validate_job
from tests.support.workshop import Workshop

VALUES = {"a": ["a0", "a1", "a2"], "b": ["b0", "b1"]}
ENDINGS = ["succeeded"] * 4 + ["failed", "lost", "unstarted"]


def path(stem, each):
    return ".".join([stem, *(f"${name}" for name in each)])


@st.composite
def pipelines(draw):
    steps, ancestors = {}, {}
    for name in (f"s{at}" for at in range(draw(st.integers(1, 6)))):
        each = draw(st.sampled_from([[], ["a"], ["a"], ["b"], ["a", "b"]]))
        after = sorted(draw(st.sets(st.sampled_from(list(steps)), max_size=2))) if steps else []
        # A task may read what it waits for, also through one other task with its own parameters.
        ancestors[name] = after + [
            on.step
            for middle in after
            for on in steps[middle]["after"]
            if steps[middle]["each"] == each
        ]
        inputs = [out for one in ancestors[name] for out in steps[one]["outputs"]]
        steps[name] = {
            "name": name,
            "each": each,
            "argv": ["work"],
            "after": [Dependency(step=one, all=draw(st.integers(0, 5)) == 5) for one in after],
            "inputs": [path("raw", each), *(one for one in inputs if draw(st.integers(0, 3)) < 3)],
            "outputs": [path(name, each)] if draw(st.integers(0, 4)) < 4 else [],
        }
    return steps


class Reference:
    def __init__(self, shop):
        self.shop = shop
        self.made = {}
        """By task: its command, what it read, and when. None after an attempt that went wrong."""
        self.awaited = {}
        """By task: those that it now waits for, and the commands of any that have no outputs."""
        self.clock = count()

    def read(self, name):
        return (self.shop.path / name).read_text() if (self.shop.path / name).exists() else None

    def due(self, steps, tasks, forced):
        waits = {task: waits_for(task, steps, tasks) for task in tasks}
        followers = {task: [other for other in tasks if task in waits[other]] for task in tasks}
        makers = {output: task for task in tasks for output in task.outputs}
        commands = {}
        for task in tasks:
            before = frozenset(commands[one] for one in waits[task] if not one.outputs)
            commands[task] = (*steps[task.step]["argv"], before)
            self.awaited[task.name] = {one.name for one in waits[task]}, before
        judged = {}
        for task in reversed(tasks):
            judged[task] = bool(task.outputs) or any(judged[one] for one in followers[task])
        absent = {t for t in tasks if not t.outputs or self.read(t.outputs[0]) is None}
        due = {task for task in absent if not followers[task]}
        for task in tasks:
            if task.step in forced or (judged[task] and self.changed(task, steps, waits[task])):
                due.add(task)
        while True:
            more = {one for task in due for one in followers[task]}
            for task in due:
                more |= absent & {*waits[task], *map(makers.get, task.inputs)}
            if more <= due:
                return {task.name for task in due}
            due |= more

    def changed(self, task, steps, earlier):
        if not self.made.get(task.name):
            return True
        argv, read, time, awaited = self.made[task.name]
        return (
            argv != steps[task.step]["argv"]
            or awaited != self.awaited[task.name]
            or set(read) != set(task.inputs)
            or any(self.read(name) not in (None, content) for name, content in read.items())
            or any(self.made.get(one.name) and self.made[one.name][2] > time for one in earlier)
        )

    def attempt(self, task, steps, ending):
        read = {name: self.read(name) for name in task.inputs}
        assert None not in read.values(), f"{task.name} lacks an input"
        argv = steps[task.step]["argv"]
        content = product(argv, read) if ending == "succeeded" else "partial"
        self.shop.attempt(task, ending, content)
        self.made[task.name] = (argv, read, next(self.clock), self.awaited[task.name])
        if ending != "succeeded":
            self.made[task.name] = None


def waits_for(task, steps, tasks):
    return [
        other
        for on in steps[task.step]["after"]
        for other in tasks
        if other.step == on.step
        and (on.all or all(task.params.get(name, v) == v for name, v in other.params.items()))
    ]


def product(argv, read):
    return str(hash((*argv, *sorted(read.items()))))


class History:
    def __init__(self, folder, steps, data):
        self.shop, self.steps, self.data = Workshop(folder), steps, data
        self.reference = Reference(self.shop)
        self.values = {**VALUES, "a": VALUES["a"][:2]}
        self.edits = count()
        for a in ("", *(f".{value}" for value in VALUES["a"])):
            for b in ("", *(f".{value}" for value in VALUES["b"])):
                self.shop.write(f"raw{a}{b}", "raw")

    def pick(self, choices):
        return self.data.draw(st.sampled_from(sorted(choices)))

    def submit(self, forced=(), whole=True):
        tables = [Table(names=[name], columns=[column]) for name, column in self.values.items()]
        specs = [StepSpec(**step) for step in self.steps.values()]
        job = JobSpec(name="j", dir=str(self.shop.path), steps=specs, tables=tables)
        tasks = self.shop.tasks(mark_up_to_date(job, validate_job(job), forced, {}))
        running = [task for task in tasks if not task.skipped]
        assert {task.name for task in running} == self.reference.due(self.steps, tasks, forced)
        assert all(task.reason for task in running if task.outputs)
        for task in running:
            ending = "succeeded" if whole else self.pick(ENDINGS)
            if ending != "unstarted":
                self.reference.attempt(task, self.steps, ending)
            if ending != "succeeded":
                break
        return tasks

    def change(self):
        shop, pick = self.shop, self.pick
        match pick(["edit", "touch", "delete", "tidy", "command", "samples", "force", "run"]):
            case "edit":
                shop.write(
                    pick(file.name for file in shop.path.glob("r*")), f"{next(self.edits):3}"
                )
            case "touch":
                shop.touch(pick(file.name for file in shop.path.glob("[rs]*")))
            case "delete" if made := [file.name for file in shop.path.glob("s*")]:
                (shop.path / pick(made)).unlink()
            case "tidy":
                for file in shop.path.glob(f"{pick(self.steps)}*"):
                    file.unlink()
            case "command":
                self.steps[pick(self.steps)]["argv"] = ["work", pick("xy")]
            case "samples":
                self.values["a"] = self.data.draw(st.permutations(VALUES["a"]))[: pick([2, 3])]
                self.submit()
            case "force":
                self.submit([pick(self.steps)], whole=False)
            case _:
                self.submit(whole=False)


@settings(max_examples=70)
@given(pipelines(), st.data())
def test_what_runs_is_what_the_reference_says_and_gives_the_results_of_a_clean_run(steps, data):
    with tempfile.TemporaryDirectory() as folder:
        history = History(folder, steps, data)
        history.submit()
        for _ in range(data.draw(st.integers(1, 8))):
            history.change()
        clean, read = {}, history.reference.read
        for task in history.submit():
            inputs = {name: clean.get(name) or read(name) for name in task.inputs}
            for output in task.outputs:
                clean[output] = product(steps[task.step]["argv"], inputs)
                assert read(output) in (None, clean[output])
