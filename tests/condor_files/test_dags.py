import pytest

from rota.model.errors import InputError

SUBMIT = "executable = /bin/echo\narguments = $(JOB) $(v)\nqueue"


def test_splices_includes_and_sub_dags_become_one_graph(plan):
    planned = plan(
        "x.dag",
        """PARENT A CHILD S
        INCLUDE nodes.inc
        SPLICE S pair.dag DIR in
        SUBDAG EXTERNAL U last.dag DIR in
        PRIORITY U 10
        PARENT S CHILD U
        PARENT U Old CHILD Z
        VARS ALL_NODES v="outer" """,
        *("nodes.inc", "JOB A x.sub\nJOB Z x.sub\nJOB Old gone.sub DONE"),
        *("in/pair.dag", "JOB A x.sub\nJOB B x.sub\nPARENT A CHILD B"),
        *("in/last.dag", "JOB A x.sub\nPRIORITY A 1\nFINAL F x.sub"),
        *("x.sub", SUBMIT, "in/x.sub", SUBMIT),
    )
    assert planned.order == {
        "A": [],
        "S+A": ["A"],
        "S+B": ["S+A"],
        "U+A": ["S+B"],
        "U+F": ["S+B", "U+A"],
        "Z": ["U+F"],
    }
    assert planned.arguments[:3] == [["A", "outer"], ["Z", "outer"], ["S+A"]]
    assert (planned.steps["U+A"].priority, planned.steps["S+A"].dir) == (11, "in")


def test_vars_go_before_or_after_the_description(plan):
    dag = """SUBMIT-DESCRIPTION echo {
        executable = /bin/echo
        v = own
        arguments = $(v)
    }
    JOB A echo
    JOB B echo
    JOB "C/c" @=end
        executable = /bin/echo
    @end DIR there
    VARS A v="before"
    VARS B APPEND v="after" """
    planned = plan("x.dag", dag)
    assert planned.arguments == [["own"], ["after"], []]
    assert planned.steps["C-c"].dir == "there"
    assert planned.warnings == ['x.dag:11: "v" is ignored: no node\'s submit file uses it.']
    config = "DAGMAN_DEFAULT_APPEND_VARS = true\nDAGMAN_MAX_JOBS_SUBMITTED = 3"
    planned = plan("x.dag", f"{dag}\nCONFIG c", "c", config)
    assert (planned.arguments[0], planned.job.max_parallel) == (["before"], 3)


def test_a_dag_as_people_save_it_reads_like_a_clean_one(plan):
    lines = ["JOB a x.sub", "JOB b x.sub", 'VARS a v="# 1"', "PARENT a CHILD b", "RETRY b 2"]
    lines += ["SCRIPT POST a check $RETURN", "ABORT-DAG-ON b 3", "CATEGORY a c", "MAXJOBS c 2"]
    clean = plan("x.dag", "\n".join(lines), "x.sub", SUBMIT)
    assert (clean.steps["a"].category, clean.steps["b"].abort_on) == (("c", 2), 3)
    for text in (
        "\ufeff" + "\r\n".join(lines),
        "\n".join("\t" + line.replace(" ", "\t", 2) for line in lines),
        "\n".join(f"{line} # a note" for line in lines),
        "\n".join(lines).lower(),
    ):
        assert plan("x.dag", text).job == clean.job


def test_a_rescue_file_and_a_wide_join_save_work(plan):
    nodes = "".join(f"JOB {side}{n} x.sub\n" for side in "ab" for n in range(60))
    parents, children = (" ".join(f"{side}{n}" for n in range(60)) for side in "ab")
    planned = plan(
        *("x.dag", f"{nodes}PARENT {parents} CHILD {children}", "x.sub", SUBMIT),
        *("x.dag.rescue001", "DONE a0", "x.dag.rescue002", "DONE a0\nDONE a1"),
    )
    assert (planned.order["b7"], len(planned.order["join"])) == (["join"], 58)
    assert "rescue002" in planned.warnings[0]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("SERVICE S x.sub", "SERVICE"),
        ("SUBDAG EXTERNAL S later.dag", "does not exist"),
        ("RETRY S 2\nSUBDAG EXTERNAL S in.dag\nSCRIPT PRE S make", "as a whole"),
        ("SCRIPT POST A check $DONE_COUNT", "$DONE_COUNT"),
        ("RETRY B 1\nJOB B two.sub\nSCRIPT POST B check", "several jobs"),
    ],
)
def test_what_cannot_be_honoured_is_planned_with_a_refusal(plan, lines, cause):
    files = ("x.sub", SUBMIT, "two.sub", SUBMIT + " 2", "in.dag", "JOB A x.sub")
    (refusal,) = plan("x.dag", f"JOB A x.sub\n{lines}", *files).refusals
    assert refusal.startswith("x.dag:2: ")
    assert cause in refusal


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("JOBB B x.sub", 'x.dag:2: "JOBB" is not a command of a DAG.\n  Did you mean "JOB"?'),
        ("JOB A x.sub", 'x.dag:2: the name "A" is taken'),
        ("JOB B", "x.dag:2: this has no file"),
        ("JOB B absent.sub", 'x.dag:2: "absent.sub" does not exist'),
        ("JOB B bad.sub", 'bad.sub:2: .*\n.*node "B"'),
        ("JOB B {", "x.dag:2: .* never closed"),
        ("PARENT A CHILD a", 'x.dag:2: no node is called "a"'),
        ("PARENT A", "x.dag:2: this needs parents"),
        ("JOB B x.sub\nPARENT A CHILD B\nPARENT B CHILD A", "x.dag:4: .* cycle: A -> B -> A"),
        ("RETRY A often", 'x.dag:2: the count "often"'),
        ("VARS A v=1", "x.dag:2: .* double quotes"),
        ("FINAL F x.sub\nPARENT A CHILD F", "x.dag:3: a FINAL node"),
        ("INCLUDE x.dag", "x.dag:2: .* loop"),
        ("SPLICE S x.dag", "x.dag:2: .* loop"),
        ("SUBDAG EXTERNAL S ./x.dag", "x.dag:2: .* loop"),
    ],
)
def test_broken_input_names_its_line_and_cause(plan, lines, said):
    with pytest.raises(InputError, match=said):
        plan("x.dag", f"JOB A x.sub\n{lines}", "x.sub", SUBMIT, "bad.sub", "x = 1\noops")
