"""The best points for an estimate's cameras."""

import math

import numpy as np

from .._kernels.bundle import triangulate as kernels
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import count_blocks
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS

PACKETS_PER_BLOCK, MOST_BLOCKS = 1024, 16
WORK_PER_PACKET = 600


def triangulate(
    estimate: Estimate,
    rows: Array | None = None,
    *,
    cut: float | None = None,
    tolerance: float = 1e-3,
    previous: Array | None = None,
) -> None:
    """Find the best points for the tracks in `rows`, by default all, in place.

    With a `cut`, each track's inliers are chosen anew: all its observations in placed frames, less those whose squared
    residual is over that many variances. `previous` is the cameras, in lanes, under which the points were last found.
    """
    rows = np.arange(len(estimate.tracks)) if rows is None else rows
    unknowns = estimate.unknowns
    least_cut = (THRESHOLDS.least_glitch * unknowns.picture.width) ** 2
    options = kernels.Options(
        tolerance,
        estimate.ridge,
        unknowns.at_infinity,
        cut is not None,
        estimate.variance,
        cut or math.inf,
        least_cut,
        THRESHOLDS.rejected_share,
    )
    packets = len(estimate.packets.group) * len(rows) // max(len(estimate.tracks), 1)
    cameras = estimate.cameras.in_lanes()
    kernels.triangulate(
        blocks_for(packets),
        estimate.packets,
        (cameras, cameras if previous is None else previous),
        rows,
        options,
        estimate.points,
        (estimate.inliers, estimate.squares),
        work=packets * WORK_PER_PACKET,
        types_key=0,
    )


def blocks_for(packets: int) -> int:
    return min(count_blocks(packets, PACKETS_PER_BLOCK), MOST_BLOCKS)
