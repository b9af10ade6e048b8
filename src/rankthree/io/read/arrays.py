"""Tracks from named arrays: which variable is which, and where the points are unseen."""

import math
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.tracks import Tracks
from ...storage.inputs import real_array
from ...storage.layouts import ARRAY_LAYOUTS, allowed_layouts, as_frames_points, describe_options, without_leading_ones
from .archives import Variable, open_npy
from .request import MASKS, SURELY_TRACKS, Request, hint, plain

Variables = dict[str, Variable]


def read(variables: Variables, request: Request) -> Tracks:
    variables = dict(variables)
    masks = {role: variables.pop(name) for role in MASKS if (name := request.find(role, variables, "variable"))}
    return (_read_table if _is_table(variables, request) else _read_array)(variables, masks, request)


def _read_table(variables: Variables, masks: Variables, request: Request) -> Tracks:
    frame, track = (
        _take(request.find(role, variables, "variable") or "", variables, request).ravel()
        for role in ("frame", "track")
    )
    xy = np.column_stack([_take(name, variables, request).squeeze() for name in _coordinates(variables, request)])
    for role, mask in masks.items():
        if (seen := request.is_seen(role, _load(role, mask, request)).ravel()).shape != xy.shape[:1]:
            raise ValueError(f"it has {len(xy)} observations, but {len(seen)} {role} values")
        xy = np.where(seen[:, None], xy, np.nan)
    return Tracks.from_observations(frame, track, xy)


def _read_array(variables: Variables, masks: Variables, request: Request) -> Tracks:
    names = _coordinates(variables, request)
    shapes = [without_leading_ones(variables[name].shape, 4 - len(names)) for name in names]
    if shapes[0] != shapes[-1]:
        raise ValueError(f"{names[0]} has shape {shapes[0]}, but {names[1]} has {shapes[1]}")
    shape = shapes[0] if len(names) == 1 else (*shapes[0], 2)
    if request.layout is None:
        raise missing_layout(shape)
    parts = [_take(name, variables, request) for name in names]
    values = parts[0] if len(parts) == 1 else np.stack(parts, axis=-1)
    xy = as_frames_points(real_array(values, names[0]).reshape(shape), request.layout)

    if request.visible:
        masks["visible"] = open_npy(request.visible)["array"]
    if not masks and not set(MASKS) & set(request.names):
        masks = _unnamed_mask(variables, names, shape, xy.shape[:2], request)
    for role, mask in masks.items():
        seen = request.is_seen(role, _load(role, mask, request))
        request.check_size(xy.nbytes, "a masked copy of its tracks")
        xy = np.where(_by_frame_and_point(seen, shape, xy.shape[:2], request.layout)[..., None], xy, np.nan)
    return Tracks.from_array(xy)


def missing_layout(shape: tuple[int, ...]) -> ValueError:
    return ValueError(f"it does not describe itself, so name its layout. {describe_options(shape)}")


def _take(name: str, variables: Variables, request: Request) -> Array:
    return _load(name, variables.pop(name), request)


def _load(name: str, variable: Variable, request: Request) -> Any:
    if not variable.in_place or request.layout == "track-rows" or name in MASKS:
        request.check_size(max(variable.item_size, 4) * math.prod(variable.shape), f"its {name}")
    return variable.load()


def _is_table(variables: Variables, request: Request) -> bool:
    """Frames and tracks that go row by row with the coordinates, and do not just label an array's axes."""
    columns = [request.candidates(role, variables) for role in ("frame", "track")]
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
    fitting = [name for name, item in variables.items() if allowed_layouts(without_leading_ones(item.shape, 3))]
    if len(fitting) == 1 or len(variables) == 1:
        return fitting or list(variables)
    listing = ", ".join(f"{name} {item.shape}" for name, item in variables.items())
    if not listing:
        raise ValueError("it holds no plain arrays of numbers; save a struct's or a cell's fields as variables")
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


def _unnamed_mask(
    others: Variables, names: list[str], shape: tuple[int, ...], size: tuple[int, ...], request: Request
) -> Variables:
    """W beside M is a convention. Any other array of 0 and 1 could mean seen or hidden, so it must be named."""
    for name, variable in others.items():
        could_fit = sorted(length for length in variable.shape if length > 1) in (sorted(shape), sorted(size))
        if could_fit and [*names, name] == ["M", "W"]:
            return {"visible": variable}
        if could_fit and np.isin(_load(name, variable, request), (0, 1)).all():
            raise ValueError(
                f"{name!r} may say where points are visible, or occluded; {hint('visible', 'variable')}, "
                "or as occluded. An empty NAME ignores it"
            )
    return {}


def _by_frame_and_point(seen: Array, shape: tuple[int, ...], size: tuple[int, ...], layout: str) -> Array:
    seen = seen.squeeze()
    if seen.shape == shape:
        return np.logical_and.reduce(as_frames_points(seen, layout), axis=2)
    by_frame = seen.T if layout in (ARRAY_LAYOUTS[1], "track-rows") else seen
    if by_frame.shape != size:
        raise ValueError(f"its visibility has shape {seen.shape}, which does not go with tracks of shape {shape}")
    return by_frame
