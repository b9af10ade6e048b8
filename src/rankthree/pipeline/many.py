"""`factorize_many`: a batch of short clips at once."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.status import Status, TrackStatus
from ..affine import clips
from ..extras import require
from ..factorization.solution import Solution
from ..linalg.records import DegenerateSceneError, Record
from ..quality import refusals as verdict
from ..storage.cluster import alone
from ..storage.inputs import check_choice, real_array, whole_number
from ..storage.stores import TILE_BYTES, is_dask, is_stored
from .factorize import CAMERAS, factorize
from .reconstruction import Reconstruction, frame_turns

_METRIC_FIELDS = "rotations", "scales", "depth_uncertainty"


@dataclass(frozen=True, eq=False, repr=False)
class Reconstructions(Record):
    """The fields of a `Reconstruction`, with a leading axis for the clip. Those of a failed clip are NaN.

    `result[k]` is clip k as a `Reconstruction`, or raises its error. `errors` holds each error by clip.
    """

    frame_ids: Array
    track_ids: Array
    model: str
    points: Array
    cameras: Array
    rotations: Array | None
    scales: Array | None
    track_status: Array
    rms: Array
    frame_rms: Array
    track_rms: Array
    depth_uncertainty: Array | None
    errors: dict[int, Exception]
    colors: None = None

    @property
    def used(self) -> Array:
        return self.track_status == TrackStatus.USED

    @property
    def turn_degrees(self) -> Array | None:
        return None if self.rotations is None else frame_turns(self.rotations).max(axis=-1)

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, clip: int) -> Reconstruction:
        if error := self.errors.get(range(len(self))[whole_number(clip, "a clip's index")]):
            raise error
        parts: list[Any] = [None if (part := getattr(self, name)) is None else part[clip] for name in Solution._fields]
        return Reconstruction(self.frame_ids, self.track_ids, self.model, *parts)

    def __repr__(self) -> str:
        size = f"{len(self.frame_ids):,} frames and {len(self.track_ids):,} points"
        return f"Reconstructions({self.ok.sum():,} solved of {len(self):,} clips, each of {size})"


def factorize_many(
    xy: ArrayLike, *, camera: str = "scaled", robust: bool = True, seed: int | None = 0
) -> Reconstructions:
    """`factorize` for each clip of `xy`, (B, F, P, 2), with a `status` for each in place of an error.

    Short, complete clips whose tracks all fit are solved in one parallel loop. Others follow one at a time.
    A Dask batch is solved on its cluster, chunk by chunk, and one in a file is read a part at a time.
    """
    check_choice(camera, "camera", CAMERAS)
    batch: Any = xy if is_stored(xy) else real_array(xy, "xy")
    if len(batch.shape) != 4 or batch.shape[3] != 2 or 0 in batch.shape[1:] or np.isnan(batch.shape).any():
        raise ValueError(f"xy must have shape (clips, frames, points, 2), not {batch.shape}")
    options = camera, robust, seed
    if not is_stored(batch) or not batch.shape[0]:
        return _solve_batch(batch, *options)
    if is_dask(batch):
        dask, chunks = require("dask"), batch.rechunk({1: -1, 2: -1, 3: -1}).to_delayed().ravel()
        return _joined(dask.compute(*(dask.delayed(alone)(_solve_batch, chunk, *options) for chunk in chunks)))
    step = TILE_BYTES // (8 * int(np.prod(batch.shape[1:]))) + 1
    return _joined([_solve_batch(batch[start : start + step], *options) for start in range(0, batch.shape[0], step)])


def _solve_batch(batch: Any, camera: str, robust: bool, seed: int | None) -> Reconstructions:
    xy = real_array(batch, "xy")
    count, frames, points, _ = xy.shape
    out = clips.unsolved(count, frames, points)
    if count and clips.is_short(frames, points) and verdict.is_large_enough(frames, points, camera):
        clips.solve(xy, camera, robust, seed, out)
    with np.errstate(all="ignore"):
        rms, track_status = np.sqrt(np.square(out.frame_rms).mean(axis=1)), np.zeros((count, points), np.int8)
    parts = *out[:4], track_status, rms, out.frame_rms, out.track_rms, out.uncertainty
    fields: dict[str, Any] = dict(zip(Solution._fields, parts, strict=True))
    if camera == "affine":
        fields |= dict.fromkeys(_METRIC_FIELDS)

    status, errors = np.zeros(count, np.int8), {}
    for clip in np.flatnonzero(~out.solved).tolist():
        try:
            found = vars(factorize(xy[clip], camera=camera, robust=robust, seed=seed))
        except ValueError as error:
            status[clip], errors[clip] = _status_of(error, xy[clip]), type(error)(*error.args)  # without its frames
            found = {"track_status": TrackStatus.NO_PARALLAX}
        for name, values in fields.items():
            if values is not None:
                values[clip] = found.get(name, np.nan)
    return Reconstructions(np.arange(frames), np.arange(points), camera, **fields, errors=errors, status=status)  # type: ignore[arg-type]


def _status_of(error: ValueError, xy: Array) -> Status:
    if isinstance(error, np.linalg.LinAlgError):
        return Status.NOT_CONVERGED
    is_seen = not np.isnan(xy).all()
    return Status.DEGENERATE if isinstance(error, DegenerateSceneError) and is_seen else Status.NOT_FINITE


def _joined(parts: Any) -> Reconstructions:
    names = [name for name in (*Solution._fields, "status") if getattr(parts[0], name) is not None]
    starts = np.cumsum([0, *map(len, parts)]).tolist()
    errors = {start + k: error for start, part in zip(starts, parts, strict=False) for k, error in part.errors.items()}
    fields = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return dataclasses.replace(parts[0], errors=errors, **fields)
