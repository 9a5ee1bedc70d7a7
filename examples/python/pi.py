"""Estimate pi from several tasks: python pi.py"""

import random

import rota

DARTS = 250_000


def hits(seed: int) -> int:
    chance = random.Random(seed)
    return sum(chance.random() ** 2 + chance.random() ** 2 < 1 for _ in range(DARTS))


with rota.Executor(mem="200M", time="5m") as executor:
    counts = list(executor.map(hits, range(8), chunksize=2))
print(f"pi is about {4 * sum(counts) / (len(counts) * DARTS):.4f}")
