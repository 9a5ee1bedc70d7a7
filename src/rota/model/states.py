"""The states and outcomes that users see."""

from enum import StrEnum


class TaskState(StrEnum):
    WAITING = "waiting"
    QUEUED = "queued"
    HELD = "held"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"


class JobState(StrEnum):
    QUEUED = "queued"
    HELD = "held"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self in (JobState.SUCCEEDED, JobState.FAILED, JobState.CANCELLED)


class Outcome(StrEnum):
    """How an attempt ended."""

    SUCCEEDED = "succeeded"
    EXIT = "exit"
    SIGNAL = "signal"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    LAUNCH_ERROR = "launch_error"
    MISSING_OUTPUT = "missing_output"
    CHECKPOINTED = "checkpointed"
    PREEMPTED = "preempted"
    LOST = "lost"
    CANCELLED = "cancelled"


class When(StrEnum):
    """The ending that a dependency waits for."""

    SUCCESS = "success"
    FAILURE = "failure"
    ALWAYS = "always"
