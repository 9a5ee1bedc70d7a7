"""conda environments and modules, through the real tools."""

import os
import subprocess

import pytest

from tests.support import needs

AWKWARD = "a b; $(touch pasted) '"


@pytest.fixture
def mamba(runner):
    """The variables of a user who has micromamba and an environment named `lab`."""
    tool = needs.program("micromamba")
    env = {
        "PATH": f"{os.path.dirname(tool)}:/usr/bin:/bin",
        "MAMBA_EXE": tool,
        "HOME": str(runner.dir),
        "MAMBA_ROOT_PREFIX": str(runner.dir / "root"),
    }
    subprocess.run([tool, "create", "-qy", "--offline", "-n", "lab"], env=env, check=True)
    runner.script("root/envs/lab/etc/conda/activate.d/a.sh", "export FROM=conda; echo noise")
    runner.script("root/envs/lab/bin/tool", '#!/bin/sh\necho "$FROM $1"; exit "${2-0}"')
    return env


@pytest.fixture
def modules(runner):
    if not os.path.exists("/usr/share/modules/init/bash"):
        pytest.skip("needs Debian's environment-modules")
    runner.script("opt/tool", '#!/bin/sh\necho "$FROM $ALSO $1"')
    runner.script("mods/a/1", f"#%Module\nsetenv FROM a\nprepend-path PATH {runner.dir}/opt\n")
    runner.script("mods/b/2", "#%Module\nsetenv ALSO b\n")
    return {"MODULEPATH": str(runner.dir / "mods")}


def test_conda_by_name_and_by_path(runner, mamba):
    for name in ("lab", f"{runner.dir}/root/envs/lab"):
        ended = runner.run(["tool", AWKWARD, "4"], conda=name, env=mamba)
        assert (ended["outcome"], ended["exit_code"]) == ("exit", 4)
        assert (ended["out"], ended["err"]) == (f"conda {AWKWARD}\n", None)
    descriptors = runner.run(["ls", "/proc/self/fd"], conda="lab", env=mamba)["out"]
    assert descriptors.split() == ["0", "1", "2", "3"]


def test_conda_failures_are_launch_errors(runner, mamba):
    for command, name, said in [
        ("true", AWKWARD, "Cannot activate the conda environment"),
        ("true", "gone", "envs/gone"),
        ("true", "--help", "cannot name"),
        ("nonesuch", "lab", 'Command not found: "nonesuch"'),
    ]:
        ended = runner.run([command], conda=name, env=mamba)
        assert ended["outcome"] == "launch_error"
        assert said in ended["message"]
    assert not (runner.dir / "pasted").exists()


def test_conda_without_any_tool(runner):
    ended = runner.run(["/bin/true"], conda="lab", env={"PATH": "/nowhere"})
    assert ended["outcome"] == "launch_error"
    assert "None of conda, mamba and micromamba" in ended["message"]


def test_modules_are_loaded(runner, modules):
    ended = runner.run(["tool", AWKWARD], modules=["a", "b/2"], env=modules)
    assert (ended["out"], ended["err"]) == (f"a b {AWKWARD}\n", None)


def test_a_missing_module_is_a_launch_error(runner, modules):
    for name in ("gone/3", AWKWARD):
        ended = runner.run(["true"], modules=[name, "a"], env=modules)
        assert ended["outcome"] == "launch_error"
        assert "Unable to locate a modulefile" in ended["message"]
    assert not (runner.dir / "pasted").exists()


def test_the_venv_comes_before_conda_and_conda_before_modules(runner, mamba, modules):
    keys = {"modules": ["a"], "conda": "lab", "env": mamba | modules}
    assert runner.run(["tool", "x"], **keys)["out"] == "conda x\n"
    runner.script("venv/bin/tool", "#!/bin/sh\necho venv")
    assert runner.run(["tool"], venv=f"{runner.dir}/venv", **keys)["out"] == "venv\n"
