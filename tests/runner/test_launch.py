"""How a task is started, and what is said when it cannot be."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from tests.support.waiting import until

PRINT = ["sh", "-c", 'printf "%s|" "$@"', "sh"]


def test_arguments_arrive_untouched(runner):
    words = ["a b", "$HOME", "'\"", "", "é\n*", "x" * 100_000]
    assert runner.run([*PRINT, *words])["out"] == "|".join(words) + "|"


def test_a_task_starts_clean_whatever_the_server_inherited(start, tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit")
    read, write = os.pipe()
    os.set_inheritable(write, True)
    ignored = signal.signal(signal.SIGQUIT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    try:
        runner = start(PYTHONPATH=tmp_path, PYTHONHOME="/nowhere", SECRET="server's")
    finally:
        signal.signal(signal.SIGQUIT, ignored)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR2])
        os.close(write)
    with open(read, "rb") as pipe:
        assert pipe.read() == b""
    masks = runner.run(["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"])["out"].split()[1::2]
    assert [int(mask, 16) % 2**31 for mask in masks] == [0, 0]  # Above that, libc has its own.
    assert runner.run(["ls", "/proc/self/fd"])["out"].split() == ["0", "1", "2", "3"]
    assert runner.run(["readlink", "/proc/self/fd/0"])["out"] == "/dev/null\n"
    stat = runner.run(["cat", "/proc/self/stat"])["out"].split()
    assert stat[0] == stat[4]
    assert "SECRET" not in runner.run(["env"])["out"]


def test_variables(runner):
    captured = {"A": "1", "B": "1", "PWD": "/x", "CUDA_VISIBLE_DEVICES": "7", "ROTA_INPUTS": "/x"}
    runner.send("environment", id="e", variables=captured)

    def variables(**keys):
        lines = runner.run(["env"], environment="e", **keys)["out"].splitlines()
        return dict(line.split("=", 1) for line in lines)

    env = variables(env={"B": "2", "T": ["", "ROTA_SCRATCH", "/t"]}, cpus=3)
    assert (env["A"], env["B"], env["T"]) == ("1", "2", env["ROTA_SCRATCH"] + "/t")
    assert (env["PWD"], env["OMP_NUM_THREADS"]) == (str(runner.dir), "3")
    assert env["CUDA_VISIBLE_DEVICES"] == ""
    assert "ROTA_INPUTS" not in env
    env = variables(env={"OMP_NUM_THREADS": "1"}, cpus=3, gpus=["2", "0"])
    assert (env["OMP_NUM_THREADS"], env["B"]) == ("1", "1")
    assert (env["CUDA_VISIBLE_DEVICES"], env["CUDA_DEVICE_ORDER"]) == ("2,0", "PCI_BUS_ID")


def test_inputs_are_listed(runner):
    command = ["cat", ["", "ROTA_INPUTS", ""]]
    assert runner.run(command, inputs=["a b", "c/é"])["out"] == "a b\nc/é\n"
    assert runner.run(command, inputs=[])["outcome"] == "succeeded"
    until(lambda: not list(runner.temp.iterdir()))


def test_scratch_is_private_empty_and_cleaned(runner):
    (runner.dir / "keep").touch()
    script = """cd "$ROTA_SCRATCH"; stat -c %a .; ls -A; dirname "$PWD"
        mkdir -p a/b; touch a/b/c; ln -s "$OLDPWD" link; chmod 0 a/b a"""
    for _ in range(2):
        assert runner.run(script)["out"] == f"700\n{runner.temp}\n"
        assert not list(runner.temp.iterdir())
    assert (runner.dir / "keep").exists()


def test_the_command_is_found_on_the_tasks_path_and_from_its_directory(runner):
    runner.script("first/tool", "#!/bin/sh\necho wrong").chmod(0o644)
    runner.script("bin/tool", 'echo "no shebang $1"')
    assert runner.run(["tool", "x"], env={"PATH": "first:bin"})["out"] == "no shebang x\n"
    assert runner.run(["bin/tool", "y"])["out"] == "no shebang y\n"
    assert runner.run(["true"], env={"PATH": "bin"})["outcome"] == "launch_error"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"#!/bin/sh\r\necho\r\n", "CRLF"),
        (b"#!/usr/bin/env sh\r\necho\r\n", "CRLF"),
        (b"\xef\xbb\xbf#!/bin/sh\necho\n", "byte order mark"),
        (b"#!/opt/gone/python -u\n", 'bad interpreter: "/opt/gone/python"'),
        (b"\x7fELF\0\0\0", "not a program for this kind of machine"),
    ],
)
def test_a_flawed_script_is_explained(runner, content, said):
    runner.script("job", content)
    ended = runner.run(["./job"])
    assert ended["outcome"] == "launch_error"
    assert said in ended["message"]


def test_launch_errors_name_their_cause(runner):
    runner.script("plain", "echo").chmod(0o644)
    gone = f"{runner.dir}/gone"
    for command, keys, said in [
        (["nonesuch"], {}, 'Command not found: "nonesuch"'),
        (["./nonesuch"], {}, 'Command not found: "./nonesuch"'),
        (["plain"], {}, "write ./plain"),
        (["echo hi"], {}, "separate words"),
        (["./plain"], {}, "is not executable"),
        (["/usr"], {}, "is a directory"),
        (["true"], {"dir": gone, "outputs": [f"{gone}/x"]}, f'No such directory: "{gone}"'),
        (["true"], {"stdin": gone}, "as stdin: No such file"),
        (["true"], {"stdout": f"{runner.dir}/plain/x"}, "Cannot create the folder"),
        (["true", "x" * 200_000], {}, "too long"),
        (["true", "a\0b"], {}, "null"),
        (["true"], {"checkpoint": {"signal": "NOPE"}}, 'no signal "NOPE"'),
        (["true"], {"venv": gone}, "Cannot activate the venv"),
    ]:
        ended = runner.run(command, **keys)
        assert (ended["outcome"], ended["out"], ended["err"]) == ("launch_error", None, None)
        assert said in ended["message"]
    until(lambda: not list(runner.temp.iterdir()))


def test_outcomes_name_their_cause(runner):
    for script, outcome, key, value, said in [
        ("exit 3", "exit", "exit_code", 3, "code 3."),
        ("nonesuch; true", "exit", "exit_code", 127, "not found"),
        ("ulimit -c 0; sh -c 'kill -SEGV $$'; true", "exit", "exit_code", 139, "SIGSEGV"),
        ("ulimit -c 0; kill -SEGV $$", "signal", "signal", 11, "killed by SIGSEGV"),
    ]:
        ended = runner.run(script)
        assert (ended["outcome"], ended[key]) == (outcome, value)
        assert said in ended["message"]


def test_outputs_get_their_folders_are_required_and_are_never_deleted(runner):
    outputs = [f"{runner.dir}/a/b/one", f"{runner.dir}/c/two"]
    ended = runner.run("touch a/b/one", outputs=outputs)
    assert (ended["outcome"], ended["exit_code"]) == ("missing_output", 0)
    assert "c/two" in ended["message"]
    assert runner.run("touch c/two; false", outputs=outputs)["outcome"] == "exit"
    assert runner.run(["true"], outputs=outputs)["outcome"] == "succeeded"


def test_a_venv_needs_no_shell(runner):
    venv = runner.dir / "my env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    command = ["python", "-c", "import os, sys; print(sys.prefix, os.environ['VIRTUAL_ENV'])"]
    ended = runner.run(command, venv=str(venv), env={"PYTHONHOME": "/x", "PATH": "/nowhere"})
    assert ended["out"] == f"{venv} {venv}\n"


def test_each_member_has_its_own_empty_scratch(runner):
    look = 'stat -c "%a %n" "$ROTA_SCRATCH" >> seen; ls -A "$ROTA_SCRATCH" >> seen'
    after = ["", '; chmod 755 "$ROTA_SCRATCH"', '; touch "$ROTA_SCRATCH/x"', "", ""]
    runner.record("released", runner.assign(*(runner.launch(look + then) for then in after)))
    seen = [line.split(" ", 1) for line in (runner.dir / "seen").read_text().splitlines()]
    assert [mode for mode, _ in seen] == ["700"] * 5
    assert len({path for _, path in seen}) == 5
    assert not any(os.path.exists(path) for _, path in seen)


def test_a_soft_limit_on_cpu_time_is_not_passed_on(start):
    usual = resource.getrlimit(resource.RLIMIT_CPU)
    resource.setrlimit(resource.RLIMIT_CPU, (100_000, usual[1]))
    try:
        runner = start()
    finally:
        resource.setrlimit(resource.RLIMIT_CPU, usual)
    soft, hard = runner.run("ulimit -St; ulimit -Ht")["out"].split()
    assert soft == hard


def test_a_umask_holds_for_one_task(runner):
    usual = runner.run("umask")["out"]
    assert runner.run("umask", umask=0o123)["out"] == "0123\n"
    assert runner.run("umask")["out"] == usual


def test_records_hold_only_valid_text(runner):
    runner.script("old😀", b"#!/opt/caf\xe9/sh\n")
    message = runner.run(["./old😀"])["message"]
    assert message == r'"./old😀" has a bad interpreter: "/opt/caf\xe9/sh" cannot be run.'
