"""From pictures to tracks."""

import tempfile
from pathlib import Path

import numpy as np

from .case import Case, Peer
from .library import r3, synthetic


def make_clip():
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "room.mp4")
    return path, synthetic.room_video(path, size=(1920, 1080)), folder


def opencv_loop(path, *_, most=800):
    """Pyramidal Lucas–Kanade from frame to frame with OpenCV's defaults, and new corners when a fifth are lost."""
    import cv2

    video, last, rows = cv2.VideoCapture(str(path)), None, []
    points, ids, started = np.zeros((0, 2), np.float32), np.zeros(0, int), 0
    while (picture := video.read()[1]) is not None:
        gray = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        if len(points):
            moved, found, _ = cv2.calcOpticalFlowPyrLK(last, gray, points, None)
            points, ids = moved.reshape(-1, 2)[found.ravel() > 0], ids[found.ravel() > 0]
        if len(points) < 0.8 * most:
            new = cv2.goodFeaturesToTrack(gray, most - len(points), 0.01, 10).reshape(-1, 2)
            points, ids, started = (
                np.vstack([points, new]),
                np.append(ids, started + np.arange(len(new))),
                started + len(new),
            )
        last = gray
        rows.append((np.full(len(ids), len(rows)), ids, points))
    return r3.Tracks.from_observations(*map(np.concatenate, zip(*rows, strict=True)), size=last.shape[::-1])


def rotation_error(tracks, _, clip, __):
    """Of the model that the tracks give."""
    return np.nanmedian(synthetic.rotation_errors(r3.factorize(tracks).rotations, clip.rotations))


CASES = [
    Case(
        "track_video, a rendered room in 1080p",
        make_clip,
        lambda path, *_: r3.track_video(path, features=800),
        rotation_error,
        0.01,
        peers=(Peer("a plain OpenCV loop", opencv_loop, "cv2"),),
        speedup=1,
        tracked=False,
    )
]
