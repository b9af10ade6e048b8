"""Side by side with the originals."""

import inspect

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

from rankthree import compat
from rankthree.compat import numpy as fast_numpy
from rankthree.compat import scipy as fast_scipy

LSTSQ = [(fast_numpy.lstsq, np.linalg.lstsq), (fast_scipy.lstsq, scipy.linalg.lstsq)]
both_lstsq = pytest.mark.parametrize(("ours", "original"), LSTSQ, ids=["numpy", "scipy"])
seeds = st.integers(0, 2**32 - 1)
dtypes = st.sampled_from(["f8", "f8", "f4", "i8", "i2", "c16", ">f8", "f2", "?"])
flaws = st.sampled_from([None, None, None, "repeat", "nearly", "scaled", "one huge row", "nan", "zero", "tiny"])


def matrix(rng, shape, dtype="f8", flaw=None):
    a = 20 * rng.standard_normal(shape)
    if a.size and flaw in ("repeat", "nearly"):
        a[..., 0] = a[..., -1] + (flaw == "nearly") * 10.0 ** rng.integers(-15, -9) * a[..., 0]
    if a.size and flaw == "one huge row" and dtype == "f8":
        a[..., -1, :] *= 1e17
    if a.size and flaw == "nan" and dtype[0] == "f":
        a[..., -1, 0] = np.nan
    a *= {"scaled": 10.0 ** -np.arange(shape[-1]), "zero": 0, "tiny": 1e-200 if dtype == "f8" else 1}.get(flaw, 1)
    return np.asarray(a, dtype, order=rng.choice(["C", "F"]))


def assert_same(ours, original, *arguments, **options):
    try:
        expected = original(*arguments, **options)
    except Exception as error:
        with pytest.raises(type(error)):
            ours(*arguments, **options)
    else:
        assert_alike(ours(*arguments, **options), expected)


def assert_alike(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, tuple | list):
        for one, other in zip(found, expected, strict=True):
            assert_alike(one, other)
    elif np.asarray(expected).dtype != object:  # gelsy gives None for s
        found, expected = np.asarray(found), np.asarray(expected)
        tolerance = 3e-3 if expected.dtype.char in "fF" else 1e-8
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(found, expected, atol=tolerance * scale, rtol=0, strict=True)


def assert_last_digits(found, expected):
    """For well-conditioned problems."""
    rounding = np.finfo(expected.dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(found, expected, atol=200 * rounding, rtol=0, strict=True)


def test_signatures():
    for ours, original in [*LSTSQ, (fast_numpy.pinv, np.linalg.pinv)]:
        found, expected = (inspect.signature(function).parameters.values() for function in (ours, original))
        assert [(p.name, p.kind, p.default) for p in found] == [(p.name, p.kind, p.default) for p in expected]


@both_lstsq
@given(
    seed=seeds,
    size=st.sampled_from([(7, 3), (3, 3), (2, 5), (0, 2), (4, 0), (9000, 7), (40_000, 2), (70_000, 1), (2000, 30)]),
    sides=st.sampled_from([(), (), (1,), (3,), (9,), (0,)]),
    a_type=dtypes,
    b_type=st.sampled_from(["f8", "f4"]),
    flaw=flaws,
    cutoff=st.sampled_from([None, None, -1, 0, 1e-4, 0.99, 2.0]),
)
def test_lstsq(ours, original, seed, size, sides, a_type, b_type, flaw, cutoff):
    rng = np.random.default_rng(seed)
    assert_same(ours, original, matrix(rng, size, a_type, flaw), matrix(rng, (size[0], *sides), b_type), cutoff)


@both_lstsq
@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
@pytest.mark.parametrize(("m", "sides"), [(20_000, ()), (20_000, (3,)), (60, (2000,)), (5000, (300,))])
def test_the_kernels_take_large_problems(ours, original, dtype, m, sides, rng, monkeypatch):
    a, b = matrix(rng, (m, 5), dtype), matrix(rng, (m, *sides), dtype)
    expected = original(a, b)
    monkeypatch.delattr(np.linalg, "lstsq")
    monkeypatch.delattr(scipy.linalg, "lstsq")
    found = ours(a, b)
    assert_alike(found, expected)
    assert_last_digits(found[0], expected[0])


@both_lstsq
def test_the_kernels_take_a_stack(ours, original, rng, monkeypatch):
    a, b = matrix(rng, (fast_scipy.LEAST_BATCH, 20, 3)), matrix(rng, (fast_scipy.LEAST_BATCH, 20, 1))
    expected = np.array([original(*problem)[0] for problem in zip(a, b, strict=True)])
    monkeypatch.delattr(np.linalg, "lstsq")
    monkeypatch.delattr(scipy.linalg, "lstsq")
    assert_last_digits(ours(a, b)[0], expected)


@pytest.mark.parametrize("shape", [(15_000, 4), (4, 15_000), (256, 9, 4)])
def test_the_kernels_take_large_inverses(shape, rng, monkeypatch):
    a = matrix(rng, shape)
    expected = np.linalg.pinv(a)
    monkeypatch.delattr(np.linalg, "pinv")
    assert_last_digits(fast_numpy.pinv(a), expected)


def test_the_kernels_take_nnls_stacks_and_shorten_tall_problems(rng, monkeypatch):
    original, heights = scipy.optimize.nnls, []
    monkeypatch.setattr(scipy.optimize, "nnls", lambda a, b, **options: heights.append(len(a)) or original(a, b))
    a, b = matrix(rng, (8, 20, 4)), matrix(rng, (20,))
    assert_last_digits(fast_scipy.nnls(a, b)[0], np.array([original(one, b)[0] for one in a]))
    assert heights == []
    a = matrix(rng, (15_000, 4))
    b = a @ [1, -1, 2, 3]
    assert_last_digits(fast_scipy.nnls(a, b)[0], original(a, b)[0])
    assert max(heights) < 100


@both_lstsq
def test_odd_input(ours, original, rng):
    a, b = matrix(rng, (20_000, 4)), matrix(rng, (20_000,))
    spoilt = np.where(np.arange(20_000) == 77, np.inf, b)
    assert_alike(ours(a.tolist(), b.tolist()), original(a, b))
    for arguments in [(a, b[1:]), (b, b), (a, 1.0), (np.ma.array(a), b), (a, spoilt)]:
        assert_same(ours, original, *arguments)


@pytest.mark.parametrize("driver", ["gelsd", "gelss", "gelsy", "gels"])
def test_scipy_drivers(driver, rng):
    for shape in [(20_000, 4), (90, 20, 4)]:
        a, b = matrix(rng, shape), matrix(rng, shape[-2:-1])
        assert_same(fast_scipy.lstsq, scipy.linalg.lstsq, a, b, lapack_driver=driver)


@given(
    seed=seeds,
    size=st.sampled_from([(7, 3), (3, 3), (2, 5), (70, 1)]),
    batches=st.sampled_from([((70,), (70,)), ((3, 1), (5,)), ((), (12,)), ((2,), ()), ((30,), None)]),
    dtype=st.sampled_from(["f8", "f4", "i8", "c16"]),
    flaw=st.sampled_from([None, None, "repeat", "zero"]),
)
def test_stacks_are_the_originals_results_stacked(seed, size, batches, dtype, flaw):
    rng, (m, n) = np.random.default_rng(seed), size
    a = matrix(rng, batches[0] + size, dtype, flaw)
    b = matrix(rng, (m,) if batches[1] is None else (*batches[1], m, 2), dtype)
    k = ",k" * (b.ndim > 1)
    looped = np.vectorize(np.linalg.lstsq, signature=f"(m,n),(m{k})->(n{k}),(r),(),(s)")
    assert_alike(fast_numpy.lstsq(a, b), looped(a, b))
    if flaw is None or n == 1:  # at SciPy's cut-off, rounding decides the rank
        assert_same(fast_scipy.lstsq, scipy.linalg.lstsq, a, b)


@both_lstsq
def test_a_stack_of_mixed_rank(ours, original, rng):
    a, b = matrix(rng, (10, 6, 2)), matrix(rng, (10, 6, 1))
    a[3, :, 1] = 0
    x, residuals, rank, _ = ours(a, b)
    assert np.flatnonzero(np.isnan(residuals)).tolist() == np.flatnonzero(rank == 1).tolist() == [3]
    assert_alike(x[3], original(a[3], b[3])[0])


@given(
    seed=seeds,
    shape=st.sampled_from([(4, 3), (0, 3), (5,), (20_000, 4), (4, 20_000), (300, 3, 3), (20, 15, 2, 7), (300, 9, 4)]),
    dtype=dtypes,
    flaw=flaws,
    options=st.sampled_from([{}, {}, {"rcond": 0.2}, {"rtol": None}, {"rtol": 0.01}, {"rcond": 0, "rtol": 0}]),
)
def test_pinv(seed, shape, dtype, flaw, options):
    a = matrix(np.random.default_rng(seed), shape, dtype, flaw if len(shape) > 1 else None)
    with np.errstate(all="ignore"):
        assert_same(fast_numpy.pinv, np.linalg.pinv, a, **options)


def test_pinv_hands_back_only_the_singular_matrices(rng):
    a = matrix(rng, (400, 3, 5))
    a[1, 0], a[2] = a[1, 1], 0
    assert_same(fast_numpy.pinv, np.linalg.pinv, a)
    assert_same(fast_numpy.pinv, np.linalg.pinv, a, rcond=np.full(400, 0.3))
    assert_same(fast_numpy.pinv, np.linalg.pinv, a[:, :, :3], hermitian=True)


@given(
    seed=seeds,
    size=st.sampled_from([(7, 3), (2, 5), (20_000, 5), (3000, 30)]),
    sides=st.sampled_from([(), (), (1,), (2,)]),
    dtype=st.sampled_from(["f8", "f4", "i8"]),
    flaw=st.sampled_from([None, None, "repeat", "scaled", "nan", "zero"]),
)
def test_nnls(seed, size, sides, dtype, flaw):
    rng = np.random.default_rng(seed)
    assert_same(fast_scipy.nnls, scipy.optimize.nnls, matrix(rng, size, dtype, flaw), matrix(rng, (size[0], *sides)))


@pytest.mark.parametrize("size", [(9, 4), (3, 5)])
def test_nnls_stacks(size, rng):
    a, b = matrix(rng, (12, *size), "f4"), matrix(rng, (12, size[0], 2), "f4")
    a[5, :, 0] = a[5, :, 1]
    looped = np.vectorize(
        lambda a, b: scipy.optimize.nnls(a.astype(float), b.astype(float)), signature="(m,n),(m)->(n),()"
    )
    x, norms = looped(a[:, None], b.mT)
    assert_alike(fast_scipy.nnls(a, b), (x.mT, norms))
    assert_alike(fast_scipy.nnls(a, b[0, :, 0]), looped(a, b[0, :, 0]))
    with pytest.raises(ValueError, match="stack of vectors"):
        fast_scipy.nnls(a, b[..., 0])
    b[3] = np.nan
    with pytest.raises(ValueError, match="infs or NaNs"):
        fast_scipy.nnls(a, b)


@pytest.mark.parametrize("flaw", [None, "repeat"])
def test_numpys_small_problems_take_the_kernels_at_any_rank(flaw, rng):
    a, b = matrix(rng, (300, 6), flaw=flaw), matrix(rng, (300,))
    compat.stats(reset=True)
    assert_same(fast_numpy.lstsq, np.linalg.lstsq, a, b)
    assert compat.stats()["numpy.linalg.lstsq"] == (1, 0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("cond", [None, 1e-4])
def test_scipys_small_problems_at_the_cut_off_get_its_lapack_without_its_wrapper(dtype, cond, rng, monkeypatch):
    a, b = matrix(rng, (30, 4), dtype, "repeat"), matrix(rng, (30, 2), dtype)
    expected = scipy.linalg.lstsq(a, b, cond)
    monkeypatch.delattr(scipy.linalg, "lstsq")
    assert_alike(fast_scipy.lstsq(a, b, cond), expected)


def test_nnls_takes_maxiter_by_position(rng):
    a, b = matrix(rng, (9, 3)), matrix(rng, (9,))
    assert_alike(fast_scipy.nnls(a, b, 100), scipy.optimize.nnls(a, b, maxiter=100))


def test_patches_nest_count_and_are_undone(rng):
    a, b, before = matrix(rng, (50, 3)), matrix(rng, (50,)), (np.linalg.lstsq, scipy.optimize.nnls)
    real, imaginary = np.linalg.lstsq(a, b), np.linalg.lstsq(1j * a, b)
    compat.stats(reset=True)
    with pytest.raises(KeyError), compat.patch():  # noqa: PT012
        with compat.patch():
            assert_alike(np.linalg.lstsq(a, b), real)
        assert_alike(np.linalg.lstsq(1j * a, b), imaginary)
        assert_alike(scipy.optimize.nnls(a, b), before[1](a, b))
        raise KeyError
    assert (np.linalg.lstsq, scipy.optimize.nnls) == before
    used = {name: calls for name, calls in compat.stats().items() if any(calls)}
    assert used == {"numpy.linalg.lstsq": (1, 1), "scipy.optimize.nnls": (0, 1)}
