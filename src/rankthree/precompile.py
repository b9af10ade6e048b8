"""Fill the disk cache, so that no later call waits for the compiler."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import synthetic
from ._kernels.runtime.parallel import always_parallel
from .geometry import fit_homography
from .linalg.lstsq import lstsq
from .linalg.metric import metric_matrix
from .linalg.nnls import nnls
from .linalg.null_vector import null_vector
from .linalg.transform import transform
from .pipeline.factorize import factorize
from .pipeline.many import factorize_many
from .pipeline.stream import Stream
from .scene.tracks import Tracks


def precompile(progress: Callable[[str, float], object]) -> None:
    jobs: dict[str, Callable[[], None]] = {
        "factorization, float64": partial(_factorization, np.float64),
        "factorization, float32": partial(_factorization, np.float32),
        "gaps and streams": _gaps,
        "least squares": _least_squares,
        "geometry": _geometry,
    }
    with always_parallel():
        for done, (name, job) in enumerate(jobs.items()):
            progress(name, done / len(jobs))
            job()


def _factorization(dtype: Any) -> None:
    scene = synthetic.scene(400, 400, dtype=dtype)
    factorize(scene.xy)
    factorize(synthetic.scene(depth=0, dtype=dtype).xy, camera="affine")  # needs the Krylov steps
    factorize_many(synthetic.scene(dtype=dtype).xy[None].repeat(4, axis=0))
    metric_matrix(np.tile(scene.rotations[:, :2], (64, 1, 1, 1)))


def _gaps() -> None:
    orbit = synthetic.orbit(300, 100, life=20, degrees=2)
    factorize(Tracks.from_observations(orbit.frame, orbit.track, orbit.xy))
    factorize(synthetic.shot("walk", 120).tracks)
    for feed in (orbit, synthetic.orbit(60), synthetic.shot("walk", 60)):
        stream = Stream()
        for frame in range(60):
            stream.update(feed.track[feed.frame == frame], feed.xy[feed.frame == frame])


def _least_squares() -> None:
    for a in (np.ones((2048, 9, 3)), np.ones((1, 2, 64))):
        lstsq(a, a[..., 0])
        nnls(a, a[..., 0])
        null_vector(a)


def _geometry() -> None:
    points = np.random.default_rng(0).random((2048, 32, 2))
    fit_homography(points, points)
    transform(np.eye(3), points.astype(np.float32))
