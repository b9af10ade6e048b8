"""The equations of the direct linear transformation, on normalised points (Hartley, 1997)."""

import math

from ..runtime.jit import Array, step
from ..runtime.parallel import block_kernel, share
from ..runtime.span import Span, span


@block_kernel
def dlt_equations(
    block: int, blocks: int, source: Array, target: Array, frames: tuple[Array, Array], rows: Array
) -> None:
    """Two `rows` for each match of `source` (B, N, D) and `target` (B, N, 2), in the entries of a 3×(D+1) matrix.

    `frames` get each side's centroid, followed by its RMS spread along an axis.
    """
    start, stop = share(len(source), block, blocks)
    for b in range(start, stop):
        _measure(span(source)[b], span(frames[0])[b])
        _measure(span(target)[b], span(frames[1])[b])
        _fill(span(source)[b], span(frames[0])[b], span(target)[b], span(frames[1])[b], span(rows)[b])


@step
def _measure(points: Span, frame: Span) -> None:
    (count, size), squares = points.shape, 0.0
    for k in range(size):
        total = 0.0
        for p in range(count):
            total += points[p, k]
        frame[k] = center = total / count
        for p in range(count):
            squares += (points[p, k] - center) ** 2
    frame[size] = math.sqrt(squares / (count * size)) if squares else 1.0


@step
def _fill(source: Span, source_frame: Span, target: Span, target_frame: Span, rows: Span) -> None:
    size = source.shape[1]
    source_scale, target_scale, width = 1 / source_frame[size], 1 / target_frame[2], size + 1
    for p in range(len(source)):
        u, v = (target[p, 0] - target_frame[0]) * target_scale, (target[p, 1] - target_frame[1]) * target_scale
        for_u, for_v = rows[2 * p], rows[2 * p + 1]
        for k in range(width):
            item = (source[p, k] - source_frame[k]) * source_scale if k < size else 1.0
            for_u[k], for_u[width + k], for_u[2 * width + k] = item, 0.0, -u * item
            for_v[k], for_v[width + k], for_v[2 * width + k] = 0.0, item, -v * item
