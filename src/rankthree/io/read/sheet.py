"""Delimited text as programs and spreadsheets save it: rows of cells that know their line, and numbers."""

import csv
import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array

HEAD_LINES = 64  # within which a header must lie
DELIMITERS = ";", "\t", ",", " "

MISSING = {"", "na", "n/a", "<na>", "nan", "none", "null"}
ROWS_AT_A_TIME = 2**13

_WORDS = dict.fromkeys(MISSING, "nan") | {"true": "1", "false": "0"}
_GROUPED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]


class Body(NamedTuple):
    lines: Array
    cells: Array  # (rows, columns) of `str` objects


class Sheet:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.head = list(itertools.islice(self.lines(), HEAD_LINES))
        if any("\0" in line for line in self.head):
            raise ValueError("it is not UTF-8 text, nor of a known binary format; save it as CSV in UTF-8")

    def lines(self) -> Iterator[str]:
        # Stray bytes in a title or a unit do no harm. In a label or a number they are an error.
        with self.path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            yield from file

    def possible_headers(self) -> Iterator[Header]:
        for number, line in enumerate(self.head, 1):
            for delimiter in DELIMITERS:
                if delimiter in line[:10_000]:
                    yield Header(number, delimiter, split(line.lstrip("#") if line[:2] == "# " else line, delimiter))

    def parts(self, header: Header, wanted: Sequence[int]) -> Iterator[Body]:
        """The `wanted` columns below `header`, without empty rows. A row of another length is an error."""
        rows, pick, is_empty = self._rows(header), operator.itemgetter(*wanted), True
        while part := [
            (line, pick(row)) for line, row in itertools.islice(rows, ROWS_AT_A_TIME // (len(wanted) // 8 + 1) + 1)
        ]:
            lines, cells = zip(*part, strict=True)
            is_empty = False
            yield Body(np.array(lines, np.int32), np.array(cells, object).reshape(len(lines), -1))
        if is_empty:
            raise ValueError(f"it has no rows below its header on line {header.line}")

    def _rows(self, header: Header) -> Iterator[tuple[int, list[str]]]:
        """A last column without a name, as pandas' index may be, counts if the first row has it."""
        width, is_first = max(k for k, name in enumerate(header.cells) if name) + 1, True
        text = itertools.islice(self.lines(), header.line, None)
        rows = _reader(map(str.strip, text) if header.delimiter == " " else text, header.delimiter)
        try:
            for row in rows:
                if is_first or len(row) != width or row[0][:2] in ("", " ", "#", "# "):  # else it is a plain row
                    if not "".join(row).strip() or _is_comment(row, width, header.delimiter):
                        continue
                    if is_first and row[-1]:
                        width = max(width, min(len(row), len(header.cells)))
                    is_first = False
                    _check_width(row, width)
                yield header.line + rows.line_num, row
        except csv.Error as error:
            raise ValueError(f"line {header.line + rows.line_num}: {error}") from None


def _check_width(row: list[str], width: int) -> None:
    if len(row) < width or "".join(row[width:]).strip():
        cut = "; the file may be cut short" if len(row) < width else ""
        raise csv.Error(f"it has {len(row)} cells where the header has {width}{cut}")


def _is_comment(row: list[str], width: int, delimiter: str) -> bool:
    """A full row that starts like #1 has a label there."""
    return row[0].startswith("# ") or (
        row[0].startswith("#") and (len(row) != width or (row[0] == "#" and delimiter == " "))
    )


def _reader(lines: Iterator[str], delimiter: str, strict: bool = True) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == " " and '"' not in line:
        return line.split()
    return [cell.strip() for cell in next(_reader(iter([line.strip(" \n")]), delimiter, strict=False), [])]


def is_number(cell: str) -> bool:
    try:
        float(_spelled_out(cell))
    except ValueError:
        return False
    return True


class Numbers:
    """Reads cells as floats, with NaN for a missing one. Decimal commas count where they can be nothing else."""

    def __init__(self, delimiter: str) -> None:
        self._may_group, self._has_point = delimiter != ";", False
        self._first_comma: tuple[int, str] | None = None

    def read(self, body: Body) -> Array:
        text = "".join(body.cells.ravel().tolist())
        self._has_point |= "." in text
        if "," in text:
            with_comma = [cell for cell in body.cells.ravel().tolist() if "," in cell]
            self._first_comma = self._first_comma or first_cell(body, body.cells == with_comma[0])
            self._may_group &= all(_GROUPED_THOUSANDS.fullmatch(cell.strip()) for cell in with_comma)
        try:
            values = body.cells.astype(np.float64)
        except ValueError:
            try:
                values = np.asarray(np.frompyfunc(_spelled_out, 1, 1)(body.cells), np.float64)
            except ValueError:
                line, cell = first_cell(body, ~np.vectorize(is_number, [bool])(body.cells))
                raise ValueError(f"line {line}: {cell[:80]!r} is not a number") from None
        if np.isinf(values).any():
            raise ValueError("line {}: {!r} is not finite".format(*first_cell(body, np.isinf(values))))
        return values

    def check_commas(self) -> None:
        """Once every cell has been read."""
        if self._first_comma and (self._may_group or self._has_point):
            line, cell = self._first_comma
            raise ValueError(f"line {line}: the comma in {cell!r} may mark decimals or thousands; write it like 1234.5")


def first_cell(body: Body, chosen: Array) -> tuple[int, str]:
    row, column = np.argwhere(chosen)[0]
    return body.lines[row], body.cells[row, column]


def _spelled_out(cell: str) -> str:
    return _WORDS.get(cell.strip().lower()) or cell.replace(",", ".").replace("−", "-")
