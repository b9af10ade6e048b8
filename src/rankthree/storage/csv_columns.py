"""Columns as CSV that a spreadsheet opens safely."""

import csv
import io
import re
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from .._kernels.runtime.jit import Array

# A spreadsheet would run a label that starts like this, so it gets an apostrophe, which the readers take off.
FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r\n]")

ROWS_AT_A_TIME = 2**16


def write_columns(columns: Mapping[str, Array], file: BinaryIO) -> None:
    text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
    writer = csv.writer(text)
    writer.writerow(columns)
    for start in range(0, len(next(iter(columns.values()))), ROWS_AT_A_TIME):
        parts = (_cells(column[start : start + ROWS_AT_A_TIME]) for column in columns.values())
        writer.writerows(zip(*parts, strict=True))
    text.detach()  # flushes, and leaves the file open for its owner


def _cells(column: Array) -> list[Any]:
    if column.dtype.kind in "iu":
        return column.tolist()
    if column.dtype.kind == "f":  # NumPy gives float32 its own shortest digits
        return np.where(np.isnan(column), "", column.astype(str)).tolist()
    return [f"'{label}" if FORMULA.match(label) else label for label in column.astype(str).tolist()]
