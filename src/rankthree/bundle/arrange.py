"""A caller's observations, which may come in any order, as the refinement reads them."""

import numpy as np

from .._kernels.dense.order import median
from .._kernels.dense.space import inner, plus, vec3
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES, where
from .._kernels.runtime.span import as_lanes, flattened, local_zeros
from .._kernels.runtime.structs import Floats, Floats2, Floats3, Ints
from ..scene.covisibility import covisible_order
from ..scene.estimate import Estimate, first_items
from ..scene.observations import ByFrame, rows_in
from ..scene.tiles import is_seen

SAMPLE = 31  # points, that tell a frame's typical depth


@routine
def arrange(
    frame: Ints, track: Ints, xy: Floats2, weights: Floats, rotations: Floats3, centers: Floats2, points: Floats2
) -> tuple[ByFrame, Ints, Floats, Floats]:
    """The observations by frame, the frames that have any in a good order, each frame's typical depth, and the weights.

    Within a frame they are not sorted, which the refinement does not need.
    """
    starts = zeros(len(centers) + 1, np.int64)
    for own in frame:
        starts[own + 1] += 1
    for own in range(len(centers)):
        starts[own + 1] += starts[own]
    seen = ByFrame(starts, zeros(len(frame), np.int32), zeros(xy.shape), len(points), len(frame))
    cursors, by_frame, depths = copied(starts), zeros(len(weights)), zeros(len(centers))
    for k, own in enumerate(frame):
        at = cursors[own]
        cursors[own] = at + 1
        seen.track[at] = track[k]
        seen.xy[at, 0], seen.xy[at, 1] = xy[k, 0], xy[k, 1]
        if len(weights):
            by_frame[at] = weights[k]
    for own in range(len(centers)):
        some, count = local_zeros(SAMPLE), 0
        for k in range(starts[own], starts[own + 1], (starts[own + 1] - starts[own]) // SAMPLE + 1):
            some[count] = abs(
                inner(vec3(rotations[own, 2]), plus(vec3(points[seen.track[k]]), -1.0, vec3(centers[own])))
            )
            count += 1
        depths[own] = median(some[:count]) or 1.0
    return seen, covisible_order(seen), depths, by_frame


@routine
def weigh_observations(estimate: Estimate, weights: Floats) -> None:
    """Every observation becomes an inlier, with its weight if there are any. Those follow `estimate.seen`."""
    tiles, seen = estimate.tiles, estimate.seen
    if not len(weights):
        for row, xy in enumerate(as_lanes(tiles.xy)):
            as_lanes(estimate.inliers)[row, 0] = where(is_seen(xy), 1.0, 0.0)
        return
    items = first_items(estimate)
    for frame in estimate.frames:
        for k in rows_in(seen, frame):
            flattened(estimate.inliers)[items[seen.track[k]]] = weights[k]
            items[seen.track[k]] += LANES
