"""Fits a line to noisy points by gradient descent, and prints the loss on fresh points."""

import random
import sys

rate, momentum, seed = float(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
chance = random.Random(seed)


def points(count: int) -> list[tuple[float, float]]:
    inputs = [chance.uniform(-1, 1) for _ in range(count)]
    return [(x, 3 * x + chance.gauss(0, 0.1)) for x in inputs]


slope = speed = 0.0
for x, y in points(2000):
    speed = momentum * speed - rate * (slope * x - y) * x
    slope += speed
loss = sum((slope * x - y) ** 2 for x, y in points(1000)) / 1000
print(f"{loss:.5f} lr={rate} momentum={momentum} seed={seed}")
