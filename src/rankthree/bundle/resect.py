"""Poses for frames that see known points."""

import numpy as np

from .._kernels.minimal import resect as kernels
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.simd import LANES
from ..scene.cameras import Cameras
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import POSES

MOST_POINTS = 96  # more would hardly improve a pose that the refinement then moves
WORK_PER_POINT = 2000


def resect(
    estimate: Estimate,
    cameras: Cameras,
    jobs: Array,
    rng: np.random.Generator,
    *,
    chained: bool = False,
    most_points: int = MOST_POINTS,
    scene: kernels.Scene | None = None,
) -> Array:
    """Place frames among the kept points, and tell which could be. The others get the pose that they started from.

    A row of `jobs` is a frame, its row of `cameras`, and the row to start from. If `chained`, that may be an earlier
    job's. A `scene` takes the place of the estimate's own frames and points.
    """
    unknowns = estimate.unknowns
    search = kernels.Search(
        min(len(POSES[unknowns.model]), 6),
        most_points,
        estimate.variance,
        estimate.largest_square,
        THRESHOLDS.frame_points - unknowns.at_infinity,
        THRESHOLDS.frame_inliers,
        rng.random((LANES, kernels.SAMPLE)),
    )
    scene = scene or kernels.Scene(estimate.seen, estimate.rows_of_kept(), estimate.points)
    inliers = np.zeros(len(jobs), int)
    blocks = 1 if chained else count_blocks(len(jobs), 4)
    kernels.resect(
        blocks, scene, search, jobs, cameras.table, inliers, work=WORK_PER_POINT * most_points * len(jobs), types_key=0
    )
    cameras.mark(jobs[:, 1], inliers > 0)
    return inliers > 0
