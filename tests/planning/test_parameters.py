import pytest

UNITS = "sample,unit,group,Lab Notes,USER\nb,1,sick,x,ana\na,1,well,y,ana\nb,2,sick,z,ben\n"


def sweep(source, each="p"):
    return f"params:\n  p: {source}\nsteps:\n  s: {{each: {each}, run: x}}"


def with_units(folder, step):
    folder.write("units.csv", UNITS)
    return f"params:\n  units: {{csv: units.csv}}\nsteps:\n  s: {step}"


def params(tasks):
    return [task.params for task in tasks.values()]


@pytest.mark.parametrize(
    ("source", "values"),
    [
        ("007", ["007"]),
        ("[b, no, 1.10, b, '']", ["b", "no", "1.10", "b", ""]),
        ("{range: 1-10:4}", ["1", "5", "9"]),
        ("{range: 008-010}", ["008", "009", "010"]),
        ("{range: -1-1}", ["-1", "0", "1"]),
        ("{glob: 'd/*.fq'}", ["d/a [1].fq", "d/b.fq"]),
        ("{glob: '**/*.fq'}", ["d/a [1].fq", "d/b.fq", "d/e/c.fq"]),
        ("{match: 'd/{p}.fq'}", ["a [1]", "b"]),
        ("{match: './**/{p}.f?'}", ["a [1]", "b", "c"]),
        ("{match: 'd/{p} [1].fq'}", ["a"]),
        ("{lines: list.txt}", ["two words", '"quoted"']),
    ],
)
def test_sources_of_values(folder, source, values):
    for name in ("d/b.fq", "d/a [1].fq", "d/e/c.fq", "d/.hidden.fq"):
        folder.write(name)
    folder.write("list.txt", 'two words \n\n"quoted"\n')
    assert params(folder.tasks(sweep(source))) == [{"p": value} for value in values]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("[]", "has no values"),
        ("[[1, 2]]", "found a list"),
        ("{glob: '*.absent'}", "no file matches"),
        ("{match: '{p}.absent'}", "no file matches"),
        ("{match: '*.yaml'}", "no name in braces"),
        ("{csv: absent.csv}", "does not exist"),
        ("{range: 9-1}", "backwards"),
        ("{range: 10}", "both its ends"),
        ("{range: 1-999999999999}", "the limit is"),
        ("{rnage: 1-2}", 'Did you mean "range"?'),
    ],
)
def test_bad_sources(folder, source, said):
    message = folder.refusal(sweep(source))
    assert message.startswith("job.yaml:2: ")
    assert said in message


def test_a_file_whose_name_is_not_utf8_is_named(folder):
    folder.write("caf\udce9.in")
    assert 'job.yaml:2: "caf\\xe9.in" is not valid UTF-8' in folder.refusal(sweep("{glob: '*.in'}"))


def test_a_range_is_sent_as_its_ends_and_unused_tables_not_at_all(folder):
    job = folder.prepare("""
        params: {i: {range: 1-10000000}, unused: [1, 2]}
        steps: {s: {each: i, run: x}}
    """).job
    assert [(table.numbers, table.columns) for table in job.tables] == [([(1, 10**7, 1)], [])]


def test_too_many_combinations_are_refused_at_the_each(folder):
    message = folder.refusal("""
        params: {i: {range: 1-100000}, j: {range: 1-100000}}
        steps:
          s: {run: x, each: [i, j]}
    """)
    assert message.startswith("job.yaml:3: the job has 10,000,000,000 tasks")


def test_names_in_a_match_are_linked(folder):
    for name in ("a_1", "a_2", "b_1"):
        folder.write(f"{name}.fq")
    source = "{match: '{p}_{lane}.fq'}"
    assert params(folder.tasks(sweep(source))) == [{"p": "a"}, {"p": "b"}]
    assert len(folder.tasks(sweep(source, each="[p, lane]"))) == 3


def test_a_sheet_gives_rows_and_a_column_its_distinct_values(folder):
    rows = params(folder.tasks(with_units(folder, "{each: units, run: x}")))
    assert (len(rows), rows[0]) == (3, {"sample": "b", "unit": "1", "group": "sick"})
    samples = params(folder.tasks(with_units(folder, "{each: sample, run: x}")))
    assert samples == [{"sample": "b"}, {"sample": "a"}]


def test_a_column_with_one_value_for_each_task_comes_along(folder):
    tasks = folder.tasks(with_units(folder, "{each: sample, run: [x, $group]}"))
    assert [task.argv for task in tasks.values()] == [["x", "sick"], ["x", "well"]]
    assert "not in its" in folder.refusal(with_units(folder, "{each: sample, run: [x, $unit]}"))


def test_a_column_that_cannot_be_a_variable_matters_only_if_used(folder):
    assert "cannot be a parameter" in folder.refusal(
        with_units(folder, "{each: Lab Notes, run: x}")
    )
    assert "would replace" in folder.refusal(with_units(folder, "{each: units, run: [x, $USER]}"))
    (warning,) = folder.prepare(with_units(folder, "{each: units, run: echo $USER}")).warnings
    assert "$USER is not the column" in warning


def test_rows_of_units_and_totals_are_warned_of(folder):
    folder.write("s.csv", "sample,mass\n,mg\na,1\nTotal,1\n")
    total, empty = folder.prepare(sweep("{csv: s.csv}")).warnings
    assert '"Total"' in total
    assert "row 1 below the header" in empty


def test_a_name_from_two_sources_is_refused(folder):
    folder.write("units.csv", UNITS)
    text = "params:\n  units: {csv: units.csv}\n  unit: [1]\nsteps: {s: {run: x}}"
    assert folder.refusal(text).startswith('job.yaml:3: both "unit" and "units" (job.yaml:2)')


def test_a_single_value_needs_no_each_and_stays_text(folder):
    tasks = folder.tasks("""
        params: {ref: a $b.fa, n: [1, 2]}
        steps:
          listed: {each: n, run: [x, $ref, "${n}_${ref:stem}", $$ref]}
          script: {run: ./reads-its-environment}
    """)
    assert tasks["listed:1"].argv == ["x", "a $b.fa", "2_a $b", "$ref"]
    assert tasks["script:0"].env["ref"] == "a $b.fa"


def test_param_replaces_values_without_reading_the_declared_ones(folder):
    text = sweep("{glob: '*.absent'}")
    assert params(folder.tasks(text, param=["p=x,y"])) == [{"p": "x"}, {"p": "y"}]
    assert len(folder.tasks(text, param=["p={range: 1-5}"])) == 5
    assert "no parameter called" in folder.refusal(sweep("[1]"), param=["q=1"])


def test_param_on_a_column_picks_rows(folder):
    text = with_units(folder, "{each: units, run: x}")
    assert [p["unit"] for p in params(folder.tasks(text, param=["sample=b"]))] == ["1", "2"]
    assert 'no row of "units" has sample "c"' in folder.refusal(text, param=["sample=c"])
    assert "stands for rows" in folder.refusal(text, param=["units=c"])


def shell(script):
    return f"params:\n  sample: [a, b]\nsteps:\n  s:\n    run: |\n      {script}"


@pytest.mark.parametrize(
    "script",
    [
        "cat $sample",
        'cat "in/${sample}.fq"',
        "x ${sample%.fq}",
        'echo "sample $sample"',
        "x sample=$sample",
    ],
)
def test_shell_text_that_is_sure_to_miss_a_parameter_is_refused(folder, script):
    assert folder.refusal(shell(script)).startswith('job.yaml:5: step "s" uses $sample')


@pytest.mark.parametrize(
    "script",
    [
        "for sample in a b; do echo $sample; done",
        "sample=a; echo $sample",
        "while read -r sample; do echo $sample; done",
        "IFS=';' read -d ';' a sample < f; echo $sample",
        "printf -v sample %s 1; echo $sample",
        "(( sample = 1 )); echo $sample",
        "echo ${sample:-all}",
        "echo '$sample' \\$sample # $sample",
        """echo "$(awk '{print $sample}')" """,
        "source settings.sh; echo $sample",
        "perl <<'END'\n      print $sample;\n      END",
    ],
)
def test_shell_text_that_may_work_is_left_alone(folder, script):
    assert folder.prepare(shell(script)).warnings == []
