"""True rotations from affine cameras and their metric matrix, in the package's axes and mirror."""

import math

from ..dense.space import (
    ZERO,
    Mat3,
    Vec3,
    apply,
    inner,
    inverse,
    mat3,
    multiple,
    nearest_rotation,
    plus,
    plus_outer,
    product,
    store,
    times,
    transpose,
    vec3,
)
from ..runtime.jit import Array, inline, kernel, step
from ..runtime.span import Span, span
from ..status import Status
from .metric import metric_matrix

RESECTION_STEPS = 8
WORTHWHILE = 0.999  # the share of the misfit that a step must get below for another to follow

# Exact ties are common in synthetic scenes, and rounding must not be what breaks them.
TIE = 1 - 1e-4


@kernel
def metric_cameras(affine: Array, scaled: bool, rotations: Array, scales: Array, motion: Array) -> bool:
    """Fill in each frame's rotation, its scale, and their product's first two rows, if any metric fits.

    `affine`, (F, 2, 3), goes with a shape whose rows are orthonormal.
    """
    q, _, _, status = metric_matrix(span(affine), scaled)
    if status != Status.OK:
        return False
    _fit_cameras(span(affine), q, scaled, span(rotations), span(scales))
    _settle_mirror(span(rotations))
    for frame in range(len(motion)):
        store(span(motion)[frame], multiple(scales[frame], mat3(span(rotations)[frame])))
    return True


@step
def _fit_cameras(affine: Span, q: Mat3, scaled: bool, rotations: Span, scales: Span) -> None:
    shape, to_first, first_scale = inverse(q), ZERO, 1.0
    for frame in range(len(affine)):
        scale, rotation = resect(vec3(affine[frame, 0]), vec3(affine[frame, 1]), q, shape, scaled)
        if frame == 0:
            to_first, first_scale = transpose(rotation), scale
        store(rotations[frame], product(rotation, to_first))
        scales[frame] = scale / first_scale


@kernel
def settle_mirror(rotations: Array) -> bool:
    """Turn `rotations` into their twins if the convention asks for that, and tell whether it did."""
    return _settle_mirror(span(rotations))


@step
def _settle_mirror(rotations: Span) -> bool:
    flipped = is_mirrored(rotations)
    for frame in range(len(rotations) if flipped else 0):
        for k in range(2):
            rotations[frame, k, 2] *= -1
            rotations[frame, 2, k] *= -1
    return flipped


@step
def resect(i: Vec3, j: Vec3, q: Mat3, shape: Mat3, scaled: bool) -> tuple[float, Mat3]:
    """Minimise |s R[:2] Q⁻¹ − (i, j)|, the error in pixels, starting from the rotation nearest (i, j) Q.

    That start trusts all three columns alike, though a shallow scene fixes the third far less well.
    """
    best_scale, best, least = math.nan, multiple(math.nan, q), math.inf
    new_i, new_j = apply(i, q), apply(j, q)
    for _ in range(RESECTION_STEPS):
        scale, rotation = nearest_rotation(new_i, new_j)
        scale = scale if scaled else 1.0
        images = product(rotation, shape)
        miss_i, miss_j = plus(i, -scale, images[0]), plus(j, -scale, images[1])
        misfit = inner(miss_i, miss_i) + inner(miss_j, miss_j)
        if misfit < least:
            best_scale, best = scale, rotation
        if not misfit < WORTHWHILE * least:
            break
        least = misfit
        zoom, roll, tilt_i, tilt_j = _resection_step(images, miss_i, miss_j, scaled)
        new_i, new_j = (apply((scale + zoom, roll, tilt_i), rotation), apply((-roll, scale + zoom, tilt_j), rotation))
    return best_scale, best


@inline
def _resection_step(images: Mat3, miss_i: Vec3, miss_j: Vec3, scaled: bool) -> tuple[float, float, float, float]:
    """Gauss–Newton in closed form: with the two tilts eliminated, zoom and roll are orthogonal."""
    x, y, z = images
    along_z = times(1 / inner(z, z), z)
    flat_x, flat_y = plus(x, -inner(x, along_z), z), plus(y, -inner(y, along_z), z)
    size = inner(flat_x, flat_x) + inner(flat_y, flat_y)
    zoom = (inner(miss_i, flat_x) + inner(miss_j, flat_y)) / size if scaled else 0.0
    roll = (inner(miss_i, flat_y) - inner(miss_j, flat_x)) / size
    left_i, left_j = plus(plus(miss_i, -zoom, x), -roll, y), plus(plus(miss_j, -zoom, y), roll, x)
    return zoom, roll, inner(left_i, along_z), inner(left_j, along_z)


@step
def is_mirrored(rotations: Span) -> bool:
    """Whether, in the first frame with half the largest tilt, the larger of R[0, 2] and R[1, 2] is negative."""
    largest = 0.0
    for frame in range(len(rotations)):
        largest = max(largest, rotations[frame, 0, 2] ** 2 + rotations[frame, 1, 2] ** 2)
    for frame in range(len(rotations)):
        x, y = rotations[frame, 0, 2], rotations[frame, 1, 2]
        if x**2 + y**2 >= TIE * largest / 4:
            return (x if abs(x) >= TIE * abs(y) else y) < 0
    return False


@kernel
def triangulation_weights(motion: Array, weights: Array) -> None:
    """Fill `weights`, (3, 2F), with the pseudo-inverse of `motion`, (F, 2, 3)."""
    covariance = inverse(row_scatter(span(motion)))
    for row in range(weights.shape[1]):
        weights[0, row], weights[1, row], weights[2, row] = apply(vec3(span(motion)[row // 2, row % 2]), covariance)


@step
def row_scatter(motion: Span) -> Mat3:
    """MᵀM"""
    total = ZERO
    for frame in range(len(motion)):
        total = plus_outer(plus_outer(total, vec3(motion[frame, 0])), vec3(motion[frame, 1]))
    return total
