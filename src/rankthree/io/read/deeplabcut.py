"""DeepLabCut's CSV files: a row per frame, under header rows for the scorer, individuals, body parts and coords."""

import numpy as np

from ...scene.tracks import Tracks
from .labels import frame_labels, labels
from .request import Request
from .sheet import Body, Header, Sheet, numbers
from .table import observed, pairs

ROLES = "x", "y", "likelihood"


def find_header(sheet: Sheet) -> Header | None:
    return next((header for header in sheet.possible_headers() if _title(header) == "coords"), None)


def read(sheet: Sheet, header: Header, request: Request) -> Tracks:
    parts = _columns_by_part(sheet, header)
    roles = [role for role in ROLES if role in next(iter(parts.values()))]
    roles = roles[:2] if request.names.get("confidence") == "" else roles
    start = next(place for place, cell in enumerate(header.cells) if cell)
    naming = range(start, min(min(part.values()) for part in parts.values()))
    lines, cells = sheet.body(header, [*naming, *(part[role] for role in roles for part in parts.values())])

    # Newer versions split an image's path over three columns.
    names = np.array(["/".join(row) for row in cells[:, : len(naming)].tolist()], object)
    frame, order = frame_labels(Body(lines, names))
    frame, lines, cells = frame[order], lines[order], cells[order]
    track = labels(Body(np.full(len(parts), header.line), np.array(list(parts), object)))
    x, y, *likelihood = np.split(numbers(Body(lines, cells[:, len(naming) :]), header.delimiter), len(roles), axis=1)
    xy = pairs(x, y, lines)
    if likelihood:
        xy[~request.is_seen("confidence", likelihood[0])] = np.nan
    return observed(frame.repeat(len(track)), np.tile(track, len(frame)), xy.reshape(-1, 2), lines.repeat(len(track)))


def _title(header: Header) -> str:
    return next(filter(None, header.cells), "").casefold()


def _columns_by_part(sheet: Sheet, header: Header) -> dict[str, dict[str, int]]:
    above = [
        row.cells
        for row in sheet.possible_headers()
        if row.line < header.line and row.delimiter == header.delimiter and _title(row) in ("individuals", "bodyparts")
    ]
    if not above or any(len(row) != len(header.cells) for row in above):
        raise ValueError(f"line {header.line}: a row of bodyparts, of the same length, must come before the coords")
    parts: dict[str, dict[str, int]] = {}
    for place, coordinate in enumerate(cell.casefold() for cell in header.cells):
        if coordinate in (*ROLES, "z"):
            name = "/".join(row[place] for row in above)
            if parts.setdefault(name, {}).setdefault(coordinate, place) != place:
                raise ValueError(f"line {header.line}: {name!r} has two columns for {coordinate}")
    if not parts or {frozenset(part) for part in parts.values()} not in ({frozenset(ROLES)}, {frozenset("xy")}):
        raise ValueError(
            f"line {header.line}: each body part needs an x and a y and no z, and all or none a likelihood"
        )
    return parts
