"""Text with a row per observation, as trackpy, TrackMate and `rankthree track` write it."""

import re
from array import array

import numpy as np

from ...scene.tracks import Tracks
from .labels import Cells, labels_of
from .request import Request
from .rows import Rows, is_trackmate, other_columns, tracks_of
from .sheet import Body, Header, Numbers, Sheet, is_number

ROLES = "frame", "track", "x", "y"
MOST_SUBHEADINGS = 3  # TrackMate repeats its header in words, in short and in units


def find_header(sheet: Sheet, request: Request) -> Header | None:
    """The row that names the most roles. With a layout it must name them all, or it heads a matrix."""

    def roles_in(header: Header) -> int:
        return sum(bool(request.candidates(role, header.cells[:500])) for role in ROLES)

    worded = (header for header in sheet.possible_headers() if not all(map(is_number, header.cells[:20])))
    best = max(worded, key=roles_in, default=None)
    return best if best and roles_in(best) >= (len(ROLES) if request.layout else 2) else None


def read(sheet: Sheet, header: Header, request: Request) -> Tracks:
    """A part at a time, since text takes many times the room of its numbers."""
    names = [request.find(role, header.cells, "column", required=True) or "" for role in ROLES]
    others = other_columns(header.cells, request, "column")
    for name in [*names, *others.values()]:
        _check_namesakes(sheet, header, name)
    frame, track = Cells(), Cells()
    numbers = Numbers(header.delimiter)
    lines, xy, rest = array("i"), array("d"), array("d")
    for body in sheet.parts(header, [header.cells.index(name) for name in [*names, *others.values()]]):
        body = body if lines else _without_subheadings(body)
        frame.extend(body.cells[:, 0].tolist())
        track.extend(body.cells[:, 1].tolist())
        values = numbers.read(Body(body.lines, body.cells[:, 2:]))
        for column, part in ((lines, body.lines), (xy, values[:, :2]), (rest, values[:, 2:])):
            column.frombytes(part.tobytes())
    numbers.check_commas()
    at = np.frombuffer(lines, np.int32)
    labels = labels_of(frame, "frame", at, request), labels_of(track, "track", at, request)
    del frame, track
    columns = dict(zip(others, np.frombuffer(rest).reshape(len(at), len(others)).T, strict=True))
    return tracks_of(Rows(*labels, np.frombuffer(xy).reshape(-1, 2), columns, at, is_trackmate(header.cells)), request)


def _check_namesakes(sheet: Sheet, header: Header, name: str) -> None:
    """pandas writes an index beside the column that it came from, which is harmless while they agree."""
    places = [place for place, cell in enumerate(header.cells) if cell == name]
    for lines, cells in sheet.parts(header, places) if len(places) > 1 else ():
        if (differ := (cells != cells[:, :1]).any(axis=1)).any():
            raise ValueError(f"line {lines[differ.argmax()]}: the columns named {name!r} differ; rename all but one")


def _without_subheadings(body: Body) -> Body:
    for count, row in enumerate(body.cells[: MOST_SUBHEADINGS + 1, :4].tolist()):
        if (
            re.fullmatch(r"\s*[-+]?[\d.,]+\s*", row[0])
            or re.search(r"\d", row[2] + row[3])
            or count == MOST_SUBHEADINGS
        ):
            return Body(body.lines[count:], body.cells[count:])
    raise ValueError("it has no rows of numbers below its header")
