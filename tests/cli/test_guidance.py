"""What the commands say to somebody who is finding their way."""

import re

import click
import pytest

from rota.cli.main import rota as group
from rota.model.errors import InputError

CONTEXT = click.Context(group)


@pytest.mark.parametrize(("word", "meant"), [("ls", "status"), ("kill", "cancel")])
def test_another_tools_word_leads_to_ours(word, meant):
    with pytest.raises(InputError, match=f'Did you mean "{meant}"'):
        group.get_command(CONTEXT, word)


def test_a_jobs_options_are_each_under_one_heading():
    run = group.get_command(CONTEXT, "run")
    text = run.get_help(click.Context(run, CONTEXT, "run")).partition("Examples:")[0]
    assert "--gpus" in text.partition("What each task needs:")[2].partition("Where:")[0]
    starts = re.findall(r"(?m)^  ([^\s,]+)", text.partition("What to run:")[2])
    options = [param for param in run.params if isinstance(param, click.Option)]
    assert sorted(starts) == sorted(["--help", *(option.opts[0] for option in options)])


@pytest.mark.parametrize("value", ["0", "x", "65536"])
def test_a_number_out_of_range_is_told_the_range(value):
    with pytest.raises(click.BadParameter, match="not a whole number from 1 to 65,535"):
        group.get_command(CONTEXT, "ui").make_context("ui", ["--port", value])
