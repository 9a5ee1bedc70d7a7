import pytest

from tests.relay.driver import Box


@pytest.fixture
def make_box(tmp_path):
    boxes = []

    def make(name="job.0", **terms):
        boxes.append(Box(tmp_path, name, **terms))
        return boxes[-1]

    yield make
    for box in boxes:
        box.close()
