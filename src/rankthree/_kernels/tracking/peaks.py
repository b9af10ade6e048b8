"""Corners, the peaks of a response, and a choice of them that keeps its distance."""

import math

from ..runtime.jit import Array, compact, inline, kernel
from ..runtime.pixels import ROW, as_patch_rows, load_row
from ..runtime.simd import any_lane, lane_bits
from ..runtime.span import Span, span, zero_item

WINDOW = 5  # the side over which a corner's slopes are summed
EDGE_SHARE = 0.06  # of the mean over all directions, which a mere edge may have along it
CORNER_MARGIN = WINDOW // 2 + 1
X, Y, LAYER, VALUE, ROUNDNESS, PEAK_ITEMS = range(6)


@kernel
def corner_strength(picture: Array, sums: Array, out: Array) -> None:
    """The mean square slope along the weakest direction (Shi and Tomasi), less an edge's, in float32.

    `out[y, x]` is for the pixel `CORNER_MARGIN` further on in both. Its rows are whole vectors, and so are the three
    of `sums`, which are one vector longer and start as zeros.
    """
    pixels, totals, strength = span(picture), as_patch_rows(sums), as_patch_rows(out)
    for y in range(1, len(pixels) - 1):
        _add_slopes(pixels, y, 1.0, totals)
        if y >= WINDOW:
            for j in range(strength.shape[1]):
                xx = xy = yy = zero_item(totals)
                for x in range(ROW * j, ROW * j + WINDOW):
                    xx += load_row(span(sums), 0, x)
                    xy += load_row(span(sums), 1, x)
                    yy += load_row(span(sums), 2, x)
                weakest = xx + yy - math.sqrt((xx - yy) * (xx - yy) + 4 * xy * xy)
                strength[y - WINDOW, j] = max(weakest - EDGE_SHARE * (xx + yy), 0.0) * (1 / (8 * WINDOW**2))
            _add_slopes(pixels, y - WINDOW + 1, -1.0, totals)


@inline
def _add_slopes(pixels: Span, y: int, sign: float, totals: Span) -> None:
    """The products are whole numbers, so the running sums are exact."""
    for j in range(totals.shape[1]):
        across = load_row(pixels, y, ROW * j + 2) - load_row(pixels, y, ROW * j)
        down = load_row(pixels, y + 1, ROW * j + 1) - load_row(pixels, y - 1, ROW * j + 1)
        totals[0, j] += sign * across * across
        totals[1, j] += sign * across * down
        totals[2, j] += sign * down * down


@kernel
def find_peaks(layers: Array, least: float, out: Array) -> int:
    """Fill rows of `out` with the peaks of the magnitude of float32 `layers`, and give their number.

    If there are several layers, a peak exceeds those on either side too, and so none lies in the outermost.
    The rows are longer than a vector.
    """
    stack, count = span(layers), 0
    reach = int(len(stack) > 1)
    for layer in range(reach, len(stack) - reach):
        for y in range(1, stack.shape[1] - 1):
            for left in range(1, stack.shape[2] - 1, ROW):
                start = min(left, stack.shape[2] - 1 - ROW)  # the last vector overlaps the one before
                bits = _peaks_in_row(stack, layer, reach, y, start, least) >> (left - start)
                x = left
                while bits and count < len(out):
                    if bits & 1:
                        _refine(stack, layer, reach, y, x, span(out)[count])
                        count += 1
                    bits >>= 1
                    x += 1
    return count


@inline
def _peaks_in_row(stack: Span, layer: int, reach: int, y: int, left: int, least: float) -> int:
    values = abs(load_row(stack[layer], y, left))
    is_peak = values > least
    for other in (layer, layer - reach, layer + reach):
        if not any_lane(is_peak):
            return 0
        largest = values
        for row in range(y - 1, y + 2):
            for column in range(left - 1, left + 2):
                largest = max(largest, abs(load_row(stack[other], row, column)))
        is_peak = is_peak & (values >= largest)
    return lane_bits(is_peak)


@compact
def _refine(stack: Span, layer: int, reach: int, y: int, x: int, out: Span) -> None:
    """The top of a parabola along each axis. `ROUNDNESS` is the curvature's determinant over its squared trace."""
    plane, value = stack[layer], stack[layer, y, x]
    xx, yy = plane[y, x + 1] + plane[y, x - 1] - 2 * value, plane[y + 1, x] + plane[y - 1, x] - 2 * value
    xy = (plane[y + 1, x + 1] + plane[y - 1, x - 1] - plane[y + 1, x - 1] - plane[y - 1, x + 1]) / 4
    out[X] = x + vertex(plane[y, x - 1], value, plane[y, x + 1])
    out[Y] = y + vertex(plane[y - 1, x], value, plane[y + 1, x])
    out[LAYER] = layer + vertex(stack[layer - reach, y, x], value, stack[layer + reach, y, x])
    out[VALUE] = value
    out[ROUNDNESS] = (xx * yy - xy * xy) / (xx + yy) ** 2


@inline
def vertex(before: float, value: float, after: float) -> float:
    curvature = before + after - 2 * value
    return (before - after) / (2 * curvature) if curvature else 0.0


@kernel
def keep_apart(cells: Array, fixed: int, is_taken: Array, is_kept: Array) -> None:
    """Each point in turn takes the 3×3 cells round its own, if that is free or the point is among the first `fixed`."""
    grid = span(is_taken)
    for k, cell in enumerate(span(cells)):
        span(is_kept)[k] = not grid[cell[1] + 1, cell[0] + 1]
        if k < fixed or span(is_kept)[k]:
            for y in range(cell[1], cell[1] + 3):
                for x in range(cell[0], cell[0] + 3):
                    grid[y, x] = True
