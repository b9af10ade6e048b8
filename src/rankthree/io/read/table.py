"""Tables with a row per observation, as trackpy, TrackMate and `rankthree track` write them."""

import dataclasses
import re

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.tracks import RepeatedObservationError, Tracks
from .labels import frame_labels, labels
from .request import MASKS, Request
from .sheet import Body, Header, Sheet, is_number, numbers

ROLES = "frame", "track", "x", "y"
COLORS = ["red", "green", "blue"]
MOST_SUBHEADINGS = 3  # TrackMate repeats its header in words, in short and in units

_NO_TRACK = {"", "none", "nan", "na", "n/a", "<na>", "null"}


def find_header(sheet: Sheet, request: Request) -> Header | None:
    """The row that names the most roles. With a layout it must name them all, or it heads a matrix."""

    def roles_in(header: Header) -> int:
        return sum(bool(request.candidates(role, header.cells[:500])) for role in ROLES)

    worded = (header for header in sheet.possible_headers() if not all(map(is_number, header.cells[:20])))
    best = max(worded, key=roles_in, default=None)
    return best if best and roles_in(best) >= (len(ROLES) if request.layout else 2) else None


def read(sheet: Sheet, header: Header, request: Request) -> Tracks:
    found = {role: request.find(role, header.cells, "column", role in ROLES) for role in ROLES + MASKS}
    places = {role: header.cells.index(name) for role, name in found.items() if name}
    names = [cell.casefold() for cell in header.cells]
    places |= {color: names.index(color) for color in COLORS if set(COLORS) <= set(names)}
    for name in filter(None, found.values()):
        _check_namesakes(sheet, header, name)
    lines, cells = _without_subheadings(sheet.body(header, list(places.values())))

    tracked = np.array([cell.strip().lower() not in _NO_TRACK for cell in cells[:, 1].tolist()], bool)
    if not tracked.any():
        raise ValueError(f"none of its {len(lines)} spots belongs to a track; link them first")
    lines, cells, skipped = lines[tracked], cells[tracked], int((~tracked).sum())
    (frame, order), track = frame_labels(Body(lines, cells[:, 0])), labels(Body(lines, cells[:, 1]))
    values = dict(zip(list(places)[2:], numbers(Body(lines, cells[:, 2:]), header.delimiter).T, strict=True))
    xy = pairs(values["x"], values["y"], lines)
    for role in set(MASKS) & set(values):
        xy[~request.is_seen(role, values[role])] = np.nan

    unlinked = _unlinked(frame, track)
    order = order[~unlinked[order]]
    tracks = observed(frame[order], track[order], xy[order], lines[order])
    colors = _colors(tracks, track, np.column_stack([values[color] for color in COLORS])) if "red" in values else None
    return dataclasses.replace(tracks, colors=colors, skipped=skipped + int(unlinked.sum()))


def pairs(x: Array, y: Array, lines: Array) -> Array:
    if (halves := np.isnan(x) != np.isnan(y)).any():
        line = lines[np.argwhere(halves)[0, 0]]
        raise ValueError(f"line {line}: a point has only one of x and y; the file may be cut short")
    return np.stack([x, y], axis=-1)


def observed(frame: Array, track: Array, xy: Array, lines: Array) -> Tracks:
    try:
        return Tracks.from_observations(frame, track, xy)
    except RepeatedObservationError as error:
        first, second = sorted(lines[list(error.rows)])
        raise ValueError(f"line {second}: {error.fault}, here and on line {first}") from None


def _check_namesakes(sheet: Sheet, header: Header, name: str) -> None:
    """pandas writes an index beside the column that it came from, which is harmless while they agree."""
    if len(places := [place for place, cell in enumerate(header.cells) if cell == name]) > 1:
        lines, cells = sheet.body(header, places)
        if (differ := (cells != cells[:, :1]).any(axis=1)).any():
            raise ValueError(f"line {lines[differ.argmax()]}: the columns named {name!r} differ; rename all but one")


def _without_subheadings(body: Body) -> Body:
    for count, row in enumerate(body.cells[: MOST_SUBHEADINGS + 1, :4].tolist()):
        if is_number(row[0] or "empty") or re.search(r"\d", row[2] + row[3]) or count == MOST_SUBHEADINGS:
            return Body(body.lines[count:], body.cells[count:])
    raise ValueError("it has no rows of numbers below its header")


def _unlinked(frame: Array, track: Array) -> Array:
    """−1 means no track where it cannot be one, being twice in a frame."""
    marked = track == ("-1" if track.dtype.kind == "U" else -1)
    return marked & (len(np.unique(frame[marked])) < marked.sum())


def _colors(tracks: Tracks, track: Array, by_row: Array) -> Array | None:
    if not ((by_row >= 0) & (by_row <= 255) & (by_row == by_row.round())).all():
        return None  # intensities, not the colours of a picture
    distinct, first_rows = np.unique(track, return_index=True)
    return by_row[first_rows[np.searchsorted(distinct, tracks.track_ids)]].astype(np.uint8)
