"""Fixtures for every test folder."""

import pytest

from tests.support.rota import Rota


@pytest.fixture
def rota(tmp_path, request):
    driver = Rota(tmp_path / "home", tmp_path / "work")
    driver.may_fork = not request.node.get_closest_marker("unforked")
    yield driver
    driver.close()
