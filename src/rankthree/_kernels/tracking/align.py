"""Hold each feature to its first appearance, under an affine warp and a change of brightness (Shi and Tomasi, 1994).

The steps are inverse compositional (Baker and Matthews, 2004), so all that depends on the template is found once.
Gain and bias are projected out of its slopes, and never solved for.
"""

import math
from typing import NamedTuple

from ..dense.cholesky import back_substitute, cholesky
from ..dense.vectors import add_multiple, dot, mean, rescale
from ..runtime.jit import Array, inline, kernel, step
from ..runtime.parallel import block_kernel, share
from ..runtime.span import Span, local_zeros, span

SIDE = 16  # of a patch. Its centre lies between four pixels
AREA, HALF = SIDE * SIDE, (SIDE - 1) / 2
UNKNOWNS, COLUMNS = 6, 7  # the 2×3 warp by rows, and a right-hand side
TEMPLATE = UNKNOWNS  # a feature's rows are its slopes by each unknown, and then this

MAX_STEPS, SETTLED, UNSETTLED = 10, 0.02, 0.1  # the last two are steps, in pixels

# Priors on a warp's shape, as shares of an average patch's information. A lone corner looks the same at any scale.
LIKE_BEFORE, UNSTRAINED = 0.1, 0.02


class Features(NamedTuple):
    patches: Array  # (N, 7, AREA) float32. The template has a mean of 0 and a norm of 1
    information: Array  # (N, 6, 6)
    warps: Array  # (N, 2, 3), from the template's centre to the picture


@kernel
def take_templates(picture: Array, features: Features, contrast: Array) -> None:
    """Each warp is a shift to half pixels. `contrast` gets the RMS slope along the weakest direction."""
    for k in range(len(contrast)):
        patch, information, warp = span(features.patches)[k], span(features.information)[k], span(features.warps)[k]
        _cut_out(span(picture), int(warp[0, 2] - HALF), int(warp[1, 2] - HALF), patch)
        size = _normalize(patch[TEMPLATE])
        for i in range(UNKNOWNS):
            _center(patch[i])
            add_multiple(patch[i], -dot(patch[i], patch[TEMPLATE]), patch[TEMPLATE])
            rescale(patch[i], 1 / size, patch[i])
            for j in range(i + 1):
                information[i, j] = information[j, i] = dot(patch[i], patch[j])
        across, down, both = information[2, 2], information[5, 5], information[2, 5]
        weakest = (across + down) / 2 - math.hypot((across - down) / 2, both)
        contrast[k] = size * math.sqrt(max(weakest, 0.0) / AREA)


@step
def _cut_out(picture: Span, left: int, top: int, out: Span) -> None:
    for k in range(AREA):
        y, x = top + k // SIDE, left + k % SIDE
        out[TEMPLATE, k] = picture[y, x]
        for row, (right, below) in enumerate(((1, 0), (0, 1))):
            slope = 0.5 * picture[y + below, x + right] - 0.5 * picture[y - below, x - right]
            out[3 * row, k], out[3 * row + 1, k] = slope * (k % SIDE - HALF), slope * (k // SIDE - HALF)
            out[3 * row + 2, k] = slope


@inline
def _center(values: Span) -> None:
    middle = mean(values)
    for k in range(len(values)):
        values[k] -= middle


@step
def _normalize(values: Span) -> float:
    """To a mean of 0 and a norm of 1. Gives the norm that it had."""
    _center(values)
    size = math.sqrt(dot(values, values))
    rescale(values, 1 / size, values)
    return size


@block_kernel
def align(
    block: int, blocks: int, picture: Array, features: Features, chosen: Array, scratch: Array, correlation: Array
) -> None:
    """Improve the `chosen` warps in place. One that leaves the picture, or never settles, gets a `correlation` of 0."""
    first, last = share(len(chosen), block, blocks)
    for k in range(first, last):
        row = chosen[k]
        patch, information, warp = (
            span(features.patches)[row],
            span(features.information)[row],
            span(features.warps)[row],
        )
        correlation[k] = _align(span(picture), patch, information, warp, span(scratch)[block])


@step
def _align(picture: Span, patch: Span, information: Span, warp: Span, seen: Span) -> float:
    change, total = local_zeros(UNKNOWNS), local_zeros(UNKNOWNS)
    for _ in range(MAX_STEPS):
        if not _is_inside(picture, warp):
            return 0.0
        _sample(picture, warp, seen)
        _normalize(seen)
        _solve_step(patch, information, seen, warp, total, change)
        _undo(warp, change)
        add_multiple(total, 1.0, change)
        if math.hypot(change[2], change[5]) < SETTLED:
            break
    return dot(seen, patch[TEMPLATE]) if math.hypot(change[2], change[5]) < UNSETTLED else 0.0


@inline
def _is_inside(picture: Span, warp: Span) -> bool:
    across, down = HALF * (abs(warp[0, 0]) + abs(warp[0, 1])), HALF * (abs(warp[1, 0]) + abs(warp[1, 1]))
    return across <= warp[0, 2] < picture.shape[1] - 1.01 - across and down <= warp[1, 2] < len(picture) - 1.01 - down


@inline
def _sample(picture: Span, warp: Span, out: Span) -> None:
    """Bilinearly."""
    (xx, xy, x0), (yx, yy, y0) = (warp[0, 0], warp[0, 1], warp[0, 2]), (warp[1, 0], warp[1, 1], warp[1, 2])
    for row in range(SIDE):
        for column in range(SIDE):
            x, y = x0 + xy * (row - HALF) + xx * (column - HALF), y0 + yy * (row - HALF) + yx * (column - HALF)
            left, top = int(x), int(y)
            upper = _between(picture[top, left], picture[top, left + 1], x - left)
            lower = _between(picture[top + 1, left], picture[top + 1, left + 1], x - left)
            out[row * SIDE + column] = _between(upper, lower, y - top)


@inline
def _between(first: float, second: float, share: float) -> float:
    return first + share * (float(second) - first)


@inline
def _solve_step(patch: Span, information: Span, seen: Span, warp: Span, total: Span, out: Span) -> None:
    """The template's change that would match what is `seen`, after a `total` change in this frame."""
    system, unit = local_zeros(UNKNOWNS, COLUMNS), (information[2, 2] + information[5, 5]) * AREA / 24
    for i in range(UNKNOWNS):
        for j in range(i, UNKNOWNS):
            system[i, j] = information[i, j]
        system[i, UNKNOWNS] = dot(patch[i], seen)
    for row in range(2):
        for column in range(2):
            i, strain = (
                3 * row + column,
                (warp[0, row] * warp[0, column] + warp[1, row] * warp[1, column] - (row == column)) / 2,
            )
            system[i, i] += unit * (LIKE_BEFORE + UNSTRAINED)
            system[i, UNKNOWNS] += unit * (UNSTRAINED * strain - LIKE_BEFORE * total[i])
    cholesky(system, UNKNOWNS)
    back_substitute(system, UNKNOWNS, out)


@inline
def _undo(warp: Span, change: Span) -> None:
    """Compose the warp with the inverse of the identity plus `change`."""
    a, b, c, d = 1 + change[0], change[1], change[3], 1 + change[4]
    for row in range(2):
        first, second = warp[row, 0] / (a * d - b * c), warp[row, 1] / (a * d - b * c)
        warp[row, 0], warp[row, 1] = first * d - second * c, second * a - first * b
        warp[row, 2] -= warp[row, 0] * change[2] + warp[row, 1] * change[5]
