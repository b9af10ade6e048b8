"""Lists of observations without a header: IMOD's `model2point`, and Bundle Adjustment in the Large."""

import dataclasses
import re

import numpy as np

from ...scene.tracks import Tracks
from .. import bal
from .request import Request
from .sheet import Sheet

LAYOUTS = "model2point", "bal"

_DECIMAL = r"\s+-?\d*\.\d+"
_IMOD_ROW = re.compile(rf"\s*([1-9]\d*\s+)?[1-9]\d*{_DECIMAL}{_DECIMAL}\s+-?\d+\.(0+|00\d*|99\d*)\s*")


def layout_of(sheet: Sheet, request: Request) -> str | None:
    """Either is known by its first lines, unless a layout is given."""
    if request.layout or not (head := [line for line in sheet.head if line.strip()]):
        return request.layout if request.layout in LAYOUTS else None
    if bal.HEAD.fullmatch("".join(head[:2])):
        return "bal"
    return "model2point" if all(map(_IMOD_ROW.fullmatch, head)) else None


def read(sheet: Sheet, layout: str) -> Tracks:
    return _read_bal(sheet) if layout == "bal" else _read_model2point(sheet)


def _read_model2point(sheet: Sheet) -> Tracks:
    """Rows of [object] contour x y z, where z is the view. Labels are those of the binary model."""
    rows = np.loadtxt(sheet.lines(), ndmin=2)
    if rows.shape[1] not in (4, 5):
        raise ValueError(f"it has {rows.shape[1]} columns, not 4 or 5; run model2point with -contour or -object")
    track = rows[:, -4].astype(int)
    if rows.shape[1] == 5 and np.ptp(rows[:, 0]):
        track = np.array([f"{outer:.0f}/{inner:.0f}" for outer, inner in rows[:, :2].tolist()])
    return Tracks.from_observations(rows[:, -1].round().astype(int), track, rows[:, -3:-1])


def _read_bal(sheet: Sheet) -> Tracks:
    """The cameras and points that follow the observations are not used."""
    lines = (line for line in sheet.lines() if line.strip())
    seen, _, _ = bal.read_observations(lines, sheet.path.stat().st_size)
    return dataclasses.replace(Tracks.from_observations(*seen), center=(0.0, 0.0))
