"""Apply a step to every camera."""

from .._kernels.dense.space import ZERO, inner, plus
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import Span, flattened
from .._kernels.runtime.structs import Floats2, Ints
from ..camera.affine import move_affinely
from ..camera.cameras import Cameras
from ..camera.fields import FOCAL, PERSPECTIVE, PLACED, POSE_SIZE, listed
from ..camera.poses import look_at, move_pose, scale_pose, squared_scale
from ..scene.unknowns import Unknowns


@routine
def move_cameras(cameras: Cameras, unknowns: Unknowns, lens_of_frame: Ints, step: Floats2) -> None:
    """In place, by a vector of unknowns."""
    if not unknowns.pose.is_metric:
        move_affinely(cameras.table, step)
        return
    private, shared, spread = listed(unknowns.private), listed(unknowns.shared), _look_at_spread(cameras.table)
    lens_rows = (len(shared) + step.shape[1] - 1) // step.shape[1]
    for frame, camera in enumerate(cameras.table):
        _move_lens(camera, private, step[frame][POSE_SIZE:])
        _move_lens(camera, shared, flattened(step[len(cameras.table) + lens_of_frame[frame] * lens_rows :]))
        move_pose(camera, step[frame], spread * squared_scale(camera))


@compact
def _move_lens(camera: Span, unknowns: Span, change: Span) -> None:
    for k, unknown in enumerate(unknowns):
        if unknown == FOCAL:
            growth = max(1.0 - change[k] / camera[PERSPECTIVE], 0.25)
            scale_pose(camera, growth)
            camera[PERSPECTIVE] /= growth
        else:
            camera[unknown] += change[k]


@compact
def _look_at_spread(table: Span) -> float:
    """The variance of the placed cameras' look-at points."""
    total, squares, count = ZERO[0], 0.0, 0.0
    for camera in table:
        if camera[PLACED]:
            point = look_at(camera)
            total = plus(total, 1.0, point)
            squares += inner(point, point)
            count += 1
    return max(squares - inner(total, total) / count, 0.0) / count
