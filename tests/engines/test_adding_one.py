"""A new engine is one module."""

import shutil
import sys
from pathlib import Path


def test_an_adapter_in_another_package_runs_work_and_is_cleared_up_after(rota, tmp_path):
    package, jobs = tmp_path / "package", tmp_path / "jobs"
    (info := package / "background-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: background\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[rota.engines]\nbackground = background:Background\n")
    shutil.copy(Path(__file__).with_name("background.py"), package)
    jobs.mkdir()
    rota.env["PYTHONPATH"] = str(package)
    rota.configure(f"""
        [providers.local]
        enabled = false
        [providers.mine]
        engine = "background"
        dir = "{tmp_path}/site"
        python = "{sys.executable}"
        poll = "1s"
        options = {{ folder = "{jobs}" }}
    """)
    assert rota("run", "--", "echo", "hello").stdout == "hello\n"
    rota("server", "stop")
    assert not list(jobs.iterdir())
