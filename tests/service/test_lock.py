import os
import time

import pytest

from rota.model.errors import UnavailableError
from rota.service.lock import AlreadyRunningError, HomeLock


def test_there_is_one_holder_at_a_time(tmp_path):
    first = HomeLock(str(tmp_path / "lock"), on_network=False)
    with pytest.raises(AlreadyRunningError):
        HomeLock(str(tmp_path / "lock"), on_network=False)
    first.release()
    HomeLock(str(tmp_path / "lock"), on_network=False).release()


def test_another_host_holds_a_shared_home_until_it_falls_silent(tmp_path):
    path = tmp_path / "lock"
    path.write_text("login2.example.org 4242\n")
    with pytest.raises(UnavailableError, match=r"login2\.example\.org, as process 4242"):
        HomeLock(str(path), on_network=True)
    os.utime(path, (0, time.time() - 3600))
    HomeLock(str(path), on_network=True).release()


def test_a_holder_notices_that_its_home_has_gone(tmp_path):
    lock = HomeLock(str(tmp_path / "lock"), on_network=False)
    assert lock.beat()
    (tmp_path / "lock").unlink()
    assert not lock.beat()
    lock.release()


def test_a_holder_that_was_given_up_for_dead_steps_down(tmp_path):
    lock = HomeLock(str(tmp_path / "lock"), on_network=True)
    (tmp_path / "lock").write_text("login2 7\n")
    assert not lock.beat()
    lock.release()
    assert (tmp_path / "lock").read_text() == "login2 7\n"
