"""Affine cameras move linearly in their 2×4 matrices, and are damped evenly in those.

Both are needed for variable projection's wide basin (Hong, Zach and Fitzgibbon, 2017).
"""

import math

from .._kernels.dense.space import (
    ZERO,
    apply,
    cross,
    inner,
    inverse,
    lower_root,
    plus,
    plus_outer,
    times,
    transpose,
    vec3,
)
from .._kernels.dense.vectors import add_multiple, dot
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats, Floats2
from .fields import PLACED, POSE
from .poses import set_pose

ITEMS = 8  # of a matrix, and so the unknowns of a frame: the pose's, the aspect and the skew


@compact
def _add_change(camera: Span, change: Span, out: Span) -> None:
    """Add what a step does to the camera's matrix."""
    a, b, c = vec3(change)
    scale, aspect, skew = vec3(change[5:])
    for column in range(4):
        old = camera[POSE + column], camera[POSE + 4 + column], camera[POSE + 8 + column]
        out[column] += inner((scale, skew - c, b), old)
        out[4 + column] += inner((c, scale + aspect, -a), old)
    out[3] += change[3]
    out[7] += change[4]


@routine
def move_affinely(table: Floats2, step: Floats2) -> None:
    change = zeros(ITEMS)
    for frame in range(len(table)):
        change[:] = 0.0
        _add_change(table[frame], step[frame], change)
        add_multiple(table[frame][POSE : POSE + ITEMS], 1.0, change)
    normalize_affine(table)


@routine
def add_matrix_metric(camera: Floats, size: float, factor: float, out: Floats2) -> None:
    """Add `factor` times the squared change of the matrix for a step, as points of that `size` feel it."""
    unit, changes = zeros(ITEMS), zeros((ITEMS, ITEMS))
    for k in range(ITEMS):
        unit[:] = 0.0
        unit[k] = 1.0
        _add_change(camera, unit, changes[k])
        for item in range(ITEMS):
            changes[k, item] *= 1.0 if item % 4 == 3 else size
    for i in range(ITEMS):
        for j in range(ITEMS):
            out[i, j] += factor * dot(changes[i], changes[j])


@routine
def normalize_affine(table: Floats2) -> None:
    """Take world axes that make the placed matrices' columns orthonormal, with the origin amid the scene.

    The third row of each pose becomes the normal of the other two.
    """
    gram, moment, rows = ZERO, ZERO[0], 0
    for camera in table:
        for at in (POSE, POSE + 4):
            if camera[PLACED]:
                gram = plus_outer(gram, vec3(camera[at:]))
                moment = plus(moment, camera[at + 3], vec3(camera[at:]))
                rows += 1
    whitening, size = transpose(inverse(lower_root(gram))), math.sqrt(rows / 3)
    origin = apply(moment, whitening)
    for camera in table:
        if camera[PLACED]:
            i, j = apply(vec3(camera[POSE:]), whitening), apply(vec3(camera[POSE + 4 :]), whitening)
            shift = camera[POSE + 3] - inner(i, origin), camera[POSE + 7] - inner(j, origin), 0.0
            normal = cross(i, j)
            normal = times(size / math.sqrt(math.sqrt(inner(normal, normal))), normal)
            set_pose(camera, (times(size, i), times(size, j), normal), shift)
