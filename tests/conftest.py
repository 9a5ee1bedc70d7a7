import os
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.fixtures", "tests.support.clusters"]

# A shell's `&` has its command ignore Ctrl-C, and so would every command that the tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
# Likewise `nohup`, and the commands whose terminal they hang up. A handler is not inherited.
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a fixture go to one worker, and groups go first, so that none ends alone."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs.values()
        shares = any(defined[-1].scope == "module" for defined in fixtures)
        if shares and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))
    items.sort(key=_turn)


def _turn(item):
    group = item.get_closest_marker("xdist_group")
    if group is None:
        # Those that only compute use the CPUs while engines wait, and a few of them are long.
        return 3 if "rota" in item.fixturenames else 2
    return 0 if group.args[0] in ("slurm", "htcondor", "nomad") else 1


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With ROTA_TEST_NO_SKIPS set, as in CI, a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("ROTA_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"may not be skipped here: {report.longrepr[-1]}"
    return report
