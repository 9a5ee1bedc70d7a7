"""What rota's own hook functions see, and what their changes mean."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.hooks import templates
from rota.model import text
from rota.model.command import SHELL
from rota.model.hooks import Answer
from rota.model.job import Request, Retries, StepSpec
from rota.model.records import Amendment
from rota.model.requests import Changes
from tests.hooks.questions import after, before, end, submit


def test_a_submit_hook_sees_plain_values(site):
    site.start("""
        def on_submit(step):
            step.warn(f"{step.owner} {step.job_name}/{step.name} {step.tasks} {step.params}")
            step.warn(f"{step.argv} {step.dir} {step.stdout}")
            step.warn(f"{step.mem_mib} {step.gpus} {step.resources} {step.priority} {step.retries}")
    """)
    question = submit(
        argv=["echo", "$$5", "$lr", "${lr:stem}"],
        each=["lr"],
        request=Request(mem_mib=512, gpus=1, resources=(("matlab", 1),)),
    )
    assert site.ask(question) == Answer(
        warnings=[
            "ana sweep/train 3 ('lr',)",
            "['echo', '$5', '${lr}', '${lr:stem}'] /data None",
            "512 1 {'matlab': 1} 5 0",
        ]
    )


def test_a_submit_hook_changes_what_it_sets_and_nothing_else(site):
    site.start("""
        import enum
        from pathlib import Path
        from rota.hooks import Step, mib, seconds

        class Kind(enum.StrEnum):
            A100 = "a100"

        def on_submit(step: Step) -> None:
            step.mem_mib, step.disk_mib = "8G", mib("1G") * 1.5
            step.time_s = min(step.time_s, seconds("1h"))
            step.gpus, step.gpu_type = 1, Kind.A100
            step.resources["ansys"] = 2
            step.providers = ("big",)
            step.requires = f"({step.requires}) && HasAVX2"
            step.priority -= 1
            step.retries += 1
            step.max_parallel = 2
            step.argv = [Path("/usr/bin/nice"), *step.argv]
            step.env["COST"] = "$5 for ${lr} in ${HOME}"
            del step.env["DEBUG"]
            step.attributes["Tags"].append("new")
            step.stdout = Path("logs") / "${ROTA_INDEX}.out"
            step.stdin = None
    """)
    kept = {"name": "train", "each": ["lr"], "outputs": ["$lr.pt"], "stderr": "$lr.err"}
    answer = site.ask(
        submit(
            **kept,
            argv=["train", "$lr", "$${lr}"],
            request=Request(cpus=2, time_s=7200, requires="A || B", resources=(("matlab", 1),)),
            auto=["mem"],
            retries=Retries(attempts=1, delay_s=9),
            env={"DEBUG": "1", "TMPDIR": "$ROTA_SCRATCH"},
            attributes={"Tags": ["old"]},
            stdin="in",
        )
    )
    assert answer.error is None
    assert answer.step == StepSpec(
        **kept,
        argv=["/usr/bin/nice", "train", "$lr", "$${lr}"],
        request=Request(
            cpus=2,
            mem_mib=8192,
            disk_mib=1536,
            time_s=3600,
            gpus=1,
            gpu_type="a100",
            resources=(("ansys", 2), ("matlab", 1)),
            providers=("big",),
            requires="(A || B) && HasAVX2",
        ),
        priority=4,
        retries=Retries(attempts=2, delay_s=9),
        max_parallel=2,
        env={"TMPDIR": "$ROTA_SCRATCH", "COST": "$$5 for ${lr} in $${HOME}"},
        attributes={"Tags": ["old", "new"]},
        stdout="logs/${ROTA_INDEX}.out",
    )


def test_a_parameter_is_never_pasted_into_shell_text(site):
    site.start("def on_submit(step): step.argv[-1] += '; echo ${lr}'; step.argv.append('${lr}')")
    answer = site.ask(submit(argv=[*SHELL, "train $$lr"], each=["lr"]))
    assert answer.step.argv == [*SHELL, "train $$lr; echo $${lr}", "${lr}"]


PIECES = st.lists(st.sampled_from(["$", "$$", "{", "}", "a", "b", "${a}", "${b}", ":stem", " "]))


@given(PIECES.map("".join))
def test_an_argument_that_a_hook_rebuilds_keeps_its_literal_text(literal):
    before = [text.escape(literal)]
    rebuilt = [f"x{templates.show(before[0])}"]
    [template] = templates.read_command(rebuilt, ["a"], before)
    assert text.fill(template, {"a": "VALUE"}) == f"x{literal}"


def test_a_refusal_ends_the_chain_and_passes_a_broad_except(site):
    site.start(
        "def on_submit(step): step.cpus = 2; step.warn('first')",
        """
        def on_submit(step):
            try:
                step.refuse(f"{step.cpus} CPUs is too many.")
            except Exception:
                pass
        """,
        "def on_submit(step): step.warn('third')",
    )
    assert site.ask(submit()) == Answer(
        refusal="2 CPUs is too many. (hook2.py)", warnings=["first"]
    )


def test_hooks_before_an_attempt_build_on_each_other(site):
    site.start(
        """
        def before_attempt(task, machine):
            task.argv = ["nice", *task.argv]
            task.env["WHERE"] = f"{machine.attributes} {machine.slot} {machine.gpus}"
            task.dir = "run"
            task.stdout = f"{task.params['lr']}.$attempt{task.attempt}"
            task.attributes["Note"] = task.attributes["Project"] + ' "quoted"'
        """,
        """
        def before_attempt(task, machine):
            task.argv.insert(1, "-n5")
            task.stderr = task.stdout
            task.env["NOTE"] = task.attributes["Note"] + task.env["OWN"]
        """,
    )
    assert site.ask(before(env={"OWN": "!"})) == Answer(
        amendment=Amendment(
            argv=["nice", "-n5", "train", "--lr", "0.1"],
            env={
                "WHERE": "{'Machine': 'node7', 'Memory': 4096} 2 ('0',)",
                "NOTE": 'vision "quoted"!',
            },
            dir="/data/run",
            stdout="/data/run/0.1.$attempt1",
            stderr="/data/run/0.1.$attempt1",
            attributes={"Note": r'"vision \"quoted\""'},
        )
    )


def test_hooks_after_an_attempt_build_on_each_other_and_the_last_verdict_stands(site):
    site.start(
        """
        def after_attempt(task, attempt):
            if attempt.failed:
                task.mem_mib = 2 * attempt.max_mem_mib
                task.priority = 9
                task.retry(delay="5m")
        """,
        """
        def after_attempt(task, attempt):
            if attempt.exit_code == 2:
                task.give_up()
            elif task.will_retry:
                task.mem_mib += task.priority
                task.argv.append("--resume")
        """,
    )
    assert site.ask(after()) == Answer(
        retry=True,
        delay_s=300,
        changes=Changes(mem_mib=609, priority=9),
        amendment=Amendment(argv=["train", "--lr", "0.1", "--resume"]),
    )
    final = site.ask(after(exit_code=2))
    assert (final.retry, final.delay_s) == (False, None)
    for outcome in ("succeeded", "lost", "checkpointed", "preempted"):
        assert site.ask(after(outcome, exit_code=None)) == Answer()


def test_a_notifier_sees_the_job(site):
    site.start("def on_job_end(job): open('seen', 'w').write(f'{job.state!r} {job.counts}')")
    assert site.ask(end()) == Answer()
    assert (site.folder / "seen").read_text() == "'failed' {'succeeded': 2, 'failed': 1}"


AT_SUBMIT = {
    "it.mem_mib = '8 gigs'": ':2: on_submit: mem_mib: "8 gigs" is not a size.',
    "it.mem_mib = 0": "not between 1 and",
    "it.mem = '8G'": ':2: on_submit raised AttributeError: a Step has no "mem". Did you mean "mem_',
    "it.time": 'Did you mean "time_s"?',
    "it.time_s = '60'": '"60" has no unit.',
    "it.time_s = float('nan')": "time_s: nan is not between",
    "it.cpus = True": "cpus: True is not a whole number.",
    "it.cpus = None": "cpus: None is not a whole number.",
    "it.priority = 2**40": "is not between",
    "it.gpus = 1.5": "neither a whole number nor a share",
    "it.gpu_type = 'a100'": "but no GPU",
    "it.requires = 'Memory > 8G'": "column 10: `8G` is not a number.",
    "it.providers = 'big'": "providers: 'big' is not a list.",
    "it.resources['matlab'] = 0": "resources: matlab: 0 is not between",
    "it.argv = 'nice train'": "argv: 'nice train' is not a list.",
    "it.argv.clear()": "argv: it names no program.",
    "it.argv.append('a\\0')": "holds a NUL",
    "it.argv.append('\\udc80')": "is not valid Unicode",
    "it.argv.append('x' * 2**24)": "more than 16 MiB",
    "it.env['N'] = 4": ":1: on_submit: env: N: 4 is not text.",
    "it.env['A=B'] = ''": "is not a variable's name",
    "it.attributes['a b'] = 1": "is not an attribute's name",
    "it.attributes['A'] = {}": "attributes: A: {} is not text, a number",
    "it.attributes['A'] = float('inf')": "not a number that an ad can hold",
    "it.stdout = ''": "stdout: it cannot be empty.",
    "it.owner = 'root'": "owner cannot be changed.",
    "it.refuse('')": "reason: it cannot be empty.",
    "return False": ":1: on_submit: it returned False, and a hook returns nothing.",
    "yield": "it never ran",
}
BEFORE = {
    "it.cpus = 2": "cpus cannot change once a task has its resources.",
    "it.retry()": "nothing to retry yet",
    "del it.env['OWN']": "env['OWN'] cannot be removed",
    "it.stdout = None": "stdout cannot be removed",
    "it.params['lr'] = '1'": "TypeError",
    "other.slot = 1": "cannot assign",
}
AFTER = {
    "it.refuse('no')": "too late to refuse",
    "it.retry(delay=-1)": "delay: -1 is not between",
    "it.mem_mib = None": "mem_mib cannot be removed",
    "return True": "it returned True",
}
TASK = {"env": {"OWN": "1"}, "stdout": "/out", "request": Request(mem_mib=1)}


@pytest.mark.parametrize(
    ("signature", "question", "cases"),
    [
        ("on_submit(it)", submit(), AT_SUBMIT),
        ("before_attempt(it, other)", before(**TASK), BEFORE),
        ("after_attempt(it, other)", after(**TASK), AFTER),
    ],
    ids=["submit", "before", "after"],
)
def test_nonsense_is_an_error_that_names_its_place(site, signature, question, cases):
    site.start(f"def {signature}: pass")
    for statement, said in cases.items():
        path = site.write(f"def {signature}:\n    {statement}")
        answer = site.ask(question)
        assert said in (answer.error or ""), statement
        assert answer.error.startswith(f"{path}:")
        assert signature.partition("(")[0] in answer.error
        assert answer == Answer(error=answer.error)
