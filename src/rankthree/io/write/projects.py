"""What a COLMAP project and a Nerfstudio data set share: the model as they hold it, and its pictures."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.lens import Lens
from ...scene.model import Model
from ..colmap.cameras import COEFFICIENTS
from ..colmap.convert import image_names
from ..footage.masks import Masks
from . import images
from .job import Job
from .keyframes import keyframes
from .undistort import Undistortion
from .world import to_world

SOURCE = "source.json"
GRAY = 128  # for a point whose colour is not known


class Export(NamedTuple):
    model: Model  # in the folder's axes, with the lens of its pictures, and with colours
    frames: Array
    names: list[str]
    has_masks: bool = False


def check_exportable(model: Model, target: str) -> None:
    if model.lens is None or model.model == "tripod":
        lack = "its points are only directions" if model.lens else "its cameras have no perspective"
        raise ValueError(f"{target} cannot hold this {model.model} model: {lack}. Save it as .ply, .glb or .npz")
    if model.lens.skew:
        raise ValueError(f"{target} cannot hold a lens with skew. Save the model as .npz")
    if model.size is None:
        raise ValueError(f"{target} needs the picture's size; give the tracks a size (--size)")


def export_of(job: Job, folder: Path, axes: Array) -> Export:
    """It writes the pictures, if there is footage, and the file that leads back to the model."""
    if job.footage:
        export = _with_pictures(job, folder)
    else:
        frames = np.flatnonzero(job.model.placed)
        colors = np.full((len(job.model.points), 3), GRAY) if job.model.colors is None else job.model.colors
        export = Export(replace(job.model, colors=colors), frames, image_names(job.model.frame_ids[frames]))
    move = to_world(job.model, axes)
    matrix = np.block([[move.scale * move.rotation, move.shift[:, None]], [np.zeros(3), 1]])
    originals = dict(zip(export.names, job.model.frame_ids[export.frames].tolist(), strict=True))
    source: dict[str, Any] = {"model_to_folder": matrix.tolist(), "frames": originals}
    if job.model.refusal:
        source["refused"] = job.model.refusal
    (folder / SOURCE).write_text(json.dumps(source, indent=1, default=str))
    return export._replace(model=export.model.moved(move))


def _with_pictures(job: Job, folder: Path) -> Export:
    undistorted, colors = Undistortion(job.model), _Colors(job)
    mask = None if job.tracks is None else job.tracks.mask
    masks = Masks(mask)
    names: dict[int, str] = {}
    taken: set[str] = set()
    for row, frame in keyframes(job):
        picture, alpha = frame.color(), frame.alpha()
        colors.take_from(picture, row)
        if alpha is not None and alpha.min() < 255:
            picture = np.dstack([picture, alpha])
        names[row] = images.image_name(frame.label, picture.shape[2] == 4, taken)
        images.write_image(undistorted(np.ascontiguousarray(picture), row), folder, names[row])
        if (allowed := masks.of(frame)) is not None:
            images.write_mask(undistorted(255 * allowed.astype(np.uint8), row), folder, names[row])
    model = replace(undistorted.model, colors=colors.values)
    return Export(model, np.array(list(names)), list(names.values()), mask is not None)


class _Colors:
    """The points' own or, for a file of tracks that has none, those of the first picture that shows each."""

    def __init__(self, job: Job) -> None:
        self._model = model = job.model
        self._is_missing = model.used & (model.colors is None)
        self._seen = job.observations(model)
        self.values = np.full((len(model.points), 3), GRAY, np.uint8) if model.colors is None else model.colors

    def take_from(self, picture: Array, row: int) -> None:
        # Without the observations, a point counts as shown wherever it projects into the picture.
        tracks = self._seen.track[self._seen.frame == row] if len(self._seen.xy) else np.arange(len(self.values))
        if not len(tracks := tracks[self._is_missing[tracks]]):
            return
        pixels = self._model.pixels(np.full(len(tracks), row), tracks).round()
        is_inside = ((pixels >= 0) & (pixels < picture.shape[1::-1])).all(axis=1)
        self.values[tracks[is_inside]] = picture[*pixels[is_inside, ::-1].astype(int).T]
        self._is_missing[tracks[is_inside]] = False


def all_distortion(lens: Lens) -> dict[str, float]:
    """By name and in OpenCV's order, with zeros for those that the lens lacks."""
    own = dict(zip(lens.coefficients, lens.distortion, strict=True))
    return dict.fromkeys(COEFFICIENTS[lens.model or "pinhole"], 0.0) | own
