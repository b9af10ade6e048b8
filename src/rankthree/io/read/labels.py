"""Frame and track labels from the cells of a sheet."""

import re

import numpy as np

from ..._kernels.runtime.jit import Array
from ...storage.csv_columns import FORMULA
from ..order import in_order as in_natural_order
from .sheet import Body

# Not 007, nor more digits than a float has.
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,14}|\d{0,15}[.,]\d+|\d+\.)([eE][+-]\d\d)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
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
        if _SPREADSHEET_ERROR.fullmatch(label):
            raise ValueError(f"line {column.lines[cells.index(cell)]}: {label!r} is a spreadsheet's error, not a label")
    if all(map(_NUMBER.fullmatch, distinct)):
        marked = [cell for cell in places if not cell.strip().lstrip("-").isdigit()]
        if 0 < len(marked) < len(places) and all(_GROUPED.fullmatch(cell.strip()) for cell in marked):
            line = column.lines[cells.index(marked[0])]
            raise ValueError(f"line {line}: {marked[0]!r} may have decimals or thousands; write it like 1234 or 1.2")
        values = np.array([label.replace(",", ".") for label in distinct], np.float64)
        values = values.astype(np.int64) if (values == values.round()).all() and abs(values).max() < 2**53 else values
    else:
        values = np.array([label[1:] if label[0] == "'" and FORMULA.match(label[1:]) else label for label in distinct])
    return values[np.fromiter(map(places.get, cells), np.intp, len(cells))]


def frame_labels(column: Body) -> tuple[Array, Array]:
    """The labels, and the order of the rows: natural if frames are named like image files, or else as they come."""
    frame = labels(column)
    if frame.dtype.kind != "U":
        return frame, np.arange(len(frame))
    names, places = np.unique(frame, return_inverse=True)
    is_word = np.array([not re.fullmatch(r"[+-]?[\d.,]+", name) for name in names.tolist()])[places]
    if 0 < 2 * is_word.sum() < len(frame):
        row = is_word.argmax()
        raise ValueError(f"line {column.lines[row]}: {str(frame[row])!r} is not a number, as other frames are")
    if len({re.sub(r"\d+", "0", name.casefold()) for name in names.tolist()}) > 1:
        return frame, np.arange(len(frame))
    ranks = {name: rank for rank, name in enumerate(in_natural_order(names.tolist()))}
    return frame, np.argsort(np.array([ranks[name] for name in names.tolist()])[places], kind="stable")
