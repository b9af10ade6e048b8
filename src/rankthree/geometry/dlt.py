"""The normalised direct linear transformation, from a plane or from space to an image."""

import numpy as np

from .._kernels.lstsq.projections import FLAT_SOURCE, FLAT_TARGET, SINGULAR, finish_projections
from .._kernels.minimal.dlt import dlt_equations
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen
from .._kernels.runtime.parallel import count_blocks
from ..linalg.null_vector import smallest_singular
from .fitting import Problems


def fit_projection(problems: Problems, flat_source: str, flat_target: str) -> tuple[Array, Array]:
    """Matrices, (B, 3, D+1), from the first of the `problems`' arrays to the second, and their RMS in pixels.

    The strings are the reasons to give when either side's points lack a dimension.
    """
    source, target = map(frozen, problems.arrays)
    count, matches, size = source.shape
    needed = 3 * (size + 1) // 2
    problems.refuse(matches < needed, f"too few points: at least {needed} are needed, and there are {matches}")
    if matches < needed:
        return np.empty((count, 3, size + 1)), np.empty(count)

    frames, rows = (np.empty((count, size + 1)), np.empty((count, 3))), np.empty((count, 2 * matches, 3 * size + 3))
    blocks = count_blocks(count, 64)
    dlt_equations(blocks, source, target, frames, rows, work=4 * rows.size, types_key=())
    entries, values = smallest_singular(rows)
    out = matrices, rms, outcomes = entries.reshape(count, 3, size + 1), np.empty(count), np.empty(count, np.int8)
    finish_projections(
        blocks, (source, target), frames, values, problems.epsilon, out, work=8 * rows.size, types_key=()
    )
    if outcomes.any():
        problems.refuse(outcomes == FLAT_SOURCE, flat_source)
        problems.refuse(outcomes == FLAT_TARGET, flat_target)
        problems.refuse(
            outcomes == SINGULAR,
            "the matches fit no single, non-singular projection: too many of the points are "
            + ("collinear or repeated" if size == 2 else "coplanar or repeated, or the view has no perspective"),
        )
    return matrices, rms
