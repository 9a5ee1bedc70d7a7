import os
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.fixtures", "tests.support.clusters"]

# A shell's `&` has its command ignore Ctrl-C, and so would every command that the tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With ROTA_TEST_NO_SKIPS set, as in CI, a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("ROTA_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"may not be skipped here: {report.longrepr[-1]}"
    return report
