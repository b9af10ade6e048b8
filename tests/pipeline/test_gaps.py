"""Tracks with gaps or bad tracks, without perspective."""

import tracemalloc

import numpy as np
import pytest
import scipy.io
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic
from tests import naive
from tests.checks import check_residuals

Status = r3.TrackStatus


def tracks_of(orbit, xy=None):
    return r3.Tracks.from_observations(orbit.frame, orbit.track, orbit.xy if xy is None else xy)


def with_holes(xy, seed=0):
    """Each track is seen for a run of at most 60% of the frames."""
    frames, first = (
        np.arange(len(xy))[:, None],
        np.random.default_rng(seed).integers(-len(xy) // 2, len(xy), xy.shape[1]),
    )
    return np.where(((frames >= first) & (frames < first + 0.6 * len(xy)))[..., None], xy, np.nan)


@pytest.mark.parametrize("camera", ["scaled", "orthographic"])
def test_noise_free_orbits_are_exact(camera):
    orbit = synthetic.orbit(120, 40, life=30, degrees=2, noise=0, zoom=0.1 * (camera == "scaled"))
    model = r3.factorize(tracks_of(orbit), camera=camera)
    np.testing.assert_allclose(
        abs(model.points), abs(orbit.points - orbit.points[model.used].mean(axis=0)) + 0 * model.points, atol=1e-4
    )
    assert naive.rotation_error(model.rotations, orbit.rotations) < 1e-6
    np.testing.assert_array_equal(
        model.track_status, np.where(np.bincount(orbit.track) < 2, Status.TOO_FEW_VIEWS, Status.USED)
    )


@pytest.mark.parametrize("camera", ["scaled", "affine"])
@pytest.mark.parametrize("robust", [False, True])
def test_the_result_describes_its_own_residuals(camera, robust):
    tracks = tracks_of(orbit := synthetic.orbit(60, 80, life=25))
    model = r3.factorize(tracks, camera=camera, robust=robust)
    check_residuals(model, tracks)
    assert robust or (model.used == (np.bincount(orbit.track) >= 2)).all()


def test_one_missing_observation_changes_little():
    xy = synthetic.scene(zoom=0.2).xy
    complete = r3.factorize(xy)
    xy[20, 5] = np.nan
    model = r3.factorize(xy)
    np.testing.assert_allclose(model.points, complete.points, atol=1.5)
    np.testing.assert_allclose(
        model.cameras[:, :2, :3], model.scales[:, None, None] * model.rotations[:, :2], atol=1e-12
    )
    assert model.rms <= complete.rms * 1.001


def test_tracks_that_vanish_and_return(rng):
    scene = synthetic.scene(60, 400, dtype=np.float32)
    model = r3.factorize(np.where(rng.random((60, 400, 1)) < 0.7, np.float32("nan"), scene.xy))
    assert naive.shape_error(model.points, scene.points) < 0.01


@pytest.mark.parametrize("lasting", [0, 0.01])
def test_a_million_observations(lasting):
    orbit = synthetic.orbit(2000, 500, lasting=lasting)
    tracks = tracks_of(orbit)
    r3.factorize(tracks_of(synthetic.orbit(300, 100)))
    tracemalloc.start()
    model = r3.factorize(tracks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    observations = model.used[orbit.track].sum()
    optimum = 0.5 * np.sqrt(1 - (3 * model.used.sum() + 6 * 2000 - 7) / (2 * observations))
    assert model.rms == pytest.approx(optimum, rel=0.001)
    assert naive.rotation_error(model.rotations, orbit.rotations) < 0.1
    assert peak < 150 * len(orbit.xy)


@pytest.mark.parametrize("fault", ["jump", "drift", "creep"])
@pytest.mark.parametrize(("frames", "life"), [(400, 60), (70, np.inf)])
def test_a_fifth_of_the_tracks_are_bad(frames, life, fault, rng):
    orbit = synthetic.orbit(frames, 300, life=life)
    lengths, growth = np.bincount(orbit.track), (orbit.age[:, None] / 40) ** 2
    bad, angle = rng.random(len(lengths)) < 0.2, rng.uniform(0, 2 * np.pi, len(lengths))
    heading = np.column_stack([np.cos(angle), np.sin(angle)])[orbit.track]
    jumped = (orbit.age >= (lengths * rng.uniform(0.2, 0.8, len(lengths)))[orbit.track])[:, None]
    offsets = {"jump": 15 * heading * jumped, "drift": 6 * heading * growth, "creep": [2, 0] * growth}[fault]
    clean, model = (r3.factorize(tracks_of(orbit, orbit.xy + on * bad[orbit.track, None] * offsets)) for on in (0, 1))
    long = lengths >= 40
    good = long & ~bad & model.used & clean.used
    assert naive.shape_error(model.points[good], orbit.points[good]) < 1.15 * naive.shape_error(
        clean.points[good], orbit.points[good]
    )
    assert model.used[long & ~bad].mean() >= 0.98
    assert fault == "creep" or (model.track_status[long & bad] == Status.OUTLIER).mean() >= 0.95


@pytest.mark.parametrize("holes", [False, True])
def test_another_moving_object_is_dropped(holes):
    scene, other = synthetic.scene(60, 300), synthetic.scene(60, 70, turn=-50, seed=1)
    xy = np.concatenate([scene.xy, other.xy + np.arange(60)[:, None, None]], axis=1)
    tracks = r3.Tracks.from_array(with_holes(xy) if holes else xy)
    model = r3.factorize(tracks)
    assert naive.rotation_error(model.rotations, scene.rotations) < 0.6
    assert model.used[300:].mean() < 0.1
    check_residuals(model, tracks)


def paused(lasting, seed=0, frames=(100, 300, 100)):
    degrees = np.repeat([0.5, 0, 0.5], frames)
    return synthetic.orbit(len(degrees), 200, life=20, lasting=lasting, degrees=degrees, seed=seed)


@pytest.mark.parametrize("frames", [(100, 300, 100), (100, 300, 0), (0, 300, 100)], ids=["inside", "last", "first"])
def test_a_pause_that_tracks_outlive(frames):
    orbit = paused(lasting=0.2, frames=frames)
    assert naive.rotation_error(r3.factorize(tracks_of(orbit)).rotations, orbit.rotations) < 0.3


@pytest.mark.parametrize("seed", [0, 3, 6, 7, 23])
def test_a_pause_that_no_track_outlives_is_a_break(seed):
    orbit = paused(lasting=0, seed=seed)
    model = r3.factorize(tracks_of(orbit))
    assert model.placed[:100].all() != model.placed[400:].all()
    assert not model.placed[250]
    assert (
        naive.rotation_error(
            *(part[model.placed] @ part[model.placed][0].T for part in (model.rotations, orbit.rotations))
        )
        < 0.3
    )


def test_the_largest_piece_is_solved_and_the_rest_is_named():
    orbit = synthetic.orbit(200, 100)
    cut = r3.Tracks.from_observations(orbit.frame + 1000, orbit.track + 10**5 * (orbit.frame >= 80), orbit.xy)
    for camera in ("auto", "affine"):
        model = r3.factorize(cut, camera=camera)
        assert model.summary()["not placed"] == "1000 to 1079"
        assert np.isnan(model.cameras[:80]).all()
        check_residuals(model, cut)


@pytest.mark.parametrize("fault", ["empty", "three points", "garbage"])
def test_one_bad_frame_costs_only_itself(fault, rng):
    xy = synthetic.scene().xy
    xy[17, 3 * (fault == "three points") :] = rng.uniform(0, 500, (200, 2)) if fault == "garbage" else np.nan
    model = r3.factorize(xy)
    assert np.flatnonzero(~model.placed).tolist() == [17]
    assert model.used.all()
    assert model.rms < 0.5


def test_one_bad_observation_costs_only_itself(rng):
    xy, spoiled = (
        synthetic.scene(40, 200).xy,
        np.column_stack([np.sort(rng.choice(40, 16, False)), rng.choice(200, 16)]),
    )
    xy[*spoiled.T] = 0
    model = r3.factorize(xy)
    assert model.used.all()
    np.testing.assert_array_equal(model.rejected, spoiled)
    check_residuals(model, r3.Tracks.from_array(xy))


@pytest.mark.parametrize("noise", [0, 0.5])
def test_scenes_without_depth_are_refused(noise, rng):
    two = Rotation.from_euler("y", [[0], [25]] * 20, degrees=True).as_matrix()
    scenes = {
        "planar": synthetic.scene(depth=0, noise=noise),
        "no rotation": synthetic.scene(turn=0, noise=noise),
        "do not fix": synthetic.film(rng.uniform(-200, 200, (200, 3)), two, noise=noise),
    }
    for cause, scene in scenes.items():
        with pytest.raises(r3.DegenerateSceneError, match=cause):
            r3.factorize(with_holes(scene.xy))


def test_small_turns_and_drift_are_refused_or_right(rng):
    errors = []
    for seed in range(20):
        scene = synthetic.scene(50, 300, turn=rng.uniform(4, 18), drift=rng.choice([0, 0.1, 0.3]), seed=seed)
        try:
            model = r3.factorize(with_holes(scene.xy, seed))
        except r3.DegenerateSceneError:
            continue
        errors.append(naive.shape_error(model.points[model.used], scene.points[model.used]))
    assert len(errors) > 5
    assert max(errors) < 0.3


@pytest.mark.parametrize(
    ("name", "rms"), [("dino_trimmed", 1.270153), ("dino", 1.217574), ("house", 2.750877), ("bear", 0.530633)]
)
def test_published_sets(name, rms, data):
    stored = scipy.io.loadmat(data / "gaps" / f"{name}.mat")
    tracks = r3.Tracks.from_matrix(np.where(stored["W"] > 0, stored["M"], np.nan), "interleaved")
    assert r3.factorize(tracks, camera="affine", robust=False).rms == pytest.approx(rms, abs=1e-5)
    assert r3.factorize(tracks).used.mean() > 0.9


def test_hotel(data):
    stored = scipy.io.loadmat(data / "hotel" / "tracks.mat")
    model = r3.factorize(r3.Tracks.from_array((stored["track_x"], stored["track_y"]), layout="points-frames"))
    assert (model.model, model.used.sum() > 440) == ("scaled", True)
    assert model.turn_degrees == pytest.approx(23, abs=0.3)
    stored = scipy.io.loadmat(data / "hotel" / "drifting_tracks.mat")
    with pytest.raises(r3.DegenerateSceneError, match="drift"):
        r3.factorize(r3.Tracks.from_array((stored["trackedXs"], stored["trackedYs"])))


def test_halves_that_share_only_a_wall_are_not_joined(rng):
    points = rng.uniform(-150, 150, (330, 3))
    points[:30, 2] = 0
    turns = Rotation.from_euler("y", np.linspace(-40, 40, 120)[:, None], degrees=True).as_matrix()
    xy = synthetic.film(points, turns, noise=0.5).xy
    xy[55:, 30:180] = xy[:65, 180:] = np.nan
    assert r3.factorize(xy).summary()["not placed"] in ("0 to 64", "55 to 119")
