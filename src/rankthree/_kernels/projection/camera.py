"""One family of cameras, from orthographic to wide-angle, with its derivatives.

A camera takes the homogeneous point (x, w) to

    Y = s R x + T w,    p = Y₁₂ / (w + ρ Y₃),    pixel = K distort(p)

where ρ is one over the focal length. Y is measured from the *look-at point*, which lies on the optical axis at about
the scene's depth, and s is the scale there, in pixels. So ρ = 0 is a scaled orthographic camera, a negative ρ is
the mirror image, and w = 0 is a point at infinity.

A camera is a row of `FIELDS` items. They may be numbers, or vectors with a camera in each lane.
"""

from typing import NamedTuple

from ..dense.space import Mat3, Vec3, apply, cross, inner, plus, times, vec3
from ..runtime.jit import inline, step
from ..runtime.span import Span

# The fields: the lens, with OpenCV's distortion, then the rows of [sR | T], then 1 if the frame has a camera at all.
PERSPECTIVE, K1, K2, CENTER_X, CENTER_Y, ASPECT, SKEW, P1, P2, K3, POSE = range(11)
PLACED = POSE + 12
FIELDS = PLACED + 1

# The unknowns: the lens up to SKEW, then three turns about the look-at point, two shifts, and the relative change of s.
TURN, SHIFT, SCALE, UNKNOWNS = POSE, POSE + 3, POSE + 5, POSE + 6

NEAREST = 1e-3  # depths are held above this, so that a point behind a camera fits badly

Vec2 = tuple[float, float]
Vec4 = tuple[float, float, float, float]


class Image(NamedTuple):
    """A point as one camera sees it."""

    pixel: Vec2
    seen: Vec3  # Y
    weight: float  # w
    ideal: Vec2  # p
    distorted: Vec2
    radial_slope: float  # of the radial factor, by the squared radius
    by_seen: tuple[Vec3, Vec3]  # the pixel's derivatives by Y
    by_weight: Vec2  # and by w, with Y held


@inline
def pose_row(camera: Span, row: int) -> Vec3:
    return camera[POSE + 4 * row], camera[POSE + 4 * row + 1], camera[POSE + 4 * row + 2]


@inline
def axes(camera: Span) -> Mat3:
    """s R"""
    return pose_row(camera, 0), pose_row(camera, 1), pose_row(camera, 2)


@inline
def offset(camera: Span) -> Vec3:
    """T"""
    return camera[POSE + 3], camera[POSE + 7], camera[POSE + 11]


@inline
def to_camera(camera: Span, point: Vec4) -> Vec3:
    (i, j, k), x = axes(camera), vec3(point)
    return plus((inner(i, x), inner(j, x), inner(k, x)), point[3], offset(camera))


@inline
def project(camera: Span, point: Vec4) -> Image:
    seen, rho = to_camera(camera, point), camera[PERSPECTIVE]
    nearness = 1.0 / max(point[3] + rho * seen[2], NEAREST)
    x, y = seen[0] * nearness, seen[1] * nearness
    distorted, radial_slope, (xx, xy, yy) = _distort(camera, x, y)
    u, v = _to_pixels(camera, distorted[0], distorted[1])
    (ux, vx), (uy, vy) = (
        _to_pixels(camera, xx * nearness, xy * nearness),
        _to_pixels(camera, xy * nearness, yy * nearness),
    )
    uw, vw = -(ux * x + uy * y), -(vx * x + vy * y)
    pixel, by_seen = (u + camera[CENTER_X], v + camera[CENTER_Y]), ((ux, uy, rho * uw), (vx, vy, rho * vw))
    return Image(pixel, seen, point[3], (x, y), distorted, radial_slope, by_seen, (uw, vw))


@inline
def _distort(camera: Span, x: float, y: float) -> tuple[Vec2, float, Vec3]:
    """OpenCV's distortion in pixels, the radial factor's slope, and the symmetric Jacobian as xx, xy, yy."""
    rho, p1, p2 = camera[PERSPECTIVE], camera[P1], camera[P2]
    a, b = rho * x, rho * y
    squared = a * a + b * b
    factor = _radial_factor(camera, squared)
    slope = camera[K1] + squared * (2.0 * camera[K2] + 3.0 * squared * camera[K3])
    # Tangential distortion is a part along the radius, and a shift that grows with its square.
    factor, shift = factor + 2.0 * (p2 * a + p1 * b), a * x + b * y
    along_a, along_b = slope * a + p2, slope * b + p1
    jacobian = factor + 2.0 * a * (along_a + p2), 2.0 * (along_a * b + p1 * a), factor + 2.0 * b * (along_b + p1)
    return (x * factor + p2 * shift, y * factor + p1 * shift), slope, jacobian


@inline
def _radial_factor(camera: Span, squared: float) -> float:
    return 1.0 + squared * (camera[K1] + squared * (camera[K2] + squared * camera[K3]))


@inline
def _to_pixels(camera: Span, x: float, y: float) -> Vec2:
    return x + camera[SKEW] * y, camera[ASPECT] * y


@inline
def roughly_undistorted(camera: Span, u: float, v: float) -> Vec2:
    """The p of a pixel, to within about a pixel: enough for a first guess."""
    y = (v - camera[CENTER_Y]) / camera[ASPECT]
    x = u - camera[CENTER_X] - camera[SKEW] * y
    squared = camera[PERSPECTIVE] * camera[PERSPECTIVE] * (x * x + y * y)
    growth = 1.0 / max(_radial_factor(camera, squared), 0.5)
    growth = 1.0 / max(_radial_factor(camera, squared * growth * growth), 0.5)
    return x * growth, y * growth


@inline
def by_pose(image: Image, axis: int) -> tuple[float, float, float, float, float, float]:
    """The derivatives of one coordinate of the pixel by the turns, the shifts and the scale."""
    slope = image.by_seen[axis]
    a, b, c = cross(image.seen, slope)
    return a, b, c, slope[0] * image.weight, slope[1] * image.weight, inner(slope, image.seen)


@inline
def by_lens(camera: Span, image: Image, unknown: int) -> Vec2:
    """The derivatives of the pixel by one of the lens's unknowns."""
    (x, y), rho = image.ideal, camera[PERSPECTIVE]
    radius, zero = x * x + y * y, 0.0 * x
    if unknown == PERSPECTIVE:
        growth = 2.0 * (image.radial_slope * rho * radius + camera[P2] * x + camera[P1] * y)
        u, v = _to_pixels(camera, growth * x + camera[P2] * radius, growth * y + camera[P1] * radius)
        return u + image.by_weight[0] * image.seen[2], v + image.by_weight[1] * image.seen[2]
    if unknown <= K2:
        squared = rho * rho * radius
        power = squared if unknown == K1 else squared * squared
        return _to_pixels(camera, power * x, power * y)
    size = zero + 1.0 if unknown <= CENTER_Y else image.distorted[1]
    return (size, zero) if unknown == CENTER_X or unknown == SKEW else (zero, size)  # noqa: SIM109


@inline
def rotation_by(turn: Vec3) -> Mat3:
    """Cayley's rotation, which agrees with exp(turn) to second order and needs no trigonometry."""
    (a, b, c), factor = times(0.5, turn), 2.0 / (1.0 + 0.25 * inner(turn, turn))
    return (
        (1.0 - factor * (b * b + c * c), factor * (a * b - c), factor * (a * c + b)),
        (factor * (a * b + c), 1.0 - factor * (a * a + c * c), factor * (b * c - a)),
        (factor * (a * c - b), factor * (b * c + a), 1.0 - factor * (a * a + b * b)),
    )


@step
def move_pose(camera: Span, change: Span, reach: float) -> None:
    """Take a step of three turns, two shifts and the scale. The camera's position is linear in the last three.

    A change of scale is a move along the optical axis. The look-at point stays behind, as suits an orbit, unless the
    world's points lie further apart than the camera is from them: `reach` is their squared spread, in the camera's
    units.
    """
    rotation, before, shift, rho = rotation_by(vec3(change)), axes(camera), offset(camera), camera[PERSPECTIVE]
    staying = change[5] / (1.0 + rho * rho * reach)
    growth, shifts = 1.0 / max(1.0 - staying, 0.25), (change[3], change[4], -staying * rho * reach)
    for row in range(3):
        at, turned = POSE + 4 * row, times(growth, rotation[row])
        camera[at], camera[at + 1], camera[at + 2] = apply(turned, before)
        camera[at + 3] = inner(turned, shift) + growth * shifts[row]


@inline
def look_at(camera: Span) -> Vec3:
    matrix = axes(camera)
    return times(-1 / inner(matrix[2], matrix[2]), apply(offset(camera), matrix))


@inline
def from_camera(camera: Span, seen: Vec3, weight: float) -> Vec4:
    """The inverse of `to_camera`."""
    matrix = axes(camera)
    x, y, z = times(1 / inner(matrix[2], matrix[2]), apply(plus(seen, -weight, offset(camera)), matrix))
    return x, y, z, weight


@inline
def move_look_at(camera: Span, along: float) -> None:
    """Move the look-at point along the optical axis to where Y₃ / (w + ρ Y₃) was `along`. No image changes."""
    growth = 1.0 - camera[PERSPECTIVE] * along
    for field in range(POSE, PLACED):
        camera[field] *= growth
    camera[PLACED - 1] -= along
