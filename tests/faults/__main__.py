"""Run seeds of the fault simulation, and say how often each kind of fault struck."""

import argparse
import gc
import sys
import time
from collections import Counter

from tests.faults.scenario import simulate, sweep
from tests.faults.truth import SITUATIONS
from tests.faults.world import Fault


def seeds(text):
    first, _, last = text.partition("-")
    if not (found := range(int(first), int(last or first) + 1)):
        raise ValueError
    return found


def main():
    parser = argparse.ArgumentParser("scripts/faults", description=__doc__)
    parser.add_argument("seeds", type=seeds, help="a range such as 0-9999, or one, for its story")
    parser.add_argument("--sweep", action="store_true", help="strike each commit of each, in turn")
    parser.add_argument("--at", type=int, metavar="N", help="with --sweep, only the Nth commit")
    args = parser.parse_args()
    gc.freeze()
    runs, commits, broken, fired, reached = 0, 0, [], Counter(), Counter()
    for seed in args.seeds:
        for result in sweep(seed, args.at) if args.sweep else [simulate(seed)]:
            runs, commits = runs + 1, commits + result.commits
            fired += result.fired
            reached += result.reached
            if result.breach:
                broken.append(seed)
            if result.breach or args.at or (len(args.seeds) == 1 and not args.sweep):
                print(result, end="\n\n", flush=True)
        if seed % 500 == 499:
            print(f"Up to seed {seed}: {len(broken)} broke a promise", flush=True)
    for fault in Fault:
        print(f"{fired[fault]:9,}  {fault.words}")
    print()
    for situation in SITUATIONS:
        print(f"{reached[situation]:9,}  an allocation {situation}")
    print(f"\n{runs:,} runs, {commits:,} commits, {time.process_time():.0f} s of CPU")
    print(f"Promises were broken by: {sorted({*broken})}" if broken else "Every promise was kept.")
    return 1 if broken else 0


sys.exit(main())
