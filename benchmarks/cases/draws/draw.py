"""What a draw holds, and the random shapes, types and layouts that all kinds share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MOST_ITEMS = 1_000_000
MOST_LOOPED = 50  # problems that a peer's Python loop solves; its time is scaled up to the batch


class Draw(NamedTuple):
    name: str
    run: Callable  # () -> our answers, a problem to a row
    truth: np.ndarray  # for the first problem
    peers: dict[str, tuple[Callable, float]]  # each call, and the share of the batch that it covers
    tolerance: float  # of the error, over the truth's norm. A peer that misses it does not count
    is_small_batch: bool = False

    def error(self, answers):
        """Of the first answer, over the tolerance."""
        first = np.ravel(answers)[: np.size(self.truth)]
        return np.linalg.norm(first - np.ravel(self.truth)) / (self.tolerance * np.linalg.norm(self.truth) or 1e-300)


def some_size(rng, least, most):
    return round(np.exp(rng.uniform(np.log(least), np.log(max(most, least)))))


def some_count(rng, items):
    return 1 if rng.random() < 0.5 else some_size(rng, 2, min(MOST_ITEMS // items, 20_000))


def laid_out(rng, *arrays):
    """The arrays in one random dtype and layout, the words for that, and the tolerance that it allows."""
    dtype, layout = rng.choice(["float64", "float64", "float32"]), rng.choice(["C", "C", "F", "strided"])
    arrays = [np.asarray(array, dtype, "F" if layout == "F" else "C") for array in arrays]
    if layout == "strided":
        arrays = [np.repeat(array, 2, axis=-1)[..., ::2] for array in arrays]
    return arrays, f"{dtype} {layout}", 1e-8 if dtype == "float64" else 1e-6


def looped(solve, *stacks):
    count = min(len(stacks[0]), MOST_LOOPED)
    return lambda: [solve(*(stack[k] for stack in stacks)) for k in range(count)], count / len(stacks[0])


def alone(*stacks):
    """A single problem is passed without a batch axis."""
    return [stack[0] if len(stack) == 1 else stack for stack in stacks]


def is_small_batch(a):
    return len(a) >= 100 and a[0].size <= 1000


def some_matrices(rng, most_columns, wide=False):
    n = some_size(rng, 2, most_columns)
    m = some_size(rng, 1, n - 1) if wide else some_size(rng, n + 1, min(200 * n, MOST_ITEMS // n))
    return rng.standard_normal((some_count(rng, m * n), m, n))
