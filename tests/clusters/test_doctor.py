"""`rota doctor` and `rota plan --script`."""

import json

import pytest

from tests.clusters.lab import LISTEN, pilots
from tests.support.clusters import only


def findings(rota, *args, expect=0):
    return {
        (check["provider"], check["check"]): check
        for check in rota.json("doctor", *args, expect=expect)
    }


def test_doctor_reads_the_config_and_probes_this_machine(rota):
    rota.configure("[providers.local]\ncpsu = 2\n")
    assert 'Did you mean "cpus"?' in rota("doctor", expect=2).stdout

    rota.configure(
        '[providers.spare]\nengine = "runner"\n'
        '[providers.hpc]\nengine = "slurm"\n'
        '[providers.far]\nengine = "slurm"\nssh = "login"\n'
        'ssh_command = ["sh", "-c", "echo Permission denied >&2; exit 255"]\n'
    )
    (rota.work / "bin").mkdir()
    for program in ("sh", "uname"):
        (rota.work / "bin" / program).symlink_to(f"/bin/{program}")
    rota("server", "start", env={"PATH": str(rota.work / "bin")})
    job = rota.submit("--hold", "--", "true")
    found = findings(rota, expect=1)
    assert found["local", "probe"]["state"] == "ok"
    assert found["spare", "probe"]["state"] == "skipped"
    assert "sbatch" in found["hpc", "commands"]["message"]
    assert "Permission denied" in found["far", "ssh"]["message"]
    assert [one["id"] for one in rota.json("status")] == [job]
    assert 'Did you mean "local"?' in rota("doctor", "lokal", expect=2).stderr


def test_doctor_sends_a_probe_through_a_sound_cluster(usual):
    assert {check["state"] for check in findings(usual, "hpc").values()} == {"ok"}
    assert usual.tap.count("submit") == 1
    usual.await_nothing_left()


@pytest.mark.parametrize("cluster", only("slurm"), indirect=True)
def test_doctor_names_what_is_wrong_with_a_cluster_and_the_mend(lab):
    def python(name, text):
        path = lab.write(name, f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    unshared = lab.cluster.folder()
    # On a node alone, an empty folder is laid over `dir`.
    blind = f'mount -t tmpfs none {unshared} && exec /usr/bin/python3 "$@"'
    blind = python("blind", f"exec unshare -m sh -c '{blind}' sh \"$@\"")
    cut_off = python("cut_off", 'exec unshare -n /usr/bin/python3 "$@"')
    providers = {
        "nopython": 'python = "/no/python"',
        "unwritable": 'dir = "/proc/rota"',
        "unshared": f'dir = "{unshared}"\npython = "{blind}"',
        "refused": 'options = {partition = "nowhere"}',
        "cutoff": f'mode = "pilot"\n{pilots()}\npython = "{cut_off}"',
    }
    lab.configure(
        f"[server]\n{LISTEN}\n[providers.local]\nenabled = false\n"
        + "".join(
            f'[providers.{name}]\nengine = "slurm"\npoll = "1s"\n{lines}\n'
            + f'dir = "{lab.dir}"\n' * ("dir =" not in lines)
            for name, lines in providers.items()
        )
    )
    failed = {
        provider: f"{check['message']} / {check['mend']}"
        for (provider, _), check in findings(lab, expect=1).items()
        if check["state"] == "failed"
    }
    assert failed.keys() == providers.keys()
    for provider, sign, mend in (
        ("nopython", "/no/python: not found", "Set `python`"),
        ("unwritable", "/proc/rota", "Set `dir`"),
        ("unshared", str(unshared), "Set `dir`"),
        ("refused", "nowhere", "`options`"),
        ("cutoff", "127.0.0.1", 'via = "directory"'),
    ):
        assert sign in failed[provider]
        assert mend in failed[provider]


def test_plan_shows_what_each_engine_would_be_sent_with_no_server(rota):
    assert "no queuing system" in rota("plan", "--script", "--", "true", expect=2).stderr
    rota.configure(
        '[providers.hpc]\nengine = "slurm"\noptions = {partition = "short", mem = false}\n'
        '[providers.pool]\nengine = "htcondor"\ndefault = false\nmode = "pilot"\n'
        "pilot = {cpus = 7}\n"
        '[providers.cloud]\nengine = "nomad"\ndefault = false\n'
    )
    job = ("--script", "--array", "1-5", "-c", 2, "--mem", "1G", "-t", "10m", "-A", "lab")
    script = rota("plan", *job, "--", "true").stdout
    assert script.startswith("#!/bin/")
    for directive in (
        "array=0-4",
        "cpus-per-task=2",
        "partition=short",
        "account=lab",
        "time=00:11:00",
    ):
        assert f"#SBATCH --{directive}\n" in script
    assert "--mem" not in script

    (pilot,) = rota.json("plan", "--script", "--provider", "pool", "--", "true")
    assert "request_cpus = 7" in pilot["script"]
    nomad = rota("plan", "--script", "--provider", "cloud", "--", "true").stdout
    assert json.loads(nomad)["Job"]["Type"] == "batch"
    assert rota.server_pid() is None
