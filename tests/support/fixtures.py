"""Fixtures for every test folder."""

import pytest

from tests.support.rota import Rota


@pytest.fixture
def rota(tmp_path):
    driver = Rota(tmp_path / "home", tmp_path / "work")
    yield driver
    driver.close()
