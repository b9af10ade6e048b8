"""The observations of a COLMAP model, as tracks."""

import dataclasses
from pathlib import Path

import numpy as np

from ...extras import require
from ...scene.tracks import Observations, Tracks, numbered_tracks
from ..order import in_order
from .request import Request

FILES = "images.bin", "images.txt", "points3D.bin", "points3D.txt", "cameras.bin", "cameras.txt"


def model_folder(path: Path) -> Path | None:
    """From the model's folder, one of its files, or the project's folder."""
    folders = (
        [path, path / "0", path / "sparse", path / "sparse" / "0"]
        if path.is_dir()
        else [path.parent] * (path.name in FILES)
    )
    return next((folder for folder in folders if any((folder / name).is_file() for name in FILES[2:4])), None)


def read(folder: Path, request: Request) -> Tracks:
    request.check_size(sum((folder / name).stat().st_size for name in FILES if (folder / name).exists()), "it")
    try:
        model = require("pycolmap").Reconstruction(str(folder))
    except (RuntimeError, IndexError, MemoryError) as error:
        raise ValueError(f"COLMAP finds it damaged: {error}") from None
    images = {image.name: image for image in model.images.values()}
    sizes = {(image.camera.width, image.camera.height) for image in images.values()}
    if len(sizes) != 1:
        raise ValueError(f"its images have {len(sizes)} sizes, and the tracks must come from one camera")
    names, ids = in_order(list(images)), np.array(sorted(model.points3D), np.int64)
    points = [[point for point in images[name].points2D if point.has_point3D()] for name in names]
    frame = np.arange(len(names)).repeat(list(map(len, points)))
    track = ids.searchsorted([point.point3D_id for seen in points for point in seen])
    xy = np.array([point.xy for seen in points for point in seen]).reshape(-1, 2) - 0.5
    # COLMAP lets a point have two keypoints in one image. The first stands.
    rows = np.unique(frame * len(ids) + track, return_index=True)[1]
    tracks = numbered_tracks(np.array(names), ids, Observations(frame[rows], track[rows], xy[rows]))
    colors = np.array([model.points3D[point].color for point in ids.tolist()], np.uint8)
    return dataclasses.replace(
        tracks, size=sizes.pop(), colors=colors if colors.any() else None, skipped=len(xy) - len(rows)
    )
