"""Whatever a file holds, it gives a job or an error that says where and why."""

import os

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rota.model.errors import InputError

EXAMPLES = int(os.environ.get("ROTA_CONDOR_EXAMPLES", "80"))
seeded = settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))

COMMANDS = """
executable arguments environment getenv initialdir input output universe a b +A +PreCmd
request_cpus request_memory request_disk request_gpus request_x require_gpus requirements rank
hold priority max_retries retry_until success_exit_code on_exit_remove checkpoint_exit_code
batch_name transfer_input_files transfer_output_files transfer_output_remaps should_transfer_files
container_image accounting_group
"""
VALUES = """
$(a) $(b:1) $(Process) $(Step) $(Cluster) $(Item) $(RETRY) $( $$( $$([ ]) $INT( $REAL( $Fqn(
$CHOICE( $SUBSTR( $ENV( $EVAL( $STRING( $RANDOM_INTEGER( ) ( , " ' \\ = ; : / .. # $ ${ % %d %s a
A 0 1 -1 2 1e999 99999999999999999999 ² 1.5G true * [1:] ExitCode file:// in from matching | @=x
@x
"""
DAG_WORDS = """
A B S F ALL_NODES x.sub in.dag x.dag DIR NOOP DONE CHILD PRE POST DEFER DEBUG ALL EXTERNAL
UNLESS-EXIT RETURN APPEND GET SET 0 1 -1 300 { } . +c $RETURN $DAG_STATUS a="$(RETRY)" +A="1" "" #
"""
DAG_COMMANDS = """
JOB FINAL SPLICE SUBDAG INCLUDE PARENT VARS RETRY SCRIPT PRE_SKIP PRIORITY CATEGORY MAXJOBS
ABORT-DAG-ON DONE ENV CONFIG SUBMIT-DESCRIPTION }
"""


def joined(words, glue):
    word = st.sampled_from(words.split())
    return st.lists(st.one_of(word, word, word, st.text(max_size=2)), max_size=4).map(glue.join)


values = joined(VALUES, "") | joined(VALUES, " ")
definitions = st.builds("{} = {}".format, st.sampled_from(COMMANDS.split()), values)
keywords = st.sampled_from(["queue", "if", "elif", "else", "endif", "include :", ""])
submit_lines = st.one_of(*[definitions] * 5, st.builds("{} {}".format, keywords, values))
endings = st.sampled_from(["queue", "queue 2", "queue 2 in (a 1)"])
submit_files = st.builds(
    "executable = x\n{}\n{}".format, st.lists(submit_lines, max_size=3).map("\n".join), endings
)
dag_lines = st.builds("{} {}".format, st.sampled_from(DAG_COMMANDS.split()), joined(DAG_WORDS, " "))
sound_lines = st.sampled_from(
    [
        *("PARENT A CHILD B", "PARENT B CHILD S", "RETRY ALL_NODES 2", "DONE A", "PRE_SKIP A 1"),
        *("SCRIPT PRE ALL_NODES p $RETRY", "SCRIPT POST A p $JOBID", "ABORT-DAG-ON B 0"),
        *("FINAL F x.sub", "SCRIPT PRE F p $DAG_STATUS", 'VARS A APPEND a="$(RETRY)"'),
    ]
)


def gives_a_job_or_a_clear_error(plan, *files, kind):
    try:
        tasks, error = plan(*files, kind=kind).tasks, None
    except InputError as caught:
        error = caught
    if error is None:
        assert tasks
        assert "\0" not in repr(tasks).replace("\\x00", "\0")
    else:
        assert error.origin
        assert error.cause
        assert "\0" not in str(error)


@seeded
@given(submit_files | st.text(max_size=40))
def test_any_submit_file(plan, text):
    gives_a_job_or_a_clear_error(plan, "x.sub", text, kind="condor")


@seeded
@given(st.lists(st.one_of(sound_lines, sound_lines, dag_lines), max_size=4), submit_files)
def test_any_dag(plan, lines, submit):
    dag = "\n".join(["JOB A x.sub", "JOB B x.sub DIR .", "SUBDAG EXTERNAL S in.dag", *lines])
    files = ("x.dag", dag, "x.sub", submit, "in.dag", "JOB A x.sub")
    gives_a_job_or_a_clear_error(plan, *files, kind="dag")
