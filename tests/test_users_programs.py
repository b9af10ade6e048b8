"""The kernels inside users' own programs: their `@njit` code, and their Ctrl-C."""

import sys

import numba
import numpy as np
import pytest

import rankthree as r3
from rankthree import compat
from rankthree.compat.numpy import lstsq


def test_lstsq_in_a_parallel_loop(rng):
    @numba.njit(parallel=True)
    def fit_each(a, b, weights):
        out = np.empty((len(b), 5))
        for k in numba.prange(len(b)):
            fit = r3.lstsq(a, b[k], weights=weights, nan_policy="omit")
            out[k, :3], out[k, 3], out[k, 4] = fit.x, fit.rss, fit.rank
        return out

    a, b, weights = rng.integers(0, 9, (3, 30), np.int16).T, rng.random((99, 30)), rng.random(30)
    b[b < 0.2] = np.nan
    fit = r3.lstsq(a, b, weights=weights, nan_policy="omit")
    np.testing.assert_allclose(fit_each(a, b, weights), np.column_stack([fit.x, fit.rss, fit.rank]), atol=1e-13)


def test_batches_and_errors_in_compiled_code(rng):
    solve = numba.njit(lambda a, b: r3.lstsq(a, b, method="normal"))
    a, b = rng.random((4, 1, 9, 2), "f4"), rng.random((3, 9), "f4")
    b[1, 1] = np.nan
    found, expected = solve(a, b), r3.lstsq(a, b)
    for name in found._fields:
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-6, strict=True)
    with pytest.raises(ValueError, match="NaN"):
        solve(a[0, 0], b[1])
    with pytest.raises(ValueError, match="must have shape"):
        solve(a[0, 0], b[0, :5])


@pytest.mark.parametrize(("h", "points"), [((3, 3), (2,)), ((3, 4), (9, 3)), ((2, 1, 3, 3), (3, 9, 2))])
def test_transform_in_compiled_code(h, points, rng):
    h, points = rng.random(h), rng.random(points, "f4")[::-1]
    np.testing.assert_array_equal(
        numba.njit(lambda *a: r3.transform(a[0], a[1]))(h, points), r3.transform(h, points), strict=True
    )


@pytest.mark.parametrize("sides", [(), (2,)])
def test_a_jitted_function_survives_the_drop_in(sides, rng):
    before, after = numba.njit(lambda a, b: np.linalg.lstsq(a, b)), numba.njit(lambda a, b: lstsq(a, b))
    for a in rng.random((30, 3)), rng.random((3, 3)), rng.random((2, 5)), np.eye(9, 3) * [1, 1, 0]:
        b = rng.random((len(a), *sides))
        for found, expected in zip(after(a, b), before(a, b), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-12, strict=True)


def test_a_jitted_function_survives_the_patch():
    with compat.patch():
        invert = numba.njit(lambda a: np.linalg.pinv(a))
        np.testing.assert_allclose(invert(2 * np.eye(2)), np.eye(2) / 2)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no timer signal")
@pytest.mark.parametrize(
    "call",
    [
        "r3.lstsq(tall, np.broadcast_to(tall[:, 0], (count, 4000)), nan_policy='omit')",
        "r3.nnls(tall, np.broadcast_to(tall[:, 0], (count, 4000)))",
        "r3.factorize_many(np.broadcast_to(synthetic.scene(100, 200).xy, (count, 100, 200, 2)))",
    ],
)
def test_python_gets_a_word_in_during_a_long_call(call, run_python):
    """Handlers of signals, as of Ctrl-C, run only between calls of compiled code. One call would allow one or two."""
    script = f"""
        import signal
        import numpy as np
        import rankthree as r3
        from rankthree import synthetic
        from rankthree._kernels.runtime.parallel import always_parallel

        tall, count = np.random.default_rng(0).random((4000, 60)), 64
        with always_parallel():
            {call}
        count, ticks = 40_000, iter(range(10))

        def interrupt(*_):
            if next(ticks, None) is None:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        try:
            {call}
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(script, NUMBA_NUM_THREADS="2") == "interrupted"
