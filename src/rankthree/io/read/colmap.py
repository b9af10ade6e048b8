"""The observations of a COLMAP model, as tracks."""

from pathlib import Path

import numpy as np

from ...scene.tracks import Tracks
from ..colmap.binary import FILES, read_model
from ..colmap.convert import camera_ids, observations_of, rows_of
from ..order import in_order
from .request import Request


def read(folder: Path, request: Request) -> Tracks:
    """COLMAP lets a point have two keypoints in one image. The first stands."""
    request.check_size(sum((folder / name).stat().st_size for name in FILES if (folder / name).exists()), "it")
    model = read_model(folder)
    sizes = {model.cameras[number].size for number in camera_ids(model)}
    if len(sizes) != 1:
        raise ValueError(f"its images have {len(sizes)} sizes, and the tracks must come from one camera")
    names = in_order(model.names)
    place = {name: row for row, name in enumerate(names)}
    seen = observations_of(model)
    seen = seen._replace(frame=np.array([place[name] for name in model.names])[seen.frame])
    return rows_of(model._replace(names=names), seen).tracks
