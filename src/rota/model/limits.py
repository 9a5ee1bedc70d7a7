"""The stated limits on a job. Past one, input is refused at once."""

from rota.model.errors import InputError

MAX_TASKS = 50_000_000
MAX_STEPS = 200_000
MAX_BATCH_TASKS = 10_000
MAX_SELECTED_RUNS = 200_000
"""How many separate runs of tasks a `--where` may pick from one step."""
MAX_SUBMISSION_BYTES = 256 * 2**20
MAX_NAME_LENGTH = 128
MAX_EXPRESSION_LENGTH = 64 * 2**10
# Every number that a user states fits SQLite's integers and the runner's timers.
MAX_NUMBER = 2**31 - 1


def check_submission_size(size: int) -> None:
    if size > MAX_SUBMISSION_BYTES:
        raise InputError(
            f"the job takes more than the limit of {MAX_SUBMISSION_BYTES // 2**20} MiB.",
            "Split it into several jobs.",
        )
