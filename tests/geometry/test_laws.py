"""The algebra of transforms and cameras, over many batch shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import geometry as g

cases = given(
    batch=array_shapes(min_dims=0, max_dims=3, max_side=3), size=st.sampled_from([2, 3]), seed=st.integers(0, 99)
)


def close(found, expected):
    np.testing.assert_allclose(found, np.broadcast_to(expected, found.shape), atol=1e-9, rtol=0)


def turns(batch, size, rng):
    if size == 2:
        return g.rotation(rng.normal(size=batch))
    return g.rotation(Rotation.from_rotvec(rng.normal(size=(np.prod(batch, dtype=int), 3)))).reshape(*batch, 4, 4)


def projective(batch, size, rng):
    return np.eye(size + 1) + rng.uniform(0, 0.2, (*batch, size + 1, size + 1))


@cases
def test_linear_maps_are_linear(batch, size, seed):
    rng = np.random.default_rng(seed)
    p, q, normal = rng.normal(size=(3, 5, size))
    h = g.compose(g.scaling(rng.normal(size=(*batch, size))), turns(batch, size, rng), g.reflection(normal[0]))
    close(r3.transform(h, 2 * p - 3 * q), 2 * r3.transform(h, p) - 3 * r3.transform(h, q))


@cases
def test_composition_is_associative_and_in_order(batch, size, seed):
    rng = np.random.default_rng(seed)
    (a, b, c), points = (projective(shape, size, rng) for shape in (batch, (), batch[1:])), rng.random((6, size))
    close(g.compose(g.compose(a, b), c), g.compose(a, g.compose(b, c)))
    close(r3.transform(g.compose(a, b, c), points), r3.transform(c, r3.transform(b, r3.transform(a, points))))


@cases
def test_inverses_and_orthogonality(batch, size, seed):
    rng = np.random.default_rng(seed)
    v, turn, identity = rng.uniform(0.5, 2, (*batch, size)), turns(batch, size, rng), np.eye(size + 1)
    mirror = g.reflection(v)
    for pair in [
        (g.translation(v), g.translation(-v)),
        (g.scaling(v), g.scaling(1 / v)),
        (mirror, mirror.mT),
        (turn, turn.mT),
    ]:
        close(g.compose(*pair), identity)
    close(np.linalg.det(turn) - np.linalg.det(mirror), 2)
    close(r3.transform(mirror, v[..., None, :]), -v[..., None, :])
    close(g.from_homogeneous(-3 * g.to_homogeneous(v)), v)


@cases
def test_lines_go_to_lines(batch, size, seed):
    rng = np.random.default_rng(seed)
    line = rng.random(size) + rng.random((7, 1)) * rng.random(size)
    mapped = r3.transform(projective(batch, size, rng), line)
    close(np.linalg.svdvals(mapped - mapped[..., :1, :])[..., 1], 0)


@given(
    batch=array_shapes(min_dims=0, max_dims=2), scale=st.sampled_from([1, -1, 1e-150, -1e150]), seed=st.integers(0, 99)
)
def test_a_camera_comes_back_from_its_matrix(batch, scale, seed):
    rng = np.random.default_rng(seed)
    K, R, t = [[800, 2, 320], [0, 700, 240], [0, 0, 1]], turns(batch, 3, rng)[..., :3, :3], rng.normal(size=(*batch, 3))
    camera = g.Camera.from_matrix(scale * g.Camera(K, R, t).matrix)
    for found, expected in [(camera.K, K), (camera.R, R), (camera.t, t)]:
        close(found, expected)
    close(camera.project((camera.center + 5 * R[..., 2, :])[..., None, :]), [320, 240])


def test_directions():
    close(r3.transform(g.compose(g.rotation(np.pi / 2), g.translation([10, 0])), [1, 0]), [10, 1])
    assert np.isinf(g.from_homogeneous([1, 2, 0])).all()
    assert g.scaling(np.float32([1, 2])).dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: g.reflection([0, 0]), "length zero"),
        (lambda: g.scaling(2), "factors must have shape"),
        (lambda: g.compose(np.eye(3), np.eye(4)), "transform 2 takes 3"),
        (lambda: g.Camera(np.eye(3), -np.eye(3), [0, 0, 0]), "rotation"),
        (lambda: g.Camera.from_matrix(np.eye(4)[[0, 1, 3]]), "affine"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
