"""A retry rule for every job: wait out passing trouble, and never repeat a plain mistake."""

import signal

from rota.hooks import Attempt, Task

TRY_LATER = 75  # EX_TEMPFAIL in sysexits.h.
MISTAKES = (64, 126, 127)  # Bad usage; and a shell's two ways of failing to start a command.
MOST_RETRIES = 5
FIRST_DELAY_S = 1


def after_attempt(task: Task, attempt: Attempt) -> None:
    if attempt.outcome == "launch_error" or attempt.exit_code in MISTAKES:
        task.give_up()
    elif attempt.exit_code == TRY_LATER and task.failures < MOST_RETRIES:
        task.retry(delay=FIRST_DELAY_S * 4**task.failures)
    elif attempt.signal == signal.SIGSEGV and "PYTHONFAULTHANDLER" not in task.env:
        # Once more, so that a Python program's stderr says where it crashed.
        task.env["PYTHONFAULTHANDLER"] = "1"
        task.retry()
