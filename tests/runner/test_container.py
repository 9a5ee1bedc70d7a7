"""Tasks under the real Apptainer, in an image that holds only BusyBox."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from rota.runner import procs
from tests.support import needs
from tests.support.waiting import alive, until

NASTY = "a $(touch evaluated) `touch evaluated` \"q\" 's' \\n $HOME, b\nc"


@pytest.fixture(scope="module")
def apptainer():
    return os.environ.get("ROTA_TEST_APPTAINER") or needs.program("apptainer")


@pytest.fixture(scope="module")
def image(tmp_path_factory, apptainer):
    busybox, root = needs.program("busybox"), tmp_path_factory.mktemp("image")
    for folder in ("bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp"):
        (root / folder).mkdir(parents=True)
    shutil.copy(busybox, root / "bin")
    for name in ("sh", "cat", "ls", "pwd", "sleep", "touch", "true"):
        (root / "bin" / name).symlink_to("busybox")
    for name in ("passwd", "group"):
        (root / "etc" / name).touch()
    (root / "inside").write_text("the image\n")
    built = tmp_path_factory.mktemp("built") / "image"
    for words in (["build", "--sandbox", built, root], ["exec", "--userns", built, "true"]):
        if subprocess.run([apptainer, *words], check=False).returncode:
            pytest.skip("needs user namespaces and a static busybox, to start a container")
    (built / ".singularity.d/env/90-environment.sh").write_text("export mine=image theirs=image\n")
    return built


@pytest.fixture
def box(runner, apptainer, image):
    """With --containall, nothing is visible or set unless rota sees to it."""
    flags = ["--userns", "--containall"]
    return {"image": str(image), "command": apptainer, "flags": flags, "folder": str(runner.dir)}


def test_it_sees_the_image_and_its_own_files(runner, box, tmp_path):
    folder = tmp_path / 'job, "a:b" $(touch evaluated)'
    folder.mkdir()
    (folder / "data").write_text("data\n")
    (tmp_path / "elsewhere").mkdir()
    (folder / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "private").touch()
    script = """cat /inside "$1/data" "$ROTA_INPUTS"; touch "$ROTA_SCRATCH/x" here "$1/made"
        ls "$ROTA_SCRATCH"; [ ! -e "$2" ]"""
    ended = runner.run(
        ["sh", "-ec", script, "sh", str(folder), str(tmp_path / "private")],
        container={**box, "folder": str(folder)},
        dir=str(folder / "link"),
        inputs=["one"],
        outputs=[str(folder / "made"), str(tmp_path / "elsewhere/here")],
    )
    assert (ended["err"], ended["outcome"]) == (None, "succeeded")
    assert ended["out"] == "the image\ndata\none\nx\n"
    assert not list(tmp_path.rglob("evaluated"))


def test_values_stay_text_and_win_over_the_images(runner, box):
    script = 'printf "%s|" "$mine" "$1" "$theirs" "$OMP_NUM_THREADS" "${CUDA_VISIBLE_DEVICES-no}"'
    ended = runner.run(["sh", "-c", script, "sh", NASTY], container=box, env={"mine": NASTY})
    assert ended["out"] == f"{NASTY}|{NASTY}|image|1||"
    assert not (runner.dir / "evaluated").exists()


def test_only_a_task_with_gpus_gets_their_drivers(runner, box):
    spy = runner.script("spy", f'#!/bin/sh\necho "$@" >> calls\nexec "{box["command"]}" "$@"\n')
    box = {**box, "command": str(spy)}
    show = ["sh", "-c", "echo $CUDA_VISIBLE_DEVICES"]
    assert runner.run(show, container=box, gpus=["1", "3"])["out"] == "1,3\n"
    assert runner.run(show, container=box)["out"] == "\n"
    calls = (runner.dir / "calls").read_text().splitlines()
    assert ["--nv" in call.split() for call in calls] == [True, False]


def test_a_venv_comes_first_on_the_images_path(runner, box, tmp_path):
    runner.script(tmp_path / "venv/bin/tool", "#!/bin/sh\necho $VIRTUAL_ENV; cat /inside\n")
    ended = runner.run(["tool"], container=box, venv=str(tmp_path / "venv"))
    assert ended["out"] == f"{tmp_path}/venv\nthe image\n"


def test_a_module_may_provide_the_runtime(runner, box):
    load = f'() {{ PATH="{Path(box["command"]).parent}:$PATH"; }}'
    ended = runner.run(
        ["cat", "/inside"],
        container={**box, "command": Path(box["command"]).name},
        modules=["apptainer"],
        env={"BASH_ENV": str(runner.script("init", f"module{load}"))},
    )
    assert ended["out"] == "the image\n"


@pytest.mark.parametrize("modules", [[], ["any"]])
def test_conda_is_entered_inside(runner, box, modules):
    # The image borrows this machine's bash.
    system = ",".join(path for path in ("/usr", "/lib", "/lib64") if os.path.exists(path))
    conda = "#!/bin/sh\n[ $3 = good ] && echo \"export where='$(cat /inside)'\"\n"
    keys = {
        "container": {**box, "flags": [*box["flags"], "--bind", system]},
        "env": {
            "CONDA_EXE": str(runner.script("conda", conda)),
            "BASH_ENV": str(runner.script("init", "module() { :; }")),
        },
        "modules": modules,
    }
    assert runner.run("echo $where", conda="good", **keys)["out"] == "the image\n"
    ended = runner.run("true", conda="bad", **keys)
    assert ended["outcome"] == "launch_error"
    assert 'conda environment "bad"' in ended["message"]


@pytest.mark.parametrize("flags", [["--userns"], ["--userns", "--containall"]])
def test_signals_and_exit_codes_pass_through(runner, box, flags):
    box = {**box, "flags": flags}
    assert runner.run(["sh", "-c", "exit 255"], container=box)["outcome"] == "exit"
    script = "trap 'touch told; exit 3' TERM; sleep 600 & touch began; wait"
    number = runner.assign(runner.launch(["sh", "-c", script], container=box))
    until((runner.dir / "began").exists)
    inside = [pid for pid in descendants(runner.pid) if b"600" in command_of(pid)]
    runner.send("stop", allocation=number, member=0)
    ended = runner.record("ended", number)
    assert (ended["outcome"], ended["exit_code"]) == ("cancelled", 3)
    assert (runner.dir / "told").exists()
    assert inside
    assert not any(map(alive, inside))


@pytest.mark.parametrize("flags", [["--userns"], ["--userns", "--containall"]])
def test_the_runtime_does_not_pass_a_checkpoint_signal_to_a_shell_that_would_die(
    runner, box, flags
):
    program = "trap 'exit 85' USR1; sleep 600 & wait"
    ended = runner.run(
        ["sh", "-c", 'sh -c "$1"; exit $?', "sh", program],
        container={**box, "flags": flags},
        time_s=600,
        checkpoint={"signal": "USR1", "before_s": 599.9, "exit_code": 85},
    )
    assert ended["outcome"] == "checkpointed"


def command_of(pid):
    return procs.read(f"/proc/{pid}/cmdline")


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    children = [int(word) for task in tasks for word in procs.read(f"{task}/children").split()]
    return [*children, *(one for child in children for one in descendants(child))]


@pytest.mark.parametrize(
    ("change", "argv", "said"),
    [
        ({"image": "/no/such.sif"}, ["true"], 'there is no image "/no/such.sif"'),
        ({"image": __file__}, ["true"], "image format not recognized"),
        ({}, ["absent"], '"absent": executable file not found'),
    ],
)
def test_what_keeps_it_from_starting_is_a_launch_error(runner, box, change, argv, said):
    ended = runner.run(argv, container={**box, **change})
    assert ended["outcome"] == "launch_error"
    assert said in ended["message"]


@pytest.mark.parametrize("command", ["no-such-runtime", "/no/such/runtime"])
def test_a_missing_runtime_is_named(runner, command):
    box = {"image": __file__, "command": command, "flags": [], "folder": str(runner.dir)}
    ended = runner.run(["true"], container=box)
    assert ended["outcome"] == "launch_error"
    assert f'"{command}" was not found' in ended["message"]


def test_a_step_runs_in_its_container(rota, apptainer, image):
    rota.configure(
        f'[providers.local]\ncontainer_command = "{apptainer}"\ncontainer_flags = ["--userns"]\n'
    )
    (rota.work / "image").symlink_to(image)
    rota.write(
        "job.yaml",
        """
        params: {word: ["$(echo no)", plain]}
        steps:
          say:
            each: word
            container: image
            run: [sh, -c, 'cat /inside; echo "$$word"']
            stdout: said/$ROTA_INDEX
        """,
    )
    rota("run", "job.yaml")
    assert (rota.work / "said/0").read_text() == "the image\n$(echo no)\n"
