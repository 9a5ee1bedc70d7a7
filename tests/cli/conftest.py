import pytest

from tests.support.waiting import until


class Gate:
    """Shell text that keeps a task running until the test lets it go."""

    shell = "touch reached; until [ -e open ]; do sleep 0.02; done"

    def __init__(self, folder):
        self._folder = folder

    def wait_until_reached(self):
        until((self._folder / "reached").exists, "a task to reach the gate")

    def open(self):
        (self._folder / "open").touch()


@pytest.fixture
def gate(rota):
    return Gate(rota.work)


@pytest.fixture
def pipeline(rota):
    """Sample b fails in `check` until the file `mended` exists."""
    return rota.write(
        "pipeline.yaml",
        """
name: samples
params:
  sample: [a, b, c]
steps:
  check:
    each: sample
    run: |
      echo "checking $sample"
      if [ "$sample" = b ] && [ ! -e mended ]; then echo "b is damaged" >&2; exit 3; fi
  report:
    after: check
    run: echo reported
""",
    )
