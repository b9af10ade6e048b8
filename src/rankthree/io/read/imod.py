"""IMOD fiducial models: a contour is a track, and z is the view."""

import io
from pathlib import Path

import numpy as np

from ...extras import require
from ...scene.tracks import Tracks


class _WholeReads(io.BytesIO):
    """imodmodel would look for the end mark of a truncated file for ever."""

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if len(data) < (size or 0):
            raise ValueError(f"it is cut short, at byte {self.tell():,}")
        return data


def read(path: Path) -> Tracks:
    content = path.read_bytes()
    if not content.startswith(b"IMOD"):
        raise ValueError("it is no binary IMOD model; save it with 3dmod, or with imodjoin")
    objects = require("imodmodel.parsers").parse_model(_WholeReads(content)).objects
    contours = {
        f"{outer}/{inner}" if len(objects) > 1 else inner: contour.points
        for outer, item in enumerate(objects, 1)
        for inner, contour in enumerate(item.contours, 1)
    }
    if not any(map(len, contours.values())):
        raise ValueError("it has no contours with points")
    points = np.concatenate(list(contours.values()))
    track = np.repeat(list(contours), [len(contour) for contour in contours.values()])
    return Tracks.from_observations(points[:, 2].round().astype(int), track, points[:, :2])
