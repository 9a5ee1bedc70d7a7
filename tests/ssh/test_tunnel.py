"""`ROTA_SERVER=ssh://HOST`, with the real command on both sides."""

import shlex

from tests.support.rota import COMMAND, Rota
from tests.support.sshd import HOST, Sshd
from tests.support.waiting import until


def test_a_server_on_another_machine(rota, tmp_path):
    only_here = tmp_path / "laptop/only 'here'\n"
    laptop = Rota(tmp_path / "laptop/home", rota.work)
    only_here.mkdir()
    with Sshd(hide=[tmp_path / "laptop"]) as sshd:
        ssh = tmp_path / "bin/ssh"
        ssh.parent.mkdir()
        ssh.write_text(f'#!/bin/sh\nexec {shlex.join(sshd.command)} "$@"\n')
        ssh.chmod(0o755)
        url = f"ssh://{sshd.user}@{HOST}:{sshd.port}"
        laptop.env |= {"ROTA_SERVER": url, "PATH": f"{ssh.parent}:{laptop.env['PATH']}"}
        profile = (
            f"echo Welcome; PATH=/usr/bin:/bin; export ROTA_HOME={rota.home} ROTA_SERVER={url}"
        )
        (sshd.home / ".profile").write_text(profile)

        assert "login has no rota command" in laptop("status", expect=3).stderr
        (sshd.home / ".local/bin").mkdir(parents=True)
        (sshd.home / ".local/bin/rota").symlink_to(COMMAND)
        assert laptop.server_pid() is None

        assert laptop("run", "--", "echo", "hello").stdout == "hello\n"
        assert rota("logs", "1").stdout == "hello\n"
        assert not (laptop.home / "rota.db").exists()

        assert "login has no folder" in laptop("submit", "--", "true", cwd=only_here).stderr
        assert sshd.logins() == 1

        job = rota.submit("--", "sh", "-c", "until [ -e go ]; do sleep 0.2; done")
        sessions = sshd.log.read_text().count("Starting session")
        waiting = laptop.popen("wait", job)
        until(lambda: sshd.log.read_text().count("Starting session") > sessions + 1, "an answer")
        sshd.stop()
        assert "Connection refused" in laptop("status", expect=3).stderr
        rota.write("go", "")
        sshd.start()
        assert waiting.wait() == 0

    bad = laptop("status", expect=2, env={"ROTA_SERVER": "ssh://-oProxyCommand=x"}).stderr
    assert "ROTA_SERVER" in bad
    assert "does not name a host" in bad
    laptop.close()
