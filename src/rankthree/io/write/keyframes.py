"""Which frames of the footage a trainer gets."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from ...scene.model import Model
from ..footage.frames import Frame
from . import views
from .job import Job

STEP, MOST_KEYFRAMES = 0.02, 400  # the first in radians of turn, or of parallax at the scene's distance
POINTS_POWER = 0.25  # with which a frame's points count against its sharpness
SHARPNESS_SIDE = 1_000  # pixels, at the most, of the picture that is judged. Finer detail is mostly noise


def keyframes(job: Job) -> Iterator[tuple[int, Frame]]:
    """The sharpest frame near each of some places along the camera's way, and its row."""
    placed = np.flatnonzero(job.model.placed)
    # A point is exported only with two frames that show it, and some frames show many more than their neighbours.
    worth = (1 + np.bincount(job.observations(job.model).frame, minlength=len(job.model.placed))) ** POINTS_POWER
    frames = zip(placed.tolist(), job.frames(placed), strict=True)
    for count in _frames_near_each_place(job.model).tolist():
        near = itertools.islice(frames, count)
        yield next(near) if count == 1 else max(near, key=lambda item: worth[item[0]] * _sharpness(item[1].gray))


def _frames_near_each_place(model: Model) -> Array:
    """How many of the placed frames, in their order. The places are evenly spread, so that a pause is one."""
    assert model.rotations is not None and model.centers is not None  # noqa: PT018
    centers = model.centers[model.placed]
    distances = np.linalg.norm(centers - views.Bounds.of(model).middle, axis=1)
    distance = min(np.median(distances), 2 * distances[0])
    poses = np.hstack([model.rotations[model.placed].reshape(-1, 9) / np.sqrt(2), centers / distance])
    step = max(STEP, np.linalg.norm(np.diff(poses, axis=0), axis=1).sum() / (MOST_KEYFRAMES - 1))
    starts = [0]
    for frame in range(1, len(poses)):
        if np.linalg.norm(poses[frame] - poses[starts[-1]]) >= step:
            starts.append(frame)
    return np.diff(starts, append=len(poses))


def _sharpness(gray: Array) -> float:
    """Fine detail over contrast, so that the exposure does not count."""
    cv2, small = require("cv2"), np.nan_to_num(np.ascontiguousarray(gray, np.float32))
    while max(small.shape) > SHARPNESS_SIDE:
        small = cv2.pyrDown(small)
    return float(cv2.Laplacian(small, cv2.CV_32F).std() / (small.std() or 1.0))
