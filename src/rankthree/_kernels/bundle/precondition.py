"""Finish the band of the reduced camera system, and solve with it.

If the band's nodes are groups, it handles the slow bends of the path, and each frame's own block handles the rest.
Both would answer to the groups' modes, so what the blocks do along those is taken off again.
"""

from typing import NamedTuple

import numpy as np

from ..dense.band import solve_band
from ..dense.cholesky import back_substitute, cholesky
from ..runtime.jit import Array, inline, kernel, step
from ..runtime.simd import LANES, broadcast, in_lane, lane_sum
from ..runtime.span import Span, as_lanes, section, span
from .schur import Nodes

SINGULAR_MODE = 1e-12  # a group that stands still has a mode too many, which this share of the diagonal holds


class Factors(NamedTuple):
    band: Array
    reciprocals: Array
    border_inverse: Array
    frames: Array  # (groups, own, own + 1) vectors: Cholesky factors, and room for a right-hand side
    nodes: Array  # (nodes, modes, modes): the frames' JᵀJ along the modes, and later its inverse


@kernel
def add_frames(frames: Array, diagonal: Array, nodes: Nodes, out: Factors) -> None:
    """Add each frame's JᵀJ to the band, with `diagonal`, (groups, own) vectors, added to it."""
    _add_all(as_lanes(frames), as_lanes(diagonal), nodes, out, np.empty((frames.shape[1], frames.shape[2])))


@step
def _add_all(frames: Span, diagonal: Span, nodes: Nodes, out: Factors, scratch: Array) -> None:
    band, modes, full, own = span(out.band), as_lanes(nodes.modes), as_lanes(scratch), nodes.own
    width = modes.shape[1] if len(modes) else LANES * own
    for group in range(len(frames)):
        for i in range(len(full)):
            for j in range(i, len(full)):
                full[i, j] = full[j, i] = frames[group, i, j]
        for i in range(own):
            full[i, i] += diagonal[group, i]
        for i in range(own, len(full)):
            for j in range(own, len(full)):
                band[len(band) - LANES + i - own, band.shape[1] - LANES + j - own] += lane_sum(full[i, j])
        if len(modes):
            node = group // nodes.groups
            _add_group(full, modes[group], band, node * width, span(out.nodes)[node])
            _factor_own(full, as_lanes(out.frames)[group])
        for lane in range(0 if len(modes) else LANES):
            _add_frame(full, own, lane, band, group * width + lane * own)
    for row in range((len(frames) + nodes.groups - 1) // nodes.groups * width, len(out.reciprocals)):
        band[row, row % LANES] = 1.0


@inline
def _add_frame(full: Span, own: int, lane: int, band: Span, first: int) -> None:
    for i in range(own):
        row = band[first + i]
        for j in range(i, len(full)):
            row[(first + i) % LANES + j - i if j < own else len(row) - LANES + j - own] += in_lane(full[i, j], lane)


@inline
def _add_group(full: Span, modes: Span, band: Span, first: int, alone: Span) -> None:
    own = modes.shape[1]
    for a in range(len(modes)):
        row, diagonal = band[first + a], (first + a) % LANES
        row[diagonal] += SINGULAR_MODE
        alone[a, a] += SINGULAR_MODE
        for j in range(len(full)):
            image = broadcast(0.0, full[0, 0])
            for i in range(own):
                image += modes[a, i] * full[i, j]
            if j >= own:
                row[len(row) - LANES + j - own] += lane_sum(image)
            for b in range(a, len(modes) if j < own else a):
                entry = lane_sum(image * modes[b, j]) * (1 + SINGULAR_MODE * (a == b))
                row[diagonal + b - a] += entry
                alone[b, a] = alone[a, b] = alone[a, b] + entry


@inline
def _factor_own(full: Span, out: Span) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = full[i, j]
    cholesky(out, len(out))


@kernel
def precondition(nodes: Nodes, factors: Factors, right: Array, out: Array) -> None:
    """Both vectors hold each frame's own unknowns in turn, for whole groups, and then a tile of shared ones."""
    size = len(factors.reciprocals)
    scratch = np.zeros(size + 2 * LANES), np.empty(nodes.own * LANES), np.zeros(size)
    _precondition(nodes, factors, span(right), span(out), scratch)


@step
def _precondition(nodes: Nodes, factors: Factors, right: Span, out: Span, scratch: tuple[Array, Array, Array]) -> None:
    band, reciprocals, inverse = span(factors.band), span(factors.reciprocals), span(factors.border_inverse)
    modes, size = as_lanes(nodes.modes), len(factors.reciprocals) + LANES
    coarse, spare, own = section(span(scratch[0]), 0, size), section(span(scratch[0]), size, size + LANES), nodes.own
    lanes, along_modes, count = span(scratch[1]), span(scratch[2]), modes.shape[1]
    for k in range(LANES if len(modes) else size):
        coarse[size - 1 - k] = right[len(right) - 1 - k]
    for group in range(len(modes)):
        _transpose(section(right, group * LANES * own, len(right)), LANES, own, lanes)
        for mode in range(count):
            at = group // nodes.groups * count + mode
            coarse[at] = along_modes[at] = coarse[at] + lane_sum(_dot(modes[group, mode], as_lanes(lanes)))
        _solve_own(as_lanes(factors.frames)[group], as_lanes(lanes), False)
    solve_band(band, reciprocals, inverse, coarse, spare)
    for k in range(LANES if len(modes) else size):
        out[len(out) - 1 - k] = coarse[size - 1 - k]
    for group in range(len(modes)):
        _solve_own(as_lanes(factors.frames)[group], as_lanes(lanes), True)
        node = group // nodes.groups
        for mode in range(count):
            twice = _dot(span(factors.nodes)[node, mode], section(along_modes, node * count, (node + 1) * count))
            for j in range(own):
                as_lanes(lanes)[j] += (coarse[node * count + mode] - twice) * modes[group, mode, j]
        _transpose(lanes, own, LANES, section(out, group * LANES * own, len(out)))


@inline
def _transpose(source: Span, height: int, width: int, out: Span) -> None:
    for i in range(height):
        for j in range(width):
            out[j * height + i] = source[i * width + j]


@inline
def _dot(a: Span, b: Span) -> float:
    total = a[0] * b[0]
    for j in range(1, len(a)):
        total += a[j] * b[j]
    return total


@inline
def _solve_own(factor: Span, x: Span, backwards: bool) -> None:
    """Forwards, from `x` into the factor's last column; or backwards, from there into `x`."""
    own = len(factor)
    if backwards:
        back_substitute(factor, own, x)
    for i in range(0 if backwards else own):
        total = x[i]
        for k in range(i):
            total -= factor[k, i] * factor[k, own]
        factor[i, own] = total / factor[i, i]
