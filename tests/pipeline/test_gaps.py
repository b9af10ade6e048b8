"""Tracks with gaps, bad tracks, and pinhole cameras."""

import contextlib
import tracemalloc

import numpy as np
import pytest
import scipy.io
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic
from tests import naive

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


def check_residuals(model, tracks):
    squares = np.square(tracks.to_array() - model.project())
    np.testing.assert_allclose(model.rms, np.sqrt(np.nanmean(squares)), rtol=1e-8)
    np.testing.assert_allclose(model.frame_rms, np.sqrt(np.nanmean(squares, axis=(1, 2))), rtol=1e-8)
    np.testing.assert_allclose(
        model.track_rms[model.used], np.sqrt(np.nanmean(squares[:, model.used], axis=(0, 2))), rtol=1e-6
    )
    np.testing.assert_allclose(np.nanmean(model.residuals(tracks) ** 2), model.rms**2)
    np.testing.assert_allclose(model.points[model.used].mean(axis=0), 0, atol=1e-9)
    np.testing.assert_array_equal(np.isnan(model.points).any(axis=1), ~model.used)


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
    assert model.rms == pytest.approx(optimum, rel=0.002)
    assert naive.rotation_error(model.rotations, orbit.rotations) < 0.2
    assert peak < 250 * len(orbit.xy)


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


def paused(lasting):
    return synthetic.orbit(500, 200, life=20, lasting=lasting, degrees=np.repeat([0.5, 0, 0.5], [100, 300, 100]))


def test_a_pause_that_tracks_outlive():
    orbit = paused(lasting=0.2)
    assert naive.rotation_error(r3.factorize(tracks_of(orbit)).rotations, orbit.rotations) < 0.3


def test_pieces_are_named():
    with pytest.raises(r3.DegenerateSceneError, match=r"solved apart: frames 0 to [12]\d\d.* to 499"):
        r3.factorize(tracks_of(paused(lasting=0)))
    orbit = synthetic.orbit(200, 100)
    cut = r3.Tracks.from_observations(orbit.frame + 1000, orbit.track + 10**5 * (orbit.frame >= 100), orbit.xy)
    for camera in ("scaled", "affine"):
        with pytest.raises(r3.DegenerateSceneError, match="frames 1000 to 1099; frames 1100 to 1199"):
            r3.factorize(cut, camera=camera)
    xy = synthetic.scene().xy
    xy[17, 3:] = np.nan
    with pytest.raises(r3.DegenerateSceneError, match="frames 17, cannot be placed"):
        r3.factorize(xy)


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


@pytest.mark.parametrize("degrees", [-1, 1])
@pytest.mark.parametrize("life", [40, np.inf])
def test_pinhole_cameras_settle_the_mirror(life, degrees):
    orbit = synthetic.orbit(60, 100, life=life, degrees=degrees, focal=900)
    K = np.array([[900 * 1.1, 0, 320 * 1.1], [0, 900, 240], [0, 0, 1]])
    tracks = tracks_of(orbit, orbit.xy * [1.1, 1])
    model = r3.factorize(tracks, intrinsics=K)
    np.testing.assert_allclose(model.rotations, orbit.rotations, atol=0.005)
    camera = r3.geometry.Camera.from_matrix(model.cameras)
    np.testing.assert_allclose(camera.K - K, 0, atol=1e-8)
    np.testing.assert_allclose(camera.R, model.rotations, atol=1e-12)
    np.testing.assert_allclose(model.scales, np.sqrt(K[0, 0] * K[1, 1]) / camera.t[:, 2])
    check_residuals(model, tracks)
    with pytest.raises(ValueError, match="no mirror"):
        model.mirrored()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"intrinsics": np.ones((3, 3))}, "3×3"), ({"intrinsics": np.eye(3), "camera": "affine"}, "pinhole")],
)
def test_bad_intrinsics(options, message):
    with pytest.raises(ValueError, match=message):
        r3.factorize(synthetic.scene().xy, **options)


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
    assert model.used.sum() >= 400
    assert 21 < model.turn_degrees < 25
    stored = scipy.io.loadmat(data / "hotel" / "drifting_tracks.mat")
    with pytest.raises(r3.DegenerateSceneError, match="drift"):
        r3.factorize(r3.Tracks.from_array((stored["trackedXs"], stored["trackedYs"])))


def film_error(data, shot, focal, x, y, seed=0):
    tracks = r3.read_tracks(data / "film" / f"{shot}_lens_tracks.csv")
    model = r3.factorize(tracks, intrinsics=[[focal, 0, x], [0, focal, y], [0, 0, 1]], seed=seed)
    truth = np.loadtxt(data / "film" / f"{shot}_lens_rotations.csv", delimiter=",", skiprows=1)[:, 1:].reshape(-1, 3, 3)
    return np.degrees(Rotation.from_matrix(model.rotations @ truth[0] @ truth.mT).magnitude().max())


def test_a_long_lens(data):
    assert film_error(data, "long", 6313.194, 1024, 540) < 0.1


def test_a_wide_lens_is_right_or_refused(data):
    """It is at the edge of what an affine start can reach, so the seed decides."""
    errors = []
    for seed in range(3):
        with contextlib.suppress(r3.DegenerateSceneError):
            errors.append(film_error(data, "wide", 3582.527, 2048, 1080, seed))
    assert max(errors, default=0) < 2.5


def test_halves_that_share_only_a_wall_are_not_joined(rng):
    points = rng.uniform(-150, 150, (330, 3))
    points[:30, 2] = 0
    turns = Rotation.from_euler("y", np.linspace(-40, 40, 120)[:, None], degrees=True).as_matrix()
    xy = synthetic.film(points, turns, noise=0.5).xy
    xy[55:, 30:180] = xy[:65, 180:] = np.nan
    with pytest.raises(r3.DegenerateSceneError, match="frames 0 to 54; frames 65 to 119"):
        r3.factorize(xy)


def test_a_mirror_that_perspective_cannot_settle_is_not_guessed():
    with pytest.raises(r3.DegenerateSceneError, match="Leave out the intrinsics"):
        r3.factorize(synthetic.scene(20, 50).xy, intrinsics=[[1e7, 0, 320], [0, 1e7, 240], [0, 0, 1]])
