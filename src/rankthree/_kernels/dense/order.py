"""Order statistics."""

import math

import numpy as np

from ..runtime.heap import copied, zeros
from ..runtime.jit import compact, inline, step
from ..runtime.simd import broadcast, lane_count, lane_max, lane_sum, where
from ..runtime.span import Span, as_numbers, zero_item
from .vectors import count_true

GUESSES = 8
RUN = 256  # items of a mask that are passed over at once if none is true


@inline
def median(values: Span) -> float:
    """The upper median. It reorders `values`."""
    return select(values, len(values) // 2)


@step
def select(values: Span, rank: int) -> float:
    """`sorted(values)[rank]`, by Hoare's selection with Lomuto's branch-free partition. It reorders `values`."""
    low, high = 0, len(values)
    while high - low > 1:
        pivot, below, equal = values[(low + high) // 2], low, 0
        for p in range(low, high):
            value, values[p] = values[p], values[below]
            values[below] = value
            below, equal = below + (value < pivot), equal + (value == pivot)
        if rank < below:
            high = below
        elif rank < below + equal or not equal:
            return pivot
        else:
            low = below
            for p in range(below, high):  # moves the pivot's equals out of the way
                value, values[p] = values[p], values[low]
                values[low] = value
                low += value == pivot
    return values[low] if len(values) else math.nan


@compact
def sorted_by_key(items: Span, keys: Span, limit: int) -> Span:
    """In a routine, a stable counting sort. `keys[item]` lies in `range(limit)`."""
    starts, out = zeros(limit + 1, np.int64), copied(items)
    for item in items:
        starts[keys[item] + 1] += 1
    for key in range(limit):
        starts[key + 1] += starts[key]
    for item in items:
        out[starts[keys[item]]] = item
        starts[keys[item]] += 1
    return out


@compact
def numbers_up_to(count: int) -> Span:
    """In a routine, `arange`."""
    numbers = zeros(count, np.int64)
    for k in range(count):
        numbers[k] = k
    return numbers


@compact
def nonzero(mask: Span) -> Span:
    """In a routine, the places that are true."""
    places, count = zeros(count_true(mask) + 1, np.int64), 0
    for start in range(0, len(mask), RUN):
        run = mask[start : start + RUN]
        if count_true(run):
            for k, is_true in enumerate(run):
                places[count] = start + k
                count += is_true
    return places[:count]


@step
def order_statistic(magnitudes: Span, place: int, padding: int, guess: float) -> tuple[float, float]:
    """The item in this `place`, from 1, and its mean with the next, of vectors that have `padding` zeros more.

    A good `guess` needs one pass; NaN is none. A poor one is corrected as if the items were spread evenly.
    """
    guess = lane_sum(magnitudes[0]) / lane_count(magnitudes[0]) if math.isnan(guess) else guess
    for _ in range(GUESSES):
        count, below, above = _split_at(magnitudes, guess)
        miss = place + padding - count
        if miss == 0:
            break
        guess = (
            above if miss == 1 else below * (1 - 2.0**-52) if miss == -1 else guess * place / (count - padding + 0.5)
        )
    else:
        count, below, above = _split_at(magnitudes, select(as_numbers(magnitudes), place + padding - 1))
    return below, (below + above) / 2 if count == place + padding and above < math.inf else below


@step
def _split_at(vectors: Span, value: float) -> tuple[int, float, float]:
    """How many numbers are at most `value`, the largest of those, and the least of the others."""
    count = zero_item(vectors)
    below, above = broadcast(-math.inf, count), broadcast(math.inf, count)
    for i in range(len(vectors)):
        low = vectors[i] <= value
        count += where(low, 1.0, 0.0)
        below, above = max(below, where(low, vectors[i], -math.inf)), min(above, where(low, math.inf, vectors[i]))
    return int(lane_sum(count)), lane_max(below), -lane_max(-above)
