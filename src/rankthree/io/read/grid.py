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
    lines = {
        number: line.rstrip("\n") for number, line in enumerate(sheet.lines(), 1) if not _COMMENT.match(line.lstrip())
    }
    lines = {number: _COMMENT.sub("", line).rstrip() if "#" in line else line for number, line in lines.items()}
    if not (filled := [number for number, line in lines.items() if _has_cells(line)]):
        raise ValueError("it is empty")
    last = lines[filled[-1]]
    grid = Grid(lines, next((mark for mark in DELIMITERS[:-1] if mark in last.strip() or mark * 2 in last), None))
    headings = list(itertools.takewhile(lambda number: _is_heading(grid.cells(number)), filled))
    header = grid.cells(headings[-1]) if headings else []
    if request.layout is None and sum(map(bool, header)) >= 4:
        raise ValueError(
            f"none of its columns, {', '.join(map(repr, header[:12]))}, has a known name. For a table, take each of "
            f"frame, track, x and y and {hint('frame', 'column')}. For a matrix, name its layout"
        )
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
    """An empty row may be a spacer, or hold points that are all missing. Then its other coordinate's is empty too."""
    is_track_rows = request.layout == "track-rows"
    rows = [
        n for n, line in grid.lines.items() if _has_cells(line) or is_track_rows or (grid.delimiter or "\0") in line
    ]
    first, last, kept = rows.index(filled[0]), rows.index(filled[-1]) + 1, set(filled)
    is_empty = np.array([number not in kept for number in rows])
    spans = [
        (start, stop)
        for start in range(max(first - MOST_MARGIN, 0), first + 1)
        for stop in range(last, min(last + MOST_MARGIN, len(rows)) + 1)
        if is_empty[start:stop].any() and (is_track_rows or _pair_up(is_empty[start:stop], request.layout))
        if is_empty[start:last].any()
    ]
    if request.empty_rows == "skip" or request.layout is None or not spans:
        return filled
    start, stop = spans[0]
    if request.empty_rows is None and (is_track_rows or start < first):
        raise ValueError(
            f"line {rows[start + is_empty[start:].argmax()]} is empty, and may be a spacer or hold missing "
            'points, which changes the numbers of the rest. Give empty_rows="skip" or "missing" (--empty-rows)'
        )
    return rows[start:stop]


def _pair_up(is_empty: np.ndarray, layout: str | None) -> bool:
    if len(is_empty) % 2:
        return False
    return np.array_equal(*(is_empty.reshape(2, -1) if layout == "stacked" else is_empty.reshape(-1, 2).T))


def _without_index(grid: Grid, filled: list[int], header: list[str], request: Request) -> Grid:
    """A header tells where the data start, by its empty corner. Otherwise only a plain count is taken for an index."""
    width, is_whole, column = 0, True, []
    for cells in map(grid.cells, filled):
        width, is_whole = max(width, len(cells)), is_whole and not any("." in cell or "," in cell for cell in cells)
        column.append(cells[0])
    is_header = width - 1 <= len(header) <= width and sum(map(bool, header)) > width / 2
    corner = width - len(header) + next((k for k, cell in enumerate(header) if cell), 0) if is_header else 0
    grid = grid._replace(named=width - len(header) + max(k for k, c in enumerate(header, 1) if c) if is_header else 0)
    if request.skip_columns is not None or corner or request.layout is None:
        return grid._replace(start=corner if request.skip_columns is None else request.skip_columns)
    is_counted = any(_counts_up(column, *pattern) for pattern in ((1, 1), (2, 1), (1, 2)))
    if is_counted and (len(column) >= LEAST_COUNT or not is_whole):
        return grid._replace(start=1)
    is_index = (
        not is_whole and len(column) >= LEAST_COUNT and all(map(_WHOLE.fullmatch, column)) and len(set(column)) > 1
    )
    is_margin = not is_header and not any(column)
    if is_margin and request.layout == "track-rows" and any(grid.cells(number)[1] for number in filled):
        return grid._replace(start=1)  # an x is never missing alone
    if is_margin or (is_index and _ascends_in_halves(column)):
        fault = (
            "empty, and may be a margin or hold missing points" if is_margin else "whole numbers, and may be an index"
        )
        raise ValueError(
            f"its first column is {fault}. Give skip_columns=1 to leave it out, or 0 to keep it (--skip-columns)"
        )
    return grid


def _ascends_in_halves(column: list[str]) -> bool:
    """As frame numbers do beside interleaved or stacked rows."""
    return sum(int(a) > int(b) for a, b in itertools.pairwise(column)) <= 1
