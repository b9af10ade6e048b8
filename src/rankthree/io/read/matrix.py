"""Matrices of numbers in text, in a named layout."""

import re

import numpy as np

from ...scene.tracks import Tracks
from ...storage.layouts import as_frames_points
from .arrays import missing_layout
from .request import Request, hint
from .sheet import DELIMITERS, Body, Sheet, is_number, numbers, split

_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's #N/A or #DIV/0!


def read(sheet: Sheet, request: Request) -> Tracks:
    lines = {number: _COMMENT.sub("", line) for number, line in enumerate(sheet.lines(), 1)}
    lines = {number: line for number, line in lines.items() if line.strip(' \t\n,;"')}
    if not lines:
        raise ValueError("it is empty")
    delimiter = next((mark for mark in DELIMITERS if mark in lines[max(lines)].strip()), " ")
    rows, heading = {number: split(line, delimiter) for number, line in lines.items()}, []
    while rows and _is_heading(rows[first := next(iter(rows))]):
        heading = rows.pop(first)
    if request.layout is None and sum(map(bool, heading)) >= 4:
        raise ValueError(
            f"none of its columns, {', '.join(map(repr, heading[:12]))}, has a known name. For a table, take each of "
            f"frame, track, x and y and {hint('frame', 'column')}. For a matrix, name its layout"
        )
    if not rows:
        raise ValueError("it holds no row of numbers")
    body = _without_numbering(_rectangle(rows, request))
    matrix = numbers(body, delimiter)
    if request.layout is None:
        raise missing_layout(matrix.shape)
    missing = as_frames_points(np.where(np.isnan(matrix), body.lines[:, None], 0), request.layout)
    if (halves := (missing > 0).sum(axis=2) == 1).any():
        raise ValueError(f"line {missing[halves].max(axis=1).min()}: a point has only one of x and y")
    return Tracks.from_matrix(matrix, request.layout)


def _without_numbering(body: Body) -> Body:
    """pandas and R count the columns in a first row, and the rows in a first column."""

    def counts_up(cells: list[str]) -> bool:
        return len(cells) >= 6 and any(cells == [str(k + first) for k in range(len(cells))] for first in (0, 1))

    lines, cells = body
    if counts_up(cells[0, int(not cells[0, 0]) :].tolist()):
        lines, cells = lines[1:], cells[1:]
    return Body(lines, cells[:, int(counts_up(cells[:, 0].tolist())) :])


def _is_heading(row: list[str]) -> bool:
    """Words, with perhaps a year or a take number; not a row of numbers with one bad cell."""
    numeric = [is_number(cell) for cell in row if cell]
    return not any(numeric[:1]) and 2 * sum(numeric) < len(numeric)


def _rectangle(rows: dict[int, list[str]], request: Request) -> Body:
    """The cells without the empty columns that spreadsheets leave at the edges, and with short track rows padded."""
    filled = [[column for column, cell in enumerate(row) if cell] for row in rows.values()]
    start, stop = min(columns[0] for columns in filled), max(columns[-1] for columns in filled) + 1
    request.check_size(8 * len(rows) * (stop - start), "its matrix")
    cells = np.full((len(rows), stop - start), "", object)
    for target, (number, row) in zip(cells, rows.items(), strict=True):
        row = row[start:stop]
        if len(row) < len(target) and request.layout != "track-rows":
            raise ValueError(
                f"line {number} has {len(row)} numbers where others have {len(target)}; "
                "only the layout track-rows allows that"
            )
        if len(row) % 2 and len(row) < len(target):
            raise ValueError(f"line {number} has {len(row)} numbers, which is no whole number of x y pairs")
        target[: len(row)] = row
    return Body(np.array(list(rows)), cells)
