"""Tracks from named arrays: which variable is which, and where the points are unseen."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.tracks import Tracks
from ...storage.inputs import real_array
from ...storage.layouts import ARRAY_LAYOUTS, allowed_layouts, as_frames_points, describe_options, without_leading_ones
from .archives import open_npy
from .labels import labels_of
from .request import MASKS, SURELY_TRACKS, Request, hint, plain
from .rows import Rows, is_trackmate, other_columns, tracks_of
from .variables import Variable, Variables

_AXES = "frame", "track"


def read(variables: Variables, request: Request) -> Tracks:
    return (_read_table if _is_table(variables, request) else _read_array)(dict(variables), request)


def _read_table(variables: Variables, request: Request) -> Tracks:
    may_branch, others = is_trackmate(variables), other_columns(variables, request, "variable")
    columns = {key: real_array(_take(name, variables, request), name).ravel() for key, name in others.items()}
    frame, track = (
        _take(request.find(role, variables, "variable") or "", variables, request).ravel() for role in _AXES
    )
    names, rows = _coordinates(variables, request), np.arange(1, len(frame) + 1)
    xy = real_array(np.column_stack([_pixels(name, variables, request).squeeze() for name in names]), names[0])
    for key, values in columns.items():
        if len(values) != len(xy):
            raise ValueError(f"it has {len(xy)} observations, but {len(values)} {key} values")
    labels = labels_of(frame, "frame", rows, request), labels_of(track, "track", rows, request)
    return tracks_of(Rows(*labels, xy, columns, rows, may_branch), request, "variable")


def _read_array(variables: Variables, request: Request) -> Tracks:
    masks = {role: variables.pop(name) for role in MASKS if (name := request.find(role, variables, "variable"))}
    names = _coordinates(variables, request)
    shape, layout = _shape_and_layout(names, variables, request)
    parts = [_pixels(name, variables, request) for name in names]
    values = parts[0] if len(parts) == 1 else np.stack(parts, axis=-1)
    xy = as_frames_points(real_array(values, names[0]).reshape(shape), layout)

    def by_frame_and_point(name: str, mask: Variable) -> Array:
        request.check_size(xy.nbytes, "a masked copy of its tracks")
        return _by_frame_and_point(_load(name, mask, request), name, shape, xy.shape[:2], layout)

    if request.visible:
        masks["visible"] = open_npy(request.visible)["array"]
    if not {"visible", "occluded"} & {*masks, *request.names}:
        for name, variable in _unnamed_masks(variables, shape, xy.shape[:2], request).items():
            if [*names, name] == ["M", "W"]:  # a convention
                masks["visible"] = variable
            else:
                is_present = np.isfinite(xy[..., 0])
                request.check_unnamed_mask(name, by_frame_and_point(name, variable), is_present, "variable")
    xy, unsure = request.hide(xy, {role: by_frame_and_point(role, mask) for role, mask in masks.items()})
    return dataclasses.replace(_labelled(xy, variables, request), unsure=unsure)


def _shape_and_layout(names: Sequence[str], variables: Variables, request: Request) -> tuple[tuple[int, ...], str]:
    """Of one array, or of an x and a y matrix side by side."""
    shapes = [without_leading_ones(variables[name].shape, 4 - len(names)) for name in names]
    if shapes[0] != shapes[-1]:
        raise ValueError(f"{names[0]} has shape {shapes[0]}, but {names[1]} has {shapes[1]}")
    shape = shapes[0] if len(names) == 1 else (*shapes[0], 2)
    if request.layout is not None:
        return shape, request.layout
    if len(shapes[0]) == 1:  # it is meant as a table
        for role in _AXES:
            request.find(role, variables, "variable", required=True)
    raise missing_layout(shape)


def _labelled(xy: Array, variables: Variables, request: Request) -> Tracks:
    """With the labels that lie beside an array, and frames in the order of theirs."""
    ids: dict[str, Array] = {}
    for role, length in zip(_AXES, xy.shape, strict=False):
        lists = {
            name: item for name, item in variables.items() if max(item.shape, default=1) == math.prod(item.shape) > 1
        }
        if found := request.candidates(role, lists, groups=1):
            values = _take(request.find(role, found, "variable") or "", variables, request).ravel()
            if len(values) != length:
                raise ValueError(f"{found[0]} has {len(values)} labels, but in this layout there are {length} {role}s")
            labels = labels_of(values, role, np.arange(1, length + 1), request)
            if (labels.places < 0).any():
                raise ValueError(f"{found[0]} has a missing label")
            order = np.argsort(labels.places) if role == "frame" else np.arange(length)
            xy, ids[role] = xy[order] if (np.diff(order) < 0).any() else xy, labels.ids[labels.places[order]]
    return Tracks.from_array(xy, frame_ids=ids.get("frame"), track_ids=ids.get("track"))


def missing_layout(shape: tuple[int, ...]) -> ValueError:
    return ValueError(f"it does not describe itself, so name its layout. {describe_options(shape)}")


def _take(name: str, variables: Variables, request: Request) -> Array:
    return _load(name, variables.pop(name), request)


def _pixels(name: str, variables: Variables, request: Request) -> Array:
    if flaw := variables[name].flaw:
        raise ValueError(f"its {name} {flaw}, so what it holds are no positions")
    return _take(name, variables, request)


def _load(name: str, variable: Variable, request: Request) -> Any:
    if not variable.in_place or request.layout == "track-rows" or name in MASKS:
        request.check_size(variable.item_size * math.prod(variable.shape), f"its {name}")
    return variable.load()


def _is_table(variables: Variables, request: Request) -> bool:
    """Frames and tracks that go row by row with the coordinates, and do not just label an array's axes."""
    columns = [request.candidates(role, variables) for role in _AXES]
    if not all(columns):
        return False
    shapes = [variables[names[0]].shape for names in (*columns, _coordinates(variables, request))]
    frame, track, coordinates = ([length for length in shape if length > 1] for shape in shapes)
    return len(frame) == 1 and frame == track and coordinates in (frame, [*frame, 2])


def _coordinates(variables: Variables, request: Request) -> list[str]:
    """The name of the array of tracks, or those of an x and a y matrix."""
    if {"x", "y"} & set(request.names):
        return [request.find(role, variables, "variable", required=True) or "" for role in "xy"]
    if "xy" not in request.names and not any(plain(name) in SURELY_TRACKS.split() for name in variables):
        x, y = (request.candidates(role, variables) for role in "xy")
        if len(x) == len(y) == 1:
            return x + y
        if len(twins := _x_and_y_twins(variables)) == 1:
            return twins[0]
    if name := request.find("xy", variables, "variable"):
        return [name]
    fitting = [
        name
        for name, item in variables.items()
        if plain(name) != "mask" and allowed_layouts(without_leading_ones(item.shape, 3))
    ]
    if len(fitting) == 1 or len(variables) == 1:
        return fitting or list(variables)
    listing = ", ".join(f"{name} {item.shape}" for name, item in variables.items())
    if not listing:
        raise ValueError("it holds no plain arrays of numbers; save a cell's items as variables")
    raise ValueError(f"it holds {listing}. For the tracks, {hint('xy', 'variable')}, or likewise name x and y")


def _x_and_y_twins(variables: Variables) -> list[list[str]]:
    """Pairs like track_x and track_y, or trackedXs and trackedYs."""
    return [
        [name, twin]
        for name in variables
        for at, letter in enumerate(name)
        if letter in "xX" and (twin := name[:at] + chr(ord(letter) + 1) + name[at + 1 :]) in variables
        if math.prod(variables[name].shape) > 1
    ]


def _unnamed_masks(others: Variables, shape: tuple[int, ...], size: tuple[int, ...], request: Request) -> Variables:
    """The arrays of 0 and 1 that have an item for each point. They could mean seen or hidden."""
    return {
        name: variable
        for name, variable in others.items()
        if sorted(length for length in variable.shape if length > 1) in (sorted(shape), sorted(size))
        if name == "W"
        or ((values := _load(name, variable, request)).dtype.kind in "biuf" and np.isin(values, (0, 1)).all())
    }


def _by_frame_and_point(values: Array, role: str, shape: tuple[int, ...], size: tuple[int, ...], layout: str) -> Array:
    """Where x and y each have a value, the worse counts."""
    values = values.squeeze()
    if values.shape == shape:
        return (np.maximum if role == "occluded" else np.minimum).reduce(as_frames_points(values, layout), axis=2)
    by_frame = values.T if layout in (ARRAY_LAYOUTS[1], "track-rows") else values
    if by_frame.shape != size:
        raise ValueError(f"its visibility has shape {values.shape}, which does not go with tracks of shape {shape}")
    return by_frame
