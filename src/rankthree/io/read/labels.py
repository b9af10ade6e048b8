"""Frame and track labels from the cells of a sheet."""

import re

import numpy as np

from ..._kernels.jit import Array
from ..write.tables import FORMULA
from .sheet import Body

_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,14})([.,]\d*)?([eE][+-]\d\d)?")  # not 007, nor more digits than a float has
_UNDECODED = re.compile("[\udc80-\udcff]")


def labels(column: Body) -> Array:
    """Integers if they all are, or else floats, or else the text as it stands."""
    cells = column.cells.tolist()
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    distinct = [cell.strip() for cell in places]
    for cell, label in zip(places, distinct, strict=True):
        if not label or _UNDECODED.search(label):
            fault = f"the label {label!a} is not UTF-8; save the file as UTF-8" if label else "a label is missing"
            raise ValueError(f"line {column.lines[cells.index(cell)]}: {fault}")
    numeric = [bool(_NUMBER.fullmatch(label)) for label in distinct]
    if all(numeric):
        values = np.array([label.replace(",", ".") for label in distinct], np.float64)
        values = values.astype(np.int64) if (values == values.round()).all() and abs(values).max() < 2**53 else values
    else:
        values = np.array([label[1:] if label[0] == "'" and FORMULA.match(label[1:]) else label for label in distinct])
    return values[np.fromiter(map(places.get, cells), np.intp, len(cells))]


def check_all_or_none_are_numbers(column: Body, values: Array, role: str) -> None:
    """A word among numbered frames is a bad cell, not a name."""
    if values.dtype.kind == "U":
        distinct = np.unique(values).tolist()
        words = [label for label in distinct if not label.replace(".", "", 1).replace(",", "", 1).lstrip("-").isdigit()]
        is_word = np.isin(values, words)
        if words and 2 * is_word.sum() < len(values):
            row = is_word.argmax()
            raise ValueError(f"line {column.lines[row]}: {str(values[row])!r} is not a number, as other {role}s are")
