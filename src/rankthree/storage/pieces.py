"""Observations that stay in their pieces, an array's tiles or a table's partitions, and tasks on parts of them.

One pass finds which frames and tracks each piece holds. From then on a task reads only the pieces that it needs.
"""

import functools
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from ..extras import require
from .cluster import DaskStore, alone
from .inputs import real_array
from .stores import Store

Rows = tuple[Array, Array, Array]  # the frame, the track and the pixel of each observation


class BadObservationError(ValueError):
    """Tasks know frames and tracks by number. Their caller has the labels."""

    def __init__(self, fault: str, frame: int, track: int) -> None:
        super().__init__(fault, frame, track)

    def labelled(self, frame_ids: Array, track_ids: Array) -> ValueError:
        fault, frame, track = self.args
        return ValueError(fault.format(frame=frame_ids[frame], track=track_ids[track]))


class Census(NamedTuple):
    """Of one piece, with a row for each of its frames or tracks."""

    by_frame: Array  # observations
    by_track: Array
    first: Array  # a row of the frames
    last: Array


class Piece(NamedTuple):
    source: Any  # a delayed chunk or partition, or the store of a file
    read: Callable[..., Rows]  # takes the source, and this piece's `frames` and `tracks` with -1 for those not wanted
    frames: Array
    tracks: Array


class Job(NamedTuple):
    task: Callable[[Rows], Any]  # gets its observations by frame, and then by track
    frames: Array
    tracks: Array | None = None  # all, unless given


@dataclass(frozen=True)
class Pieces:
    pieces: list[Piece]
    is_on_dask: bool
    by_frame: Array  # observations
    by_track: Array
    first: Array  # each track's first frame
    last: Array

    @classmethod
    def of(cls, found: Iterable[tuple[Piece, Census]], shape: Sequence[int], is_on_dask: bool) -> "Pieces":
        frames, tracks = shape[:2]
        counts = np.zeros(frames, np.int64), np.zeros(tracks, np.int64)
        whole = cls([], is_on_dask, *counts, np.full(tracks, frames), np.full(tracks, -1))
        for piece, census in found:
            if census.by_frame.any():
                whole.pieces.append(piece)
                whole.by_frame[piece.frames] += census.by_frame
                whole.by_track[piece.tracks] += census.by_track
                seen = census.by_track > 0
                np.minimum.at(whole.first, piece.tracks[seen], piece.frames[census.first[seen]])
                np.maximum.at(whole.last, piece.tracks[seen], piece.frames[census.last[seen]])
        return whole

    @property
    def observations(self) -> int:
        return int(self.by_frame.sum())

    def map(self, jobs: Iterable[Job]) -> list[Any]:
        """Each job's result: from pure tasks on Dask or, for a file, one after the other in this process."""
        if not self.is_on_dask:
            return [_run(job.task, *(read(source) for read, source in self._reads(job))) for job in jobs]

        def submit(job: Job) -> Any:
            parts = (_delayed(read, "read")(source) for read, source in self._reads(job))
            return _delayed(functools.partial(alone, _run, job.task), "solve")(*parts)

        return _compute(map(submit, jobs))

    def gather(self) -> Rows:
        """Everything, put together in this process, since a worker may have less room."""
        reads = list(self._reads(Job(tuple, np.arange(len(self.by_frame)))))
        if not self.is_on_dask:
            return _run(tuple, *(read(source) for read, source in reads))
        return _run(tuple, *_compute(_delayed(read, "read")(source) for read, source in reads))

    @functools.cached_property
    def _spans(self) -> Array:
        return np.array([(piece.frames.min(), piece.frames.max()) for piece in self.pieces], int).reshape(-1, 2)

    def _reads(self, job: Job) -> Iterable[tuple[Callable[[Any], Rows], Any]]:
        in_frames, in_tracks = np.zeros(len(self.by_frame), bool), np.full(len(self.by_track), job.tracks is None)
        in_frames[job.frames] = True
        if job.tracks is not None:
            in_tracks[job.tracks] = True
        before = np.append(0, in_frames.cumsum())
        for place in np.flatnonzero(before[self._spans[:, 1] + 1] > before[self._spans[:, 0]]):
            source, read, frames, tracks = self.pieces[place]
            if (is_frame := in_frames[frames]).any() and (is_track := in_tracks[tracks]).any():
                yield (
                    functools.partial(_read, read, frames, tracks, np.packbits(is_frame), np.packbits(is_track)),
                    source,
                )


def pieces_of(store: Store) -> Pieces:
    """Of (F, P, 2) tracks with NaN where they are unseen."""
    store, found = store.with_whole_pixels(), []
    chunks = store.array.to_delayed() if isinstance(store, DaskStore) else None
    for tile, (rows, columns, census) in store.map(_survey_tile, lambda _: ())[0]:
        corner = tile.slices[0].start, tile.slices[1].start
        source, origin = (store, (0, 0)) if chunks is None else (chunks[tile.place], corner)
        found.append(
            (Piece(source, functools.partial(_read_tile, origin), rows + corner[0], columns + corner[1]), census)
        )
    return Pieces.of(found, store.shape, chunks is not None)


def _survey_tile(xy: Array) -> tuple[tuple[Array, Array, Census], Array]:
    seen = _is_seen(xy)
    rows, columns = (np.flatnonzero(seen.any(axis=axis)).astype(np.int32) for axis in (1, 0))
    seen = seen[np.ix_(rows, columns)]
    ends = (seen.argmax(axis=0), len(rows) - 1 - seen[::-1].argmax(axis=0)) if len(rows) else (rows, rows)
    census = Census(*(part.astype(np.int32) for part in (seen.sum(axis=1), seen.sum(axis=0), *ends)))
    return (rows, columns, census), np.zeros(0)


def _read_tile(origin: tuple[int, int], source: Any, frames: Array, tracks: Array) -> Rows:
    frames, tracks = frames[frames >= 0], tracks[tracks >= 0]
    box = [slice(int(part[0]) - at, int(part[-1]) + 1 - at) for part, at in zip((frames, tracks), origin, strict=True)]
    xy = source.read(*box) if isinstance(source, Store) else real_array(source[box[0], box[1]], "the array")
    rows, columns = frames - frames[0], tracks - tracks[0]
    frame, track = np.nonzero(_is_seen(xy)[np.ix_(rows, columns)])
    return frames[frame], tracks[track], xy[rows[frame], columns[track]]


def _is_seen(xy: Array) -> Array:
    return ~(np.isnan(xy[..., 0]) | np.isnan(xy[..., 1]))


def _read(
    read: Callable[..., Rows], frames: Array, tracks: Array, is_frame: Array, is_track: Array, source: Any
) -> Rows:
    """The masks are packed, since there is a pair for each job and piece."""
    pairs = (frames, is_frame), (tracks, is_track)
    return read(source, *(np.where(np.unpackbits(bits, count=len(numbers)), numbers, -1) for numbers, bits in pairs))


def _run(task: Callable[[Rows], Any], *parts: Rows) -> Any:
    nothing = np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros((0, 2), np.float32)
    frame, track, xy = map(np.concatenate, zip(nothing, *parts, strict=True))
    keys = frame.astype(np.int64) << 32 | track
    if (np.diff(keys) <= 0).any():
        order = keys.argsort(kind="stable")
        frame, track, xy, keys = frame[order], track[order], xy.take(order, axis=0), keys[order]
    faults = {
        "track {track} is observed twice in frame {frame}": np.flatnonzero(np.diff(keys) == 0),
        "track {track} is infinite in frame {frame}; coordinates must be finite": np.flatnonzero(np.isinf(xy)) // 2,
    }
    for fault, rows in faults.items():
        if len(rows):
            raise BadObservationError(fault, int(frame[rows[0]]), int(track[rows[0]]))
    with np.errstate(all="ignore"):
        return task((frame, track, xy))


def _delayed(function: Callable[..., Any], stage: str) -> Callable[..., Any]:
    """Arguments come inside a `partial`, safe from Dask, which would take records apart."""
    call = require("dask").delayed(function, pure=False)
    return functools.partial(call, dask_key_name=f"{stage}-{uuid.uuid4().hex}")


def _compute(results: Iterable[Any]) -> list[Any]:
    """Cameras travel in the graph, however many: what is scattered instead would be lost with its worker."""
    dask = require("dask")
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        return list(dask.compute(*results))
