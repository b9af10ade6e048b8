"""Covariances and standard errors from inverse triangles, one to a SIMD lane."""

import math

import numpy as np

from ..runtime.jit import Array, compact, inline
from ..runtime.parallel import block_kernel, share
from ..runtime.raw import opaque
from ..runtime.simd import LANES, broadcast
from ..runtime.span import Span, as_lanes, flattened, span


@block_kernel
def to_covariances(block: int, blocks: int, inverses: Array, deviations: Array, stderr: Array) -> None:
    """Overwrite each F of `inverses` with σ² FᵀF, for σ in `deviations`."""
    count, n = stderr.shape
    scratch = np.zeros((n, n * LANES)), np.empty((n, n * LANES)), np.empty(n * LANES)
    start, stop = share((count + LANES - 1) // LANES, block, blocks)
    for tile in range(start, stop):
        _of_tile(span(inverses), span(deviations), span(stderr), tile * LANES, scratch)


@inline
def _of_tile(matrices: Span, deviations: Span, stderr: Span, first: int, scratch: tuple[Array, ...]) -> None:
    (roots, squares, errors), lanes = scratch, min(LANES, len(matrices) - first)
    for lane in range(lanes):  # scaled first, or the squares could leave the range
        _to_lane(flattened(matrices[first + lane]), deviations[first + lane], flattened(span(roots)), lane)
    _square(as_lanes(roots), as_lanes(squares), as_lanes(errors))
    for lane in range(lanes):
        _from_lane(flattened(span(squares)), lane, flattened(matrices[first + lane]))
        _from_lane(span(errors), lane, stderr[first + lane])


@inline
def _to_lane(items: Span, factor: float, out: Span, lane: int) -> None:
    for k in range(len(items)):
        out[opaque(k * LANES + lane)] = factor * items[k]


@inline
def _from_lane(items: Span, lane: int, out: Span) -> None:
    for k in range(len(out)):
        out[k] = items[opaque(k * LANES + lane)]


@compact
def _square(root: Span, out: Span, errors: Span) -> None:
    for i in range(len(root)):
        for j in range(i + 1):
            total = broadcast(0.0, root[0, 0])
            for k in range(len(root)):
                total += root[k, i] * root[k, j]
            out[i, j] = out[j, i] = total
        errors[i] = math.sqrt(out[i, i])
