import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic
from tests import naive


def turning(axis, degrees):
    return Rotation.from_euler(axis, np.reshape(degrees, (-1, 1)), degrees=True).as_matrix()


SWEEP = turning("y", np.linspace(0, 30, 40))
CAUSES = {
    "no rotation": ((1, 1, 1), turning("y", np.zeros(40))),
    "optical axis": ((1, 1, 1), turning("z", np.linspace(0, 50, 40))),
    "planar": ((1, 1, 0), SWEEP),
    "collinear": ((1, 0, 0), turning("z", np.linspace(0, 50, 40)) @ SWEEP),
    "coincide": ((0, 0, 0), SWEEP),
    "two distinct views": ((1, 1, 1), turning("y", [0, 25] * 500)),
    "3 distinct views": ((1, 1, 1), turning("y", [0, 25])),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("camera", ["scaled", "orthographic"])
@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_is_named(cause, noise, camera, dtype):
    extent, rotations = CAUSES[cause]
    for seed in range(5):
        points = np.random.default_rng(seed).uniform(-200, 200, (100, 3)) * extent
        scene = synthetic.film(points, rotations, noise=noise, seed=seed, dtype=dtype)
        with pytest.raises(r3.DegenerateSceneError, match=cause):
            r3.factorize(scene.xy, camera=camera)


@pytest.mark.parametrize("seed", range(6))
def test_a_transposed_array_is_named(seed):
    xy = synthetic.scene(30 + seed, 60, seed=seed).xy.swapaxes(0, 1)
    with pytest.raises(r3.DegenerateSceneError, match='layout="points-frames"'):
        r3.factorize(xy)
    assert r3.factorize(r3.Tracks.from_array(xy, layout="points-frames")).turn_degrees == pytest.approx(30, abs=1)


def test_coordinates_that_are_shares_of_the_picture():
    scene = synthetic.scene()
    model = r3.factorize(scene.xy / (1280, 720))
    assert naive.shape_error(model.points, scene.points) < 0.01
    assert float(model.summary()["pixel aspect"]) == pytest.approx(1280 / 720, rel=0.01)
    scene = synthetic.film(scene.points, SWEEP, noise=0.5)  # one axis of rotation hides the aspect
    with pytest.raises(r3.DegenerateSceneError, match="divided by the picture's width and height"):
        r3.factorize(scene.xy / (640, 480))
    for xy, aspect in [(scene.xy / 640, 1), (scene.xy / (640, 480), 640 / 480)]:
        assert naive.shape_error(r3.factorize(xy, intrinsics=r3.Lens(aspect=aspect)).points, scene.points) < 0.01


def test_four_points():
    with pytest.raises(r3.DegenerateSceneError, match="at least 5 points"):
        r3.factorize(synthetic.scene(points=4, noise=0).xy)


def test_one_point_off_a_plane_is_enough_without_noise():
    pyramid = 100.0 * np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0], [0, 0, 2]])
    assert naive.shape_error(r3.factorize(synthetic.film(pyramid, SWEEP).xy).points, pyramid) < 1e-9


def test_a_large_flat_scene_is_refused_in_a_few_passes():
    stages = []
    with pytest.raises(r3.DegenerateSceneError, match="planar"):
        r3.factorize(synthetic.scene(400, 2000, depth=0).xy, progress=lambda stage, _: stages.append(stage))
    assert len(stages) < 10


def accepted(scenes):
    for scene in scenes:
        try:
            yield scene, r3.factorize(scene.xy)
        except r3.DegenerateSceneError:
            continue


def test_small_turns_are_refused_or_right():
    for depth, turn in itertools.product([1, 0.3, 0.05], (1, 3, 6, 10)):
        found = list(accepted(synthetic.scene(turn=turn, depth=depth, seed=seed) for seed in range(12)))
        assert all(naive.shape_error(model.points, scene.points) < 0.3 for scene, model in found)
        if (depth, turn) == (1, 10):
            assert len(found) == 12
        if len(found) == 12:
            errors = [np.std(m.points[:, 2] - s.points[:, 2]) / np.std(s.points[:, 2]) for s, m in found]
            claimed = np.mean([model.depth_uncertainty for _, model in found])
            assert 0.5 < claimed / np.sqrt(np.mean(np.square(errors))) < 2


@pytest.mark.parametrize(("points", "seeds"), [(200, 2), (2000, 1)])
def test_drifting_tracks_are_refused_or_right(points, seeds):
    grid = itertools.product([0.05, 0.15, 0.3], [1, 0.3], [1, 2, 4, 6, 10], range(seeds))
    scenes = (
        synthetic.scene(50, points, drift=drift, depth=depth, turn=turn, noise=0.1, seed=seed + 10 * turn)
        for drift, depth, turn, seed in grid
    )
    errors = [naive.shape_error(m.points[m.used], s.points[m.used]) for s, m in accepted(scenes)]
    assert len(errors) > 5
    assert max(errors) < 0.3


@pytest.mark.parametrize("camera", ["scaled", "orthographic"])
def test_rounding_never_passes_for_a_third_view(camera):
    for seed in range(60):
        scene = synthetic.film(np.random.default_rng(seed).uniform(-100, 100, (30, 3)), turning("y", [0, 0, 5, 5]))
        with pytest.raises(r3.DegenerateSceneError, match="two distinct views"):
            r3.factorize(scene.xy, camera=camera)
