def test_an_expression_alone_needs_no_server(rota):
    assert rota("eval", '-size("hi") < 0 ? "a1" : 0').stdout == '"a1"\n'
    assert rota.json("eval", "-1 + 3") == {"type": "integer", "value": 2}
    assert rota.json("eval", "1 / 0") == {"type": "error", "value": None}
    assert rota.processes() == []


def test_ads_in_either_syntax(rota):
    rota.write("job.ad", "\ufeffNeed = 4\r\nRequirements = TARGET.Cpus >= Need\r\n")
    rota.write("machine.ad", "[Cpus = 8]")
    answer = rota.json("eval", "Requirements", "--my", "job.ad", "--target", "machine.ad")
    assert answer == {"type": "boolean", "value": True}


def test_bad_input_is_placed(rota):
    assert "column 5" in rota("eval", "1 + * 2", expect=2).stderr
    rota.write("bad.ad", "A = 1\nB = (\n")
    assert "bad.ad:2: " in rota("eval", "A", "--my", "bad.ad", expect=2).stderr
    assert "does not exist" in rota("eval", "A", "--target", "gone.ad", expect=2).stderr


def test_several_ads_are_refused_but_a_blank_line_in_one_is_not(rota):
    assert rota("eval", "A + B", "--my", "-", input="A = 1\n\nB = 2\n").stdout == "3\n"
    two = "A = 1\nB = 2\n\na = 3\n"
    assert "holds 2 ads" in rota("eval", "A + B", "--my", "-", input=two, expect=2).stderr
