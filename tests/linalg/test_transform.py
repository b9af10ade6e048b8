import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import rankthree as r3
from rankthree.linalg.transform import ITEMS_PER_BLOCK
from tests import naive


@given(
    batches=mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3),
    sizes=st.sampled_from([(2, 2), (3, 3), (3, 2), (1, 1), (2, 3), (5, 4)]),
    count=st.integers(0, 13),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_matches_numpy(batches, sizes, count, dtype):
    rng = np.random.default_rng(count)
    h = rng.uniform(1, 2, (*batches.input_shapes[0], sizes[1] + 1, sizes[0] + 1))
    points = rng.random((*batches.input_shapes[1], count, sizes[0])).astype(dtype)
    expected = naive.transform(h, points).astype(dtype)
    np.testing.assert_allclose(r3.transform(h, points), expected, rtol=8 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("shape", [(100_003, 2), (7, 20_001, 3)])
def test_many_points_in_place(shape, rng):
    h, points = rng.uniform(1, 2, (*shape[:-2], shape[-1] + 1, shape[-1] + 1)), rng.random(shape)
    expected = naive.transform(h, points)
    assert r3.transform(h, points, out=points) is points
    np.testing.assert_allclose(points, expected, rtol=1e-14)


def test_overlapping_and_strided_outputs(rng):
    h, points = rng.uniform(1, 2, (3, 3)), rng.random((41, 2))
    for source, target in [(np.s_[:-1], np.s_[1:]), (np.s_[:], np.s_[::-1]), (np.s_[::2], np.s_[::2])]:
        expected = r3.transform(h, points[source])
        np.testing.assert_array_equal(r3.transform(h, points[source], out=points[target]), expected)


def test_one_point():
    assert r3.transform([[2, 0, 1], [0, 2, 0], [0, 0, 1]], [1, 2]).tolist() == [3, 4]
    assert r3.transform(np.ones((5, 3, 4)), [1, 2, 3]).shape == (5, 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1, -1e-12, 1e-300])
def test_the_division_is_exact(scale, dtype):
    h = scale * np.array([[1, 0, 0], [0, 1, 0], [1, 0, 0]])
    points = np.tile(np.array([[4, 2], [0, 3], [np.nan, 1]], dtype), (3, 1))
    found = r3.transform(h, points).reshape(3, 3, 2)
    np.testing.assert_array_equal(abs(found), [[[1, 0.5], [np.nan, np.inf], [np.nan, np.nan]]] * 3)


@pytest.mark.parametrize(
    ("h", "points", "out", "error", "message"),
    [
        (np.ones((2, 3)), np.ones((4, 2)), None, ValueError, r"append the row \(0, 0, 1\)"),
        (np.eye(3), np.ones((4, 3)), None, ValueError, "points must have shape"),
        (np.eye(2), 1.0, None, ValueError, "points must have shape"),
        (np.ones(3), np.ones(2), None, ValueError, "H must have shape"),
        (np.ones((2, 3, 3)), np.ones((3, 4, 2)), None, ValueError, "broadcast"),
        (np.eye(3), np.ones((4, 2)), np.ones((3, 2)), ValueError, "out must"),
        (np.eye(3), np.ones((4, 2)), np.ones((4, 2), int), TypeError, "out must"),
        (np.eye(3) * 1j, np.ones(2), None, TypeError, "real numbers"),
    ],
)
def test_bad_input(h, points, out, error, message):
    with pytest.raises(error, match=message):
        r3.transform(h, points, out=out)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("before", "after"), [(2, 2), (3, 2), (3, 3), (1, 1), (4, 3)])
def test_awkward_sizes(before, after, dtype, rng):
    """Around a vector of points, and with blocks that end inside a set or a vector."""
    split = 2 * ITEMS_PER_BLOCK // after
    for shape in [(1,), (3,), (4,), (5,), (7,), (9,), (split - 1,), (split + 1,), (3, split + 2), (split // 5 + 1, 5)]:
        h = rng.uniform(1, 2, (*shape[:-1], after + 1, before + 1))
        points = rng.random((*shape, before)).astype(dtype)
        np.testing.assert_allclose(r3.transform(h, points), naive.transform(h, points), rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("view", [np.s_[..., :3], np.s_[:, ::-2, 1:], np.s_[..., :0:-1]], ids=str)
def test_many_strided_points(view, rng):
    h, points = rng.random((4, 4)), rng.random((2, 900, 4))[view]
    np.testing.assert_array_equal(r3.transform(h, points), r3.transform(h, points.copy()))
