import pytest

from rota.formats.command_line import read_command_line
from rota.planning.resolve import resolve


def pipeline(reads, makes="[work/$s.fq]", after="make", values="[a, b]"):
    return f"""
        params: {{s: {values}}}
        steps:
          make: {{each: s, run: x, outputs: {makes}}}
          middle: {{after: make, run: x, outputs: [done]}}
          use: {{after: {after}, run: x, inputs: ["{reads}"]}}
    """


@pytest.mark.parametrize(
    "reads", ["work/$s.fq", "./work/${s}.fq", "work/a.fq", "work", "work/$s.fq/part", "job.yaml"]
)
@pytest.mark.parametrize("after", ["make", "middle"])
def test_an_input_may_exist_or_be_made(folder, reads, after):
    assert folder.prepare(pipeline(reads, after=after)).warnings == []


@pytest.mark.parametrize(("reads", "missing"), [("wrok/$s.fq", "wrok/a"), ("work/c.fq", "work/c")])
def test_an_input_that_nothing_provides_is_refused(folder, reads, missing):
    assert folder.refusal(pipeline(reads)).startswith(
        f'job.yaml:5: step "use" reads "{missing}.fq"'
    )


def test_the_one_missing_file_of_several_is_named(folder):
    folder.write("in/a")
    assert '"in/b"' in folder.refusal(pipeline("in/$s"))


def test_outputs_too_many_to_list_are_matched_by_pattern(folder):
    folder.write("job.yaml", pipeline("work/77.fq", values="{range: 1-9000000}"))
    assert resolve(*read_command_line(["job.yaml"], False, {}), {}).warnings == []
    assert "work/77.fa" in folder.refusal(pipeline("work/77.fa", values="{range: 1-9000000}"))


def test_a_missing_input_is_only_a_warning_after_work_with_undeclared_outputs(folder):
    (after_step,) = folder.prepare(pipeline("work/$s.fq", makes="[]")).warnings
    (after_job,) = folder.prepare(pipeline("absent"), dependency=["afterok:1"]).warnings
    assert "does not exist" in after_step
    assert "does not exist" in after_job


def test_reading_an_output_without_waiting_for_it_is_warned_of(folder):
    (warning,) = folder.prepare(pipeline("work/$s.fq", after="[]")).warnings
    assert 'Add "after: make"' in warning


def test_tasks_that_share_a_log_are_warned_of(folder):
    (warning,) = folder.prepare(pipeline("job.yaml"), set=["make.stdout=log"]).warnings
    assert 'every task of "make" writes to the same file' in warning


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ("a: {run: x, each: [s, d], outputs: [o$s]}", 'several tasks of "a" write to the same'),
        ("a: {run: x, outputs: [o]}, b: {run: x, outputs: [./o]}", '"b" and "a" both write'),
        ("a: {run: x, dir: nodir}", 'the dir "nodir" does not exist'),
        ("a: {run: x, venv: .venv}", 'the venv ".venv" does not exist'),
        ("a: {run: x, each: [s, d], outputs: [o$s$d]}", None),
        ("a: {run: x}, b: {run: x, after: a, dir: made, venv: .venv}", None),
        ("a: {run: x, outputs: [made/o]}, b: {run: x, after: a, dir: made}", None),
    ],
)
def test_shared_outputs_and_missing_folders_are_warned_of(folder, steps, said):
    warnings = folder.prepare(f"params: {{s: [1, 2], d: [3, 4]}}\nsteps: {{{steps}}}").warnings
    assert [said in warning for warning in warnings] == ([True] if said else [])


def test_an_input_with_a_line_break_cannot_be_listed(folder):
    folder.write("in/a\nb")
    job = "params: {f: {glob: in/*}}\nsteps: {a: {inputs: [$f], run: %s}}"
    assert "line break" in folder.refusal(job % "cat $ROTA_INPUTS")
    (warning,) = folder.prepare(job % "work").warnings
    assert "line break" in warning
