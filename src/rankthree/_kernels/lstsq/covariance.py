"""Covariances and standard errors from inverse triangles."""

import math

import numpy as np

from ..dense.vectors import rescale
from ..runtime.jit import Array, compact
from ..runtime.parallel import block_kernel, share
from ..runtime.span import Span, flattened, span


@block_kernel
def to_covariances(block: int, blocks: int, inverses: Array, deviations: Array, stderr: Array) -> None:
    """Overwrite each F of `inverses` with σ² FᵀF, for σ in `deviations`."""
    n = inverses.shape[1]
    root = np.empty((n, n))
    start, stop = share(len(inverses), block, blocks)
    for item in range(start, stop):
        _square(span(inverses)[item], deviations[item], root, span(stderr)[item])


@compact
def _square(matrix: Span, deviation: float, scratch: Array, stderr: Span) -> None:
    root = span(scratch)
    rescale(flattened(root), deviation, flattened(matrix))  # first, or the squares could leave the range
    for i in range(len(root)):
        for j in range(i + 1):
            total = 0.0
            for k in range(len(root)):
                total += root[k, i] * root[k, j]
            matrix[i, j] = matrix[j, i] = total
        stderr[i] = math.sqrt(matrix[i, i])
