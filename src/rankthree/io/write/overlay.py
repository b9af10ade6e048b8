"""The footage with its tracks and the model's points drawn on it, by which to judge a solve."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from ...scene.model import Model
from .job import Job
from .video import write_video

RATE, TRAIL = 25, 6  # frames
BODY_COLORS = (40, 230, 90), (60, 200, 255), (255, 120, 255), (255, 160, 40)
TRACKED, DROPPED = (255, 240, 60), (255, 60, 60)
SUBPIXEL_BITS = 4
COMMENT = "Tracks and points drawn by rankthree"


def write(job: Job, file: BinaryIO) -> None:
    model, times = job.model, job.model.times
    times = times if times is not None and (np.diff(times) > 0).all() else np.arange(len(model.cameras)) / RATE
    write_video(file, _drawn(job), times, (model.lens and model.lens.aspect) or 1.0, COMMENT)


def _drawn(job: Job) -> Iterator[Array]:
    """A trail for each track, red if no body uses it; a ring where its point projects; and the frame's residual."""
    assert job.tracks is not None
    cv2, (frame, track, xy) = require("cv2"), job.tracks.observations()
    starts, trails = (
        frame.searchsorted(np.arange(len(job.model.cameras) + 1)),
        np.full((len(job.model.points), TRAIL, 2), np.nan),
    )
    is_used = np.any([body.used for body in job.bodies], axis=0)
    for number, shown in enumerate(job.frames(np.arange(len(job.model.cameras)))):
        picture = np.ascontiguousarray(shown.color())
        seen, size = track[starts[number] : starts[number + 1]], max(len(picture) // 500, 1)
        now = xy[starts[number] : starts[number + 1], None]
        trails[seen] = np.concatenate([np.where(np.isnan(trails[seen, 1:]), now, trails[seen, 1:]), now], axis=1)
        for chosen, color in ((seen[is_used[seen]], TRACKED), (seen[~is_used[seen]], DROPPED)):
            cv2.polylines(picture, list(_fixed_point(trails[chosen])), False, color, size, cv2.LINE_AA, SUBPIXEL_BITS)
        for body, color in zip(job.bodies, BODY_COLORS * len(job.bodies), strict=False):
            pixels = body.pixels(np.full(len(seen), number), seen)
            for center in _fixed_point(pixels[(np.abs(pixels) < 2 * max(picture.shape)).all(axis=1)]).tolist():
                cv2.circle(picture, center, 4 * size << SUBPIXEL_BITS, color, size, cv2.LINE_AA, SUBPIXEL_BITS)
        verdict = _verdict(job.bodies, number)
        picture[: 32 * size, : cv2.getTextSize(verdict, 0, 0.6 * size, size)[0][0] + 20 * size] //= 4
        cv2.putText(picture, verdict, (10 * size, 22 * size), 0, 0.6 * size, (255, 255, 255), size, cv2.LINE_AA)
        yield picture


def _fixed_point(pixels: Array) -> Array:
    return (pixels * (1 << SUBPIXEL_BITS)).round().astype(np.int32)


def _verdict(bodies: list[Model], frame: int) -> str:
    residuals = [f"{body.frame_rms[frame]:.2f} px" for body in bodies if body.placed[frame]]
    return f"frame {bodies[0].frame_ids[frame]}: {', '.join(residuals) or 'not placed'}".encode(
        "ascii", "replace"
    ).decode()
