"""Apply a step to every camera."""

from ..dense.space import ZERO, inner, plus
from ..projection.camera import PLACED, SKEW, TURN, UNKNOWNS, look_at, move_pose, pose_row
from ..runtime.jit import Array, kernel, step
from ..runtime.simd import LANES
from ..runtime.span import Span, local_zeros, section, span


@kernel
def move_cameras(cameras: Array, own: Array, shared: Array, change: Array) -> None:
    """`own` and `shared` list the unknowns. `change` holds each frame's own, and then a tile of shared ones."""
    full, spread = local_zeros(UNKNOWNS), look_at_spread(span(cameras))
    for j in range(len(shared)):
        full[shared[j]] = change[len(change) - LANES + j]
    for frame in range(len(cameras)):
        for j in range(len(own)):
            full[own[j]] = change[frame * len(own) + j]
        move_camera(span(cameras)[frame], section(full, 0, SKEW + 1), section(full, TURN, UNKNOWNS), spread)


@step
def move_camera(camera: Span, lens_change: Span, pose_change: Span, spread: float) -> None:
    for field in range(len(lens_change)):
        camera[field] += lens_change[field]
    move_pose(camera, pose_change, spread * inner(pose_row(camera, 2), pose_row(camera, 2)))


@step
def look_at_spread(cameras: Span) -> float:
    """The variance of the placed cameras' look-at points."""
    total, squares, count = ZERO[0], 0.0, 0.0
    for frame in range(len(cameras)):
        if cameras[frame, PLACED]:
            point = look_at(cameras[frame])
            total, squares, count = plus(total, 1.0, point), squares + inner(point, point), count + 1
    return max(squares - inner(total, total) / count, 0.0) / count
