"""Fill the disk cache, so that no later call waits. numba compiles on one thread, so each job is a process."""

import gc
import importlib
import importlib.util
import os
import pkgutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import synthetic
from ._kernels.helper_process import RARE_COLLECTIONS
from ._kernels.runtime.parallel import always_parallel
from ._kernels.runtime.routines import ROUTINES
from .compat import numpy as compat_numpy
from .features.finding import find_tracks
from .features.picture import Picture
from .geometry import Camera, fit_homography, fit_line, resect, triangulate
from .linalg.lstsq import lstsq
from .linalg.metric import metric_matrix
from .linalg.nnls import nnls
from .linalg.null_vector import null_vector
from .linalg.pinv import pinv
from .linalg.svd import truncated_svd
from .linalg.transform import transform
from .pipeline.factorize import factorize
from .pipeline.many import factorize_many
from .scene.lens import Lens
from .scene.report import Progress
from .scene.tracks import Tracks

# What the names of routines start with, from those that a first solve reaches last. The helper works towards the solve.
NEEDED_LAST = (
    "pipeline.solution.",
    "start.bodies.may_have_bodies",
    "judge.uncertainty.",
    "judge.links.",
    "judge.frames.",
    "judge.connectivity.",
    "judge.trend.",
    "judge.readout.",
    "bundle.shutter.",
    "camera.shutter.",
    "judge.shape.",
    "judge.bootstrap.",
    "judge.lens_choice.",
    "judge.private_fields.",
    "judge.effects.",
    "judge.noise.",
    "start.growth.",
    "bundle.move.",
    "_kernels.dense.skyline.",
    "bundle.solver.",
    "bundle.schur.",
    "bundle.system.",
    "bundle.priors.",
    "bundle.nodes.",
    "bundle.adjust.",
    "bundle.resect.",
    "bundle.tally.",
    "judge.points.",
    "judge.selection.",
    "bundle.triangulate.",
)


def precompile(progress: Progress) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for stage in STAGES:
            names = {pool.submit(subprocess.run, _command(name), check=True): name for name in stage}
            for job in as_completed(names):
                job.result()
                progress(names[job], (list(JOBS).index(names[job]) + 1) / len(JOBS))


def _command(job: str) -> list[str]:
    return [sys.executable, "-m", f"{__package__}.precompile", job]


def _factorization(dtype: Any) -> None:
    scene = synthetic.scene(400, 400, dtype=dtype)
    factorize(scene.xy)
    factorize(synthetic.scene(depth=0, dtype=dtype).xy, camera="affine")  # needs the Krylov steps
    factorize_many(synthetic.scene(dtype=dtype).xy[None].repeat(4, axis=0))
    metric_matrix(np.tile(scene.rotations[:, :2], (64, 1, 1, 1)))


def _routines(share: int) -> None:
    """Every other one. They declare their types, so none has to be called."""
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        if module.name.split(".")[1] in ("bundle", "pipeline"):
            importlib.import_module(module.name)
    for name in sorted(ROUTINES)[share::2]:
        ROUTINES[name].compile()


def _helper() -> None:
    """While another process solves its first scene: the routines that it will need, other than the first."""
    for start in NEEDED_LAST:
        for name, routine in ROUTINES.items():
            if name.startswith(f"{__package__}.{start}"):
                routine.compile()


def _affine_start() -> None:
    orbit = synthetic.orbit(300, 100, life=20, degrees=2)
    factorize(Tracks.from_observations(orbit.frame, orbit.track, orbit.xy))


def _least_squares() -> None:
    for a in (np.ones((2048, 9, 3)), np.ones((1, 2, 64))):
        lstsq(a, a[..., 0])


def _small_problems() -> None:
    a = np.eye(60, 8)
    compat_numpy.lstsq(np.tile(a, (2048, 1, 1)), a)
    for nan_policy in ("propagate", "omit"):
        lstsq(a, np.ones((8192, 60)), errors=True, nan_policy=nan_policy)


def _from_triangles() -> None:
    for a in (np.ones((2048, 9, 3)), np.ones((1, 2, 64))):
        nnls(a, a[..., 0])
        null_vector(a)
    nnls(np.eye(9, 3), np.ones(9))
    pinv(np.tile(np.eye(99, 3), (64, 1, 1)))
    lstsq(np.eye(9, 3), np.ones((2048, 9)), loss="huber")
    points = np.random.default_rng(0).random((2048, 32, 2))
    fit_homography(points, points)
    fit_line(points)


def _decompositions() -> None:
    matrices = np.random.default_rng(0).random((2048, 8, 8))
    matrices[1:] = 0  # too graded to be squared
    truncated_svd(matrices, 1)
    for dtype in (np.float32, np.float64):
        truncated_svd(np.random.default_rng(0).random((600, 600), dtype), 10)
    lstsq(matrices[0], matrices[0, 0], ridge=np.ones((8, 1)))


def _geometry() -> None:
    points = np.random.default_rng(0).random((65_536, 2, 2))
    triangulate([np.eye(3, 4), np.eye(3, 4) + np.eye(3, 4, 3)], points)
    Camera.from_matrix(np.tile(np.eye(3, 4), (4096, 1, 1)))
    lens = Lens(1, (0, 0))
    lens.project(lens.unproject(points))
    for dtype in (np.float32, np.float64):
        transform(np.eye(3), points.astype(dtype))


def _searches() -> None:
    points = np.random.default_rng(0).random((64, 8, 3))
    resect(points, points[..., :2], Lens(1, (0, 0)))
    fit_homography(points[..., :2], points[..., :2], threshold=1)


def _tracking() -> None:
    if importlib.util.find_spec("cv2"):
        grays = [picture[..., 0].copy() for picture in synthetic.street([0, 0.02, 3])[0]]
        find_tracks((Picture.of(gray, None, lambda xy: xy[:, [0, 0, 0]]) for gray in grays), 200, True, lambda *_: None)


# The later stage uses kernels of the first. In each, the longest jobs come first.
STAGES: list[dict[str, Callable[[], None]]] = [
    {
        "adjustment": partial(_routines, 0),
        "reconstruction": partial(_routines, 1),
        "factorization": partial(_factorization, np.float64),
        "least squares": _least_squares,
        "small problems": _small_problems,
        "geometry": _geometry,
        "tracking": _tracking,
    },
    {
        "start without perspective": _affine_start,
        "robust and constrained fits": _from_triangles,
        "factorization in float32": partial(_factorization, np.float32),
        "poses and homographies": _searches,
        "decompositions": _decompositions,
    },
]
JOBS = STAGES[0] | STAGES[1]

if __name__ == "__main__":
    gc.set_threshold(RARE_COLLECTIONS)
    with always_parallel(), np.errstate(all="ignore"):
        (JOBS | {"helper": _helper})[sys.argv[1]]()
