"""A toy variant caller that needs only Python. Each function is one step of job.yaml."""

import random
import sys
from collections import Counter, defaultdict
from pathlib import Path

BASES = "ACGT"
GENOME_LENGTH = 20_000
READ_LENGTH = 100
SEED_LENGTH = 20
ERROR_RATE = 0.01


def reference(out: str) -> None:
    Path(out).write_text("".join(random.Random(0).choices(BASES, k=GENOME_LENGTH)))


def sequence(genome: str, sample: str, coverage: str, mutations: str, out: str, truth: str) -> None:
    """Mutate the genome, and read it in short pieces with errors."""
    chance, bases = random.Random(sample), list(Path(genome).read_text())
    places = sorted(chance.sample(range(len(bases)), int(mutations)))
    for place in places:
        bases[place] = chance.choice(BASES.replace(bases[place], ""))
    Path(truth).write_text("".join(f"{place} {bases[place]}\n" for place in places))
    with open(out, "w") as reads:
        for _ in range(int(coverage) * len(bases) // READ_LENGTH):
            start = chance.randrange(len(bases) - READ_LENGTH)
            piece = bases[start : start + READ_LENGTH]
            read = (chance.choice(BASES) if chance.random() < ERROR_RATE else b for b in piece)
            print("".join(read), file=reads)


def align(genome: str, reads: str, out: str) -> None:
    """Place each read by its first exact seed, and count the bases seen at each place."""
    bases = Path(genome).read_text()
    index = {bases[at : at + SEED_LENGTH]: at for at in range(len(bases))}
    seen: dict[int, Counter[str]] = defaultdict(Counter)
    for read in Path(reads).read_text().split():
        for offset in range(0, READ_LENGTH, SEED_LENGTH):
            if (found := index.get(read[offset : offset + SEED_LENGTH])) is not None:
                for place, base in enumerate(read, found - offset):
                    seen[place][base] += 1
                break
    with open(out, "w") as pileup:
        for place, counts in sorted(seen.items()):
            [(base, count)] = counts.most_common(1)
            if base != bases[place]:
                print(place, base, count, file=pileup)


def call(pileup: str, support: str, truth: str) -> None:
    """Believe a difference that enough reads show, and print how well that did."""
    rows = map(str.split, Path(pileup).read_text().splitlines())
    called = {f"{place} {base}" for place, base, count in rows if int(count) >= int(support)}
    real = set(Path(truth).read_text().splitlines())
    recall, precision = (len(called & real) / max(len(of), 1) for of in (real, called))
    print(f"{Path(pileup).stem:8} {support:>8} {len(called):8} {recall:8.0%} {precision:10.0%}")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
