"""`python -m rota.stand_ins NAME [ARG]...`, which is what each stand-in runs."""

import signal
import sys
from importlib import import_module

from rota.model.errors import RotaError

_VERSION = "slurm 22.05.8"
"""The release whose output they copy. Tools parse this."""


def main() -> int:
    name, *words = sys.argv[1:]
    if words[:1] in (["--version"], ["-V"]):
        print(_VERSION)
        return 0
    module = import_module(f"rota.stand_ins.{name}")
    if words[:1] in (["--help"], ["--usage"]):
        print(f"This is rota's stand-in for {name}. {module.__doc__}")
        return 0
    try:
        status: int = module.main(words)
        sys.stdout.flush()
    except RotaError as error:
        print(f"{name}: error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
        raise
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


if __name__ == "__main__":
    sys.exit(main())
