"""Rows of numbers from a text file, as programs and spreadsheets write them."""

import csv
import re
from pathlib import Path

import numpy as np

from .._kernels.jit import Array

_MISSING = {"": "nan", "NA": "nan"}
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's #N/A or #DIV/0!
_GROUPED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_rows(path: Path) -> dict[int, Array]:
    """The rows by line number. An empty cell is NaN; titles, headings, comments and blank rows are skipped."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8, or as a .npy file") from None
    lines = {number: _COMMENT.sub("", line) for number, line in enumerate(text.split("\n"), 1)}
    lines = {number: line for number, line in lines.items() if line.strip(' \t,;"')}
    if not lines:
        raise ValueError("it is empty")
    last = lines[max(lines)].strip()
    delimiter = next((mark for mark in ";\t," if mark in last), None)

    cells = {number: _split(line, delimiter) for number, line in lines.items()}
    while cells and _is_heading(cells[first := next(iter(cells))]):
        del cells[first]
    if not cells:
        raise ValueError("it holds no row of numbers")
    if delimiter != "," and any("," in lines[number] for number in cells):
        _check_decimal_commas(cells, delimiter)
        cells = {number: [cell.replace(",", ".") for cell in row] for number, row in cells.items()}
    filled = [column for row in cells.values() for column, cell in enumerate(row) if cell]
    table = slice(min(filled), max(filled) + 1)  # spreadsheets leave empty columns at the edges
    return {number: _parse(row[table], number) for number, row in cells.items()}


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _is_heading(row: list[str]) -> bool:
    """Words, with perhaps a year or a take number; not a row of numbers with one bad cell."""
    numeric = [_is_number(cell) for cell in row if cell]
    return not any(numeric[:1]) and 2 * sum(numeric) < len(numeric)


def _is_number(cell: str) -> bool:
    try:
        float(_MISSING.get(cell, cell).replace(",", "."))
    except ValueError:
        return False
    return True


def _check_decimal_commas(cells: dict[int, list[str]], delimiter: str | None) -> None:
    with_comma = [(number, cell) for number, row in cells.items() for cell in row if "," in cell]
    has_points = any("." in cell for row in cells.values() for cell in row)
    if has_points or (delimiter != ";" and all(_GROUPED_THOUSANDS.fullmatch(cell) for _, cell in with_comma)):
        number, cell = with_comma[0]
        raise ValueError(
            f"line {number}: the comma in {cell!r} may mark decimals or thousands; write plain numbers like 1234.5"
        )


def _parse(row: list[str], number: int) -> Array:
    try:
        return np.array([_MISSING.get(cell, cell) for cell in row], np.float64)
    except ValueError as error:
        raise ValueError(f"line {number}: {error}") from None
