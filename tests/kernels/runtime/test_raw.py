import sys

import numpy as np
import pytest

from rankthree._kernels.runtime.raw import address_of

MATRIX = np.ones((5, 6))
VIEWS = {
    "whole": MATRIX,
    "transposed": MATRIX.T,
    "reversed": MATRIX[::-1, 2:],
    "read-only": np.broadcast_to(MATRIX[1], (3, 4, 6)),
    "empty": MATRIX[2:2],
    "no axes": MATRIX[3, 4, ...],
    "unaligned": np.zeros(17, np.uint8)[1:].view(np.float64),
    "boolean": MATRIX > 0,
}


@pytest.mark.parametrize("name", VIEWS)
def test_the_address_is_numpys_own_and_no_reference_is_kept(name):
    view = VIEWS[name]
    references = sys.getrefcount(view)
    address = address_of(view)
    assert sys.getrefcount(view) == references
    assert address == view.ctypes.data


def test_an_object_without_a_buffer_raises():
    with pytest.raises(TypeError, match="bytes-like"):
        address_of([1.0])
