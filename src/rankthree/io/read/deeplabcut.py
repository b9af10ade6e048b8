"""DeepLabCut's tables: a row per frame, under header rows for the scorer, individuals, body parts and coords."""

from collections.abc import Sequence

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.tracks import Tracks
from .labels import Cells, Labels, labels_of
from .request import Request
from .rows import Rows, tracks_of
from .sheet import Body, Header, Numbers, Sheet

COORDS = "x", "y", "likelihood"
LEVELS = "scorer", "individuals", "bodyparts", "coords"


def find_header(sheet: Sheet) -> dict[str, Header]:
    """Each level's row, in whatever order the rows and the columns are. Empty if it is no such table."""
    coords = next((row for row in sheet.possible_headers() if "coords" in map(str.casefold, row.cells)), None)
    if coords is None or not {"x", "y"} <= set(map(str.casefold, coords.cells)):
        return {}
    at = [cell.casefold() for cell in coords.cells].index("coords")
    rows = (row for row in sheet.possible_headers() if row.delimiter == coords.delimiter and len(row.cells) > at)
    return {row.cells[at].casefold(): row for row in rows if row.cells[at].casefold() in LEVELS}


def read(sheet: Sheet, levels: dict[str, Header], request: Request) -> Tracks:
    coords, last = levels["coords"], max(levels.values())
    naming = [levels[level].cells for level in LEVELS[1:3] if level in levels]
    if "bodyparts" not in levels or any(len(cells) != len(coords.cells) for cells in naming):
        raise ValueError(f"line {coords.line}: a row of bodyparts, of the same length, must go with the coords")
    wanted = [place for place, cell in enumerate(coords.cells) if cell.casefold() in (*COORDS, "z")]
    # Newer versions split an image's path over three columns.
    index = [place for place, cell in enumerate(coords.cells) if cell.casefold() == "coords"]
    index += range(index[0] + 1, min((place for place in wanted if place > index[0]), default=0))
    frames, numbers, lines, values = Cells(), Numbers(last.delimiter), [], []
    for body in sheet.parts(last, [*index, *wanted]):
        frames.extend(["/".join(row) for row in body.cells[:, : len(index)].tolist()])
        lines.append(body.lines)
        values.append(numbers.read(Body(body.lines, body.cells[:, len(index) :])))
    numbers.check_commas()
    columns = [(*(cells[place] for cells in naming), coords.cells[place]) for place in wanted]
    return tracks_from(columns, np.concatenate(values), frames, np.concatenate(lines), request)


def tracks_from(
    columns: Sequence[Sequence[str]], values: Array, frames: Cells | Array, lines: Array, request: Request
) -> Tracks:
    """Each of the `columns` is a body part's names, and then its coordinate."""
    parts: dict[str, dict[str, int]] = {}
    for place, (*names, coordinate) in enumerate(columns):
        if parts.setdefault("/".join(names), {}).setdefault(coordinate.casefold(), place) != place:
            raise ValueError(f"{'/'.join(names)!r} has two columns for {coordinate}")
    if {frozenset(part) for part in parts.values()} not in ({frozenset(COORDS)}, {frozenset("xy")}):
        raise ValueError("each body part needs an x and a y and no z, and all or none a likelihood")
    frame = labels_of(frames, "frame", lines, request)
    track = labels_of(Cells().extend(list(parts)), "track", np.ones(len(parts), int), request)
    xy = values[:, [part[axis] for part in parts.values() for axis in "xy"]].reshape(-1, 2)
    scores = [part["likelihood"] for part in parts.values() if "likelihood" in part]
    others = {"confidence": values[:, scores].ravel()} if scores and request.names.get("confidence") != "" else {}
    frame, track = (
        Labels(frame.ids, frame.places.repeat(len(parts))),
        Labels(track.ids, np.tile(track.places, len(lines))),
    )
    return tracks_of(Rows(frame, track, xy, others, lines.repeat(len(parts))), request)
