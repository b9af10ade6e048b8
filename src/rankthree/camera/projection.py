"""One family of cameras, from orthographic to fisheye, with its derivatives.

A camera takes the homogeneous point (x, w) to

    Y = s R x + T w,    p = Y₁₂ / (w + ρ Y₃),    pixel = K distort(p)

where ρ is one over the focal length. Y is measured from the *look-at point*, which lies on the optical axis at about
the scene's depth, and s is the scale there, in pixels. So ρ = 0 is a scaled orthographic camera, a negative ρ is
the mirror image, and w = 0 is a point at infinity.

A camera is a row of `FIELDS` items. They may be numbers, or vectors with a camera in each lane.
"""

from typing import NamedTuple

from .._kernels.dense.space import Vec3
from .._kernels.runtime.jit import inline, step
from .._kernels.runtime.simd import any_lane, where
from .._kernels.runtime.span import Span
from .fields import ASPECT, CENTER_X, CENTER_Y, COEFFICIENTS, FOCAL, K1, LENS_MODEL, PERSPECTIVE, SKEW
from .lens_model import Coefficients, Distorted, Vec2
from .lenses import by_coefficient, distort, invert
from .poses import Vec4, to_camera

NEAREST = 1e-3  # depths are held above this, so that a point behind a camera fits badly
NEWTON_STEPS = 20


class Image(NamedTuple):
    """A point as one camera sees it."""

    pixel: Vec2
    seen: Vec3  # Y
    ideal: Vec2  # p
    distorted: Distorted
    by_seen: tuple[Vec3, Vec3]  # the pixel's derivatives by Y
    by_weight: Vec2  # and by w, with Y held


@inline
def project(camera: Span, point: Vec4) -> Image:
    seen, rho = to_camera(camera, point), camera[PERSPECTIVE]
    nearness = 1.0 / max(point[3] + rho * seen[2], NEAREST)
    x, y = seen[0] * nearness, seen[1] * nearness
    distorted = _distorted(camera, x, y)
    xx, xy, yy = distorted.slopes
    ux, vx = _to_pixels(camera, (xx * nearness, xy * nearness))
    uy, vy = _to_pixels(camera, (xy * nearness, yy * nearness))
    uw, vw = -(ux * x + uy * y), -(vx * x + vy * y)
    u, v = _to_pixels(camera, distorted.point)
    pixel = u + camera[CENTER_X], v + camera[CENTER_Y]
    return Image(pixel, seen, (x, y), distorted, ((ux, uy, rho * uw), (vx, vy, rho * vw)), (uw, vw))


@inline
def _distorted(camera: Span, x: float, y: float) -> Distorted:
    return distort(camera[LENS_MODEL], _coefficients(camera), camera[PERSPECTIVE], x, y)


@inline
def _coefficients(camera: Span) -> Coefficients:
    a, b, c, d, e = COEFFICIENTS
    return camera[a], camera[b], camera[c], camera[d], camera[e]


@inline
def _to_pixels(camera: Span, offset: Vec2) -> Vec2:
    return offset[0] + camera[SKEW] * offset[1], camera[ASPECT] * offset[1]


@step
def undistorted(camera: Span, u: float, v: float, tolerance: float) -> tuple[float, float, float]:
    """The p of a pixel, by Newton's method, and its distance from the pixel in the end. Its ray is (ρ p, 1).

    The distance is over `tolerance` for a pixel beyond the edge at which the distortion folds back.
    """
    wanted_y = (v - camera[CENTER_Y]) / camera[ASPECT]
    wanted_x = u - camera[CENTER_X] - camera[SKEW] * wanted_y
    x, y, distance = invert(camera[LENS_MODEL], _coefficients(camera), camera[PERSPECTIVE], wanted_x, wanted_y)
    if not any_lane(distance > tolerance):
        return x, y, distance
    for _ in range(NEWTON_STEPS):
        found = _distorted(camera, x, y)
        xx, xy, yy = found.slopes
        across, down, determinant = wanted_x - found.point[0], wanted_y - found.point[1], xx * yy - xy * xy
        distance = abs(across) + abs(down)
        is_open = (distance > tolerance) & (determinant > 0.0) & (xx > 0.0)
        if not any_lane(is_open):
            break
        x += where(is_open, (yy * across - xy * down) / determinant, 0.0)
        y += where(is_open, (xx * down - xy * across) / determinant, 0.0)
    return x, y, distance


@inline
def by_lens(camera: Span, image: Image, unknown: int) -> Vec2:
    """The derivatives of the pixel by one of the lens's unknowns."""
    (x, y), rho = image.ideal, camera[PERSPECTIVE]
    zero = 0.0 * x
    if unknown == PERSPECTIVE:
        u, v = _to_pixels(camera, image.distorted.by_perspective)
        return u + image.by_weight[0] * image.seen[2], v + image.by_weight[1] * image.seen[2]
    if unknown == FOCAL:
        u, v = _to_pixels(camera, image.distorted.point)
        return -u / rho, -v / rho
    if unknown > SKEW:
        index = unknown - K1 if unknown >= K1 else unknown - COEFFICIENTS[2] + 2
        return _to_pixels(camera, by_coefficient(camera[LENS_MODEL], index, rho, x, y))
    size = zero + 1.0 if unknown <= CENTER_Y else image.distorted.point[1]
    return (size, zero) if unknown == CENTER_X or unknown == SKEW else (zero, size)  # noqa: SIM109
