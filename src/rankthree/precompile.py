"""Fill the disk cache, so that no later call waits for the compiler."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import synthetic
from ._kernels.parallel import always_parallel
from .factorization.pipeline import factorize
from .linalg.metric import metric_matrix


def precompile(progress: Callable[[str, float], object]) -> None:
    jobs = [(f"{job.__name__[1:]}, {dtype}", partial(job, dtype)) for job in _JOBS for dtype in ("float64", "float32")]
    with always_parallel():
        for done, (name, job) in enumerate(jobs):
            progress(name, done / len(jobs))
            job()


def _factorization(dtype: Any) -> None:
    scene = synthetic.scene(dtype=dtype)
    factorize(scene.xy)
    factorize(synthetic.scene(noise=5, depth=0.1, dtype=dtype).xy, camera="affine")  # needs the Krylov steps
    metric_matrix(np.tile(scene.rotations[:, :2], (64, 1, 1, 1)))


_JOBS = [_factorization]
