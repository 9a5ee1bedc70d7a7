from tests.support.waiting import alive, until


def with_hook(rota, source):
    (rota.home / "hook.py").write_text(source)
    rota.configure(
        "[server]\nhooks = ['hook.py']\nhook_timeout = '10m'\n[providers.local]\ncpus = 8"
    )


def test_one_jobs_hanging_hook_stalls_no_other_job_and_cancel_ends_it(rota):
    with_hook(
        rota,
        f"""
import os, time
def before_attempt(task, machine):
    if task.job_name == "stuck":
        open(f"{rota.work}/{{os.getpid()}}.pid", "w").close()
        time.sleep(600)
""",
    )
    rota.submit("-J", "stuck", "--array", "1-6", "--", "true")
    hung = until(lambda: [path.stem for path in rota.work.glob("*.pid")])
    rota("run", "--", "true")
    rota("cancel", "stuck")
    until(lambda: not any(map(alive, hung)), "the hooks to be ended")


def test_an_edit_cannot_get_what_a_submission_could_not(rota):
    with_hook(
        rota,
        """
def on_submit(step):
    if (step.time_s or 0) > 3600:
        step.refuse("an hour at most")
    step.cpus = min(step.cpus, 2)
""",
    )
    rota.submit("--hold", "--", "true")
    assert "an hour at most (hook.py)" in rota("edit", "last", "-t", "2h", expect=2).stderr
    assert "cpus 4 -> 2" in rota("edit", "last", "-c", "4", expect=2).stderr
    rota("edit", "last", "-c", "2", "-t", "1h")
    assert [(task["cpus"], task["time_s"]) for task in rota.json("tasks")] == [(2, 3600)]
