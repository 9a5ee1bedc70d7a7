import os

import pytest

from rota.model.errors import InputError
from rota.model.hooks import Answer, HookPoints
from tests.hooks.questions import before, end, submit


def test_start_says_which_points_exist(site):
    points = site.start("def on_submit(step): pass", "def shouldRetryJob(ad): pass")
    assert points == HookPoints(on_submit=True, after_attempt=True)


def test_a_file_needs_no_suffix_and_may_be_saved_on_windows(site):
    path = site.folder / "site hook"
    path.write_bytes("\ufeffdef on_submit(step):\r\n    step.warn('é')\r\n".encode())
    site.start(path)
    assert site.ask(submit()).warnings == ["é"]


@pytest.mark.parametrize(
    ("code", "line", "said"),
    [
        ("x = 1\ndef on_submit(step:\n", 2, "not valid Python 3"),
        ("print 'old'", 1, "Missing parentheses"),
        ("x = 1\0", None, "null bytes"),
        ("x = 1\nimport no_such_module", 2, "loading it raised ModuleNotFoundError"),
        ("import sys\nsys.exit('no')", 2, "called sys.exit(no)"),
        ("import os\nos._exit(4)", None, "loading it ended its process with exit code 4"),
        ("x = 1", None, "defines no hook"),
        ("def on_job_end(job): pass\ndef on_sumbit(step): pass", 2, 'Did you mean "on_submit"?'),
        ("def beforeAttempt(a, b): pass", 1, 'Did you mean "before_attempt"?'),
        ("def on_submit(s): pass\ndef on_failure(task): pass", 2, "The hooks are on_submit"),
        ("def customiseClassAds(a, b): pass", 1, 'Did you mean "customizeClassAds"?'),
        ("\n\ndef before_attempt(task): pass", 1, "def before_attempt(task, machine):"),
        ("on_submit = 3", None, "cannot be called"),
        ("def buildRetryJob(ad): pass", 1, "Define shouldRetryJob"),
        ("def after_attempt(a, b): pass\ndef shouldRetryJob(ad): pass", 2, "separate files"),
    ],
)
def test_a_hook_that_does_not_load_stops_the_start(site, code, line, said):
    with pytest.raises(InputError) as raised:
        site.start(code)
    assert raised.value.origin == (str(site.folder / "hook.py"), line)
    assert said in str(raised.value)


@pytest.mark.parametrize("name", ["missing.py", "no/folder.py", "."])
def test_an_unreadable_file_stops_the_start(site, name):
    with pytest.raises(InputError, match="the hook file cannot be read"):
        site.start(site.folder / name)


def test_a_hook_that_hangs_while_loading_stops_the_start(site):
    with pytest.raises(InputError, match=r"hook\.py: loading it took longer than 0\.2s"):
        site.start("import time; time.sleep(600)", timeout_s=0.2)


def test_ordinary_python_is_welcome(site):
    site.start("""
        from __future__ import annotations
        import asyncio, dataclasses

        @dataclasses.dataclass
        class Rule:
            cpus: int

        def on_gpu(step):
            return step.gpus > 0

        def on_submit_old(step):
            pass

        async def on_submit(step):
            await asyncio.sleep(0)
            step.cpus = Rule(3).cpus + on_gpu(step)
    """)
    assert site.ask(submit()).step.request.cpus == 3


def test_an_edit_takes_effect_at_the_next_question_and_state_lasts_until_then(site):
    code = "calls = []\ndef on_submit(step):\n calls.append(1)\n step.warn(f'X{len(calls)}')"
    site.start(code)
    assert [site.ask(submit()).warnings for _ in range(2)] == [["X1"], ["X2"]]
    path = site.folder / "hook.py"
    old = path.stat()
    site.write(code.replace("X", "Y"))
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert site.ask(submit()).warnings == ["Y1"]


def test_a_module_beside_the_hook_is_importable_and_reloaded(site):
    site.write("LIMIT = 1", "limits.py")
    site.write("raise SystemExit('this is not the standard library')", "colorsys.py")
    site.start("import colorsys, limits\ndef on_submit(step): step.cpus = limits.LIMIT + 1")
    assert site.ask(submit()).step.request.cpus == 2
    site.write("LIMIT = 7", "limits.py")
    assert site.ask(submit()).step.request.cpus == 8
    assert not (site.folder / "__pycache__").exists()


def test_a_broken_edit_troubles_only_its_own_points_until_it_is_mended(site):
    site.start("def on_job_end(job): pass", "def before_attempt(task, machine): pass")
    site.write("def on_job_end(job) pass")
    assert site.ask(before()) == Answer()
    assert "hook.py:1: this is not valid Python 3" in site.ask(end()).error
    site.write("def on_job_end(job): pass")
    assert site.ask(end()) == Answer()


def test_a_point_that_the_server_does_not_ask_about_is_pointed_out_once(site):
    site.start("def on_submit(step): pass")
    site.write("def on_submit(step): pass\ndef on_job_end(job): pass")
    assert site.ask(submit()).warnings == [
        f"{site.folder}/hook.py: restart the server to use its new on_job_end."
    ]
    assert site.ask(submit()).warnings == []


@pytest.fixture
def install(tmp_path, monkeypatch):
    folder = tmp_path / "packages"
    metadata = folder / "lab_hooks-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: lab-hooks\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    def install(entries, code):
        (metadata / "entry_points.txt").write_text(f"[rota.hooks]\n{entries}\n")
        (folder / "lab_hooks.py").write_text(code)

    return install


def test_entry_points_follow_the_files_in_order_of_name(site, install):
    install(
        "b = lab_hooks\na = lab_hooks:policy",
        "def on_submit(step): step.warn('module')\n"
        "class Policy:\n"
        "    def on_submit(self, step): step.warn('object')\n"
        "policy = Policy()\n",
    )
    site.start("def on_submit(step): step.warn('file')")
    assert site.ask(submit()).warnings == ["file", "object", "module"]


def test_entry_points_work_alone_and_their_errors_have_lines(site, install):
    install("lab = lab_hooks", "def on_job_end(job):\n    1 / 0\n")
    assert site.start() == HookPoints(on_job_end=True)
    assert "lab_hooks.py:2: on_job_end raised ZeroDivisionError" in site.ask(end()).error


@pytest.mark.parametrize(
    ("entry", "code", "said"),
    [
        ("lab = lab_hook", "", "lab_hook: loading it raised ModuleNotFoundError"),
        ("lab = lab_hooks", "def on_jobend(job): pass", 'lab_hooks.py:1: "on_jobend" is not'),
        ("lab = lab_hooks", "\nlimit = 1 / 0", "lab_hooks.py:2: loading it raised ZeroDivision"),
    ],
)
def test_an_entry_point_that_does_not_load_stops_the_start(site, install, entry, code, said):
    install(entry, code)
    with pytest.raises(InputError, match=said):
        site.start()
