"""Fixtures for every test folder."""

import pytest

from tests.support.rota import Rota


@pytest.fixture
def rota(tmp_path, request):
    with Rota.inside(tmp_path) as driver:
        driver.may_fork = not request.node.get_closest_marker("unforked")
        yield driver
