"""The cells of a text matrix, without its titles, numbering and margins.

A row's or a column's place is its frame's or its track's number, so nothing that could be data is dropped on a guess.
"""

import itertools
import re
from typing import NamedTuple

import numpy as np

from .request import Request, hint
from .sheet import DELIMITERS, Sheet, is_number, split

_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's #N/A or #DIV/0!
_WHOLE = re.compile(r"-?\d+")
LEAST_COUNT = 6  # cells, from which counting up is no coincidence
MOST_MARGIN = 16  # rows


class Grid(NamedTuple):
    """Lines stay text until they are read, which takes a tenth of the room."""

    lines: dict[int, str]
    delimiter: str | None  # none for any run of spaces
    start: int = 0  # the first column of data
    named: int = 0  # the columns that a header names

    def cells(self, number: int) -> list[str]:
        line = self.lines[number]
        return line.split(" ") if self.delimiter == " " else split(line, self.delimiter or " ")

    def only(self, numbers: list[int]) -> "Grid":
        return self._replace(lines={number: self.lines[number] for number in numbers})


def grid_of(sheet: Sheet, request: Request) -> Grid:
    lines = _without_comments(sheet)
    if not (filled := [number for number, line in lines.items() if _has_cells(line)]):
        raise ValueError("it is empty")
    grid = Grid(lines, _delimiter_in(lines[filled[-1]]))
    headings = list(itertools.takewhile(lambda number: _is_heading(grid.cells(number)), filled))
    if headings and request.layout is None:
        _check_is_no_table(grid.cells(headings[-1]))
    if not (filled := filled[len(headings) :]):
        raise ValueError("it holds no row of numbers")
    if grid.delimiter is None and _has_empty_cells([lines[number] for number in filled]):
        grid = grid._replace(delimiter=" ")
    if len(filled) > 1 and _numbers_the_columns(grid.cells(filled[0]), grid.cells(filled[-1])):
        headings.append(filled.pop(0))
    header = grid.cells(headings[-1]) if headings else []
    grid = grid.only([number for number in lines if number > max(headings, default=0)])
    grid = grid.only(_data_rows(grid, filled, request))
    return _without_index(grid, filled, header, request)


def _without_comments(sheet: Sheet) -> dict[int, str]:
    """The lines, by number."""
    return {
        number: _COMMENT.sub("", line).rstrip() if "#" in line else line.rstrip("\n")
        for number, line in enumerate(sheet.lines(), 1)
        if not _COMMENT.match(line.lstrip())
    }


def _delimiter_in(line: str) -> str | None:
    return next((mark for mark in DELIMITERS[:-1] if mark in line.strip() or mark * 2 in line), None)


def _check_is_no_table(header: list[str]) -> None:
    if sum(map(bool, header)) >= 4:
        raise ValueError(
            f"none of its columns, {', '.join(map(repr, header[:12]))}, has a known name. For a table, take each of "
            f"frame, track, x and y and {hint('frame', 'column')}. For a matrix, name its layout"
        )


def _has_cells(line: str) -> bool:
    return bool(line.strip(' \t,;"'))


def _is_heading(row: list[str]) -> bool:
    """Words, with perhaps a year or a take number; not numbers with bad cells among them, nor one mark repeated."""
    cells = [cell for cell in row if cell]
    numbers = [cell for cell in cells if is_number(cell)]
    is_data = any("." in cell or "," in cell for cell in numbers) or (len(cells) > 1 and not re.search(r"\w", cells[0]))
    return not is_number(cells[0]) and 2 * len(numbers) < len(cells) and not is_data


def _has_empty_cells(lines: list[str]) -> bool:
    """Whether single spaces part the cells, so that two in a row enclose an empty one, and are not there to align."""
    if len({line.count(" ") for line in lines}) > 1 or '"' in lines[-1]:
        return False
    ends = {tuple(match.end() for match in re.finditer(r"\S+", line)) for line in lines[:: len(lines) // 32 + 1]}
    gaps = {gap for line in lines for gap in re.findall(" +", line.strip())}
    has_blanks = (
        len(gaps) > 1 or len({len(line.split()) for line in lines}) > 1 or any(line[0] == " " for line in lines)
    )
    return has_blanks and min(map(len, gaps), default=1) == 1 and (len(ends) > 1 or len(lines) == 1)


def _counts_up(cells: list[str], repeats: int = 1, laps: int = 1) -> bool:
    if not cells or not _WHOLE.fullmatch(cells[0]):
        return False
    first, count = int(cells[0]), len(cells) // (repeats * laps)
    return count > 1 and cells == [str(first + k) for k in range(count) for _ in range(repeats)] * laps


def _numbers_the_columns(first: list[str], other: list[str]) -> bool:
    """As pandas and R do, from 0 or 1, after a corner that is empty or names the index."""
    numbers = list(itertools.dropwhile(lambda cell: not _WHOLE.fullmatch(cell), first))
    corner = first[: len(first) - len(numbers)]
    is_unlike = len(first) == len(other) and any("." in cell for cell in other)
    is_telling = len(numbers) >= LEAST_COUNT or len(first) == len(other) - 1 or is_unlike or bool(corner)
    return _counts_up(numbers) and numbers[0] in "01" and is_telling and not any(c and is_number(c) for c in corner)


def _data_rows(grid: Grid, filled: list[int], request: Request) -> list[int]:
    """An empty row may be a spacer, or hold points that are all missing."""
    if request.empty_rows == "skip" or request.layout is None:
        return filled
    is_track_rows, kept = request.layout == "track-rows", set(filled)
    rows = [n for n, line in grid.lines.items() if n in kept or is_track_rows or (grid.delimiter or "\0") in line]
    is_empty = np.array([number not in kept for number in rows])
    if (span := _span_with_missing_rows(is_empty, request.layout)) is None:
        return filled
    if request.empty_rows is None and (is_track_rows or is_empty[span.start]):
        raise ValueError(
            f"line {rows[span][is_empty[span].argmax()]} is empty, and may be a spacer or hold missing "
            'points, which changes the numbers of the rest. Give empty_rows="skip" or "missing" (--empty-rows)'
        )
    return rows[span]


def _span_with_missing_rows(is_empty: np.ndarray, layout: str) -> slice | None:
    """Rows whose empty ones could be missing points, for which the other coordinate's row must be empty too."""
    first, last = np.flatnonzero(~is_empty)[[0, -1]]
    starts = range(max(first - MOST_MARGIN, 0), first + 1)
    stops = range(last + 1, min(last + 1 + MOST_MARGIN, len(is_empty)) + 1)
    for start, stop in itertools.product(starts, stops):
        if is_empty[start:last].any() and (layout == "track-rows" or _pair_up(is_empty[start:stop], layout)):
            return slice(start, stop)
    return None


def _pair_up(is_empty: np.ndarray, layout: str | None) -> bool:
    if len(is_empty) % 2:
        return False
    return np.array_equal(*(is_empty.reshape(2, -1) if layout == "stacked" else is_empty.reshape(-1, 2).T))


def _without_index(grid: Grid, filled: list[int], header: list[str], request: Request) -> Grid:
    """A header tells where the data start, by its empty corner. Otherwise the first column's values must."""
    width = max(len(grid.cells(number)) for number in filled)
    corner = 0
    if width - 1 <= len(header) <= width and sum(map(bool, header)) > width / 2:
        named = width - len(header) + np.flatnonzero([*map(bool, header)])
        corner, grid = int(named[0]), grid._replace(named=int(named[-1]) + 1)
    if request.skip_columns is not None:
        return grid._replace(start=request.skip_columns)
    if corner or request.layout is None:
        return grid._replace(start=corner)
    column = [grid.cells(number)[0] for number in filled]
    is_skipped = _is_index(grid, filled, column) if any(column) else _is_margin(grid, filled, request.layout)
    return grid._replace(start=int(is_skipped))


def _is_index(grid: Grid, filled: list[int], column: list[str]) -> bool:
    """Only a plain count is taken for one."""
    is_long = len(column) >= LEAST_COUNT
    has_decimals = any("." in cell or "," in cell for number in filled for cell in grid.cells(number))
    if any(_counts_up(column, *pattern) for pattern in ((1, 1), (2, 1), (1, 2))):
        return is_long or has_decimals
    if is_long and has_decimals and all(map(_WHOLE.fullmatch, column)) and _ascends_in_halves(column):
        raise _unclear_column("whole numbers, and may be an index")
    return False


def _is_margin(grid: Grid, filled: list[int], layout: str) -> bool:
    """Of a first column that is empty."""
    if grid.named:
        return False
    if layout == "track-rows" and any(grid.cells(number)[1] for number in filled):
        return True  # an x is never missing alone
    raise _unclear_column("empty, and may be a margin or hold missing points")


def _unclear_column(fault: str) -> ValueError:
    return ValueError(
        f"its first column is {fault}. Give skip_columns=1 to leave it out, or 0 to keep it (--skip-columns)"
    )


def _ascends_in_halves(column: list[str]) -> bool:
    """As frame numbers do beside interleaved or stacked rows."""
    return len(set(column)) > 1 and sum(int(a) > int(b) for a, b in itertools.pairwise(column)) <= 1
