import os

import pytest

from tests.support.rota import Rota


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """One server for a module, which this process finds as a user's program would."""
    root = tmp_path_factory.mktemp("lab")
    driver = Rota(root / "home", root / "work")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("ROTA_")]:
            if not name.startswith("ROTA_TEST"):
                patch.delenv(name)
        patch.setenv("ROTA_HOME", str(driver.home))
        patch.chdir(driver.work)
        yield driver
    driver.close()
