"""Feeds each parser mutations of its samples, and shows an input for each kind of crash."""

import argparse
import json
import logging
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter

from rota.model.errors import InputError
from tests.fuzz.fence import raise_fence
from tests.fuzz.mutation import Mutator, extremes, stretches, words_in
from tests.fuzz.targets import HERE, TARGETS, samples

_MEMORY_BYTES = 2 * 2**30
_SHRINKING_S = 1
_LONG, _SLOW_S = 4000, 0.03


class Hang(BaseException):
    """No `except Exception` of a parser's can swallow it."""


def trial(target, text, patience_s):
    """How it went: `accepted`, `refused` or `crashed`; where that was raised; and the error."""
    signal.setitimer(signal.ITIMER_PROF, patience_s)
    try:
        try:
            target.read(text)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except InputError as error:
        is_clear = error.cause and (error.origin or not target.is_file)
        return "refused" if is_clear else "crashed", _place(error), error
    except (Exception, Hang) as error:
        return "crashed", _place(error), error
    return "accepted", "", None


def _place(error):
    while isinstance(error.__context__, InputError):
        error = error.__context__
    steps = traceback.walk_tb(error.__traceback__)
    ours = [
        (f.f_code.co_filename, n) for f, n in steps if "site-packages" not in f.f_code.co_filename
    ]
    if isinstance(error, Hang | RecursionError):  # These strike at any line.
        return type(error).__name__, *(file for file, _ in ours[-2:-1])
    return type(error).__name__, *ours[-2:]


class Campaign:
    def __init__(self, name, patience_s):
        self._name, self._target, self._patience_s = name, TARGETS[name], patience_s
        self._samples = samples(name)
        self._kept, self._places = list(self._samples), set()
        self.tally, self.crashes = Counter(), {}
        for text in self._samples:
            self._try(text, must_pass=True)

    def mutate(self, seed, inputs, seconds):
        """A mutation that is accepted, or refused in a new place, is mutated further."""
        chance = random.Random(f"{seed} {self._name}")
        mutator = Mutator(chance, self._samples, words_in(*self._target.sources))
        ends = time.process_time() + seconds
        while (inputs := inputs - 1) >= 0 or time.process_time() < ends:
            self._try(mutator.mutate(chance.choice(chance.choice((self._samples, self._kept)))))

    def sweep(self):
        """What is slow when it is long is made longer, until a quadratic cost would be a hang."""
        for sample in self._samples:
            for text in extremes(sample):
                self._try(text)
            for stretched in stretches(sample):
                began = time.process_time()
                self._try(stretched(_LONG))
                if time.process_time() - began > _SLOW_S:
                    self._try(stretched(_LONG * 20))

    def _try(self, text, must_pass=False):
        verdict, place, error = trial(self._target, text, self._patience_s)
        self.tally[verdict] += 1
        if (verdict == "crashed" or (must_pass and error)) and place not in self.crashes:
            least = text if must_pass else _shrunk(self._target, text, place, self._patience_s)
            self.crashes[place] = least, "".join(traceback.format_exception(error, limit=-4))
        elif (not error or place not in self._places) and len(text) < _LONG:
            self._kept.append(text)
        self._places.add(place)


def _shrunk(target, text, place, patience_s):
    ends, size = time.process_time() + _SHRINKING_S, len(text) // 2
    while size and place[0] != Hang.__name__:
        for start in reversed(range(0, len(text), size)):
            if time.process_time() > ends:
                return text
            if trial(target, less := text[:start] + text[start + size :], patience_s)[1] == place:
                text = less
        size //= 2
    return text


def _interrupt(*_):
    raise Hang


def _settle_in(scratch):
    shutil.copytree(HERE / "folder", f"{scratch}/work")
    os.chdir(f"{scratch}/work")
    os.environ.clear()
    os.environ.update(HOME=scratch, ROTA_HOME=f"{scratch}/home", USER="ana", PATH=os.defpath)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    signal.signal(signal.SIGPROF, _interrupt)
    logging.disable()
    raise_fence(scratch)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seed", default="0")
    parser.add_argument("--inputs", type=int, default=0, help="at least this many for each")
    parser.add_argument("--seconds", type=float, default=0, help="at least this much CPU for each")
    parser.add_argument("--sweep", action="store_true", help="also stretch each token and number")
    parser.add_argument("--patience", type=float, default=5, help="CPU seconds that make a hang")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"no such target: {', '.join(unknown)}")
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        _settle_in(scratch)
        for name in options.targets or TARGETS:
            campaign = Campaign(name, options.patience)
            if not campaign.crashes:  # Of its samples.
                campaign.mutate(options.seed, options.inputs, options.seconds)
            if options.sweep and not campaign.crashes:
                campaign.sweep()
            tally = campaign.tally
            print(f"{name}: {tally.total()} inputs, {tally['accepted']} accepted", flush=True)
            for text, story in campaign.crashes.values():
                print(f"CRASH in {name}, on {json.dumps(text)}\n{story[-2000:]}", flush=True)
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
