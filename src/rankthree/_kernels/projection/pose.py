"""One camera as it is reported: a rotation, a 3×4 matrix and a position, in other world axes."""

import math

from ..dense.space import apply, inner, mat3, multiple, product, put, store, times, transpose
from ..runtime.jit import Array, kernel
from ..runtime.span import span
from .camera import ASPECT, CENTER_X, CENTER_Y, PERSPECTIVE, SKEW, axes, to_camera


@kernel
def reported_pose(row: Array, world_axes: Array, origin: Array, unit: float, out: tuple[Array, Array, Array]) -> None:
    """In the world `unit` · `world_axes` @ (x − `origin`). The matrix is K[R t], or affine without perspective.

    Without perspective, the position is not finite.
    """
    camera, (rotation, matrix, center) = span(row), out
    rho, scale = camera[PERSPECTIVE], math.sqrt(inner(axes(camera)[2], axes(camera)[2]))
    turned = multiple(1 / scale, product(axes(camera), transpose(mat3(span(world_axes)))))
    x, y, z = to_camera(camera, (origin[0], origin[1], origin[2], 1.0))
    store(span(rotation), turned)
    put(span(center), times(-unit / scale, apply((x, y, z + 1 / rho), turned)))

    factor = unit / (rho * scale) if rho else 1.0
    linear = multiple(factor * scale / unit, (turned[0], turned[1], times(rho, turned[2])))
    shift = times(factor, (x, y, 1 + rho * z))
    lens = (1.0, camera[SKEW], camera[CENTER_X]), (0.0, camera[ASPECT], camera[CENTER_Y]), (0.0, 0.0, 1.0)
    for i in range(3):
        put(span(matrix)[i], apply(lens[i], linear))
        matrix[i, 3] = inner(lens[i], shift)
