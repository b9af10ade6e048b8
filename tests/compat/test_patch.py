"""What a patched program sees."""

import inspect
import pickle

import numpy as np
import pytest
from sklearn import decomposition

from rankthree import compat
from rankthree.compat import numpy as fast_numpy
from tests import naive

IMPORTS = {"unyt": "from unyt import m, s", "astropy": "from astropy.units import m, s"}


@pytest.mark.parametrize("library", IMPORTS)
def test_units_are_right_if_their_library_is_imported_under_a_patch(library, run_python):
    script = f"""
        import numpy as np
        from rankthree import compat
        from rankthree.compat.numpy import lstsq

        def report(solve):
            times = np.arange(1.0, 9)[:, None] * s
            speed = solve(times, np.arange(3.0, 27, 3) * m)[0]
            print(speed.to(m / s).value.round(6), np.linalg.pinv(times).to(s**-1).shape)

        with compat.patch():
            {IMPORTS[library]}
            report(np.linalg.lstsq)
            report(lstsq)
        report(np.linalg.lstsq)
        report(lstsq)
    """
    assert run_python(script).splitlines() == ["[3.] (1, 8)"] * 4


def test_numpys_functions_keep_their_identity():
    class Duck:
        def __array_function__(self, function, *_):
            return function

    before, signature = np.linalg.lstsq, inspect.signature(np.linalg.pinv)
    with compat.patch():
        assert np.linalg.lstsq(Duck(), b=Duck()) is fast_numpy.lstsq(Duck(), Duck()) is np.linalg.lstsq is before
        assert pickle.loads(pickle.dumps(np.linalg.lstsq)) is before
        assert inspect.signature(np.linalg.pinv) == signature
        assert isinstance(np.linalg.pinv(a=np.ma.array(np.eye(2))), np.ma.MaskedArray)
    compat.stats(reset=True)
    np.testing.assert_allclose(np.linalg.pinv(2 * np.eye(2)), np.eye(2) / 2)
    assert not any(compat.stats()["numpy.linalg.pinv"])


def test_polyfit_reaches_the_kernels(rng):
    t, y = rng.random((2, 5000))
    expected = np.polyfit(t, y, 3, full=True)
    compat.stats(reset=True)
    with compat.patch():
        found = np.polyfit(t, y, 3, full=True)
    assert compat.stats()["numpy.linalg.lstsq"] == (1, 0)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, strict=True)


@pytest.mark.parametrize("model", [decomposition.PCA(4, svd_solver="randomized"), decomposition.TruncatedSVD(4)])
def test_scikit_learns_estimators_reach_the_kernels(model, rng):
    data = naive.with_spectrum((600, 200), 0.5 ** np.arange(30), rng)
    expected = model.fit_transform(data)
    compat.stats(reset=True)
    with compat.patch():
        np.testing.assert_allclose(model.fit_transform(data), expected, atol=1e-9)
    model.fit(data)
    assert compat.stats()["sklearn.utils.extmath.randomized_svd"] == (1, 0)
