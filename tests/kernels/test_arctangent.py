import numpy as np

from rankthree._kernels.dense.arctangent import arctangent
from rankthree._kernels.runtime.jit import kernel
from rankthree._kernels.runtime.span import as_lanes


@kernel
def _arctangents(values, out):
    for k, vector in enumerate(as_lanes(values)):
        as_lanes(out)[k] = arctangent(vector)


def test_is_right_to_rounding():
    values = np.r_[np.linspace(0, 4, 4000), np.geomspace(1e-300, 1e300, 799), np.inf]
    out = np.empty_like(values)
    _arctangents(values, out)
    np.testing.assert_array_max_ulp(out, np.arctan(values), 2)
