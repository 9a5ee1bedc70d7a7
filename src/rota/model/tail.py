"""The end of a log, as `rota why` quotes it."""

TAIL_BYTES = 2000
_LINES = 8


def last_lines(data: bytes) -> list[str]:
    lines = data[-TAIL_BYTES:].decode(errors="replace").rstrip().splitlines()
    return [f"  | {line}" for line in lines[-_LINES:]]
