"""The memory in which each thread solves its clips."""

from typing import NamedTuple

import numpy as np

from ..dense.blocks import WIDTH
from ..minimal.relative_pose import SAMPLE
from ..projection.camera import FIELDS
from ..runtime.jit import Array
from ..runtime.memory import aligned_zeros, round_up
from ..runtime.simd import LANES
from ..runtime.span import Span
from .adjust import Scratch
from .doubts import Search
from .start import TwoViews
from .state import KEYFRAMES, POSE_UNKNOWNS, SHARED_UNKNOWNS, TRACK_ROWS, ZOOM_MODES, Clip
from .stuck import Rows
from .system import JACOBIAN_ROWS, RESIDUAL, System
from .uncertainty import ERROR_ROWS

MOST_RAYS = 48


class Workspace(NamedTuple):
    """Arrays with a leading axis for the block, which `spans_at` takes away."""

    clip: Clip
    system: System
    scratch: Scratch
    two_views: TwoViews
    search: Search
    rows: Rows
    errors: Span


def workspace_for(blocks: int, times: Array, tracks: int) -> Workspace:
    """`times` are those of the frames in the slots, from −1 to 1."""

    def arrays(*shapes: tuple[int, ...], dtype: type = np.float64) -> list[Array]:
        return [aligned_zeros((blocks, *shape), dtype) for shape in shapes]

    frames, zooms = len(times), np.polynomial.legendre.legvander(times, ZOOM_MODES)[:, 1:]
    padded, poses, path = round_up(tracks, LANES), POSE_UNKNOWNS * frames, 2 * KEYFRAMES
    size, cameras, by_track = poses + SHARED_UNKNOWNS, (frames, FIELDS), (TRACK_ROWS, padded)
    square, lens = (size, round_up(size, WIDTH)), (SHARED_UNKNOWNS, SHARED_UNKNOWNS)
    by_frame = arrays((JACOBIAN_ROWS, 2 * padded), (frames, RESIDUAL, RESIDUAL), (frames, RESIDUAL))
    poses_in_lanes = arrays((5, 3 * LANES), (6, 7 * LANES), (6 * LANES,), (SAMPLE, 2, 3 * LANES))
    return Workspace(
        Clip(*arrays(cameras, (frames, 2, padded), (frames, padded), (frames, padded), by_track)),
        System(
            np.array([zooms] * blocks, order="C"),
            *by_frame,
            *arrays((size, 3 * padded), square, square, (poses, 3), lens, (size,)),
        ),
        Scratch(*arrays((size,), cameras, by_track, (5, padded))),
        TwoViews(*arrays((MOST_RAYS, 2, 3)), *arrays((SAMPLE, LANES), dtype=np.int64), *poses_in_lanes),
        Search(*arrays((padded, path), (path + 1, padded), (2, 4, path))),
        Rows(
            *arrays((frames + 1,), (frames * tracks,), (frames * tracks,), (2, frames), dtype=np.int64), *arrays((2, 2))
        ),
        *arrays((ERROR_ROWS, padded)),
    )
