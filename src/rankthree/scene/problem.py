"""`ProblemData`: observations, and cameras, points and lenses that roughly explain them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..linalg.similarity import nearest_rotation
from ..storage.inputs import numeric_array
from .lens import Lens
from .model import rows_by_lens
from .tracks import Observations, Tracks, as_tracks, numbered_tracks

ROTATION_TOLERANCE = 1e-3  # of R Rᵀ − I. Half precision, and text with four decimals, are within it
ROUNDING = 1e-12  # a rotation that is further off than this is replaced by the nearest one


class Rows(NamedTuple):
    """All the observations, and the `Tracks` that hold the first of each frame and track."""

    tracks: Tracks
    observations: Observations

    @classmethod
    def of(cls, frame_ids: Array, track_ids: Array, seen: Observations, **details: Any) -> "Rows":
        """From observations in any order, with repeats. `details` are fields of `Tracks`."""
        first = np.unique(seen.frame * len(track_ids) + seen.track, return_index=True)[1]
        tracks = numbered_tracks(frame_ids, track_ids, Observations(*(column[first] for column in seen)))
        return cls(replace(tracks, skipped=len(seen.xy) - len(first), **details), seen)


@dataclass(frozen=True, eq=False, repr=False)
class ProblemData:
    """`Problem`, which documents the fields, adds files to this."""

    tracks: Any
    rotations: Array
    centers: Array
    points: Array
    lenses: Any
    lens_of_frame: Any = None
    _rows: Any = field(default=None, kw_only=True)  # so that `dataclasses.replace` keeps the repeats

    def __post_init__(self) -> None:
        rotations = _rotations(self.rotations)
        centers = _array(self.centers, "centers", (3,))
        points = _array(self.points, "points", (3,))
        if len(centers) != len(rotations):
            raise ValueError(f"there are {len(rotations):,} rotations, but {len(centers):,} centers")
        is_known = self._rows is not None and self._rows.tracks is self.tracks
        rows = self._rows if is_known else _rows(self.tracks, len(centers), len(points))
        _check_counts(rows.tracks, len(centers), len(points))
        lenses, lens_of_frame = _lenses(self.lenses, self.lens_of_frame, len(centers))
        checked = {
            "tracks": rows.tracks,
            "rotations": rotations,
            "centers": centers,
            "points": points,
            "lenses": lenses,
            "lens_of_frame": lens_of_frame,
            "_rows": rows,
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        _check_observed(self)

    @property
    def observations(self) -> Observations:
        """`frame` (N,), `track` (N,) and `xy` (N, 2). Unlike `tracks`, they may have a point twice in one frame."""
        return self._rows.observations

    @property
    def placed(self) -> Array:
        """(F,) which frames have a pose."""
        return ~(np.isnan(self.rotations[:, 0, 0]) | np.isnan(self.centers[:, 0]))

    @property
    def used(self) -> Array:
        """(P,) which tracks have a point."""
        return ~np.isnan(self.points[:, 0])

    @property
    def rms(self) -> float:
        """The reprojection error in pixels, with x and y counted apart."""
        return float(np.sqrt(np.mean(np.square(self.residuals()))))

    def residuals(self) -> Array:
        """Observed less projected, (N, 2), in the order of `observations`."""
        frame, track, xy = self.observations
        rays = np.einsum("nij,nj->ni", self.rotations[frame], self.points[track] - self.centers[frame])
        groups = rows_by_lens(self.lens_of_frame[frame], len(self.lenses))
        residuals = np.empty_like(xy)
        for lens, rows in zip(self.lenses, groups, strict=True):
            residuals[rows] = xy[rows] - _project(lens, rays[rows])
        return residuals

    def __repr__(self) -> str:
        counts = {
            "frames": len(self.centers),
            "points": len(self.points),
            "observations": len(self.observations.xy),
            "lens" if len(self.lenses) == 1 else "lenses": len(self.lenses),
        }
        return f"Problem({', '.join(f'{count:,} {name}' for name, count in counts.items())})"


def row_numbers(values: ArrayLike, name: str, count: int) -> Array:
    """`values` as a new array of rows of a table with `count` of them."""
    numbers = numeric_array(values, name)
    if numbers.ndim != 1 or numbers.dtype == bool:
        raise ValueError(f"{name} must be a list of row numbers, not {numbers.dtype} of shape {numbers.shape}")
    is_good = (numbers >= 0) & (numbers < count) & (numbers == numbers.round())
    if not is_good.all():
        raise ValueError(f"{name} must hold whole numbers from 0 to {count - 1}, not {numbers[is_good.argmin()]}")
    return numbers.astype(np.int64)


def _project(lens: Lens, rays: Array) -> Array:
    """A point behind a pinhole counts where its line of sight meets the picture, as it does in the solver."""
    pixels = lens.project(rays)
    if (is_unseen := np.isnan(pixels[:, 0])).any():
        pixels[is_unseen] = lens.project(-rays[is_unseen])
    return pixels


def _array(values: ArrayLike, name: str, item: tuple[int, ...]) -> Array:
    """A read-only copy, each of whose rows is finite or wholly NaN."""
    array = np.array(numeric_array(values, name), np.float64, order="C")
    if array.shape[1:] != item or not len(array):
        raise ValueError(f"{name} must have shape {('n', *item)}, not {array.shape}".replace("'", ""))
    if not np.isfinite(array).all():
        rows = array.reshape(len(array), -1)
        is_good = np.isfinite(rows).all(axis=1) | np.isnan(rows).all(axis=1)
        if not is_good.all():
            row = is_good.argmin()
            raise ValueError(f"{name}[{row}] must be finite, or else wholly NaN, not {array[row].tolist()}")
    array.flags.writeable = False
    return array


def _rotations(values: ArrayLike) -> Array:
    rotations = _array(values, "rotations", (3, 3))
    errors = np.abs(rotations @ rotations.mT - np.eye(3)).max(axis=(1, 2))
    if (is_bad := errors > ROTATION_TOLERANCE).any():
        raise ValueError(f"rotations[{is_bad.argmax()}] is no rotation: its rows are not orthonormal")
    volumes = (np.cross(rotations[:, 0], rotations[:, 1]) * rotations[:, 2]).sum(axis=1)
    if (is_bad := volumes < 0).any():
        raise ValueError(f"rotations[{is_bad.argmax()}] is no rotation: it mirrors, since its determinant is -1")
    if (is_rounded := errors > ROUNDING).any():
        rotations = rotations.copy()
        rotations[is_rounded] = nearest_rotation(rotations[is_rounded])
        rotations.flags.writeable = False
    return rotations


def _rows(given: Any, frames: int, points: int) -> Rows:
    if isinstance(given, tuple) and len(given) == 3 and np.ndim(given[0]) == 1:
        frame = row_numbers(given[0], "frame", frames)
        track = row_numbers(given[1], "track", points)
        xy = np.array(numeric_array(given[2], "xy"), np.float64, order="C")
        if xy.shape != (len(frame), 2) or len(track) != len(frame):
            shapes = f"{frame.shape}, {track.shape} and {xy.shape}"
            raise ValueError(f"frame, track and xy must have shapes (N,), (N,) and (N, 2), not {shapes}")
        return Rows.of(np.arange(frames), np.arange(points), Observations(frame, track, xy))
    tracks = as_tracks(given)
    frame, track, xy = tracks.observations()
    return Rows(tracks, Observations(frame, track, np.ascontiguousarray(xy, np.float64)))


def _check_counts(tracks: Tracks, frames: int, points: int) -> None:
    if (len(tracks.frame_ids), len(tracks.track_ids)) != (frames, points):
        raise ValueError(
            f"the tracks have {len(tracks.frame_ids):,} frames of {len(tracks.track_ids):,} points, but there are "
            f"{frames:,} cameras and {points:,} points. If some are never seen, give the tracks as (frame, track, xy)"
        )


def _check_observed(problem: ProblemData) -> None:
    tracks = problem.tracks
    frame, track, xy = problem.observations
    if not len(xy):
        raise ValueError("the problem is empty: there are no observations")
    if not np.isfinite(xy).all():
        row = np.isfinite(xy).all(axis=1).argmin()
        place = f"track {tracks.track_ids[track[row]]} in frame {tracks.frame_ids[frame[row]]}"
        raise ValueError(f"the pixel of {place} is not finite: {xy[row].tolist()}")
    remedy = "Give it a start, or leave its observations out, as model.problem(tracks) does"
    is_unplaced = ~problem.placed
    if is_unplaced.any() and (is_bad := is_unplaced[frame]).any():
        raise ValueError(f"frame {tracks.frame_ids[frame[is_bad.argmax()]]} has observations, but a NaN pose. {remedy}")
    is_unused = ~problem.used
    if is_unused.any() and (is_bad := is_unused[track]).any():
        raise ValueError(
            f"track {tracks.track_ids[track[is_bad.argmax()]]} is observed, but its point is NaN. {remedy}"
        )


def _lenses(given: Any, lens_of_frame: ArrayLike | None, frames: int) -> tuple[tuple[Lens, ...], Array]:
    lenses = [given] if isinstance(given, Lens) else given
    is_list = isinstance(lenses, Sequence | np.ndarray) and len(lenses) > 0
    if not is_list or not all(isinstance(lens, Lens) for lens in lenses):
        raise TypeError("lenses must be a Lens or a list of them; Lens.from_matrix(K) makes one of a matrix")
    for number, lens in enumerate(lenses):
        if lens.focal is None or lens.center is None:
            raise ValueError(f"lens {number} needs a focal length and a center to start from")
        if lens.readout:
            raise ValueError(f"lens {number} has a rolling shutter; model.problem(tracks) corrects the tracks for it")
    if any(isinstance(lens.focal, np.ndarray) for lens in lenses):
        if len(lenses) > 1 or lens_of_frame is not None:
            raise ValueError("a lens that zooms must be the only one, and goes without lens_of_frame")
        lenses = _lens_for_each_frame(lenses[0], frames)
    if lens_of_frame is None:
        if len(lenses) not in (1, frames):
            raise ValueError(f"there are {len(lenses):,} lenses for {frames:,} frames, so lens_of_frame is needed")
        lens_of_frame = np.arange(frames) % len(lenses)
    numbers = row_numbers(lens_of_frame, "lens_of_frame", len(lenses))
    if len(numbers) != frames:
        raise ValueError(f"lens_of_frame has {len(numbers):,} items, but there are {frames:,} frames")
    numbers.flags.writeable = False
    return tuple(lenses), numbers


def _lens_for_each_frame(zoom: Lens, frames: int) -> list[Lens]:
    if len(zoom.focal) != frames:
        raise ValueError(f"the lens has {len(zoom.focal):,} focal lengths, but there are {frames:,} frames")
    # A model has NaN for a frame that it did not place.
    focals = np.nan_to_num(zoom.focal, nan=np.nanmedian(zoom.focal))
    return [replace(zoom, focal=focal, zoom=False) for focal in focals.tolist()]
