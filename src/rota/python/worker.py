"""What a call's task runs: `python -m rota.python.worker FILE`. It answers in `FILE.out`."""

import os
import pickle
import sys
from collections.abc import Callable, Iterable
from typing import Any

ANSWER = ".out"
RETURNED, RAISED = "returned", "raised"


def call_each(function: Callable[..., Any], chunk: Iterable[tuple[Any, ...]]) -> list[Any]:
    return [function(*arguments) for arguments in chunk]


def main(path: str) -> int:
    """An answer is two pickles, so that the first can be read even if the second cannot."""
    if os.path.exists(path + ANSWER):  # An earlier attempt's.
        os.remove(path + ANSWER)
    with open(path, "rb") as file:
        try:
            _adopt(*pickle.load(file))
            function, args, kwargs = pickle.load(file)
            value = function(*args, **kwargs)
        except BaseException as error:
            return _raised(path, error)
    try:
        _answer(path, (RETURNED, "", ""), value)
    except Exception as error:
        from rota.python.future import RemoteError

        failure = RemoteError(f"the call's result cannot be sent back: {_summary(error)}")
        failure.__cause__ = error
        return _raised(path, failure)
    return 0


def _adopt(version: tuple[int, int], search_path: list[str]) -> None:
    if version != sys.version_info[:2]:
        raise RuntimeError(
            f"the call comes from Python {version[0]}.{version[1]}, "
            f"and {sys.executable} is {sys.version.split()[0]}"
        )
    sys.path[:] = dict.fromkeys([*search_path, *sys.path])


def _raised(path: str, error: BaseException) -> int:
    import traceback

    frames = error.__traceback__ and error.__traceback__.tb_next
    told = "".join(traceback.format_exception(type(error), error, frames))
    sys.stderr.write(told)
    head = RAISED, _summary(error), told
    try:
        _answer(path, head, error)
    except Exception:
        _answer(path, head, None)
    return 1


def _summary(error: BaseException) -> str:
    import traceback

    return traceback.format_exception_only(error)[0].strip()


def _answer(path: str, head: tuple[str, str, str], value: object) -> None:
    import cloudpickle

    partial = f"{path}.{os.urandom(4).hex()}"
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        pickle.dump(head, file)
        cloudpickle.dump(value, file)
    os.replace(partial, path + ANSWER)


if __name__ == "__main__":
    sys.exit(main(sys.argv.pop(1)))
