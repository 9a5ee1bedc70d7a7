"""A lender whose guests run under its own account, kept from its files by the sandbox alone."""

from contextlib import closing

from tests.peers.labs import free_ports
from tests.support import accounts, needs
from tests.support.waiting import until


def test_a_server_without_root_lends_in_a_sandbox_and_clears_a_locked_folder(rota):
    needs.program("bwrap")
    (port,) = free_ports(1)
    with closing(accounts.RotaAs(accounts.account("ben"))) as host:
        host.configure(f'[server]\nlisten = "127.0.0.1:{port}"\n[peers.lab]\n')
        (rota.home / "token").write_text(host("token", "create", "--peer", "lab").stdout)
        rota.configure(f'[peers.ben]\nurl = "https://127.0.0.1:{port}"\ntoken_file = "token"\n')
        script = f'! ls {host.home} && mkdir -p a/b && chmod 500 a && echo "$HOME" > where'
        steps = f"steps: {{look: {{provider: ben, outputs: [where], run: '{script}'}}}}"

        rota("run", rota.write("job.yaml", steps))

        folder = rota.work / (rota.work / "where").read_text().strip()
        assert folder.parent.name.startswith("rota-guest-")
        until(lambda: not folder.parent.exists(), "the guest's folder to go")
