"""Level-one operations on long vectors. BLAS would set its threads spinning against ours."""

import math

from ..runtime.jit import compact, step
from ..runtime.simd import lane_count, lane_max, lane_sum
from ..runtime.span import Span, as_vectors, flattened, zero_item


@step
def dot(a: Span, b: Span) -> float:
    wide_a, wide_b = as_vectors(a), as_vectors(b)
    even = odd = zero_item(wide_a)
    pairs = len(wide_a) // 2
    for j in range(pairs):
        even += wide_a[2 * j] * wide_b[2 * j]
        odd += wide_a[2 * j + 1] * wide_b[2 * j + 1]
    result = lane_sum(even + odd)
    for j in range(2 * pairs * lane_count(even), len(a)):
        result += a[j] * b[j]
    return result


@step
def mean(a: Span) -> float:
    wide = as_vectors(a)
    lanes = zero_item(wide)
    for j in range(len(wide)):
        lanes += wide[j]
    result = lane_sum(lanes)
    for j in range(len(wide) * lane_count(lanes), len(a)):
        result += a[j]
    return result / len(a)


@step
def norm(a: Span) -> float:
    return math.sqrt(dot(a, a))


@step
def add_multiple(target: Span, factor: float, source: Span) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


@step
def rescale(target: Span, factor: float, source: Span) -> None:
    """`target = factor * source`; the two may be the same."""
    for j in range(len(target)):
        target[j] = factor * source[j]


@step
def rotate(a: Span, b: Span, cosine: float, sine: float) -> None:
    """A plane rotation of two rows."""
    wide_a, wide_b = as_vectors(a), as_vectors(b)
    for j in range(len(wide_a)):
        wide_a[j], wide_b[j] = cosine * wide_a[j] + sine * wide_b[j], cosine * wide_b[j] - sine * wide_a[j]
    for j in range(len(wide_a) * lane_count(zero_item(wide_a)), len(a)):
        a[j], b[j] = cosine * a[j] + sine * b[j], cosine * b[j] - sine * a[j]


@step
def fill(target: Span, value: float) -> None:
    for j in range(len(target)):
        target[j] = value


@step
def peak(vectors: Span) -> float:
    """The largest magnitude in a span of vectors, or NaN if anything is not finite."""
    largest = probe = zero_item(vectors)
    for i in range(len(vectors)):
        largest, probe = max(largest, abs(vectors[i])), probe + 0 * vectors[i]
    return lane_max(largest) + lane_sum(probe)


@compact
def total(values: Span) -> float:
    result = 0.0
    for value in values:
        result += value
    return result


@compact
def count_true(mask: Span) -> int:
    count = 0
    for is_true in mask:
        count += is_true
    return count


@compact
def sum_copies(copies: Span) -> None:
    """Add the later ones, which blocks have filled side by side, to the first."""
    for copy in copies[1:]:
        add_multiple(flattened(copies[0]), 1.0, flattened(copy))
