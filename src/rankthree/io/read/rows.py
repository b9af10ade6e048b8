"""Tracks from a table with a row for each observation, whatever file it came from."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.tracks import FRAME_COLUMNS, Observations, RepeatedObservationError, Tracks, numbered_tracks
from .labels import NO_TRACK, Labels
from .request import MASKS, Request, plain

COLORS = "red", "green", "blue"
OF_FRAMES = {field: [plain(name) for name in names] for field, names in FRAME_COLUMNS.items()}
UNNAMED_MASK = "mask"


class Rows(NamedTuple):
    frame: Labels
    track: Labels
    xy: Array
    others: Mapping[str, Array]  # by the keys of `other_columns`
    lines: Array
    may_branch: bool = False  # whether tracks may split and merge, as TrackMate's do


def other_columns(names: Collection[str], request: Request, kind: str) -> dict[str, str]:
    """The names of the masks, by role, and of the colours and what is known of the frames."""
    found, known = (
        {role: name for role in MASKS if (name := request.find(role, names, kind))},
        {plain(n): n for n in names},
    )
    found |= {color: known[color] for color in COLORS if set(COLORS) <= set(known)}
    wanted = [key for keys in OF_FRAMES.values() if set(keys) <= set(known) for key in keys]
    if not {"visible", "occluded"} & {*found, *request.names}:
        wanted.append(UNNAMED_MASK)
    return found | {key: known[key] for key in wanted if key in known and known[key] not in request.names.values()}


def is_trackmate(names: Collection[str]) -> bool:
    return {"trackid", "positionx"} <= set(map(plain, names))


def tracks_of(rows: Rows, request: Request, kind: str = "column") -> Tracks:
    if (halves := np.isnan(rows.xy[:, 0]) != np.isnan(rows.xy[:, 1])).any():
        raise ValueError(
            f"line {rows.lines[halves.argmax()]}: a point has only one of x and y; the file may be cut short"
        )
    if UNNAMED_MASK in rows.others:
        request.check_unnamed_mask(UNNAMED_MASK, rows.others[UNNAMED_MASK], ~np.isnan(rows.xy[:, 0]), kind)
    is_linked = _are_linked(rows)
    if not is_linked.any():
        raise ValueError(f"none of its {len(is_linked)} spots belongs to a track; link them first")
    if not is_linked.all():
        others = {key: values[is_linked] for key, values in rows.others.items()}
        rows = Rows(
            _only(rows.frame, is_linked),
            _only(rows.track, is_linked),
            rows.xy[is_linked],
            others,
            rows.lines[is_linked],
        )
    xy, unsure = request.hide(rows.xy, {role: rows.others[role] for role in MASKS if role in rows.others})
    try:
        tracks = numbered_tracks(rows.frame.ids, rows.track.ids, Observations(rows.frame.places, rows.track.places, xy))
    except RepeatedObservationError as error:
        first, second = sorted(rows.lines[list(error.rows)])
        raise ValueError(f"line {second}: {error.fault}, here and on line {first}") from None
    skipped = int((~is_linked).sum())
    return dataclasses.replace(tracks, colors=_colors(rows), skipped=skipped, unsure=unsure, **_frame_fields(rows))


def _frame_fields(rows: Rows) -> dict[str, Any]:
    """Those of `Tracks` that the table has columns for."""
    fields: dict[str, Any] = {}
    for field, keys in OF_FRAMES.items():
        if set(keys) <= set(rows.others):
            values = np.column_stack(
                [_by_frame(rows, *names) for names in zip(keys, FRAME_COLUMNS[field], strict=True)]
            )
            if not np.isnan(values).all():
                fields[field] = _as_field(field, values)
    return fields


def _by_frame(rows: Rows, key: str, name: str) -> Array:
    """NaN for a frame whose rows are all blank there."""
    values, out = rows.others[key], np.full(len(rows.frame.ids), np.nan)
    is_given = ~np.isnan(values)
    out[rows.frame.places[is_given]] = values[is_given]
    if (differs := is_given & (values != out[rows.frame.places])).any():
        raise ValueError(f"line {rows.lines[differs.argmax()]}: {name} is not the same in all the rows of this frame")
    return out


def _as_field(field: str, values: Array) -> Any:
    """From a row for each frame."""
    names, is_shared = " and ".join(FRAME_COLUMNS[field]), bool((values == values[0]).all())
    if field == "focal_guess":
        return float(values[0, 0]) if is_shared else values[:, 0]
    if not np.isfinite(values).all():
        raise ValueError(f"{names} must be given for every frame, or for none")
    if field in ("aspect", "center"):
        if not is_shared:
            raise ValueError(f"{names} must be the same in every frame")
        return float(values[0, 0]) if field == "aspect" else tuple(values[0].tolist())
    if field == "camera_of_frame":
        return values[:, 0].astype(np.int64)
    return values if field == "size" else values[:, 0]


def _are_linked(rows: Rows) -> Array:
    """−1 means no track where it cannot be one, being twice in a frame."""
    frame, track = rows.frame.places, rows.track.places
    is_linked = track != NO_TRACK
    for place in np.flatnonzero(rows.track.ids.astype(str) == "-1"):
        is_marked = track == place
        is_linked &= ~is_marked | (len(np.unique(frame[is_marked])) == is_marked.sum())
    return is_linked & _are_unbranched(rows, is_linked) if rows.may_branch else is_linked


def _are_unbranched(rows: Rows, is_linked: Array) -> Array:
    """Spots do not say which branch is which, so a track ends where it splits, or starts where it has merged."""
    frame, track, frames = rows.frame.places, rows.track.places, len(rows.frame.ids)
    keys, counts = np.unique((track * np.int64(frames) + frame)[is_linked], return_counts=True)
    start, first, last = (np.full(len(rows.track.ids), value) for value in (frames, frames, -1))
    np.minimum.at(start, *np.divmod(keys, frames))
    np.minimum.at(first, *np.divmod(keys[counts > 1], frames))
    np.maximum.at(last, *np.divmod(keys[counts > 1], frames))
    return np.where((first > start)[track], frame < first[track], frame > last[track])


def _only(labels: Labels, chosen: Array) -> Labels:
    is_used = np.bincount(labels.places[chosen], minlength=len(labels.ids)) > 0
    return Labels(labels.ids[is_used], (is_used.cumsum(dtype=np.int32) - 1)[labels.places[chosen]])


def _colors(rows: Rows) -> Array | None:
    if COLORS[0] not in rows.others:
        return None
    colors = np.zeros((len(rows.track.ids), 3))
    for channel, name in enumerate(COLORS):
        colors[rows.track.places[::-1], channel] = rows.others[name][::-1]
    is_picture = ((colors >= 0) & (colors <= 255) & (colors == colors.round())).all()  # and not intensities
    return colors.astype(np.uint8) if is_picture else None
