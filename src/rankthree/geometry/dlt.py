"""The normalised direct linear transformation, from a plane or from space to an image."""

import numpy as np

from .._kernels.minimal.dlt import dlt_equations
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen
from .._kernels.runtime.parallel import count_blocks
from ..linalg.null_vector import smallest_singular
from ..linalg.transform import transform
from .camera import determinant
from .fitting import Problems
from .transforms import compose, scaling, translation

# Points thinner than this share of their extent count as flat, unless the fit is sharper still.
THIN = 0.01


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
    dlt_equations(count_blocks(count, 64), source, target, frames, rows, work=4 * rows.size)
    entries, values = smallest_singular(rows)
    normalized = entries.reshape(count, 3, size + 1)
    matrices = compose(
        translation(-frames[0][:, :-1]),
        scaling(np.repeat(1 / frames[0][:, -1:], size, axis=1)),
        normalized,
        scaling(np.repeat(frames[1][:, -1:], 2, axis=1)),
        translation(frames[1][:, :-1]),
    )
    misses = transform(matrices, source) - target
    rms = np.sqrt(np.einsum("bpk,bpk->b", misses, misses) / (2 * matches))

    rounding = sum(problems.rounding(np.abs(frame[:, :-1]).max(axis=1), frame[:, -1]) for frame in frames)
    least_thickness = np.maximum(np.fmin(3 * rms / frames[1][:, -1], THIN), rounding)
    # The equations already hold the normalised points: the source, and the negated target.
    for points, reason in [(rows[:, ::2, :size], flat_source), (rows[..., -1].reshape(count, matches, 2), flat_target)]:
        extents = smallest_singular(points)[1]
        problems.refuse(~(extents[:, 0] > least_thickness * extents[:, 2]), reason)
    unique = values[:, 1] > rounding * values[:, 2]
    invertible = np.abs(determinant(normalized[..., :3])) * values[:, 1] > rounding * values[:, 2] / 16
    problems.refuse(
        ~(unique & invertible),
        "the matches fit no single, non-singular projection: too many of the points are "
        + ("collinear or repeated" if size == 2 else "coplanar or repeated, or the view has no perspective"),
    )
    return matrices, rms
