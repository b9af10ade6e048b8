"""A camera's pose, [sR | T]: its models, its derivatives and its update. `projection.py` explains the terms."""

from typing import NamedTuple

from .._kernels.dense.space import Mat3, Vec3, apply, cross, inner, plus, times, vec3
from .._kernels.runtime.jit import inline, step
from .._kernels.runtime.span import Span
from .fields import ASPECT, FOCAL, PERSPECTIVE, PLACED, POSE, SCALE, SHIFT, SKEW, TURN, field_set

Vec4 = tuple[float, float, float, float]
PoseSlopes = tuple[float, float, float, float, float, float]


class PoseModel(NamedTuple):
    unknowns: int  # of each frame, as a set
    lens_fields: int  # that it can estimate, as a set
    gauge: int  # the changes of the world that no picture shows
    has_perspective: bool = False
    at_infinity: bool = False  # whether its points are mere directions
    is_metric: bool = True  # whether it has true rotations


_TURNS, _RIGID, _SCALED = (field_set(*range(TURN, stop)) for stop in (SHIFT, SCALE, FOCAL))
_WHOLE_LENS = field_set(*range(POSE))

PINHOLE = PoseModel(_SCALED, _WHOLE_LENS, 7, has_perspective=True)
TRIPOD = PoseModel(_TURNS, _WHOLE_LENS, 3, has_perspective=True, at_infinity=True)
SCALED = PoseModel(_SCALED, field_set(PERSPECTIVE, ASPECT), 7)
ORTHOGRAPHIC = PoseModel(_RIGID, field_set(PERSPECTIVE, ASPECT), 6)
AFFINE = PoseModel(_SCALED | field_set(ASPECT, SKEW), 0, 12, is_metric=False)

POSE_MODELS = {"pinhole": PINHOLE, "tripod": TRIPOD, "scaled": SCALED, "orthographic": ORTHOGRAPHIC, "affine": AFFINE}


@inline
def axes(camera: Span) -> Mat3:
    """s R"""
    return vec3(camera[POSE:]), vec3(camera[POSE + 4 :]), vec3(camera[POSE + 8 :])


@inline
def offset(camera: Span) -> Vec3:
    """T"""
    return camera[POSE + 3], camera[POSE + 7], camera[POSE + 11]


@inline
def squared_scale(camera: Span) -> float:
    return inner(vec3(camera[POSE + 8 :]), vec3(camera[POSE + 8 :]))


@step
def set_pose(camera: Span, matrix: Mat3, shift: Vec3) -> None:
    for row in range(3):
        at = POSE + 4 * row
        camera[at], camera[at + 1], camera[at + 2] = matrix[row]
        camera[at + 3] = shift[row]


@inline
def to_camera(camera: Span, point: Vec4) -> Vec3:
    (i, j, k), x = axes(camera), point[:3]
    return plus((inner(i, x), inner(j, x), inner(k, x)), point[3], offset(camera))


@inline
def from_camera(camera: Span, seen: Vec3, weight: float) -> Vec4:
    """The inverse of `to_camera`."""
    x, y, z = times(1 / squared_scale(camera), apply(plus(seen, -weight, offset(camera)), axes(camera)))
    return x, y, z, weight


@inline
def look_at(camera: Span) -> Vec3:
    return times(-1 / squared_scale(camera), apply(offset(camera), axes(camera)))


@inline
def center_of(camera: Span) -> Vec3:
    """The position of a camera with perspective."""
    return from_camera(camera, (0.0, 0.0, -1 / camera[PERSPECTIVE]), 1.0)[:3]


@inline
def by_pose(seen: Vec3, weight: float, by_seen: Vec3) -> PoseSlopes:
    """The derivatives by the turns, the shifts and the scale, of anything whose derivatives by Y are `by_seen`."""
    a, b, c = cross(seen, by_seen)
    return a, b, c, by_seen[0] * weight, by_seen[1] * weight, inner(by_seen, seen)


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
    growth = 1.0 / max(1.0 - staying, 0.25)
    shifts = change[3], change[4], -staying * rho * reach
    for row in range(3):
        at, turned = POSE + 4 * row, times(growth, rotation[row])
        camera[at], camera[at + 1], camera[at + 2] = apply(turned, before)
        camera[at + 3] = inner(turned, shift) + growth * shifts[row]


@step
def scale_pose(camera: Span, growth: float) -> None:
    for field in range(POSE, PLACED):
        camera[field] *= growth


@step
def move_look_at(camera: Span, along: float) -> None:
    """Move the look-at point along the optical axis to where Y₃ / (w + ρ Y₃) was `along`. No image changes."""
    scale_pose(camera, 1.0 - camera[PERSPECTIVE] * along)
    camera[PLACED - 1] -= along


@step
def mirror_camera(camera: Span) -> None:
    """Become the twin that sees the depth-reversed scene alike. Its perspective has the other sign."""
    for field in (PERSPECTIVE, POSE + 2, POSE + 6, POSE + 8, POSE + 9, POSE + 11):
        camera[field] = -camera[field]
