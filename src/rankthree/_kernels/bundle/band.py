"""A banded stand-in for the reduced camera system, to precondition it.

It is the system of the same tracks cut into pieces no longer than the band, so long tracks and closed
loops cause no fill-in. Row r of a band holds the matrix's items from (r, r) rightwards.
"""

import math

import numpy as np

from ..dense.space import ZERO, Vec3, apply, inverse, lower_root, plus_outer, ridged, transpose, vec3
from ..dense.vectors import add_multiple, dot, rescale
from ..runtime.jit import Array, compact, inline, kernel, step
from ..runtime.parallel import block_kernel, share
from ..runtime.span import Span, as_vectors, section, span
from .schur import State
from .views import ByTrack, image_shift, view

SLACK = 4  # spare items at the end of each row, so that updates can go by whole vectors


@block_kernel
def build_band(block: int, blocks: int, tracks: ByTrack, state: State, tangents: Array, band: Array) -> None:
    """Add to this block's rows of `band`. `tangents`, (F, K, 3, 4), are each camera's K ways to change."""
    size = tangents.shape[1]
    reach, own = (band.shape[1] - SLACK) // size, share(len(tangents), block, blocks)
    couplings, slopes, frames = np.zeros((3, band.shape[1])), np.empty((2, size)), span(tracks.frame)
    for p in range(len(state[1])):
        start, stop = tracks.starts[p], tracks.starts[p + 1]
        length = frames[stop - 1] - frames[start] + 1
        pieces = (length + reach - 1) // reach
        while start < stop and frames[start] < own[1] and frames[stop - 1] >= own[0]:
            end = start
            while end < stop and frames[end] - frames[start] < (length + pieces - 1) // pieces:
                end += 1
            if frames[end - 1] >= own[0] and end > start + 1:
                piece, point = section(frames, start, end), vec3(span(state[1])[p])
                _add_piece(
                    piece, point, span(state[0]), tracks.perspective, span(tangents), own, (couplings, slopes, band)
                )
            start = end


@step
def _add_piece(
    frames: Span,
    point: Vec3,
    cameras: Span,
    perspective: bool,
    tangents: Span,
    own: tuple[int, int],
    out: tuple[Array, ...],
) -> None:
    """Add JᵀJ − E Eᵀ, where E couples the cameras to the point, in units of the point's own certainty."""
    couplings, slopes, band, size = span(out[0]), span(out[1]), span(out[2]), tangents.shape[1]
    information, width = ZERO, (frames[len(frames) - 1] - frames[0] + 1) * size
    for k in range(len(frames)):
        seen = view(cameras[frames[k]], point, perspective)
        information = plus_outer(plus_outer(information, seen.x_slope), seen.y_slope)
    whitening = transpose(inverse(lower_root(ridged(information))))
    for axis in range(3):
        for j in range(width + SLACK):
            couplings[axis, j] = 0.0
    for k in range(len(frames)):
        frame, seen = frames[k], view(cameras[frames[k]], point, perspective)
        with_x, with_y = apply(seen.x_slope, whitening), apply(seen.y_slope, whitening)
        for a in range(size):
            x, y = slopes[0, a], slopes[1, a] = image_shift(seen, tangents[frame, a], point, perspective)
            for axis in range(3):
                couplings[axis, (frame - frames[0]) * size + a] = x * with_x[axis] + y * with_y[axis]
        if own[0] <= frame < own[1]:
            _add_own_block(section(band, frame * size, (frame + 1) * size), slopes)
    for k in range(len(frames)):
        for a in range(size if own[0] <= frames[k] < own[1] else 0):
            _subtract_row(band[frames[k] * size + a], couplings, (frames[k] - frames[0]) * size + a, width)


@compact
def _add_own_block(rows: Span, slopes: Span) -> None:
    for a in range(len(rows)):
        for b in range(a, len(rows)):
            rows[a, b - a] += slopes[0, a] * slopes[0, b] + slopes[1, a] * slopes[1, b]


@inline
def _subtract_row(row: Span, couplings: Span, start: int, stop: int) -> None:
    a, b, c = couplings[0, start], couplings[1, start], couplings[2, start]
    end = stop + SLACK - 1
    x, y = as_vectors(section(couplings[0], start, end)), as_vectors(section(couplings[1], start, end))
    z, target = as_vectors(section(couplings[2], start, end)), as_vectors(row)
    for j in range(len(x)):
        target[j] = target[j] - a * x[j] - b * y[j] - c * z[j]


@kernel
def factor_band(band: Array) -> bool:
    """Cholesky in place; False if the matrix is not positive definite."""
    rows = span(band)
    for r in range(len(rows)):
        if not rows[r, 0] > 0:
            return False
        width = min(rows.shape[1] - SLACK, len(rows) - r)
        while rows[r, width - 1] == 0:
            width -= 1
        rescale(section(rows[r], 0, width), 1 / math.sqrt(rows[r, 0]), rows[r])
        for k in range(1, width):
            factor, source, target = (
                rows[r, k],
                as_vectors(section(rows[r], k, width + SLACK - 1)),
                as_vectors(rows[r + k]),
            )
            for j in range(len(source)):
                target[j] -= factor * source[j]
    return True


@kernel
def solve_band(band: Array, vector: Array) -> None:
    rows, x, width = span(band), span(vector), band.shape[1] - SLACK
    for r in range(len(x)):
        x[r] /= rows[r, 0]
        add_multiple(section(x, r + 1, min(r + width, len(x))), -x[r], section(rows[r], 1, width))
    for r in range(len(x) - 1, -1, -1):
        x[r] = (x[r] - dot(section(x, r + 1, min(r + width, len(x))), section(rows[r], 1, width))) / rows[r, 0]
