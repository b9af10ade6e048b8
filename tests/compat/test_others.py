import cv2
import numpy as np
import pytest
import scipy.sparse
from sklearn import datasets
from sklearn.utils import extmath

from rankthree import compat, synthetic
from rankthree.compat import NotMetricWarning, TomasiKanade
from rankthree.compat.cv2 import perspectiveTransform
from rankthree.compat.sklearn import randomized_svd
from tests import naive


def low_rank(rng, shape, rank, noise):
    return rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1])) + rng.normal(0, noise, shape)


def stacked(scene):
    return scene.xy.transpose(2, 0, 1).reshape(-1, scene.xy.shape[1])


@pytest.mark.parametrize(("shape", "order"), [((300, 400), "C"), ((500, 200), "F"), ((20, 9), "C")])
@pytest.mark.parametrize(("rank", "noise"), [(3, 0), (4, 0.01), (3, 1), (0, 1)])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_randomized_svd_is_as_accurate_with_the_same_signs(shape, order, rank, noise, dtype, rng):
    matrix = np.asarray(100 * low_rank(rng, shape, rank, noise), dtype, order=order)
    u, s, vt = np.linalg.svd(matrix.astype(float), full_matrices=False)
    u, vt = extmath.svd_flip(u[:, :3], vt[:3])
    results = randomized_svd(matrix, 3, random_state=0), extmath.randomized_svd(matrix, 3, random_state=0)
    for truth, found, expected in zip((u, s[:3], vt), *results, strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        rounding = 300 * np.finfo(found.dtype).eps * np.abs(truth).max()
        assert np.abs(found - truth).max() <= np.abs(expected - truth).max() + rounding


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_the_kernels_take_a_clear_gap_and_draw_nothing(dtype, rng, monkeypatch):
    matrix, state = low_rank(rng, (200, 200), 3, 0.01).astype(dtype), np.random.RandomState(0)
    u, s, vt = np.linalg.svd(matrix.astype(float))
    u, vt = extmath.svd_flip(u[:, :3], vt[:3])
    monkeypatch.delattr(extmath, "randomized_svd")
    for found, truth in zip(randomized_svd(matrix, 3, random_state=state), (u, s[:3], vt), strict=True):
        np.testing.assert_allclose(found, truth, atol=300 * np.finfo(dtype).eps * np.abs(truth).max(), rtol=0)
    assert state.rand() == np.random.RandomState(0).rand()


def test_randomized_svd_finds_a_direction_that_lives_in_one_row(rng):
    matrix = low_rank(rng, (600, 600), 3, 1e-3)
    matrix[:, 1] = matrix[2] = 0
    matrix[2, 1] = 1e4
    assert randomized_svd(matrix, 3)[1] == pytest.approx(np.linalg.svd(matrix)[1][:3])


def test_randomized_svd_hands_on_what_it_cannot_do(rng):
    matrix = low_rank(rng, (300, 300), 3, 0.01)
    assert randomized_svd(scipy.sparse.csr_array(matrix), 3)[1] == pytest.approx(randomized_svd(matrix, 3)[1])
    assert randomized_svd(matrix[:2], 3)[0].shape == (2, 2)
    for options in [{"n_iter": -1}, {"transpose": "yes"}, {"random_state": "0"}, {"n_components": 0}]:
        with pytest.raises(ValueError, match=next(iter(options))):
            randomized_svd(matrix, **{"n_components": 3} | options)
    matrix[5, 5] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        randomized_svd(matrix, 3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("shape", "rows"), [((5, 1, 2), 3), ((1, 40_000, 2), 3), ((7, 9, 3), 3), ((7, 9, 3), 4)])
def test_perspective_transform(dtype, shape, rows, rng):
    points, h = rng.random(shape, dtype)[::-1], rng.integers(1, 9, (rows, shape[2] + 1), np.int32)
    expected = cv2.perspectiveTransform(points, h)
    np.testing.assert_allclose(perspectiveTransform(points, h), expected, 4 * np.finfo(dtype).eps, strict=True)
    out = np.empty_like(expected)
    assert perspectiveTransform(points, h, out) is out
    np.testing.assert_array_equal(out, perspectiveTransform(points, h, np.empty(3)))


def test_perspective_transform_corners():
    assert np.shape(perspectiveTransform(empty := np.empty((0, 1, 2)), np.eye(3))) == np.shape(
        cv2.perspectiveTransform(empty, np.eye(3))
    )
    assert perspectiveTransform(np.ones((1, 1, 4)), 2 * np.eye(5)).tolist() == [[[1, 1, 1, 1]]]
    assert np.isnan(perspectiveTransform(np.full((1, 1, 2), np.nan), np.eye(3))).all()
    for points in [np.ones((4, 2)), np.ones((4, 1, 2), int), np.ones((4, 1, 3)), [[[1.0, 2.0]]]]:
        with pytest.raises(cv2.error):
            perspectiveTransform(points, np.eye(3))


def test_the_originals_are_optional(run_python):
    script = """
        import sys
        sys.modules["sklearn"] = sys.modules["cv2"] = None
        import numpy as np
        from rankthree.compat.cv2 import perspectiveTransform
        from rankthree.compat.sklearn import randomized_svd
        print(randomized_svd(np.diag([1.0, 3.0]), 1)[1], perspectiveTransform(np.ones((1, 1, 2)), np.eye(3)))
        try:
            perspectiveTransform(None, None)
        except ImportError as error:
            print(error)
    """
    first, second = run_python(script).splitlines()
    assert first == "[3.] [[[1. 1.]]]"
    assert "pip install opencv-python-headless" in second


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_tomasi_kanade(dtype):
    scene = synthetic.scene(30, 80, dtype=dtype)
    matrix = stacked(scene)
    motion, shape = TomasiKanade(matrix, 30, 80, lr=1, steps=1)
    u, s, vt = np.linalg.svd(matrix - matrix.mean(axis=1, keepdims=True), full_matrices=False)
    np.testing.assert_allclose(
        motion @ shape, (u[:, :3] * s[:3]) @ vt[:3], atol=3e-6 if dtype == "f8" else 1e-3, rtol=0, strict=True
    )
    rows = motion.reshape(2, 30, 3).swapaxes(0, 1)
    assert np.abs(rows @ rows.mT - np.eye(2)).max() < 0.005
    assert synthetic.shape_error(shape.T, scene.points) < 0.01


@pytest.mark.parametrize(
    "matrix",
    [
        np.arange(1, 13).reshape(4, 3),
        np.ones((2, 1)),
        stacked(synthetic.scene(2, 30)),
        *(stacked(synthetic.scene(depth=0, seed=seed)) for seed in range(4)),
    ],
)
def test_tomasi_kanade_without_depth(matrix):
    with pytest.warns(NotMetricWarning, match="not metric"):
        motion, shape = TomasiKanade(matrix, len(matrix) // 2, matrix.shape[1])
    assert np.abs(motion @ shape - (matrix - matrix.mean(axis=1, keepdims=True))).max() < 3


def test_tomasi_kanade_checks_the_size():
    with pytest.raises(ValueError, match="6×4"):
        TomasiKanade(np.ones((4, 6)), 3, 4)


def test_tomasi_kanade_gives_tensors_for_tensors():
    torch = pytest.importorskip("torch")
    motion, shape = TomasiKanade(torch.tensor(stacked(synthetic.scene()), requires_grad=True).float(), 50, 200)
    assert (motion @ shape).dtype == torch.float32


def real_matrix(name, rng):
    photograph = datasets.load_sample_image("china.jpg").mean(axis=2)
    if name == "video":
        return np.array([photograph[k : k + 90, 2 * k : 2 * k + 120].ravel() for k in range(150)])
    return {"photograph": photograph, "digits": datasets.load_digits().data, "noise": rng.normal(size=(500, 600))}[name]


@pytest.mark.parametrize("name", ["photograph", "video", "digits", "noise"])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_real_matrices_take_the_kernels_and_are_as_accurate(name, dtype, rng):
    matrix = real_matrix(name, rng).astype(dtype)
    truth, rounding = np.linalg.svd(matrix.astype(float), compute_uv=False), 30 * np.finfo(dtype).eps
    compat.stats(reset=True)
    for k, options in [(1, {}), (2, {"n_iter": 1}), (5, {}), (10, {"n_oversamples": 30}), (32, {})]:
        ours, theirs = (
            solve(matrix, k, random_state=0, **options) for solve in (randomized_svd, extmath.randomized_svd)
        )
        values, misses = zip(
            *((s, np.linalg.norm(matrix - (u.astype(float) * s) @ vt)) for u, s, vt in (ours, theirs)), strict=True
        )
        assert np.abs(values[0] - truth[:k]).max() <= np.abs(values[1] - truth[:k]).max() + rounding * truth[0]
        assert misses[0] <= misses[1] * (1 + rounding)
        for vectors in ours[0].T, ours[2]:
            np.testing.assert_allclose(vectors @ vectors.T, np.eye(k), atol=30 * rounding)
    assert compat.stats()["sklearn.utils.extmath.randomized_svd"] == (5, 0)


@pytest.mark.parametrize("size", [150, 600])
def test_a_singular_value_that_repeats_more_often_than_a_block_is_wide(size, rng):
    values = np.concatenate([np.full(7, 10.0), np.geomspace(2, 0.01, size - 7)])
    np.testing.assert_allclose(randomized_svd(naive.with_spectrum((size, size), values, rng), 8)[1], values[:8], 1e-3)
