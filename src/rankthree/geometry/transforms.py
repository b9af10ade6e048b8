"""Homogeneous matrices for `rankthree.transform`: (D+1)×(D+1) for D coordinates, acting on columns."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..storage.inputs import real_array
from .fitting import shaped, unit


def scaling(factors: ArrayLike) -> Array:
    """Make the matrix that scales about the origin.

    Args:
        factors: A factor for each axis, (..., D).

    Returns:
        Homogeneous matrices, (..., D+1, D+1).

    Examples:
        >>> import rankthree as r3
        >>> r3.transform(r3.geometry.scaling([2, 3]), [1, 1])
        array([2., 3.])
    """
    factors = shaped(factors, "factors", "D")
    return _embed(factors[..., None] * np.eye(factors.shape[-1], dtype=factors.dtype))


def rotation(radians: Any) -> Array:
    """Make the matrix that rotates about the origin.

    Args:
        radians: For the plane, angles from x towards y, (...). For space, a SciPy `Rotation`.

    Returns:
        Homogeneous matrices: (..., 3, 3) for angles, and (..., 4, 4) for a `Rotation`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> r3.transform(r3.geometry.rotation(np.pi / 2), [1, 0]).round(6)
        array([0., 1.])
    """
    if hasattr(radians, "as_matrix"):
        return _embed(radians.as_matrix())
    angles = real_array(radians, "radians")
    cosine, sine = np.cos(angles), np.sin(angles)
    return _embed(np.stack([cosine, -sine, sine, cosine], axis=-1).reshape(*angles.shape, 2, 2))


def reflection(normal: ArrayLike) -> Array:
    """Make the matrix that mirrors in a line or plane through the origin.

    Args:
        normal: The mirror's normal, (..., D), of any length but zero.

    Returns:
        Homogeneous matrices, (..., D+1, D+1).

    Examples:
        >>> import rankthree as r3
        >>> r3.transform(r3.geometry.reflection([1, 0]), [3, 4])
        array([-3.,  4.])
    """
    normal = shaped(normal, "normal", "D")
    if not normal.any(axis=-1).all():
        raise ValueError("a normal of length zero defines no mirror")
    normal = unit(normal)
    return _embed(np.eye(normal.shape[-1], dtype=normal.dtype) - 2 * normal[..., None] * normal[..., None, :])


def translation(offset: ArrayLike) -> Array:
    """Make the matrix that shifts points.

    Args:
        offset: The shift, (..., D).

    Returns:
        Homogeneous matrices, (..., D+1, D+1).

    Examples:
        >>> import rankthree as r3
        >>> r3.transform(r3.geometry.translation([10, 20]), [1, 2])
        array([11., 22.])
    """
    offset = shaped(offset, "offset", "D")
    matrix = scaling(np.ones_like(offset))
    matrix[..., :-1, -1] = offset
    return matrix


def compose(first: ArrayLike, *later: ArrayLike) -> Array:
    """Multiply transforms in the order in which they are applied.

    Args:
        first: The matrix that is applied first, (..., E+1, D+1).
        *later: The others. Each must take as many coordinates as the one before it gives.

    Returns:
        One matrix that does them all. Batch axes broadcast.

    Examples:
        >>> import rankthree as r3
        >>> H = r3.geometry.compose(r3.geometry.scaling([2, 2]), r3.geometry.translation([10, 0]))
        >>> r3.transform(H, [1, 1])
        array([12.,  2.])
    """
    total = shaped(first, "a transform", "E+1", "D+1").copy()
    for place, value in enumerate(later, 2):
        matrix = shaped(value, "a transform", "E+1", "D+1")
        if matrix.shape[-1] != total.shape[-2]:
            raise ValueError(
                f"transform {place} takes {matrix.shape[-1] - 1} coordinates, "
                f"but those before it give {total.shape[-2] - 1}"
            )
        total = matrix @ total
    return total


def to_homogeneous(points: ArrayLike) -> Array:
    """Append a 1 to each point.

    Args:
        points: The points, (..., D).

    Returns:
        Homogeneous points, (..., D+1).

    Examples:
        >>> import rankthree as r3
        >>> r3.geometry.to_homogeneous([3, 4])
        array([3., 4., 1.])
    """
    points = shaped(points, "points", "D")
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


@np.errstate(all="ignore")
def from_homogeneous(points: ArrayLike) -> Array:
    """Divide each point by its last coordinate, and drop that. A zero there gives infinity or NaN.

    Args:
        points: Homogeneous points, (..., D+1).

    Returns:
        The points, (..., D).

    Examples:
        >>> import rankthree as r3
        >>> r3.geometry.from_homogeneous([6, 8, 2])
        array([3., 4.])
    """
    points = shaped(points, "points", "D+1")
    return points[..., :-1] / points[..., -1:]


def _embed(linear: Array) -> Array:
    size = linear.shape[-1]
    matrix = np.zeros((*linear.shape[:-2], size + 1, size + 1), linear.dtype)
    matrix[..., :size, :size], matrix[..., size, size] = linear, 1
    return matrix
