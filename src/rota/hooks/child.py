"""The hook process: `python -m rota.hooks.child`, with a socket to the server as its stdin."""

import os

from rota.hooks.keeper import fork_kept


def main() -> None:
    # From here on the channel is private: stdin is empty, and programs do not inherit the copy.
    channel = os.dup(0)
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    fork_kept(channel)

    from rota.hooks.answering import Answerer  # After the fork, so that the keeper stays small.

    Answerer(channel).serve()
    os._exit(0)  # Without waiting for threads that hooks left running.


if __name__ == "__main__":
    main()
