"""Root's server touches nothing for a user but as that user, whatever a link points at."""

import grp
import os

import pytest

from tests.support.accounts import group, public_folder
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("shared-lab")


@pytest.fixture(params=["root", "ben"])
def vault(request, lab):
    """A folder that Ana cannot enter, with one file in it. It must end as it began."""
    folder = public_folder() if request.param == "root" else lab.user("ben").account.folder()
    folder.chmod(0o700)
    (folder / "file").write_text("hush\n")
    (folder / "file").chmod(0o755)

    def contents():
        return {p: (p.read_text(), p.stat().st_uid, p.stat().st_mode) for p in folder.iterdir()}

    before = contents()
    yield folder
    assert contents() == before


def test_a_task_and_all_that_it_leaves_are_its_owners(lab):
    ana = lab.user("ana")
    job = """
    steps:
      a:
        run: id -u; id -g; id -Gn; stat -c %u "$ROTA_SCRATCH"; cat "$ROTA_INPUTS" >made/here
        inputs: [job.yaml]
        outputs: [made/here]
        stdout: logs/deep/out
    """
    ana("run", ana.write("job/job.yaml", job))
    uid, gid, groups, scratch = (ana.work / "job/logs/deep/out").read_text().splitlines()
    assert (int(uid), int(gid), int(scratch)) == (ana.account.uid, ana.account.gid, int(uid))
    assert set(groups.split()) == {grp.getgrgid(int(gid)).gr_name, group("vision")}
    made = list((ana.work / "job").rglob("*"))
    assert any(".rota" in path.parts and path.is_file() for path in made)
    assert {path.stat().st_uid for path in made} == {ana.account.uid}


def test_links_to_what_is_not_hers_lead_nowhere(lab, vault):
    """They are made after submission, so that no check by the client can stand in."""
    ana = lab.user("ana")
    job = """
    steps:
      stdin: {run: [cat], stdin: file}
      stdout: {run: [echo, x], stdout: file}
      stderr: {run: [ls, /nowhere], stderr: folder/new}
      parents: {run: ["true"], outputs: [folder/deep/new]}
      dir: {run: [cat, file], dir: folder}
      program: {run: [./file]}
      output: {run: ["true"], outputs: [other]}
      stamp: {run: [touch, made], outputs: [made]}
      scratch: {run: 'rmdir "$ROTA_SCRATCH" && ln -s "$(readlink folder)" "$ROTA_SCRATCH" || true'}
    """
    here = ana.write(f"{vault.name}/job.yaml", job).parent
    number = ana.submit("--hold", here / "job.yaml")
    links = {"file": vault / "file", "other": vault / "file", "folder": vault, ".rota": vault}
    script = "; ".join(f"rm -rf {name}; ln -s {to} {name}" for name, to in links.items())
    assert ana.account.sh(f"set -e; cd {here}; {script}").returncode == 0
    ana("release", number)
    ana("wait", number, expect=1)

    outcomes = {task["step"]: task["reason"] for task in ana.json("tasks", number)}
    unstarted = ("stdin", "stdout", "stderr", "parents", "dir", "program")
    assert outcomes == dict.fromkeys(unstarted, "launch_error") | {
        "output": "missing_output",
        "stamp": None,
        "scratch": None,
    }
    said = ana("logs", number, expect=None).stdout + ana("why", number).stdout
    assert "hush" not in said


def test_a_running_task_learns_nothing_of_anothers_or_of_the_servers(lab):
    ana, ben = lab.user("ana"), lab.user("ben")
    hold = "echo hush-$((40 + 2)); until [ -e go ]; do sleep 0.02; done"
    hers = ana.submit("--wrap", hold, env={"HERS": "hush-42"})
    until(lambda: ana("logs", hers).stdout)
    theirs = " ".join(f"/proc/{pid}" for pid in lab.admin.processes() + ana.processes())
    look = f"""
        for process in {theirs}; do
            grep -als 'hush-4[2]' $process/environ $process/cmdline
            find -L $process/fd/ -maxdepth 1 -type f -readable -exec grep -als 'hush-4[2]' {{}} +
        done 2>/dev/null
        grep -rls 'hush-4[2]' {lab.admin.home} || true
    """
    try:
        assert "/environ" in ana.account.sh(look).stdout, "the search can find it"
        assert ben("run", "--", "sh", "-c", look).stdout == ""
    finally:
        ana.write("go", "")

    bare = ben("run", "--export", "none", "--", "sh", "-c", "env; ls /proc/$$/fd").stdout
    assert str(lab.admin.home) not in bare
    assert f"HOME={os.path.expanduser('~')}\n" not in bare
    assert [line for line in bare.splitlines() if line.isdigit()] == ["0", "1", "2"]
