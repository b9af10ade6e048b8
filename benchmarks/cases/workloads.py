"""What users run, at sizes that suit the gate: untidy footage, scenes in doubt, a refusal and an export."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from .case import Case
from .footage import make_photographs
from .library import cv2, r3, synthetic
from .pinhole import median_degrees, refuse

SHUTTER = 0.3  # of the time between frames


def make_blurred_loop(frames=80, size=(480, 360), metres=8):
    """Along a street until the start is out of sight, and back."""
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "street.mp4")
    places = metres * np.sin(np.linspace(0, 3.1, frames))
    pictures, truth = synthetic.street(places, size)
    smears = SHUTTER * np.abs(np.gradient(places)) * size[0] / 6  # in pixels, since a picture shows 6 m
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, size)
    for picture, smear in zip(pictures, smears, strict=True):
        writer.write(cv2.blur(picture, (1 + 2 * round(smear / 2), 1)))
    writer.release()
    return path, truth, folder


def reconstruct(path, *_):
    return r3.factorize(r3.track_video(path))


def make_kind(name):
    shot = synthetic.kind(name)
    return shot.tracks, shot


def make_model():
    folder = tempfile.TemporaryDirectory()
    return r3.factorize(synthetic.shot("walk", 100, 200).tracks), Path(folder.name), folder


def export(model, path, _):
    for name in ("model.html", "model.glb", "model.ply", "model.npz"):
        model.save(path / name)
    model.save(path / "scene", "colmap")
    return path / "scene"


CASES = [
    Case("video to model, with blur and a loop", make_blurred_loop, reconstruct, median_degrees, 0.05),
    Case(
        "photographs to model, 12 shuffled",
        partial(make_photographs, 12, (480, 360), True),
        reconstruct,
        median_degrees,
        0.05,
    ),
    *(
        Case(
            f"factorize in doubt: {name}",
            partial(make_kind, name),
            lambda tracks, _: r3.factorize(tracks),
            median_degrees,
            0.05,
        )
        for name in ("rolling shutter", "bodies", "mismatches")
    ),
    Case(
        "factorize refusal of a drone's flight",
        partial(make_kind, "drone"),
        refuse,
        lambda result, *_: float(not isinstance(result, ValueError)),
        0.01,
    ),
    Case("export in five formats", make_model, export, lambda folder, *_: r3.Problem.read(folder).rms, 0.01),
]
