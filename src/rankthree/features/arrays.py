"""Small operations on arrays that several stages need."""

from collections.abc import Sequence

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import round_up
from .._kernels.runtime.pixels import ROW

FAR = 1e6  # pixels


def in_vectors(columns: Sequence[Array]) -> Array:
    """As float32 rows, padded to whole vectors with points far from any picture."""
    rows = np.full((len(columns), round_up(len(columns[0]), ROW)), FAR, np.float32)
    for row, column in zip(rows, columns, strict=True):
        row[: len(column)] = column
    return rows


def counts_before(values: Array) -> Array:
    """For each, how many equal ones come before it."""
    order, counts = np.argsort(values, kind="stable"), np.empty(len(values), int)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts


def best_of_each(keys: Array, costs: Array) -> Array:
    """For each distinct key, the row with the least cost."""
    order = np.argsort(costs, kind="stable")
    return order[np.unique(keys[order], return_index=True)[1]]


def ranges(starts: Array, counts: Array) -> Array:
    """Those ranges of numbers, end to end."""
    return np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
