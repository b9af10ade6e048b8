"""From the null vectors of the direct linear transformation's equations to matrices, and how far to trust them."""

import math

import numpy as np

from ..dense.jacobi import orthogonalize_rows
from ..runtime.jit import Array, step
from ..runtime.parallel import block_kernel, share
from ..runtime.span import Span, flattened, section, span

FITTED, FLAT_SOURCE, FLAT_TARGET, SINGULAR = range(4)  # the outcomes

# Points thinner than this share of their extent count as flat, unless the fit is sharper still.
THIN = 0.01

Pair = tuple[Array, Array]  # for the source and the target
Results = tuple[Array, Array, Array]  # the matrices, their RMS, the outcomes


@block_kernel
def finish_projections(
    block: int, blocks: int, points: Pair, frames: Pair, values: Array, epsilon: float, out: Results
) -> None:
    """The matrices come in as the null vectors, with these singular `values`, and `frames` are `dlt_equations`'."""
    scratch = np.empty((3, points[0].shape[1])), np.empty(3)
    start, stop = share(len(values), block, blocks)
    for b in range(start, stop):
        _finish(points, frames, values, epsilon, scratch, out, b)


@step
def _finish(points: Pair, frames: Pair, values: Array, epsilon: float, scratch: Pair, out: Results, b: int) -> None:
    source, target, matrix = span(points[0])[b], span(points[1])[b], span(out[0])[b]
    source_frame, target_frame = span(frames[0])[b], span(frames[1])[b]
    rounding = _rounding(source_frame, epsilon) + _rounding(target_frame, epsilon)
    second, least_second = values[b, 1], rounding * values[b, 2]
    is_regular = second > least_second and abs(_determinant(matrix)) * second > least_second / 16
    denormalize(matrix, source_frame, target_frame)
    out[1][b] = rms = _rms(matrix, source, target)

    least = least_thickness(rms / target_frame[2], rounding)
    if not _thickness(source, source_frame, span(scratch[0]), span(scratch[1])) > least:
        out[2][b] = FLAT_SOURCE
    elif not _thickness(target, target_frame, span(scratch[0]), span(scratch[1])) > least:
        out[2][b] = FLAT_TARGET
    else:
        out[2][b] = FITTED if is_regular else SINGULAR


@step
def least_thickness(error: float, rounding: float) -> float:
    """Under which points count as flat. The fit's `error`, like the thickness, is a share of their spread."""
    return max(3 * error if 3 * error < THIN else THIN, rounding)


@step
def _rounding(frame: Span, epsilon: float) -> float:
    """What storing the points, and our arithmetic, can do to their shape, as a share of its spread."""
    magnitude = 0.0
    for k in range(len(frame) - 1):
        magnitude = max(magnitude, abs(frame[k]))
    return (epsilon / 2 + 16 * 2.0**-52) * (1 + magnitude / frame[len(frame) - 1])


@step
def _determinant(m: Span) -> float:
    """Of the first three columns."""
    total = 0.0
    for j in range(3):
        total += m[0, j] * (m[1, (j + 1) % 3] * m[2, (j + 2) % 3] - m[1, (j + 2) % 3] * m[2, (j + 1) % 3])
    return total


@step
def denormalize(matrix: Span, source_frame: Span, target_frame: Span) -> None:
    """A frame is a middle and a unit. The last entry becomes 1 or, if it is zero to rounding, the largest does."""
    size = len(source_frame) - 1
    for i in range(3):
        for k in range(size):
            matrix[i, k] /= source_frame[size]
            matrix[i, size] -= matrix[i, k] * source_frame[k]
    for i in range(2):
        for k in range(size + 1):
            matrix[i, k] = target_frame[2] * matrix[i, k] + target_frame[i] * matrix[2, k]
    _rescale(matrix, source_frame)


@step
def _rescale(matrix: Span, source_frame: Span) -> None:
    size, entries = len(source_frame) - 1, flattened(matrix)
    reach = largest = 0.0
    for k in range(size):
        reach += abs(matrix[2, k]) * (abs(source_frame[k]) + source_frame[size])
    for entry in entries:
        largest = max(largest, abs(entry))
    divisor = matrix[2, size] if abs(matrix[2, size]) > 1e-12 * reach else largest
    for k in range(len(entries)):
        entries[k] /= divisor


@step
def _rms(matrix: Span, source: Span, target: Span) -> float:
    size, squares = source.shape[1], 0.0
    for p in range(len(source)):
        x, y, w = matrix[0, size], matrix[1, size], matrix[2, size]
        for k in range(size):
            x, y, w = x + matrix[0, k] * source[p, k], y + matrix[1, k] * source[p, k], w + matrix[2, k] * source[p, k]
        squares += (x / w - target[p, 0]) ** 2 + (y / w - target[p, 1]) ** 2
    return math.sqrt(squares / (2 * len(source)))


@step
def _thickness(points: Span, frame: Span, rows: Span, squares: Span) -> float:
    """The least singular value of the centered points over the largest."""
    count, size = points.shape
    for k in range(size):
        for p in range(count):
            rows[k, p] = (points[p, k] - frame[k]) / frame[size]
    orthogonalize_rows(section(rows, 0, size), count, squares)
    least = most = squares[0]
    for k in range(1, size):
        least, most = min(least, squares[k]), max(most, squares[k])
    return math.sqrt(least / most)
