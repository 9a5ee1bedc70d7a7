"""Bounds that keep any expression from stalling the server or exhausting its stack."""

DEFAULT_BUDGET = 200_000
"""Steps for one evaluation. A step is about one operator, name or list member."""

CHARACTERS_PER_STEP = 32
MAX_STRING = 1 << 20
MAX_TOKENS = 100_000
MAX_NESTING = 100

MAX_FRAMES = 700
"""Python frames that one evaluation may stack, out of the interpreter's usual 1,000."""

MAX_PATTERN = 10_000
MAX_UNROLLED_PATTERN = 200_000
PATTERN_SECONDS = 0.1


class LimitError(Exception):
    """Ends a whole evaluation, so that `isError` cannot catch it and carry on."""
