"""Real cameras, with the lens unknown unless a test gives it."""

import dataclasses

import numpy as np
import pytest
import scipy.io

import rankthree as r3
from rankthree import synthetic
from tests.checks import check_residuals, lens_numbers
from tests.shots import around_a_room, errors, optimum, spoiled, tracks_of


def worst_degrees(model, shot):
    return synthetic.rotation_errors(model.rotations, shot.rotations).max()


@pytest.mark.parametrize("bad_share", [0, 0.2])
@pytest.mark.parametrize(
    ("motion", "fov", "life"),
    [
        ("orbit", 3, 60),
        ("orbit", 20, np.inf),
        ("orbit", 100, 60),
        ("walk", 40, 60),
        ("walk", 100, 60),
        ("dolly", 40, 60),
        ("dolly", 100, 60),
    ],
)
def test_as_good_as_the_optimum(motion, fov, life, bad_share):
    ours, best = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        shot = synthetic.shot(motion, fov=fov, life=life, distortion=rng.uniform(-0.2, 0.05), seed=seed)
        xy, good = spoiled(shot, rng, bad_share)
        model, target = (
            r3.factorize(tracks_of(shot, xy), seed=seed),
            optimum(shot, tracks_of(shot, xy, good[shot.track])),
        )
        assert model.rms < 1.01 * target.rms
        ours.append(errors(model.rotations, model.centers, model.lens.focal, shot))
        best.append(errors(*target[:3], shot))
    ours, best = (np.sqrt(np.mean(np.square(found), axis=0)) for found in (ours, best))
    assert (ours < np.maximum(1.5 * best, [0.05, 0.1, 0.1])).all(), (ours, best)


@pytest.mark.parametrize("motion", ["orbit", "walk"])
def test_conventions(motion):
    shot = synthetic.shot(motion, 200, 60, distortion=-0.1, noise=0)
    model = r3.factorize(shot.tracks)
    np.testing.assert_allclose(model.rotations, shot.rotations, atol=1e-6)
    np.testing.assert_allclose(lens_numbers(model.lens), lens_numbers(shot.lens), atol=1e-3)
    shifts = -np.einsum("fij,fj->fi", model.rotations, model.centers)
    np.testing.assert_allclose(model.cameras, model.lens.K @ np.dstack([model.rotations, shifts]), atol=1e-6)
    assert (model.scales[0], shifts[0, 2]) == pytest.approx((1, model.lens.focal))
    assert model.rms < 1e-5
    np.testing.assert_allclose(model.relative_to(50).project(), model.project(), rtol=1e-6, atol=1e-6)
    with pytest.raises(ValueError, match="no mirror"):
        model.mirrored()


def test_the_unit_when_the_centroid_is_behind_the_first_camera():
    shot = synthetic.shot("walk", 300, 60, speed=-4)
    model = r3.factorize(shot.tracks)
    depths = (model.points[shot.track[shot.frame == 0]] - model.centers[0])[:, 2]
    assert model.centers[0, 2] > 0
    assert np.nanmedian(depths) == pytest.approx(model.lens.focal)
    check_residuals(model, shot.tracks)


@pytest.mark.parametrize("motion", ["orbit", "walk"])
@pytest.mark.parametrize(
    "lens",
    [{"fov": (35, 65)}, {"center": (831.5, 359.5)}, {"center": (639.5, 551.5)}, {"aspect": 1.33}, {"aspect": 2}],
    ids=str,
)
def test_an_unusual_lens_is_found(motion, lens):
    shot = synthetic.shot(motion, **lens)
    model = r3.factorize(shot.tracks)
    assert worst_degrees(model, shot) < 0.2
    assert model.lens.zoom == shot.lens.zoom
    np.testing.assert_allclose(model.lens.K, shot.lens.K, rtol=0.03)
    check_residuals(model, shot.tracks)


def test_what_is_given_is_held():
    shot = synthetic.shot("orbit", 100, fov=(50, 60), aspect=1.1, distortion=-0.05)
    lens = dataclasses.replace(shot.lens, distortion=(-0.05, 0, 1e-5, 0, 0))
    model = r3.factorize(shot.tracks, intrinsics=lens)
    np.testing.assert_array_equal(lens_numbers(model.lens), lens_numbers(lens))
    assert (model.focal_uncertainty, worst_degrees(model, shot) < 0.1) == (0, True)
    check_residuals(model, shot.tracks)
    assert r3.factorize(shot.tracks, intrinsics=r3.Lens(zoom=False, distortion=(0, 0))).lens.zoom is False


@pytest.mark.parametrize("degrees", [-1, 1])
def test_a_matrix_gives_the_focal_length_centre_aspect_and_skew(degrees):
    orbit, K = (
        synthetic.orbit(60, 100, life=40, degrees=degrees, focal=900),
        np.array([[990, 9, 354.4], [0, 900, 240], [0, 0, 1]]),
    )
    model = r3.factorize(
        r3.Tracks.from_observations(orbit.frame, orbit.track, orbit.xy @ [[1.1, 0], [0.01, 1]]), intrinsics=K
    )
    np.testing.assert_allclose(model.rotations, orbit.rotations, atol=0.005)
    camera = r3.geometry.Camera.from_matrix(model.cameras)
    np.testing.assert_allclose(camera.K - K, 0, atol=1e-8)
    np.testing.assert_allclose(model.scales, np.sqrt(K[0, 0] * K[1, 1]) / camera.t[:, 2])


@pytest.mark.parametrize(
    ("motion", "options"),
    [
        ("walk", {"depth": 0}),
        ("dolly", {"depth": 0}),
        ("orbit", {"shake": 0}),
        ("walk", {"speed": np.repeat([1, 0, 1], 100), "life": 150}),
        ("orbit", {"speed": np.repeat([0, 1, 0], 100), "life": 150}),
    ],
    ids=["flat walk", "flat dolly", "turntable", "pause", "pauses at both ends"],
)
def test_awkward_motions(motion, options):
    shot = synthetic.shot(motion, **options)
    model = r3.factorize(shot.tracks)
    assert worst_degrees(model, shot) < 0.15
    assert (model.lens.focal, model.lens.aspect, model.lens.center) == (
        pytest.approx(shot.lens.focal, rel=0.01),
        1,
        shot.lens.center,
    )


def test_a_stretch_of_pure_panning_and_points_at_infinity(rng):
    pan, points = synthetic.shot("pan", 240, 5, speed=0.2), rng.uniform([-1, -0.3, 1], [1, 0.3, 1], (300, 3))
    centers = np.outer(np.repeat([0.02, 0, 0.02], 80).cumsum(), [1, 0, 0.3])
    seen = (
        points * np.where(np.arange(300) < 200, rng.uniform(5, 20, 300), 1e9)[:, None] - centers[:, None]
    ) @ pan.rotations.mT
    xy = rng.normal(1000 * seen[..., :2] / seen[..., 2:] + (639.5, 359.5), 0.5)
    model = r3.factorize(r3.Tracks.from_array(xy, ((xy > 0) & (xy < (1280, 720))).all(axis=2), size=(1280, 720)))
    assert worst_degrees(model, pan) < 0.03
    assert not model.used[200:].any()
    assert not (model.track_status == r3.TrackStatus.OUTLIER).any()


@pytest.mark.parametrize("motion", ["orbit", "walk"])
def test_without_the_size(motion):
    shot = synthetic.shot(motion)
    model = r3.factorize(tracks_of(shot, size=None))
    assert model.lens.focal == pytest.approx(shot.lens.focal, rel=0.005)
    assert worst_degrees(model, shot) < 0.6


@pytest.mark.parametrize("motion", ["orbit", "walk"])
def test_frames_in_any_order_give_the_same_model(motion, rng):
    shot, places = synthetic.shot(motion), rng.permutation(300)
    model = r3.factorize(shot.tracks)
    shuffled = r3.factorize(r3.Tracks.from_observations(places[shot.frame], shot.track, shot.xy, size=shot.size))
    assert synthetic.rotation_errors(shuffled.rotations[places], model.rotations).max() < 0.01
    assert shuffled.lens.focal == pytest.approx(model.lens.focal, rel=5e-4)


@pytest.mark.parametrize("fov", [20, 100])
def test_a_pan_is_refused_and_its_advice_works(fov):
    shot = synthetic.shot("pan", fov=fov, distortion=-0.1)
    with pytest.raises(r3.DegenerateSceneError, match='camera="tripod"'):
        r3.factorize(shot.tracks)
    model = r3.factorize(shot.tracks, camera="tripod")
    assert abs(model.lens.focal / shot.lens.focal - 1) < 3 * model.focal_uncertainty < 0.02
    assert worst_degrees(model, shot) < 0.25
    directions = shot.points / np.linalg.norm(shot.points, axis=1, keepdims=True)
    np.testing.assert_allclose(model.points[model.used], directions[model.used], atol=0.01)
    assert (model.model, model.depth_uncertainty, model.centers.any()) == ("tripod", None, False)
    check_residuals(model, shot.tracks)


def test_a_moving_camera_is_no_tripod():
    with pytest.raises(r3.DegenerateSceneError, match=r'does not only turn.*camera="auto"'):
        r3.factorize(synthetic.shot("walk", 100).tracks, camera="tripod")


@pytest.mark.parametrize("motion", ["walk", "dolly"])
def test_moving_without_turning_is_refused_and_its_advice_works(motion):
    shot = synthetic.shot(motion, 150, shake=0)
    with pytest.raises(r3.DegenerateSceneError, match=r"moves without turning.*Lens\(focal"):
        r3.factorize(shot.tracks)
    model = r3.factorize(shot.tracks, intrinsics=r3.Lens(focal=shot.lens.focal))
    assert synthetic.shape_error(model.centers, shot.centers) < 0.002
    assert worst_degrees(model, shot) < 0.05


@pytest.mark.parametrize(("motion", "factor"), [("orbit", 0.5), ("orbit", 3), ("walk", 0.8), ("walk", 1.3)])
def test_a_wrong_focal_length_is_refused_with_the_right_one(motion, factor):
    shot = synthetic.shot(motion, 100)
    with pytest.raises(r3.DegenerateSceneError, match=r"they show a focal length of 100\d px"):
        r3.factorize(shot.tracks, intrinsics=r3.Lens(focal=factor * shot.lens.focal))
    assert r3.factorize(shot.tracks, intrinsics=r3.Lens(focal=1000)).lens.focal == 1000


@pytest.mark.parametrize("life", [40, np.inf])
def test_a_model_by_name_counts_the_cost_of_ignoring_perspective(life):
    shot = synthetic.shot("orbit", 100, fov=15, life=life)
    model = r3.factorize(shot.tracks, camera="scaled")
    long = model.used & (np.bincount(shot.track) > 30)
    assert (model.model, model.lens, model.centers, model.focal_uncertainty) == ("scaled", None, None, None)
    assert 0.02 < synthetic.shape_error(model.points[long], shot.points[long]) < model.depth_uncertainty
    with pytest.raises(r3.DegenerateSceneError, match=r'show perspective.*camera="auto"'):
        r3.factorize(synthetic.shot("orbit", 100, life=life).tracks, camera="scaled")


@pytest.mark.parametrize("options", [{"camera": "pinhole"}, {"intrinsics": [[1e7, 0, 320], [0, 1e7, 240], [0, 0, 1]]}])
def test_a_mirror_that_perspective_cannot_settle_is_not_guessed(options):
    with pytest.raises(r3.DegenerateSceneError, match="Leave out the intrinsics"):
        r3.factorize(synthetic.scene(20, 50).xy, **options)


def test_many_complete_tracks_go_through_a_sample(rng):
    shot = synthetic.shot("orbit", 300, 1501, life=np.inf, distortion=-0.1)
    xy = shot.xy.reshape(300, -1, 2).copy()
    xy[150:, :100] += 9
    xy[77], xy[200, 100:110] = 0, 0
    tracks = r3.Tracks.from_array(xy, size=shot.size)
    model = r3.factorize(tracks)
    assert (model.used[:100].any(), model.used[100:].mean() > 0.98) == (False, True)
    assert np.flatnonzero(~model.placed).tolist() == [77]
    assert model.rejected.tolist() == [[200, track] for track in range(100, 110)]
    assert model.rms < 0.501
    assert np.nanmax(synthetic.rotation_errors(model.rotations, shot.rotations)) < 0.04
    check_residuals(model, tracks)
    xy[5, 1001] = np.nan  # a gap that the sample misses
    assert r3.factorize(tracks).used[100:].mean() > 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"intrinsics": np.ones((3, 3))}, "3×3"),
        ({"intrinsics": np.eye(3), "camera": "affine"}, "pinhole"),
        ({"intrinsics": r3.Lens(focal=[900, 950])}, "2 focal lengths, but there are 50 frames"),
    ],
)
def test_bad_intrinsics(options, message):
    with pytest.raises(ValueError, match=message):
        r3.factorize(synthetic.scene().xy, **options)


def real_shot(data, name):
    if name in FILMS:
        truth = np.loadtxt(data / "film" / f"{name}_rotations.csv", delimiter=",", skiprows=1)[:, 1:].reshape(-1, 3, 3)
        return r3.read_tracks(data / "film" / f"{name}_tracks.csv", size=FILMS[name]), truth
    with np.load(data / "shots" / f"{name}.npz") as shot:
        return r3.Tracks.from_observations(shot["frame"], shot["track"], shot["xy"], size=shot["size"]), shot[
            "rotations"
        ]


FILMS = {"wide_lens": (4096, 2160), "long_lens": (2048, 1080)}
COLMAP = {
    "driving": (0.10, 0.19),
    "office": (0.97, 2.2),
    "temple": (0.42, 0.74),
    "desktop": (0.12, 0.50),
    "wide_lens": (0.02, 0.03),
    "long_lens": (1.26, 1.97),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", COLMAP)
def test_real_shots_are_as_close_to_their_reference_as_colmap(name, seed, data):
    (tracks, truth), (median, worst) = real_shot(data, name), COLMAP[name]
    model = r3.factorize(tracks, seed=seed)
    misses = synthetic.rotation_errors(model.rotations, truth)[model.placed]
    assert len(misses) >= len(truth) - 1
    assert np.median(misses) <= 1.25 * median + 0.03
    assert misses.max() <= 1.25 * worst + 0.05


@pytest.mark.parametrize(("name", "focal", "limit"), [("long_lens", 6313.194, 0.1), ("wide_lens", 3582.527, 0.02)])
def test_film_with_its_lens(name, focal, limit, data):
    tracks, truth = real_shot(data, name)
    model = r3.factorize(tracks, intrinsics=r3.Lens(focal, np.divide(tracks.size, 2)))
    assert synthetic.rotation_errors(model.rotations, truth).max() < limit


def test_the_oxford_house(data):
    stored = scipy.io.loadmat(data / "gaps" / "house.mat")
    model = r3.factorize(r3.Tracks.from_matrix(np.where(stored["W"] > 0, stored["M"], np.nan), "interleaved"))
    assert (model.model, model.rms < 0.35, model.used.mean() > 0.99) == ("pinhole", True, True)


@pytest.mark.parametrize("seed", range(4))
def test_a_near_pan_is_told_from_its_reversed_relief(seed):
    tracks, rotations, points = around_a_room(100, np.random.default_rng(seed))
    model = r3.factorize(tracks)
    assert synthetic.rotation_errors(model.rotations, rotations).max() < 0.2
    assert synthetic.shape_error(model.points[model.used], points[model.used]) < 0.03


@pytest.mark.parametrize("seed", [0, 1, 2, 7, 22, 63, 149])  # most of these first grow with a stretch reversed
def test_a_near_pan_through_a_narrow_lens(seed):
    tracks, rotations, points = around_a_room(40, np.random.default_rng(seed))
    model = r3.factorize(tracks)
    assert model.placed.mean() > 0.95
    assert np.nanmax(synthetic.rotation_errors(model.rotations, rotations)) < 1
    assert synthetic.shape_error(model.points[model.used], points[model.used]) < 0.05


@pytest.mark.parametrize("motion", ["orbit", "walk"])
def test_no_scale_is_carried_across_a_pause_that_ends_every_track(motion):
    shot = synthetic.shot(motion, 1500, 200, life=30, speed=np.repeat([1, 0, 1], [600, 500, 400]))
    model = r3.factorize(shot.tracks)
    assert (model.placed[:600].all(), model.placed[1100:].any()) == (True, False)
    assert synthetic.shape_error(model.points[model.used], shot.points[model.used]) < 2 * model.depth_uncertainty


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("fov", [120, 170])
@pytest.mark.parametrize("motion", ["walk", "dolly"])
def test_a_fisheye_is_found(motion, fov, named):
    shot = synthetic.shot(motion, 150, 300, fov=fov, noise=0)
    lens = r3.Lens(640 / np.radians(fov / 2), (639.5, 359.5), model="fisheye")
    xy = np.random.default_rng(0).normal(lens.project(shot.lens.unproject(shot.xy)), 0.5)
    seen = abs(xy[:, 1] - 359.5) < 360
    tracks = r3.Tracks.from_observations(shot.frame[seen], shot.track[seen], xy[seen], size=shot.size)
    model = r3.factorize(tracks, intrinsics=r3.Lens(model="fisheye") if named else None)
    assert (model.summary()["lens"], model.lens.focal) == ("fisheye", pytest.approx(lens.focal, rel=0.01))
    assert worst_degrees(model, shot) < 0.15
    check_residuals(model, tracks)


def test_guesses_outside_the_picture_are_rejected(rng):
    """They carry on from where their tracks ended, at the last speed."""
    shot = synthetic.shot("dolly", 60, life=np.inf, speed=3)
    xy = shot.tracks.to_array().copy()
    for frame in range(2, 60):
        ended = np.isnan(xy[frame, :, 0])
        xy[frame, ended] = 2 * xy[frame - 1, ended] - xy[frame - 2, ended]
    model = r3.factorize(r3.Tracks.from_array(xy, size=shot.size))
    assert worst_degrees(model, shot) < 0.1
    assert len(model.rejected) > 1000


@pytest.mark.parametrize("fault", ["swapped", "halved", "upright"])
def test_a_size_that_the_tracks_contradict(fault):
    shot = synthetic.shot("walk", 60)
    size = {"swapped": (720, 1280), "halved": (640, 360), "upright": shot.size}[fault]
    xy = np.where((fault == "upright") & (shot.frame[:, None] % 3 == 0), shot.xy[:, ::-1], shot.xy)
    with pytest.raises(ValueError, match=f"outside the picture, of {size[0]}×{size[1]}"):
        r3.factorize(r3.Tracks.from_observations(shot.frame, shot.track, xy, size=size))


def test_a_given_focal_length_does_not_hide_a_rival():
    shot = synthetic.shot("walk", 5, 30, speed=10.0, depth=0, life=np.inf, seed=47)
    with pytest.raises(r3.DegenerateSceneError, match="do not fix the scene's depth"):
        r3.factorize(shot.tracks, intrinsics=r3.Lens(shot.lens.focal))


def test_a_flight_over_flat_ground_asks_for_the_focal_length(data):
    with np.load(data / "hard" / "drone.npz") as shot:
        tracks = r3.Tracks.from_observations(shot["frame"], shot["track"], shot["xy"], size=shot["size"])
        focal, rotations = np.ravel(shot["focal"])[0], shot["rotations"]
    with pytest.raises(r3.DegenerateSceneError, match="do not fix the focal length"):
        r3.factorize(tracks)
    model = r3.factorize(tracks, intrinsics=r3.Lens(focal))
    assert np.median(synthetic.rotation_errors(model.rotations, rotations)) < 0.2


@pytest.mark.parametrize("layout", ["street", "site"])
def test_shuffled_photographs_are_all_placed(layout):
    photographs = synthetic.photographs(500, layout)
    assert worst_degrees(r3.factorize(photographs.tracks), photographs) < 0.2


def test_a_closed_loop_keeps_every_frame_and_its_ends_meet():
    shot = synthetic.loop(6000)
    model = r3.factorize(shot.tracks)
    assert model.placed.all()
    assert synthetic.rotation_errors(model.rotations[[0, -1]], shot.rotations[[0, -1]]).max() < 0.1


def test_a_pause_feigns_no_knowledge_of_the_focal_length():
    """Two frames of motion follow it. The points that only it sees can fit its noise."""
    causes = []
    for seed in range(8):
        shot = synthetic.shot("orbit", 11, speed=np.repeat([0, 6], [9, 2]), life=5, seed=seed)
        try:
            model = r3.factorize(shot.tracks)
        except r3.DegenerateSceneError as error:
            causes.append(str(error))
        else:
            assert abs(model.lens.focal / shot.lens.focal - 1) < 4 * model.focal_uncertainty
    assert len(causes) < 8
    assert all("do not fix" in cause for cause in causes)
