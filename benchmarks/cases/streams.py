"""A live stream, frame by frame."""

import functools

import numpy as np

from .case import Case
from .gaps import MIRROR
from .library import r3, synthetic

FIRST, SPAN = 59, 50  # the frame by which there must be a pose, and the frames over which rotations are compared


def as_feed(shot):
    frames = len(shot.rotations)
    return [*zip(shot.track.reshape(frames, -1), shot.xy.reshape(frames, -1, 2), strict=True)], shot


def make_shot(motion):
    return as_feed(synthetic.shot(motion, 2_000, 500))


def follow(feed, _, **options):
    stream = r3.Stream(**options)
    return np.array([stream.update(*frame).rotation for frame in feed])


def drift_error(rotations, _, shot, mirrors=(1,)):
    """The worst error, in degrees, of the rotation over 50 frames."""
    found, truth = (each[FIRST + SPAN :] @ each[FIRST:-SPAN].mT for each in (rotations, shot.rotations))
    chord = min(np.linalg.norm(found * mirror - truth, axis=(1, 2)).max() for mirror in mirrors)
    return np.degrees(chord / np.sqrt(2))


CASES = [
    Case(
        "Stream 1000 frames, 500 in view",
        lambda: as_feed(synthetic.orbit(1_000)),
        follow,
        functools.partial(drift_error, mirrors=(1, MIRROR)),
        0.2,
        max_seconds=0.5,
        gated=False,
    ),
    Case(
        "Stream 200 frames, 500 in view",
        lambda: as_feed(synthetic.orbit(200)),
        follow,
        functools.partial(drift_error, mirrors=(1, MIRROR)),
        0.2,
    ),
    *(
        Case(
            f"Stream pinhole {motion} 2000 frames, 500 in view",
            functools.partial(make_shot, motion),
            lambda feed, shot: follow(feed, shot, size=shot.size),
            drift_error,
            0.15,
            max_seconds=2.3,  # a third of what Ceres takes for the batch
            gated=False,
        )
        for motion in ("orbit", "walk")
    ),
]
