"""Hold each feature to its template, under an affine warp and a change of brightness (Shi and Tomasi, 1994).

The steps are inverse compositional (Baker and Matthews, 2004), so all that depends on the template is found once.
Gain and bias are projected out of its slopes, and never solved for.
"""

import math
from typing import NamedTuple

import numpy as np

from ..dense.cholesky import back_substitute, cholesky
from ..runtime.jit import Array, compact, inline, kernel, step
from ..runtime.pixels import as_patch_rows, columns
from ..runtime.simd import lane_sum
from ..runtime.span import Span, flattened, local_zeros, local_zeros_like, span, zero_item
from .patches import ACROSS, AREA, DOWN, HALF, PADDED, SIDE, VALUES, Pyramid, cut_patch, level_of, sample

UNKNOWNS = 6  # the 2×3 warp by rows
BIAS, GAIN, SQUARE, PRODUCTS = range(UNKNOWNS, UNKNOWNS + 4)  # what `_products` gives after those with the slopes
LEAKS, STIFFNESS, SOLVER_ROWS = UNKNOWNS, UNKNOWNS + 2, UNKNOWNS + 3
WITH_IDENTITY = 2 * UNKNOWNS

MAX_STEPS, SETTLED, UNSETTLED = 6, 0.06, 0.12  # the last two are steps, in the patch's pixels
HOPELESS, PATIENCE = 0.5, 1  # a correlation, and the steps after which it ends the search

# Priors on a warp's shape, as shares of an average patch's information. A lone corner looks the same at any scale.
LIKE_BEFORE, UNSTRAINED = 0.03, 0.005


class Templates(NamedTuple):
    patches: Array  # (N, 3, AREA) float32. The values have a mean of 0 and a norm of 1
    # (N, 9, 6): the inverse of the information; how bias and gain leak into the slopes; and that of an average patch
    solvers: Array
    firmness: Array  # (N,) the norm of the values' change under a shift of one pixel, along the weakest direction

    @classmethod
    def empty(cls, count: int) -> "Templates":
        return cls(np.empty((count, 3, AREA), np.float32), np.empty((count, SOLVER_ROWS, UNKNOWNS)), np.empty(count))


@kernel
def take_templates(pyramid: Pyramid, warps: Array, rows: Array, templates: Templates, contrast: Array) -> None:
    """Fill those `rows` of the templates. `contrast` gets the RMS slope along the weakest direction."""
    patches = as_patch_rows(templates.patches)
    scratch = local_zeros_like(patches, PADDED)
    for k, row in enumerate(span(rows)):
        cut_patch(pyramid, span(warps)[k], scratch, patches[row])
        size = _normalize(patches[row])
        firmness = _prepare_solver(patches[row], scratch, span(templates.solvers)[row])
        span(templates.firmness)[row] = firmness
        span(contrast)[k] = size * firmness / SIDE


@inline
def _normalize(patch: Span) -> float:
    """The values to a mean of 0 and a norm of 1, and the slopes to match. Gives the norm that they had."""
    products = local_zeros(PRODUCTS)
    _products(patch, patch[VALUES], products)
    size = math.sqrt(products[SQUARE] - products[BIAS] ** 2)
    for row in range(SIDE):
        patch[VALUES, row] -= products[BIAS] / SIDE
    rows = flattened(patch)
    for row in range(len(rows)):
        rows[row] *= 1 / size
    return size


@step
def _products(patch: Span, seen: Span, out: Span) -> None:
    """Of `seen` with the template's slope by each unknown, a constant of norm 1, the template, and itself."""
    across = across_by_row = down = down_by_row = total = along = square = zero_item(seen)
    for row in range(SIDE):
        value = seen[row]
        across += value * patch[ACROSS, row]
        down += value * patch[DOWN, row]
        across_by_row += value * patch[ACROSS, row] * (row - HALF)
        down_by_row += value * patch[DOWN, row] * (row - HALF)
        total += value
        along += value * patch[VALUES, row]
        square += value * value
    x = columns() - HALF
    out[0], out[1], out[2] = lane_sum(across * x), lane_sum(across_by_row), lane_sum(across)
    out[3], out[4], out[5] = lane_sum(down * x), lane_sum(down_by_row), lane_sum(down)
    out[BIAS], out[GAIN], out[SQUARE] = lane_sum(total) / SIDE, lane_sum(along), lane_sum(square)


@compact
def _prepare_solver(patch: Span, scratch: Span, solver: Span) -> float:
    """Gives the firmness."""
    gram, system = local_zeros(UNKNOWNS, PRODUCTS), local_zeros(UNKNOWNS, WITH_IDENTITY)
    for i in range(UNKNOWNS):
        by_x, by_y, by_one = int(i % 3 == 0), int(i % 3 == 1), int(i % 3 == 2)
        for row in range(SIDE):
            scratch[row] = patch[ACROSS + i // 3, row] * ((columns() - HALF) * by_x + ((row - HALF) * by_y + by_one))
        _products(patch, scratch, gram[i])
        solver[LEAKS, i], solver[LEAKS + 1, i] = gram[i, BIAS], gram[i, GAIN]
        for j in range(i + 1):
            system[j, i] = gram[i, j] - gram[i, BIAS] * gram[j, BIAS] - gram[i, GAIN] * gram[j, GAIN]
    across, down, both = system[2, 2], system[5, 5], system[2, 5]
    for i in range(UNKNOWNS):
        solver[STIFFNESS, i] = (across + down) * AREA / 24 if i % 3 < 2 else 0.0
        system[i, i] += solver[STIFFNESS, i] * (LIKE_BEFORE + UNSTRAINED)
        system[i, UNKNOWNS + i] = 1.0
    cholesky(system, UNKNOWNS)
    for i in range(UNKNOWNS):
        back_substitute(system, UNKNOWNS + i, solver[i])
    return math.sqrt(max((across + down) / 2 - math.hypot((across - down) / 2, both), 0.0))


@kernel
def align(pyramid: Pyramid, warps: Array, rows: Array, templates: Templates, scales: Array, correlation: Array) -> None:
    """Improve the warps in place, each for that row of the templates, whose pixels are about `scales` wide.

    One that leaves the picture, or never settles, gets a `correlation` of 0.
    """
    patches, solvers = as_patch_rows(templates.patches), span(templates.solvers)
    seen = local_zeros_like(patches, SIDE)
    for k, row in enumerate(span(rows)):
        span(correlation)[k] = _align(pyramid, patches[row], solvers[row], span(scales)[k], span(warps)[k], seen)


@inline
def _align(pyramid: Pyramid, patch: Span, solver: Span, scale: float, warp: Span, seen: Span) -> float:
    products, change, total = local_zeros(PRODUCTS), local_zeros(UNKNOWNS), local_zeros(UNKNOWNS)
    correlation = moved = 0.0
    for steps in range(MAX_STEPS):
        if not _is_inside(level_of(pyramid, 0), warp):
            return 0.0
        sample(pyramid, warp, seen)
        _products(patch, seen, products)
        size = math.sqrt(products[SQUARE] - products[BIAS] ** 2)
        correlation = products[GAIN] / size
        if steps >= PATIENCE and not correlation > HOPELESS:
            return 0.0
        _solve_step(solver, products, size, warp, scale, total, change)
        _undo(warp, change)
        moved = change[2] ** 2 + change[5] ** 2
        if moved < SETTLED**2:
            break
    return correlation if moved < UNSETTLED**2 else 0.0


@inline
def _is_inside(picture: Span, warp: Span) -> bool:
    across, down = HALF * (abs(warp[0, 0]) + abs(warp[0, 1])), HALF * (abs(warp[1, 0]) + abs(warp[1, 1]))
    return across <= warp[0, 2] <= picture.shape[1] - 1 - across and down <= warp[1, 2] <= len(picture) - 1 - down


@inline
def _solve_step(solver: Span, products: Span, size: float, warp: Span, scale: float, total: Span, out: Span) -> None:
    """The template's change that would match what is seen. It is added to this frame's `total`."""
    pull = local_zeros(UNKNOWNS)
    for i in range(UNKNOWNS):
        leaked = solver[LEAKS, i] * products[BIAS] + solver[LEAKS + 1, i] * products[GAIN]
        pull[i] = (products[i] - leaked) * (1 / size) - solver[STIFFNESS, i] * LIKE_BEFORE * total[i]
    for row in range(2):
        for column in range(2):
            metric = (warp[0, row] * warp[0, column] + warp[1, row] * warp[1, column]) * (1 / scale**2)
            pull[3 * row + column] += solver[STIFFNESS, 0] * UNSTRAINED * (metric - (row == column)) / 2
    for i in range(UNKNOWNS):
        change = 0.0
        for j in range(UNKNOWNS):
            change += solver[i, j] * pull[j]
        out[i] = change
        total[i] += change


@inline
def _undo(warp: Span, change: Span) -> None:
    """Compose the warp with the inverse of the identity plus `change`."""
    a, b, c, d = 1 + change[0], change[1], change[3], 1 + change[4]
    for row in range(2):
        first, second = warp[row, 0] / (a * d - b * c), warp[row, 1] / (a * d - b * c)
        warp[row, 0], warp[row, 1] = first * d - second * c, second * a - first * b
        warp[row, 2] -= warp[row, 0] * change[2] + warp[row, 1] * change[5]
