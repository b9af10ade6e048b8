"""A pytest plugin that puts the drop-ins in place of their originals, for problems of every size."""

import json

from rankthree import compat
from rankthree.compat import _least_squares, numpy, scipy, sklearn


def pytest_configure():
    _least_squares.LEAST_ITEMS = _least_squares.LEAST_ASPECT = _least_squares.LEAST_STACK = 1
    numpy.LEAST_INVERTED = scipy.LEAST_BATCH = sklearn.LEAST_ITEMS = 1
    compat.patch()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"kernel calls: {json.dumps({k: v.kernels for k, v in compat.stats().items()})}")
