"""Frame and track labels, from the cells of a sheet or from an array."""

import re
from array import array
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.labels import BLANKS
from ...storage.csv_columns import FORMULA
from ..order import are_numbered, in_order
from .request import Request
from .sheet import MISSING

LONGEST_LABEL = 500  # characters. NumPy gives every label the room of the longest
NO_TRACK = -1

# Not 007, nor more digits than a float has.
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,14}|\d{0,15}[.,]\d+|\d+\.)([eE][+-]\d\d)?")
_DIGITS = re.compile(r"[+-]?[\d.,]+")
_MISTYPED = re.compile(r"[\dOoIl]*\d[\dOoIl]*")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_UNDECODED = re.compile("[\udc80-\udcff]")


class Labels(NamedTuple):
    ids: Array  # the distinct ones, in their order
    places: Array  # of each row's among them, or `NO_TRACK`


class Cells:
    """A column of labels, each distinct one held once."""

    def __init__(self) -> None:
        self.distinct: dict[str, int] = {}
        self._codes = array("i")

    def extend(self, cells: list[str]) -> "Cells":
        for cell in dict.fromkeys(cells):
            self.distinct.setdefault(cell, len(self.distinct))
        self._codes.extend(map(self.distinct.__getitem__, cells))
        return self

    @property
    def codes(self) -> Array:
        return np.frombuffer(self._codes, np.int32)


def labels_of(column: Cells | Array, kind: str, lines: Array, request: Request) -> Labels:
    """Integers if they all are, or else floats, or else text. `kind` is "frame" or "track"."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "biufmM":
        is_given = ~np.isnan(column) if column.dtype.kind in "fmM" else np.ones(len(column), bool)
        if kind == "frame" and not is_given.all():
            raise ValueError(f"row {lines[is_given.argmin()]}: a label is missing")
        ids = np.unique(column[is_given])
        return Labels(_whole_if_possible(ids), np.where(is_given, ids.searchsorted(column), NO_TRACK))
    if isinstance(column, np.ndarray):
        column = Cells().extend([item.decode() if isinstance(item, bytes) else str(item) for item in column.tolist()])
    text = _Text(column, kind, lines, request)
    given = [k for k, label in enumerate(text.labels) if kind == "frame" or label.lower() not in MISSING]
    values, places = text.values(given), np.full(len(text.labels), NO_TRACK, np.int32)
    if values.dtype.kind == "U":
        names = list(dict.fromkeys(values.tolist()))
        names = in_order(names) if kind == "frame" and are_numbered(names) else names
        ranks = {name: rank for rank, name in enumerate(names)}
        ids, places[given] = np.array(names), [ranks[name] for name in values.tolist()]
    else:
        ids, places[given] = np.unique(values, return_inverse=True)
    return Labels(ids, places[column.codes])


def _whole_if_possible(values: Array) -> Array:
    is_whole = values.dtype.kind == "f" and (values == values.round()).all() and np.abs(values).max(initial=0) < 2**53
    return values.astype(np.int64) if is_whole else values


class _Text:
    def __init__(self, column: Cells, kind: str, lines: Array, request: Request) -> None:
        self.codes, self.kind, self.lines, self.request = column.codes, kind, lines, request
        self.labels = [cell.strip(BLANKS) for cell in column.distinct]

    def error(self, code: int, fault: str) -> ValueError:
        return ValueError(f"line {self.lines[(self.codes == code).argmax()]}: {fault}")

    def values(self, given: list[int]) -> Array:
        for code in given:
            self._check(code)
        labels = [self.labels[code] for code in given]
        if not self.request.text_labels:
            if (numbers := self._numbers(given)) is not None:
                return numbers
            self._check_for_typos(given)
        self.request.check_size(4 * len(labels) * max(map(len, labels), default=0), f"the text of its {self.kind}s")
        return np.array([label[1:] if label[0] == "'" and FORMULA.match(label[1:]) else label for label in labels], str)

    def _check(self, code: int) -> None:
        if not (label := self.labels[code]):
            raise self.error(code, "a label is missing")
        if len(label) > LONGEST_LABEL:
            raise self.error(code, f"a label has {len(label):,} characters, over the limit of {LONGEST_LABEL}")
        if _UNDECODED.search(label):
            raise self.error(code, f"the label {label!a} is not UTF-8; save the file as UTF-8")
        if _SPREADSHEET_ERROR.fullmatch(label):
            raise self.error(code, f"{label!r} is a spreadsheet's error, not a label")

    def _numbers(self, given: list[int]) -> Array | None:
        """None also if two labels would become one, as 1.1 and 1.10 would."""
        labels = [self.labels[code] for code in given]
        if not all(map(_NUMBER.fullmatch, labels)):
            return None
        marked = [code for code in given if not self.labels[code].lstrip("-").isdigit()]
        if 0 < len(marked) < len(given) and all(_GROUPED.fullmatch(self.labels[code]) for code in marked):
            fault = f"{self.labels[marked[0]]!r} may have decimals or thousands; write it like 1234 or 1.2"
            raise self.error(marked[0], fault)
        values = np.array([label.replace(",", ".") for label in labels], np.float64)
        fractions = {label: value for label, value in zip(labels, values.tolist(), strict=True) if value % 1}
        return _whole_if_possible(values) if len(set(fractions.values())) == len(fractions) else None

    def _check_for_typos(self, given: list[int]) -> None:
        """A word among numbers. Tracks may be a mixture, so there it must look mistyped, or be a stray."""
        words, counts = [code for code in given if not _DIGITS.fullmatch(self.labels[code])], np.bincount(self.codes)
        if 2 * counts[words].sum() >= counts[given].sum():
            return
        usual = np.median(counts[given])
        for code in words:
            is_stray = 2 * counts[code] < usual and re.search(r"\d", self.labels[code])
            if self.kind == "frame" or is_stray or _MISTYPED.fullmatch(self.labels[code]):
                advice = "Correct it or, if it is meant, give text_labels=True (--text-labels)"
                raise self.error(code, f"{self.labels[code]!r} is not a number, as other {self.kind}s are. {advice}")
