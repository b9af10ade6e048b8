"""The labels of frames and tracks."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array

MOST_RUNS = 6
# Around a label these count for nothing: Unicode's spaces, and those of no width that copied text brings along.
BLANKS = "".join(letter for letter in map(chr, range(0x3001)) if letter.isspace()) + "\u200b\u2060\ufeff"


def as_labels(values: ArrayLike, name: str) -> Array:
    """Labels as numbers or text, the kinds that a file can hold without pickling."""
    labels = np.array(values)
    if hasattr(values, "isna") and np.any(values.isna()):
        raise ValueError(f"{name} has a missing label")
    if labels.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {labels.shape}")
    if labels.dtype.kind in "OT":
        items: list[Any] = labels.tolist()
        if any(item is None or item != item for item in items):
            raise ValueError(f"{name} has a missing label")
        labels = np.array(items)
        if labels.dtype.kind == "O" or labels.ndim != 1:
            labels = np.array([str(item) for item in items])
    if labels.dtype.kind in "fmM" and np.isnan(labels).any():
        raise ValueError(f"{name} has a missing label")
    return labels


def labels_or_numbers(values: ArrayLike | None, count: int, name: str) -> Array:
    if values is None:
        return np.arange(count)
    labels = as_labels(values, name)
    if len(labels) != count:
        raise ValueError(f"{name} has {len(labels)} labels, but {count} are needed")
    distinct, counts = np.unique(labels, return_counts=True)
    if len(distinct) < count:
        raise ValueError(f"{name} holds the label {distinct[counts.argmax()]} more than once")
    return labels


def number_labels(values: ArrayLike, name: str) -> tuple[Array, Array]:
    """The distinct labels, and each value's place among them."""
    given = as_labels(values, name)
    given = np.strings.strip(given, BLANKS) if given.dtype.kind == "U" else given
    labels, first_seen, places = np.unique(given, return_index=True, return_inverse=True)
    if labels.dtype.kind not in "US":
        return labels, places
    order = np.argsort(first_seen)
    return labels[order], np.argsort(order)[places]


def places_of(wanted: Array, labels: Array, kind: str) -> Array:
    index = {label: place for place, label in enumerate(labels.tolist())}
    try:
        return np.array([index[label] for label in wanted.tolist()], np.intp)
    except KeyError as error:
        raise ValueError(f"there is no {kind} {error.args[0]!r}") from None


def runs_of(chosen: Array) -> Array:
    """The start and the stop of each run of a mask, (N, 2)."""
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)


def describe_runs(chosen: Array, labels: Array) -> str:
    """The labels under a mask, as in "3, 7 to 12"."""
    runs = [f"{labels[a]}" if b == a + 1 else f"{labels[a]} to {labels[b - 1]}" for a, b in runs_of(chosen)]
    return ", ".join(runs[:MOST_RUNS]) + (f" and {len(runs) - MOST_RUNS} more runs" if len(runs) > MOST_RUNS else "")


def describe_numbers(numbers: tuple[int, ...]) -> str:
    """Whole numbers from 0 upwards, in the same words."""
    is_among = np.bincount(np.array(numbers, int)) > 0
    return describe_runs(is_among, np.arange(len(is_among)))
