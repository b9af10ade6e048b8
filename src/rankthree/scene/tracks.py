"""`Tracks`: where each feature was seen in each frame."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..extras import require
from ..storage.atomic import check_writable, replacing
from ..storage.csv_columns import write_columns
from ..storage.inputs import check_choice, numeric_array, real_array
from ..storage.layouts import ARRAY_LAYOUTS, MATRIX_LAYOUTS, as_frames_points, drop_leading_ones, pad_short_rows
from ..storage.pieces import BadObservationError, Pieces
from ..storage.stored_tracks import gather, store_tracks
from ..storage.stores import Store, is_stored
from ..storage.tables import Parser, is_dask_table, open_table, table_columns
from ..storage.tiled import Measurements
from .labels import describe_numbers, labels_or_numbers, number_labels, places_of

Size = tuple[int, int]

# The columns of a table that hold a field of `Tracks`. Plainer names mean other things in other trackers' files.
FRAME_COLUMNS = {
    "aspect": ("pixel_aspect",),
    "size": ("picture_width", "picture_height"),
    "times": ("frame_seconds",),
    "focal_guess": ("focal_guess",),
    "camera_of_frame": ("camera_of_frame",),
    "center": ("principal_x", "principal_y"),
}


class Observations(NamedTuple):
    """One row per observation, sorted by frame and then by track. Both are row numbers, not labels."""

    frame: Array
    track: Array
    xy: Array


class RepeatedObservationError(ValueError):
    def __init__(self, fault: str, rows: tuple[int, int]) -> None:
        super().__init__(fault, rows)
        self.fault, self.rows = fault, rows

    def __str__(self) -> str:
        return f"{self.fault} (rows {self.rows[0]} and {self.rows[1]})"


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """Where each feature was seen in each frame. Build one with `from_array`, `from_matrix` or `from_observations`.

    It holds the caller's own array, uncopied, be it in memory, in a file or on a cluster, or a list of observations.
    Pixels have x to the right and y downwards.

    Attributes:
        frame_ids: (F,) the frames' labels.
        track_ids: (P,) the tracks' labels.
        size: The picture's width and height in pixels, or (F, 2) if the frames differ, or `None`.
        colors: (P, 3) red, green and blue from 0 to 255, or `None`.
        skipped: The number of spots in the file that belonged to no track.
        unsure: The number of points in the file that were left out for their low confidence.
        times: (F,) the frames' times in seconds, or `None`.
        aspect: A pixel's width over its height, if the footage says that it is not 1. `factorize` holds it.
        focal_guess: The focal length in pixels according to EXIF data, or `None`. `factorize` only starts from it.
            It is (F,) if the frames differ, with NaN where there is none.
        camera_of_frame: (F,) numbers, equal for frames of the same camera and setting by their EXIF data, or `None`.
            Frames of another number, or of another size, get another lens.
        center: The principal point, if the file's format fixes it, as BAL's does at (0, 0).
        undecoded: The numbers of a video's frames that could not be decoded, and are left out.
        mask: (height, width) booleans, false where no feature was sought; or the folder with each frame's mask.
            Exported folders get it.

    Examples:
        >>> import rankthree as r3
        >>> r3.Tracks.from_observations([0, 0, 1], ["a", "b", "a"], [[1, 2], [5, 6], [2, 2]], size=(640, 480))
        Tracks(2 frames, 2 tracks)
    """

    frame_ids: Array
    track_ids: Array
    _data: Measurements | Observations | Pieces
    colors: Array | None = None
    skipped: int = 0
    size: Any = None
    times: Array | None = None
    aspect: float | None = None
    focal_guess: Any = None
    unsure: int = 0
    center: tuple[float, float] | None = None
    undecoded: tuple[int, ...] = ()
    mask: Array | Path | None = None
    camera_of_frame: Array | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", _as_sizes(self.size, len(self.frame_ids)))

    @classmethod
    def from_array(
        cls,
        xy: ArrayLike,
        visible: ArrayLike | None = None,
        layout: str = "frames-points",
        frame_ids: ArrayLike | None = None,
        track_ids: ArrayLike | None = None,
        *,
        size: ArrayLike | None = None,
    ) -> "Tracks":
        """From `(F, P, 2)` or `(P, F, 2)` pixels, or a tuple of an x and a y matrix. NaN means unseen.

        `visible` is boolean or 0/1, with the axes of `xy` less the last. `size` is the picture's (width, height).
        """
        check_choice(layout, "layout", ARRAY_LAYOUTS)
        if is_stored(xy) and visible is None:
            return cls._from_dense(store_tracks(xy, layout), frame_ids, track_ids, size)
        array = real_array(xy, "xy")
        if isinstance(xy, tuple | list) and array.ndim == 3 and len(xy) == 2 and array.shape[2] != 2:
            array = np.moveaxis(array, 0, -1)
        array = drop_leading_ones(array, 3)
        if array.ndim != 3 or array.shape[2] != 2:
            axes = layout.replace("-", ", ")
            hint = "; for a 2-D measurement matrix use Tracks.from_matrix(W, layout)" if array.ndim == 2 else ""
            raise ValueError(f"tracks must have shape ({axes}, 2), not {array.shape}{hint}")
        if visible is not None:
            mask = _visibility(visible, array.shape[:2])
            array = array if mask.all() else np.where(mask[..., None], array, np.nan)
        return cls._from_dense(as_frames_points(array, layout), frame_ids, track_ids, size)

    @classmethod
    def from_matrix(cls, W: ArrayLike, layout: str, *, size: ArrayLike | None = None) -> "Tracks":
        """From a `"stacked"`, `"interleaved"` or `"track-rows"` matrix, or as `from_array` for its layouts."""
        if layout in ARRAY_LAYOUTS:
            return cls.from_array(W, layout=layout, size=size)
        check_choice(layout, "layout", MATRIX_LAYOUTS + ARRAY_LAYOUTS)
        if is_stored(W) and layout != "track-rows":
            return cls._from_dense(store_tracks(W, layout), None, None, size)
        if layout == "track-rows" and isinstance(W, list | tuple) and all(np.ndim(row) == 1 for row in W):
            W = pad_short_rows([numeric_array(row, "W") for row in W])
        return cls._from_dense(as_frames_points(drop_leading_ones(real_array(W, "W"), 2), layout), None, None, size)

    @classmethod
    def from_observations(
        cls, frame: ArrayLike, track: ArrayLike, xy: ArrayLike, *, size: ArrayLike | None = None
    ) -> "Tracks":
        """From one row per observation, in any order. Numeric labels are sorted, others keep their order.

        Data-frame columns will do: `from_observations(df.frame, df.particle, df[["x", "y"]])`. Those of a Dask
        data frame are read once for their labels, and stay where they are.
        """
        if any(map(is_dask_table, (frame, track, xy))):
            return cls(*open_table(frame, track, xy, Parser(number_labels, _pixels)), size=size)
        is_two_columns = isinstance(xy, tuple | list) and len(xy) == 2 and np.size(frame) != 2
        pixels = np.column_stack(list(map(_pixels, xy))) if is_two_columns else _pixels(xy)  # type: ignore[arg-type]
        (frame_ids, frames), (track_ids, tracks) = number_labels(frame, "frame"), number_labels(track, "track")
        if pixels.shape != (len(frames), 2) or len(tracks) != len(frames):
            raise ValueError(
                f"frame, track and xy must have shapes (N,), (N,) and (N, 2), "
                f"not {frames.shape}, {tracks.shape} and {pixels.shape}"
            )
        if not len(pixels):
            raise ValueError("the tracks are empty: there are no observations")
        return replace(numbered_tracks(frame_ids, track_ids, Observations(frames, tracks, pixels)), size=size)

    @classmethod
    def _from_dense(
        cls, xy: Measurements, frame_ids: ArrayLike | None, track_ids: ArrayLike | None, size: ArrayLike | None
    ) -> "Tracks":
        if not xy.size:
            raise ValueError(f"the tracks are empty: {xy.shape[0]} frames of {xy.shape[1]} points")
        return cls(
            labels_or_numbers(frame_ids, xy.shape[0], "frame_ids"),
            labels_or_numbers(track_ids, xy.shape[1], "track_ids"),
            xy,
            size=size,
        )

    @property
    def dense(self) -> Measurements | None:
        """The `(F, P, 2)` array that these tracks read in place, if they have one."""
        return None if isinstance(self._data, Observations | Pieces) else self._data

    @property
    def table(self) -> Pieces | None:
        """The partitions of the Dask data frame that these tracks read in place, if they have one."""
        return self._data if isinstance(self._data, Pieces) else None

    def observations(self) -> Observations:
        if isinstance(self._data, Observations):
            return self._data
        if isinstance(self._data, Store | Pieces):
            try:
                return Observations(*gather(self._data))
            except BadObservationError as error:
                raise error.labelled(self.frame_ids, self.track_ids) from None
        seen = ~(np.isnan(self._data[..., 0]) | np.isnan(self._data[..., 1]))
        rows = np.flatnonzero(seen)
        frame = rows // seen.shape[1]
        track = rows - frame * seen.shape[1]
        is_flat = self._data.flags.c_contiguous  # then rows can be taken whole, ten times faster
        return Observations(
            frame, track, self._data.reshape(-1, 2).take(rows, axis=0) if is_flat else self._data[frame, track]
        )

    def select(self, frames: ArrayLike | None = None, tracks: ArrayLike | None = None) -> "Tracks":
        """Some of the frames and tracks, each by a list of labels or by a boolean mask. They keep their order."""
        in_frames, in_tracks = _mask(frames, self.frame_ids, "frame"), _mask(tracks, self.track_ids, "track")
        if isinstance(self._data, np.ndarray):
            data: Any = self._data[np.ix_(in_frames, in_tracks)]
        else:
            frame, track, xy = self.observations()
            rows = in_frames[frame] & in_tracks[track]
            data = Observations((in_frames.cumsum() - 1)[frame[rows]], (in_tracks.cumsum() - 1)[track[rows]], xy[rows])
        colors = None if self.colors is None else self.colors[in_tracks]
        times = None if self.times is None else self.times[in_frames]
        return replace(
            self,
            frame_ids=self.frame_ids[in_frames],
            track_ids=self.track_ids[in_tracks],
            _data=data,
            colors=colors,
            times=times,
            size=self.size[in_frames] if np.ndim(self.size) == 2 else self.size,
            focal_guess=self.focal_guess[in_frames] if np.ndim(self.focal_guess) else self.focal_guess,
            camera_of_frame=None if self.camera_of_frame is None else self.camera_of_frame[in_frames],
        )

    def flipped(self) -> "Tracks":
        """With y downwards, from y upwards: row y becomes height − 1 − y or, without a `size`, −y."""
        if np.ndim(self.size) == 2:
            frame, track, xy = self.observations()
            xy = np.column_stack([xy[:, 0], self.size[frame, 1] - 1 - xy[:, 1]])
            return replace(self, _data=Observations(frame, track, xy))
        data = self.observations() if self.dense is None else self.dense[:]
        bottom = self.size[1] - 1 if self.size else 0
        xy = (data.xy if isinstance(data, Observations) else data).copy()
        xy[..., 1] = bottom - xy[..., 1]
        center = self.center and (self.center[0], bottom - self.center[1])
        return replace(self, _data=data._replace(xy=xy) if isinstance(data, Observations) else xy, center=center)

    def to_array(self) -> Array:
        """A new `(F, P, 2)` array, with NaN where a track is unseen."""
        if self.dense is not None:
            return self.dense[:].copy()
        frame, track, xy = self.observations()
        out = np.full((len(self.frame_ids), len(self.track_ids), 2), np.nan, xy.dtype)
        out[frame, track] = xy
        return out

    def columns(self) -> dict[str, Array]:
        """A row per observation: `frame`, `track`, `x` and `y`, and then what is known of its track and its frame.

        That is `red`, `green`, `blue`, `pixel_aspect`, `picture_width`, `picture_height`, `frame_seconds`,
        `focal_guess`, `camera_of_frame`, `principal_x` and `principal_y`.
        """
        return self._columns(self.observations())

    def _columns(self, rows: Observations) -> dict[str, Array]:
        frame, track, xy = rows
        columns = {"frame": self.frame_ids[frame], "track": self.track_ids[track], "x": xy[:, 0], "y": xy[:, 1]}
        if self.colors is not None:
            columns |= zip(("red", "green", "blue"), self.colors[track].T, strict=True)
        for field, names in FRAME_COLUMNS.items():
            if (value := getattr(self, field)) is not None:
                by_frame = np.broadcast_to(np.reshape(value, (-1, len(names))), (len(self.frame_ids), len(names)))
                columns |= zip(names, by_frame[frame].T, strict=True)
        return columns

    def to_table(self) -> Any:
        """`columns()` as a pandas data frame."""
        return require("pandas").DataFrame(self.columns())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `columns()` as a `.csv` file that `read_tracks` opens. An empty frame gets a blank point."""
        check_track_output(Path(path))
        frame, track, xy = self.observations()
        empty = np.flatnonzero(np.bincount(frame, minlength=len(self.frame_ids)) == 0)
        at = np.searchsorted(frame, empty)
        rows = Observations(np.insert(frame, at, empty), np.insert(track, at, 0), np.insert(xy, at, np.nan, axis=0))
        with replacing(Path(path)) as file:
            write_columns(self._columns(rows), file)

    def __repr__(self) -> str:
        skipped = f"; skipped {self.skipped:,} spots of no track" * bool(self.skipped)
        unsure = f"; left out {self.unsure:,} points of low confidence" * bool(self.unsure)
        undecoded = f"; could not decode frames {describe_numbers(self.undecoded)}" * bool(self.undecoded)
        return f"Tracks({len(self.frame_ids):,} frames, {len(self.track_ids):,} tracks{skipped}{unsure}{undecoded})"


def numbered_tracks(frame_ids: Array, track_ids: Array, rows: Observations) -> Tracks:
    """From observations in any order, of which those with NaN are left out."""
    keys = rows.frame * np.int64(len(track_ids))
    keys += rows.track
    is_missing = np.isnan(rows.xy[:, 0]) | np.isnan(rows.xy[:, 1])
    keys[is_missing] = -1
    order = np.argsort(keys, kind="stable")[np.count_nonzero(is_missing) :]
    keys = keys[order]
    if len(repeats := np.flatnonzero(keys[1:] == keys[:-1])):
        first, second = order[repeats[0] : repeats[0] + 2].tolist()
        fault = f"track {track_ids[rows.track[first]]} is observed twice in frame {frame_ids[rows.frame[first]]}"
        raise RepeatedObservationError(fault, (first, second))
    xy = rows.xy.take(order, axis=0)
    frame = np.floor_divide(keys, len(track_ids), out=order)
    if len(xy) == len(frame_ids) * len(track_ids):
        return Tracks(frame_ids, track_ids, xy.reshape(len(frame_ids), -1, 2))
    return Tracks(frame_ids, track_ids, Observations(frame, np.remainder(keys, len(track_ids), out=keys), xy))


def check_track_output(path: Path) -> None:
    """Raise now if saving is bound to fail."""
    if path.suffix.lower() != ".csv":
        raise ValueError(f"cannot write {path}: the extension must be .csv")
    check_writable(path)


def as_tracks(tracks: Tracks | ArrayLike) -> Tracks:
    if isinstance(tracks, str | os.PathLike):
        raise TypeError("tracks must be an array or a Tracks; open a file with read_tracks(path, layout)")
    if is_dask_table(tracks):
        return Tracks.from_observations(*table_columns(tracks))
    return tracks if isinstance(tracks, Tracks) else Tracks.from_array(tracks)


def as_size(size: ArrayLike | None) -> Size | None:
    if size is None:
        return None
    sides = numeric_array(size, "size")
    if sides.shape != (2,) or not (np.isfinite(sides) & (sides >= 1) & (sides == sides.round())).all():
        raise ValueError(f"size must be the picture's (width, height) in whole pixels, not {size!r}")
    return int(sides[0]), int(sides[1])


def _as_sizes(size: ArrayLike | None, frames: int) -> Size | Array | None:
    """One size if all frames share it."""
    if size is None or (sizes := numeric_array(size, "size")).ndim != 2:
        return as_size(size)
    if len(sizes) != frames:
        raise ValueError(f"size has {len(sizes)} rows, but there are {frames} frames")
    distinct = [as_size(row.tolist()) for row in np.unique(sizes, axis=0)]
    return distinct[0] if len(distinct) == 1 else sizes.astype(np.int64)


def _mask(chosen: ArrayLike | None, labels: Array, kind: str) -> Array:
    if chosen is None:
        return np.ones(len(labels), bool)
    if (mask := np.atleast_1d(chosen)).dtype != bool:
        mask = np.bincount(places_of(mask, labels, kind), minlength=len(labels)) > 0
    if mask.shape != labels.shape:
        raise ValueError(f"a mask of {kind}s must have shape {labels.shape}, not {mask.shape}")
    if not mask.any():
        raise ValueError(f"no {kind} is selected")
    return mask


def _pixels(values: Any) -> Array:
    if hasattr(values, "isna") and values.isna().any(axis=None):  # pandas' own NA is no number
        values = values.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    return real_array(values, "xy")


def _visibility(visible: ArrayLike, shape: tuple[int, ...]) -> Array:
    mask = drop_leading_ones(numeric_array(visible, "visible"), 2)
    if mask.shape != shape:
        raise ValueError(f"visible must have shape {shape}, like the tracks, not {mask.shape}")
    if mask.dtype != bool and not ((mask == 0) | (mask == 1)).all():
        raise ValueError("visible must be boolean or 0/1; threshold scores first, as in visible > 0.5")
    return mask.astype(bool, copy=False)
