"""From a video or a folder of photographs to the model."""

import functools
import tempfile
from pathlib import Path

import numpy as np

from .case import Case, Peer
from .colmap import PictureProject
from .library import r3, synthetic

DECODING, FEWER = "decoding alone", "200 photographs"


def make_clip(size, frames=90):
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "room.mp4")
    return path, synthetic.room_video(path, frames, size), folder


def make_photographs(count, size=(640, 480), is_shuffled=False):
    import cv2

    folder, order = tempfile.TemporaryDirectory(), np.arange(count)
    names = np.random.default_rng(0).permutation(count) if is_shuffled else order
    pictures, truth = synthetic.street(1.1 * order, size)
    for name, picture in zip(names, pictures, strict=True):
        cv2.imwrite(f"{folder.name}/{name:05}.jpg", picture)
    rows = np.argsort(names)
    return Path(folder.name), synthetic.Clip(truth.lens, truth.rotations[rows], truth.centers[rows]), folder


def make_many_and_few():
    return *make_photographs(2_000, (320, 240), True), make_photographs(200, (320, 240), True)


def reconstruct(path, *_):
    return r3.factorize(r3.track_video(path)).rotations


def decode(path, *_):
    """With every core, and no conversion to colour."""
    import av

    with av.open(path) as container:
        container.streams.video[0].thread_type = "AUTO"
        return sum(1 for _ in container.decode(video=0))


def cheap_colmap(path, *_):
    return PictureProject(path, sorted(picture.name for picture in path.iterdir())).map("incremental")[0]


def rotation_error(rotations, _, truth, *__):
    return np.nanmedian(synthetic.rotation_errors(rotations, truth.rotations))


def unplaced(rotations, *_):
    return np.isnan(rotations[:, 0, 0]).mean()


def video_case(name, size, frames, most):
    return Case(
        f"video to model, a rendered room in {name}",
        functools.partial(make_clip, size, frames),
        reconstruct,
        rotation_error,
        0.01,
        shown=(Peer(DECODING, decode, "av", is_comparable=False),),
        max_ratio=(DECODING, most),
        tracked=False,
        gated=name == "720p",
    )


CASES = [
    video_case("720p", (1280, 720), 90, 3),
    video_case("1080p", (1920, 1080), 90, 2),
    video_case("4K", (3840, 2160), 45, 2),
    Case(
        "photographs to model, 30 of a rendered street",
        functools.partial(make_photographs, 30),
        reconstruct,
        rotation_error,
        0.1,
        peers=(Peer("COLMAP, run cheaply", cheap_colmap, "pycolmap"),),
        speedup=10,
        tracked=False,
    ),
    Case(
        "photographs to model, 2000 shuffled",
        make_many_and_few,
        reconstruct,
        unplaced,
        0.01,
        shown=(Peer(FEWER, lambda *inputs: reconstruct(*inputs[-1]), "cv2", is_comparable=False),),
        max_ratio=(FEWER, 12),
        tracked=False,
        gated=False,
    ),
]
