"""`factorize_many`: a batch of short clips at once."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.runtime.threads import usable_threads
from .._kernels.status import Status, TrackStatus
from ..affine import clips
from ..extras import require
from ..judge import refusals
from ..linalg.records import DegenerateSceneError, Record
from ..scene.lens import Lens
from ..scene.model import NONE_REJECTED, Solution, camera_centers, frame_turns
from ..scene.tracks import Size, Tracks, as_size
from ..storage.cluster import alone
from ..storage.inputs import decoded, real_array, whole_number
from ..storage.stores import TILE_BYTES, is_dask, is_stored
from .clips import solve_plain_clips
from .factorize import solve
from .reconstruction import Reconstruction
from .request import Request

CLIPS_FOR_PROCESSES = 64  # these take about as long as starting the processes does

# For each field that is a list by clip, a clean clip's item.
_LISTS = {"lens": None, "rejected": NONE_REJECTED, "others": (), "more_lenses": (), "lens_of_frame": None, "outside": 0}
_ARRAYS = [name for name in Solution._fields[1:] if name not in _LISTS]
_METRIC_FIELDS = "rotations", "scales", *(name for name in _ARRAYS if name.endswith("uncertainty"))


@dataclass(frozen=True, eq=False, repr=False)
class Reconstructions(Record):
    """The fields of a `Reconstruction`, with a leading axis for the clip. Those of a failed clip are NaN.

    `result[k]` is clip k as a `Reconstruction`, or raises its error.

    Attributes:
        status: (B,) values of `Status`.
        errors: The error of each clip that failed, by its index.
        models: The name of each clip's camera model. `model` is the one that they share, or else `"mixed"`.
        lens: A list of each clip's `Lens`, with `None` where it has no perspective.
        focal_uncertainty: (B,) NaN where a clip has no perspective, as are its `centers` and `path_uncertainty`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> result = r3.factorize_many([synthetic.scene(20, 50, depth=depth).xy for depth in (1, 0)])
        >>> result.ok.tolist(), result[0].model, "planar" in str(result.errors[1])
        ([True, False], 'scaled', True)
    """

    frame_ids: Array
    track_ids: Array
    models: list[str]
    points: Array
    cameras: Array
    rotations: Array | None
    scales: Array | None
    track_status: Array
    rms: Array
    frame_rms: Array
    track_rms: Array
    depth_uncertainty: Array | None
    point_uncertainty: Array | None
    lens: list[Lens | None]
    focal_uncertainty: Array | None
    path_uncertainty: Array | None
    rotation_uncertainty: Array | None
    rejected: list[Array]
    others: list[tuple[str, ...]]
    more_lenses: list[tuple[Lens, ...]]
    lens_of_frame: list[Array | None]
    outside: list[int]
    errors: dict[int, Exception]
    size: Size | None = None
    colors: None = None

    @property
    def model(self) -> str:
        names = {name for name, ok in zip(self.models, self.ok, strict=True) if ok} or set(self.models[:1])
        return names.pop() if len(names) == 1 else "mixed"

    @property
    def used(self) -> Array:
        return self.track_status == TrackStatus.USED

    @property
    def placed(self) -> Array:
        return np.isfinite(self.cameras[..., 0, 0])

    @property
    def centers(self) -> Array | None:
        return camera_centers(self.cameras) if any(self.lens) else None

    @property
    def turn_degrees(self) -> Array | None:
        return None if self.rotations is None else np.fmax.reduce(frame_turns(self.rotations), axis=-1)

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, clip: int) -> Reconstruction:
        if error := self.errors.get(range(len(self))[whole_number(clip, "a clip's index")]):
            raise error
        parts = {name: None if (part := getattr(self, name)) is None else part[clip] for name in Solution._fields[1:]}
        if (model := self.models[clip]) == "tripod":
            parts |= {"scales": None, "depth_uncertainty": None, "path_uncertainty": None}
        if parts["lens"] is None:
            parts |= {"focal_uncertainty": None, "path_uncertainty": None}
        return Reconstruction(self.frame_ids, self.track_ids, model, **parts, size=self.size)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        size = f"{len(self.frame_ids):,} frames and {len(self.track_ids):,} points"
        return f"Reconstructions({self.ok.sum():,} solved of {len(self):,} clips, each of {size})"


def factorize_many(
    xy: ArrayLike,
    *,
    camera: str = "auto",
    robust: bool = True,
    intrinsics: Lens | ArrayLike | None = None,
    size: Size | None = None,
    seed: int | None = 0,
) -> Reconstructions:
    """`factorize` for each clip of a batch, with a `status` for each in place of an error.

    Clean clips, and plain ones with perspective, run in compiled loops, and many others in a process for each core.
    A Dask batch is solved on its cluster, chunk by chunk, and one in a file is read a part at a time.

    Args:
        xy: (B, F, P, 2) pixels, with NaN where a track is unseen.
        camera: As for `factorize`. With `"auto"`, each clip gets its own model and lens.
        robust: As for `factorize`.
        intrinsics: What is known of the lens, in every clip.
        size: The pictures' width and height.
        seed: For the random numbers, which are the same for every clip.

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> r3.factorize_many([synthetic.scene(20, 50, seed=seed).xy for seed in range(4)]).points.shape
        (4, 50, 3)
    """
    options = Request.of(camera, intrinsics, robust, seed), as_size(size)
    batch: Any = decoded(xy) if is_stored(xy) else real_array(xy, "xy")
    if len(batch.shape) != 4 or batch.shape[3] != 2 or 0 in batch.shape[1:] or np.isnan(batch.shape).any():
        raise ValueError(f"xy must have shape (clips, frames, points, 2), not {batch.shape}")
    options[0].check_frames(batch.shape[1])
    if not is_stored(xy) or not batch.shape[0]:
        return _solve_batch(batch[:], *options)
    if is_dask(batch):
        dask, chunks = require("dask"), batch.rechunk({1: -1, 2: -1, 3: -1}).to_delayed().ravel()
        return _joined(
            dask.compute(*(dask.delayed(alone)(lambda part: _solve_batch(part, *options), chunk) for chunk in chunks))
        )
    step = TILE_BYTES // (8 * int(np.prod(batch.shape[1:]))) + 1
    return _joined([_solve_batch(batch[start : start + step], *options) for start in range(0, batch.shape[0], step)])


@np.errstate(all="ignore")
def _solve_batch(batch: Any, request: Request, size: Size | None) -> Reconstructions:
    xy = real_array(batch, "xy")
    result, solved = _solve_clean_clips(xy, request, size)
    for clip, outcome in _solve_others(xy, np.flatnonzero(~solved), request, size):
        if isinstance(outcome, ValueError):
            result.status[clip], result.errors[clip] = _status_of(outcome, xy[clip]), outcome
            found: dict[str, Any] = {"track_status": TrackStatus.NO_PARALLAX}
        else:
            found = outcome._asdict()
            result.models[clip] = outcome.model
            for name in _LISTS:
                getattr(result, name)[clip] = found[name]
        for name in _ARRAYS:
            if (values := getattr(result, name)) is not None:
                values[clip] = np.nan if found.get(name) is None else found[name]
    return result


def _solve_others(
    xy: Array, chosen: Array, request: Request, size: Size | None
) -> Iterator[tuple[int, Solution | ValueError]]:
    """Plain clips with perspective in a compiled loop, and then the rest."""
    rest = chosen.tolist()
    may_be_plain = request.expects_perspective and not request.lens.readout
    if rest and may_be_plain and refusals.is_large_enough(xy.shape[1], xy.shape[2], "auto"):
        rest = []
        for clip, solution in zip(chosen.tolist(), solve_plain_clips(xy, chosen, request, size), strict=True):
            if solution is None:
                rest.append(clip)
            else:
                yield clip, solution
    yield from zip(rest, _solve_each(xy, rest, request, size), strict=True)


def _solve_each(xy: Array, chosen: list[int], request: Request, size: Size | None) -> Iterator[Solution | ValueError]:
    """A clip that is in doubt takes Python, so many go to processes. The first fills the kernels' cache."""
    here = chosen[:1] if len(chosen) >= CLIPS_FOR_PROCESSES and usable_threads() > 1 else chosen
    yield from (_solve_clip(xy[clip], request, size) for clip in here)
    if elsewhere := chosen[len(here) :]:
        import joblib  # a tenth of a second

        jobs = (joblib.delayed(alone)(_solve_clip, xy[clip], request, size) for clip in elsewhere)
        yield from joblib.Parallel(usable_threads(), return_as="generator", max_nbytes=None)(jobs)


@np.errstate(all="ignore")
def _solve_clip(xy: Array, request: Request, size: Size | None) -> Solution | ValueError:
    try:
        return solve(Tracks.from_array(xy, size=size), request, lambda *_: None)[0]
    except ValueError as error:
        return type(error)(*error.args)  # without its frames


def _solve_clean_clips(xy: Array, request: Request, size: Size | None) -> tuple[Reconstructions, Array]:
    """In one compiled loop, and which those are."""
    (count, frames, points, _), model = xy.shape, request.first_model
    out = clips.unsolved(count, frames, points)
    if (
        count
        and request.allows_factorization
        and clips.is_short(frames, points)
        and refusals.is_large_enough(frames, points, model)
    ):
        clips.solve(xy, model, request.robust, request.seed, out)
    rms, track_status = np.sqrt(np.square(out.frame_rms).mean(axis=1)), np.zeros((count, points), np.int8)
    parts = (
        *out[:4],
        track_status,
        rms,
        out.frame_rms,
        out.track_rms,
        out.uncertainty,
        out.point_errors,
        *np.full((2, count), np.nan),
        out.turn_errors,
    )
    fields: dict[str, Any] = dict(zip(_ARRAYS, parts, strict=True)) | dict.fromkeys(
        _METRIC_FIELDS * (model == "affine")
    )
    fields |= {name: [item] * count for name, item in _LISTS.items()} | {"models": [model] * count, "errors": {}}
    result = Reconstructions(np.arange(frames), np.arange(points), **fields, size=size, status=np.zeros(count, np.int8))
    return result, out.solved & ~request.may_be_normalized(out.cameras, out.points)


def _status_of(error: ValueError, xy: Array) -> Status:
    if isinstance(error, np.linalg.LinAlgError):
        return Status.NOT_CONVERGED
    is_seen = not np.isnan(xy).all()
    return Status.DEGENERATE if isinstance(error, DegenerateSceneError) and is_seen else Status.NOT_FINITE


def _joined(parts: Any) -> Reconstructions:
    names = [name for name in (*_ARRAYS, "status") if getattr(parts[0], name) is not None]
    starts = np.cumsum([0, *map(len, parts)]).tolist()
    errors = {start + k: error for start, part in zip(starts, parts, strict=False) for k, error in part.errors.items()}
    fields: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    fields |= {name: [item for part in parts for item in getattr(part, name)] for name in ("models", *_LISTS)}
    return dataclasses.replace(parts[0], errors=errors, **fields)
