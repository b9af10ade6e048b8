"""A packet's whole Jacobian. None is kept between passes, which would take 200 bytes an observation."""

from typing import NamedTuple

from ..dense.space import Vec3
from ..projection.camera import SKEW, TURN, Vec2, Vec4, by_lens, by_pose, project
from ..runtime.jit import Array, inline
from ..runtime.span import Span
from .packets import Packets
from .points import Chart, Points, by_point

# The Jacobian of one packet is (2, columns) vectors: by θ, a column for whatever is not needed, and then the unknowns.
SPARE, FIRST_UNKNOWN = 3, 4


class Linearization(NamedTuple):
    packets: Packets
    cameras: Array  # in lanes
    points: Points
    inliers: Array  # 1 or 0 for each lane of each packet
    track_weights: Array
    columns: Array  # for each unknown of a camera, its column; SPARE if it is held
    ridge: float


@inline
def fill_jacobian(camera: Span, point: Vec4, chart: Chart, columns: Span, out: Span) -> Vec2:
    """Gives the pixel."""
    image = project(camera, point)
    (out[0, 0], out[0, 1], out[0, 2]), (out[1, 0], out[1, 1], out[1, 2]) = by_point(camera, image, chart)
    across, down = by_pose(image, 0), by_pose(image, 1)
    for k in range(6):
        out[0, columns[TURN + k]], out[1, columns[TURN + k]] = across[k], down[k]
    for unknown in range(SKEW + 1):
        if columns[unknown] != SPARE:
            out[0, columns[unknown]], out[1, columns[unknown]] = by_lens(camera, image, unknown)
    return image.pixel


@inline
def point_slopes(jacobian: Span) -> tuple[Vec3, Vec3]:
    return (jacobian[0, 0], jacobian[0, 1], jacobian[0, 2]), (jacobian[1, 0], jacobian[1, 1], jacobian[1, 2])
