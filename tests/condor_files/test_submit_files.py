"""What `condor_submit` cannot be asked about: what becomes of a file, and what is said of it."""

import pytest

from rota.model.errors import InputError

ECHO = "executable = /bin/echo\n"


def step_of(plan, commands):
    (step,) = plan("x.sub", f"{ECHO}{commands}\nqueue").job.steps
    return step


def test_a_count_is_one_step_with_a_range_however_large(plan):
    job = plan("x.sub", ECHO + "arguments = $(Process)\noutput = o.$(Step)\nqueue 40000000").job
    assert [(step.argv[1], step.stdout) for step in job.steps] == [("${Process}", "o.${Process}")]
    assert [table.numbers for table in job.tables] == [[(0, 39_999_999, 1)]]


def test_jobs_of_one_shape_share_a_step_and_items_are_its_parameters(plan):
    repeated = "".join(f"arguments = {n}{' x' * (n % 2)}\nqueue\n" for n in range(300))
    planned = plan("x.sub", ECHO + repeated)
    assert len(planned.steps) == 2
    assert sorted(int(words[0]) for words in planned.arguments) == list(range(300))

    text = ECHO + "arguments = -$(f)- $Fn(f)\nenvironment = f=1\nqueue 2 f, PATH in a.x b$.y"
    tasks = plan("x.sub", text).tasks
    assert [task.argv[1:] for task in tasks[1:3]] == [["-a.x-", "a"], ["-b$.y-", "b$"]]
    assert tasks[3].params == {"Process": "3", "f_2": "b$.y", "item_PATH": "", "value": "b$"}
    assert tasks[3].env["f"] == "1"


def test_each_job_draws_its_own_random_numbers(plan):
    drawn = plan("x.sub", ECHO + "arguments = $RANDOM_INTEGER(0, 1000000, 10)\nqueue 20").arguments
    assert len({n for (n,) in drawn}) > 1
    assert all(int(n) % 10 == 0 for (n,) in drawn)


def test_another_executable_is_another_cluster(plan):
    text = "arguments = $(Cluster).$(Process)\n" + ECHO + "queue\nexecutable = /bin/ls\nqueue"
    assert plan("x.sub", text).arguments == [["${ROTA_JOB}.0"], ["${ROTA_JOB}0001.0"]]


def test_a_file_as_people_save_it_reads_like_a_clean_one(plan):
    lines = [
        "executable = /bin/echo",
        "n = 2",
        "if defined n",
        "arguments = \"a '# b' $(x)\"",
        "endif",
        "request_memory = 1GB",
        "queue $(n) x from (",
        "one",
        ")",
    ]
    clean = plan("x.sub", "\n".join(lines))
    assert clean.arguments == [["a", "# b", "one"]] * 2
    shouted = [line.upper() if '"' not in line else line for line in lines[1:7]]
    for text in (
        "\ufeff" + "\r\n".join(lines) + "\r\n",
        "\n\n".join("\t" + line.replace(" = ", "\t=\t") + " \t" for line in lines),
        "\n".join(f'{line}  # it\'s a "note"' for line in lines),
        "\n".join([lines[0], *shouted, *lines[7:]]),
    ):
        planned = plan("x.sub", text)
        assert (planned.job, planned.warnings) == (clean.job, [])


def test_values_may_span_lines_and_hold_hashes(plan):
    step = step_of(plan, "c = #f00\narguments @=end\n  $(c) b\n  c\n@end")
    assert step.argv[1:] == ["#f00", "b", "c"]
    assert step_of(plan, "arguments = #1 \\\n# no \\\n b #2 # no").argv[1:] == ["#1", "b", "#2"]


def test_requests_policy_and_attributes_become_settings(plan):
    step = step_of(
        plan,
        """request_cpus = 2
        request_memory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 512 * RequestCpus)
        request_gpus = 1
        request_Matlab = 2
        require_gpus = (GlobalMemoryMb >= 8000) && DeviceName == "A100"
        MY.Site = "C:\\lab"
        +Twice = RequestTwo * 2
        +RequestTwo = 2
        requirements = TARGET.Site == MY.Site
        rank = Memory
        arguments = $$(Cpus) $$([Memory / 2]) $$(Absent:7) $$(Twice)
        allowed_execute_duration = 60 * 60
        max_materialize = 5
        on_exit_remove = ExitCode == 0 || ExitCode == 2 || NumJobStarts > 3""",
    )
    request = step.request
    assert (request.mem_mib, request.gpu_mem_mib, request.gpu_type) == (1024, 8000, "A100")
    assert (request.resources, request.time_s, step.max_parallel) == ((("Matlab", 2),), 3600, 5)
    assert (request.requires, request.rank) == ("TARGET.Site == MY.Site", "Memory")
    assert step.attributes == {"Site": "C:\\lab", "Twice": 4, "RequestTwo": 2}
    assert step.argv[1:] == ["${ROTA_CPUS}", "512", "7", "4"]
    assert (step.retries.attempts, step.retries.final_exit_codes) == (3, (2,))
    token = step_of(plan, "request_memory = 1MB")
    assert (token.request.mem_mib, token.mem_floor_mib, step.mem_floor_mib) == (1, 128, 0)
    assert plan("x.sub", ECHO + "hold = True\nqueue").job.held


def test_shell_text_or_an_image_will_do_for_an_executable(plan):
    (task,) = plan("x.sub", 'shell = echo "$(Process)" $HOME > a\nqueue').tasks
    assert task.argv == ["/bin/sh", "-c", 'echo "0" $HOME > a']
    (task,) = plan("x.sub", "docker_image = hello\narguments = a\nqueue").tasks
    assert (task.container, task.argv) == ("docker://hello", ["/.singularity.d/runscript", "a"])


def test_commands_of_grid_sites_are_honoured(plan, tmp_path):
    step = step_of(plan, 'x509userproxy = proxy\n+TransferOutput = "a"')
    assert (step.env["X509_USER_PROXY"], step.outputs) == (f"{tmp_path}/proxy", ["a"])
    tasks = plan("x.sub", ECHO + "noop_job = $(Process) == 0\nqueue 2").tasks
    assert [task.argv for task in tasks] == [["true"], ["/bin/echo"]]


def test_outputs_that_would_stay_on_another_host_are_warned_of(plan, monkeypatch):
    monkeypatch.setenv("ROTA_SERVER", "ssh://elsewhere")
    (warning,) = plan("x.sub", ECHO + "queue").warnings
    assert warning.startswith("x.sub:2: a provider that does not see this folder")
    assert plan("x.sub", ECHO + "transfer_output_files = a\nqueue").warnings == []


def test_getenv_says_what_is_inherited(plan, monkeypatch):
    monkeypatch.setenv("LAB_A", "1")
    monkeypatch.setenv("LAB_B", "2")

    def inherited(getenv):
        job = plan("x.sub", f"{ECHO}getenv = {getenv}\nqueue").job
        return sorted(n for n in job.environments[0] | job.steps[0].env if n.startswith("LAB_"))

    assert list(map(inherited, ["", "False", "TRUE", "lab_*, !*B", "!LAB_A"])) == [
        *([], [], ["LAB_A", "LAB_B"], ["LAB_A"], ["LAB_B"])
    ]


def test_paths_start_from_the_files_folder_unless_only_the_current_one_fits(plan, tmp_path):
    text = "executable = run.sh\nqueue"
    assert plan("jobs/x.sub", text, "run.sh", "").job.dir == str(tmp_path)
    assert plan("jobs/x.sub", text, "jobs/run.sh", "").job.dir == str(tmp_path / "jobs")


def test_whatever_is_ignored_is_named_once(plan):
    text = "log = l\nmemroy = 1\nx = 1\narguments = $(x)\n+Tag = $(Process)\nqueue 2\nqueue\nlate=1"
    warnings = plan("x.sub", ECHO + text).warnings
    assert [warning.partition(" is ignored")[0] for warning in warnings] == [
        *('x.sub:6: "+Tag"', 'x.sub:2: "log"', 'x.sub:3: "memroy"', 'x.sub:9: "late"')
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("universe = parallel", 'universe "parallel"'),
        ("transfer_input_files = osdf:///a/b", "transfer plugin"),
        ("deferral_time = 1", "deferral_time"),
        ("arguments = $$(GLIDEIN_Site)", "cannot fill in"),
        ("on_exit_remove = false", "reruns the job"),
        ("retry_until = RemoteWallClockTime > 5", "reruns the job"),
        ('+Args = "x"', "would change"),
        ("use template : Slurm", "template"),
    ],
)
def test_what_cannot_be_honoured_is_planned_with_a_refusal(plan, line, cause):
    (refusal,) = plan("x.sub", f"{ECHO}{line}\nqueue").refusals
    assert refusal.startswith("x.sub:2: ")
    assert cause in refusal


DOUBLING = "".join(f"m{n + 1} = $(m{n})$(m{n})\n" for n in range(40)) + "arguments = $(m40)"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("stray words", 2, "neither a command"),
        ('arguments = "a\'b"', 2, "never closed"),
        ('arguments = "a" b', 2, "double quote"),
        ('arguments = a "b"', 2, "bare double quote"),
        ("environment = A", 2, "NAME=value"),
        ("request_memory = lots", 2, "not an amount"),
        ("request_memory = 4 gigs", 2, "expression"),
        ("requirements = (a &&", 2, "expression"),
        ("arguments = $CHOICE(5, a, b)", 2, "out of range"),
        ("arguments = $INT(Cluster, %03d)", 2, "only when a task starts"),
        ("if true", 2, 'no "endif"'),
        ("else", 2, 'no "if"'),
        ("x @=end", 2, "never ends"),
        ("queue x from (", 2, "never closed"),
        ("queue x from absent.txt", 2, "does not exist"),
        ("queue $ENV(ROTA_TEST_NONE)", 2, "not a count"),
        ("queue 99999999999", 2, "not a count"),
        ("arguments = $INT(Process, %02d)\nqueue 2000000", 3, "1,000,000"),
        ("error : no way", 2, "no way"),
        ("include : x.sub", 2, "loop: x.sub -> x.sub"),
        ("include command : touch ran", 2, "runs nothing"),
        ("include : touch ran |", 2, "runs nothing"),
        ("queue x from touch ran |", 2, "runs nothing"),
        ("a = $(b)\nb = $(a)\narguments = $(a)", 2, "loop: a -> b -> a"),
        ("a = x\n" + "a = $(a)$(a)\n" * 40, 22, "grows past"),
        ("m0 = x\n" + DOUBLING, 23, "grows past"),
        ("m0 = $(Item)\n" + DOUBLING + "\nqueue from (\n$(none)\n)", None, "50,000 times"),
        ("arguments = " + "$(a:" * 100 + ")" * 100, 2, "nest over 64"),
        ("arguments = " + "$(a:" * 50_000 + ")" * 50_000, 2, "nest over 500"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_broken_input_names_its_line_and_cause(plan, tmp_path, text, line, cause):
    with pytest.raises(InputError) as caught:
        plan("x.sub", f"{ECHO}{text}\nqueue")
    assert caught.value.origin.file == "x.sub"
    assert line in (None, caught.value.origin.line)
    assert cause in caught.value.cause
    assert not (tmp_path / "ran").exists()
