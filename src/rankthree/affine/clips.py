"""The compiled loop over short, complete clips."""

import numpy as np

from .._kernels.affine.clips import Clips, Job, solve_clips
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import flatten
from .._kernels.runtime.parallel import independent_blocks
from .._kernels.svd.rows import Rows
from ..judge.outliers import subspace_draws
from ..linalg.svd import default_tolerance
from ..storage.passes import row_strides
from .complete import probe_for, rules_for

# A clip of more numbers than this leaves the cache, and Python's share of its time is small.
MOST_ITEMS = 2**18

_NOTHING = np.zeros(0)


def is_short(frames: int, points: int) -> bool:
    return 2 * frames * points <= MOST_ITEMS


def unsolved(count: int, frames: int, points: int) -> Clips:
    """Room for the results."""
    shapes = (points, 3), (frames, 3, 4), (frames, 3, 3), (frames,), (frames,), (points,), (), (points,), (frames,)
    return Clips._make([*(np.empty((count, *shape)) for shape in shapes), np.zeros(count, bool)])


def solve(xy: Array, camera: str, robust: bool, seed: int | None, out: Clips) -> None:
    """Solve those of the clips `xy`, (B, F, P, 2), that are clean. All get the same random numbers."""
    (count, frames, points, _), rng = xy.shape, np.random.default_rng(seed)
    data, origin, strides = flatten(xy)
    probe = probe_for(xy[0], subspace_draws(frames, points, rng, robust))
    job = Job(
        Rows(data, origin, 2 * frames, points, *row_strides(strides[1:]), _NOTHING, _NOTHING),
        strides[0],
        rules_for(camera, robust),
        default_tolerance(xy.dtype),
        float(np.finfo(xy.dtype).eps),
        rng.standard_normal((3, 2 * frames)),
        probe,
    )
    solve_clips(independent_blocks(count, 2, work := 200 * xy.size), job, out, work=work, types_key=xy.dtype)
