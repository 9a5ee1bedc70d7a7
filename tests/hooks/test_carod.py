import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.hooks import carod, condor_text
from rota.model.hooks import Answer, HookPoints
from rota.model.job import Request
from rota.model.records import Amendment
from rota.model.requests import Changes
from tests.hooks.carod_modules import BOTH, install
from tests.hooks.questions import UUID, after, before

AWKWARD = ["a b", "", "it's", 'say "hi"', "one\ntwo\r", "C:\\", '\\"', "\\012", "$HOME", "é\u2028 "]
ARGUMENTS = st.lists(
    st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\0"))
)


def test_grep_gives_the_groups_of_the_first_line_that_starts_with_a_match():
    ad = " A = 0\na = 1\nA = 2 \nA = 3\nB\n"
    assert carod.grep(r"A = (.+)", ad) == ("2 ",)
    assert carod.grep(r"B", ad) == ()
    assert carod.grep(r"B(x)?", ad) == (None,)
    assert carod.grep(r"= 3", ad) is None


@BOTH
def test_customising_sets_output_and_environment_and_ignores_the_owner(site, which, capfd):
    points = site.start(install(which, site.folder))
    assert points == HookPoints(before_attempt=True, after_attempt=True)
    assert site.ask(before(argv=["echo", *AWKWARD], env={"OWN": "a;b"})) == Answer(
        amendment=Amendment(
            env={"LD_LIBRARY_PATH": "/home/condor:/usr/local/lib"},
            stdin="/dev/null",
            stdout=f"{site.folder}/out/job.{UUID}.0.out",
            stderr=f"{site.folder}/out/job.{UUID}.0.err",
            attributes={"ExecutingMachine": '"node7"', "ExecutingSlot": '"2"'},
        ),
        warnings=['a hook\'s Owner = "condor" is ignored: hooks cannot change accounts.'],
    )
    assert capfd.readouterr().err == ""


@BOTH
def test_a_failure_is_retried_three_times_and_the_retry_loses_nothing(site, which):
    site.start(install(which, site.folder))
    task = {
        "argv": ["my program", *AWKWARD],
        "dir": '/a "b"\\',
        "env": {"OWN": "1"},
        "request": Request(cpus=4, mem_mib=9, requires='Name == "a\\\\" &&\n B', rank="Memory"),
    }
    answers = [site.ask(after(**task, attempt=n + 1, failures=n)) for n in range(4)]
    assert answers == [Answer(retry=True)] * 3 + [Answer(retry=False)]
    assert site.ask(after(argv=["bare"])) == Answer(retry=True)
    assert site.ask(after("succeeded", exit_code=0)) == Answer()


@BOTH
def test_every_kind_of_failure_shows_as_one(site, which):
    site.start(install(which, site.folder))
    for outcome, exit_code, signal in [
        ("signal", None, 11),
        ("out_of_memory", None, 9),
        ("timeout", None, 15),
        ("timeout", 0, None),
        ("missing_output", 0, None),
        ("launch_error", None, None),
    ]:
        assert site.ask(after(outcome, exit_code, signal)) == Answer(retry=True), outcome


@BOTH
def test_losses_spend_no_retry_and_overwrite_no_output(site, which):
    site.start(install(which, site.folder))
    for outcome in ("lost", "preempted", "checkpointed"):
        assert site.ask(after(outcome, exit_code=85, failures=3)) == Answer()
    assert site.ask(before(attempt=6, failures=0)).amendment.stdout.endswith(".5.out")
    assert site.ask(after(attempt=6, failures=0)).retry is True


@BOTH
def test_a_submitter_cannot_forge_what_the_module_trusts(site, which):
    site.start(install(which, site.folder))
    forged = {
        "ad": 'uuid = "../../etc"\nRETRYCOUNT = "1"\nExitCode = undefined\nIWD = "/"\n',
        "attributes": {"RetryCount": "-5", "Note": r'"x\nUUID = \"y\""'},
    }
    assert site.ask(before(**forged)).amendment.stdout == f"{site.folder}/out/job.{UUID}.0.out"
    assert site.ask(after(**forged, failures=3)) == Answer(retry=False)


def test_the_ads_are_spelled_as_modules_search_for_them(site):
    site.start("""
        def customizeClassAds(node, job):
            open("node", "w").write(node)
            return job
        def shouldRetryJob(job):
            open("job", "w").write(job)
    """)
    assert site.ask(before()) == Answer()
    question = after("signal", None, 9, ad='target = "Test"\ncmd = "x"\n', argv=["echo", "a b"])
    assert site.ask(question) == Answer(retry=False)
    assert (site.folder / "node").read_text().startswith('Machine = "node7"\nSlotID = 2\n')
    assert (site.folder / "job").read_text().split("\n") == [
        f'UUID = "{UUID}"',
        "RetryCount = 0",
        'SubmitMachine = "desk"',
        'SubmitUsername = "ana"',
        'Owner = "ana"',
        'Cmd = "echo"',
        "Arguments = \"'a b'\"",
        'Env = ""',
        'Iwd = "/data"',
        "Requirements = true",
        "RequestCpus = 1",
        "RequestGPUs = 0",
        "JobPrio = 0",
        'TARGET = "Test"',
        "ExitCode = 137",
        "ExitBySignal = true",
        "ExitSignal = 9",
        'ExitReason = "signal"',
        "",
    ]


def customise(lines, **facts):
    functions = {"customizeClassAds": lambda node, job: job + lines}
    return carod.before_attempt(functions, before(**facts))


def rebuild(build, **facts):
    functions = {"shouldRetryJob": lambda job: 1, "buildRetryJob": build}
    return carod.after_attempt(functions, after(**facts))


def test_the_last_line_wins_and_may_be_an_expression():
    answer = customise(
        'Cmd = "/bin/false"\ncmd = "/bin/echo"\r\nArguments = "one \'two three\'"\n'
        'Iwd = "run"\nOut = strcat(UUID, "@", TARGET.Machine)\n'
        'Env = "A=1;B=x=y;"\nEnvironment = "C=\'c c\'"\nRequestMemory = 5'
    )
    assert answer.amendment == Amendment(
        argv=["/bin/echo", "one", "two three"],
        env={"A": "1", "B": "x=y", "C": "c c"},
        dir="/data/run",
        stdout=f"/data/run/{UUID}@node7",
    )
    assert answer.warnings == [
        "a hook's RequestMemory is ignored: the task already has its resources."
    ]
    assert customise('Arguments = ""\n').amendment == Amendment(argv=["train"])
    assert customise('Args = "a  b"\n').amendment == Amendment(argv=["train", "a", "b"])


def test_a_retry_takes_what_the_module_really_changed():
    lines = (
        "RequestMemory = 2 * RequestCpus\nRequestDisk = 2048\nJobPrio = -1\nStage = 2\n"
        'Requirements = Machine != "node7"\nRetryCount = 0\nUUID = "other"\n'
    )
    assert rebuild(lambda job: job + lines) == Answer(
        retry=True,
        changes=Changes(mem_mib=2, disk_mib=2, priority=-1, requires='Machine != "node7"'),
        amendment=Amendment(attributes={"Stage": "2"}),
    )


def test_a_retry_keeps_what_the_module_blanked():
    blanks = 'Iwd = ""\nRequirements = \nCmd = ""\nArguments = ""\nProject = ""\n'
    assert rebuild(lambda job: blanks, request=Request(requires="Big")) == Answer(retry=True)


@given(ARGUMENTS)
def test_arguments_survive_a_module_that_appends_one(arguments):
    def build(job):
        [old] = carod.grep(r'Arguments\s*=\s*"(.*)"$', job)
        return f'Arguments = "{old} --resume"\n'

    answer = rebuild(build, argv=["train", *arguments])
    assert answer.amendment.argv == ["train", *arguments, "--resume"]


@given(ARGUMENTS)
def test_words_read_back_as_they_were_joined(words):
    assert condor_text.split_words(condor_text.join_words(words)) == words


@pytest.mark.parametrize(
    ("result", "said"),
    [
        ("None", "it returned None, which is not an ad's text."),
        ('job + \'Out = "a"b"\'', 'in the line \'Out = "a"b"\''),
        ("job + 'what'", "this is not an attribute"),
        ("job + 'Out = 3'", "Out: 3 is not text."),
        ("job + 'Out = Missing'", "Out: UNDEFINED is not text."),
        ("job + r'Cmd = \"a\\000\"'", "holds a NUL"),
        ("job + 'Env = \"A\"'", "Env: 'A' is not of the form NAME=value."),
        ("job + '''Arguments = \"it's\"'''", "Arguments: a single quote is never closed."),
    ],
)
def test_nonsense_from_a_module_is_an_error(site, result, said):
    site.start(f"def customizeClassAds(node, job): return {result}")
    error = site.ask(before()).error
    assert error.startswith(f"{site.folder}/hook.py:1: customizeClassAds: ")
    assert said in error


def test_a_verdict_is_true_or_false(site):
    site.start("def shouldRetryJob(job): return 'no'")
    assert "shouldRetryJob: it returned 'no'" in site.ask(after()).error


def test_a_module_chains_with_rota_s_own_hooks(site):
    site.start(
        install("own", site.folder),
        """
        def before_attempt(task, machine):
            task.env["SLOT"] = task.attributes["ExecutingSlot"]
        def after_attempt(task, attempt):
            if task.will_retry:
                task.retry(delay=5)
        """,
    )
    assert site.ask(before()).amendment.env["SLOT"] == "2"
    assert site.ask(after()) == Answer(retry=True, delay_s=5)
