"""Planning other tools' files in the current folder."""

from pathlib import Path
from textwrap import dedent

import pytest
from hypothesis import strategies as st

from rota.client.prepare import prepare
from rota.model.errors import InputError
from rota.planning.preview import Preview


class Plan:
    def __init__(self, text, *arguments, file="file", **options):
        Path(file).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        prepared = prepare([file, *arguments], options)
        self.job = prepared.job
        self.step = self.job.steps[0]
        self.warnings = prepared.warnings
        self.refusals = [str(refusal) for refusal in prepared.refusals]
        self._parameters = prepared.parameters

    @property
    def tasks(self):
        return list(Preview(self.job, self._parameters).tasks())


def error(text, **options):
    with pytest.raises(InputError) as caught:
        Plan(text, **options)
    assert caught.value.mend
    return str(caught.value)


def check_gives_a_job_or_an_error(text, kind):
    try:
        plan = Plan(text.encode(), format=kind)
    except InputError as refused:
        assert refused.cause
        assert refused.origin.file == "file"
    else:
        assert all(step.argv for step in plan.job.steps)


def texts(*pieces):
    """Mostly a format's own words, in any order, with arbitrary text between."""
    piece = st.sampled_from([*pieces, " ", "\n", "\n"])
    return st.lists(st.one_of(piece, piece, piece, st.text(max_size=3)), max_size=16).map("".join)


def as_people_save_it(text):
    yield text.replace("\n", "\r\n").encode()
    yield text.encode("utf-8-sig")
    yield text.replace("\n", "\r\n").encode("utf-16")
