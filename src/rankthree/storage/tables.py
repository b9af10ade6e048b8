"""A Dask data frame of observations as `Pieces`: its partitions stay in place, and only their labels come back."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from ..extras import require
from .pieces import Census, Piece, Pieces, Rows

COLUMNS = "frame", "track", "x", "y"


class Parser(NamedTuple):
    """How the columns of a data frame in memory are read."""

    labels: Callable[[Any, str], tuple[Array, Array]]  # the distinct labels, and each value's place among them
    pixels: Callable[[Any], Array]


def is_dask_table(values: Any) -> bool:
    """Whether it is a data frame of Dask's, or a column of one."""
    return hasattr(values, "__dask_graph__") and hasattr(type(values), "divisions")


def table_columns(table: Any) -> tuple[Any, Any, Any]:
    if missing := [name for name in COLUMNS if name not in getattr(table, "columns", ())]:
        raise ValueError(
            f"a data frame needs the columns {', '.join(COLUMNS)}, and this lacks {', '.join(missing)}; "
            "for other names use Tracks.from_observations(frame, track, xy)"
        )
    return table["frame"], table["track"], table[["x", "y"]]


def open_table(frame: Any, track: Any, xy: Any, parser: Parser) -> tuple[Array, Array, Pieces]:
    """The frames' labels, the tracks' labels, and the observations. It takes one pass."""
    dask, partitions = require("dask"), _joined(frame, track, xy).to_delayed()
    survey = dask.delayed(functools.partial(_survey, parser))
    frames, tracks, censuses = zip(*dask.compute(*map(survey, partitions)), strict=True)
    if not any(map(len, frames)):
        raise ValueError("the tracks are empty: there are no observations")
    (frame_ids, frames), (track_ids, tracks) = _numbered(frames, "frame", parser), _numbered(tracks, "track", parser)
    read = functools.partial(_read, parser)
    pieces = (Piece(source, read, *numbers) for source, *numbers in zip(partitions, frames, tracks, strict=True))
    shape = len(frame_ids), len(track_ids)
    return frame_ids, track_ids, Pieces.of(zip(pieces, censuses, strict=True), shape, is_on_dask=True)


def _joined(frame: Any, track: Any, xy: Any) -> Any:
    if is_dask_table(xy) and xy.ndim == 2:
        xy = [xy[name] for name in xy.columns]
    columns = [frame, track, *(xy if isinstance(xy, tuple | list) else [xy])]
    if len(columns) != len(COLUMNS) or not all(is_dask_table(column) and column.ndim == 1 for column in columns):
        raise ValueError("on Dask, frame and track must each be one column of a data frame, and xy two of its columns")
    if len({column.divisions for column in columns}) > 1:
        raise ValueError("frame, track and xy are partitioned differently; take them from one Dask data frame")
    return frame.to_frame("frame").assign(**dict(zip(COLUMNS[1:], columns[1:], strict=True)))


def _numbered(labels: tuple[Array, ...], name: str, parser: Parser) -> tuple[Array, Any]:
    """The labels of the whole table, and the numbers of each partition's."""
    distinct, places = parser.labels(np.concatenate([part for part in labels if len(part)]), name)
    return distinct, np.split(places.astype(np.int32), np.cumsum([len(part) for part in labels])[:-1])


def _parsed(parser: Parser, partition: Any) -> tuple[Array, Array, Rows]:
    (frame_ids, frame), (track_ids, track) = (parser.labels(partition[name], name) for name in COLUMNS[:2])
    x, y = (parser.pixels(partition[name]) for name in COLUMNS[2:])
    seen = ~(np.isnan(x) | np.isnan(y))
    return frame_ids, track_ids, (frame[seen], track[seen], np.column_stack([x[seen], y[seen]]))


def _survey(parser: Parser, partition: Any) -> tuple[Array, Array, Census]:
    frame_ids, track_ids, (frame, track, _) = _parsed(parser, partition)
    first, last = np.full(len(track_ids), len(frame_ids)), np.zeros(len(track_ids), np.int64)
    np.minimum.at(first, track, frame)
    np.maximum.at(last, track, frame)
    counts = np.bincount(frame, minlength=len(frame_ids)), np.bincount(track, minlength=len(track_ids))
    return frame_ids, track_ids, Census(*(part.astype(np.int32) for part in (*counts, first, last)))


def _read(parser: Parser, partition: Any, frames: Array, tracks: Array) -> Rows:
    frame_ids, track_ids, (frame, track, xy) = _parsed(parser, partition)
    if (len(frame_ids), len(track_ids)) != (len(frames), len(tracks)):
        raise ValueError("a partition of the data frame has changed since it was first read; persist it, or save it")
    frame, track = frames[frame], tracks[track]
    wanted = (frame >= 0) & (track >= 0)
    return frame[wanted], track[wanted], xy[wanted]
