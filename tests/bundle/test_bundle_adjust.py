from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic
from tests import naive_bundle
from tests.problems import FISHEYE, PINHOLE, disturbed, truth

DEFAULT = {"focal", "k1", "k2"}
TIGHT = {"tolerance": 1e-10, "max_iterations": 500}
SAVED = Path(__file__).parents[1] / "io" / "data"


@pytest.fixture(scope="module")
def start():
    return disturbed(truth())


def assert_is_the_optimum(fit, start, free, fixed_frames=(), fixed_points=(), **options):
    """The naive solver, from the same start, reaches the same cost."""
    best = naive_bundle.adjust(start.observations, start, free, fixed_frames, fixed_points, **options)
    found, wanted = (naive_bundle.cost(start.observations, scene, **options) for scene in (fit.problem, best))
    assert found == pytest.approx(wanted, rel=1e-5)


def with_pixels(problem, xy):
    return replace(problem, tracks=(*problem.observations[:2], xy))


def with_outliers(problem):
    xy = problem.observations.xy.copy()
    xy[::17] += 15
    return with_pixels(problem, xy)


def numbers(lens):
    named = {"focal": lens.focal, "center": lens.center, "aspect": lens.aspect or 1.0}
    return named | dict(zip(lens.coefficients, lens.distortion or (), strict=True))


def changed(before, after):
    return {name for name, value in numbers(before).items() if numbers(after)[name] != value}


@pytest.mark.parametrize("lenses", [[PINHOLE], [FISHEYE], [PINHOLE, FISHEYE]], ids=["pinhole", "fisheye", "mixed"])
def test_exact_pixels_give_the_truth(lenses):
    scene = truth(lenses, noise=0)
    fit = r3.bundle_adjust(disturbed(scene), **TIGHT)
    assert fit.rms < 1e-5
    assert synthetic.shape_error(fit.problem.points, scene.points) < 1e-6
    assert synthetic.rotation_errors(fit.problem.rotations, scene.rotations).max() < 1e-4
    assert [lens.focal for lens in fit.problem.lenses] == pytest.approx([lens.focal for lens in lenses], rel=1e-5)
    assert not fit.behind.any()


def test_the_defaults_reach_the_optimum_in_the_axes_of_the_start(start):
    before = [np.copy(values) for values in (start.rotations, start.centers, start.points, start.observations.xy)]
    stages = []
    fit = r3.bundle_adjust(start, progress=lambda stage, share: stages.append(share))
    assert_is_the_optimum(fit, start, [DEFAULT])
    assert (fit.stop, fit.converged) == (r3.Stop.CONVERGED, True)
    assert fit.rms == pytest.approx(fit.problem.rms)
    assert np.abs(fit.problem.points - start.points).max() < 0.1
    assert stages
    assert stages == sorted(stages)
    for old, new in zip(before, (start.rotations, start.centers, start.points, start.observations.xy), strict=True):
        np.testing.assert_array_equal(old, new)


@pytest.mark.parametrize(
    ("lens", "free", "expected"),
    [
        (PINHOLE, (), set()),
        (PINHOLE, "focal", {"focal"}),
        (PINHOLE, ["center", "aspect", "k2"], {"center", "aspect", "k2"}),
        (replace(PINHOLE, distortion=None), ["focal", "distortion"], {"focal"}),
        (replace(PINHOLE, distortion=[-0.1]), ["distortion"], {"k1"}),
        (replace(PINHOLE, distortion=(-0.1, 0, 0, 0, 0), skew=0.01), ["distortion"], {"k1", "k2", "p1", "p2", "k3"}),
        (FISHEYE, ["focal", "k1"], {"focal", "k1"}),
        (FISHEYE, ["distortion", "center"], {"center", "k1", "k2", "k3", "k4"}),
    ],
)
def test_only_the_free_numbers_of_a_lens_change(lens, free, expected):
    start = disturbed(truth([lens]))
    fit = r3.bundle_adjust(start, free=free, **TIGHT)
    assert changed(start.lenses[0], fit.problem.lenses[0]) == expected
    assert_is_the_optimum(fit, start, [expected])


def test_a_fixed_lens_stays_while_the_others_change():
    start = disturbed(truth([PINHOLE, FISHEYE, replace(PINHOLE, focal=700)]))
    fit = r3.bundle_adjust(start, fixed_lenses=[1], **TIGHT)
    assert list(map(changed, start.lenses, fit.problem.lenses)) == [DEFAULT, set(), DEFAULT]
    assert_is_the_optimum(fit, start, [DEFAULT, set(), DEFAULT])


@pytest.mark.parametrize(
    ("frames", "points"),
    [([2], []), ([0, 3, 4], []), ([], [1, 5, 7, 20]), ([1], [3, 4]), (range(6), []), ([], range(30))],
)
def test_fixed_frames_and_points_stay(start, frames, points):
    frames, points = list(frames), list(points)
    fit = r3.bundle_adjust(start, fixed_frames=frames, fixed_points=np.isin(np.arange(30), points), **TIGHT)
    np.testing.assert_array_equal(fit.problem.rotations[frames], start.rotations[frames])
    np.testing.assert_array_equal(fit.problem.centers[frames], start.centers[frames])
    np.testing.assert_array_equal(fit.problem.points[points], start.points[points])
    assert_is_the_optimum(fit, start, [DEFAULT], frames, points)


def test_weights_multiply_the_loss_and_zero_leaves_an_observation_out(start, rng):
    start = with_outliers(start)
    weights = rng.uniform(0.2, 5, len(start.observations.xy))
    weights[::17] = 0
    fit = r3.bundle_adjust(start, weights=weights, loss="soft_l1", **TIGHT)
    assert_is_the_optimum(fit, start, [DEFAULT], weights=weights, loss="soft_l1")
    assert fit.rms == pytest.approx(np.sqrt(np.mean(fit.problem.residuals()[weights > 0] ** 2)))
    table = np.full((6, 30), np.nan)
    table[start.observations[:2]] = weights
    assert r3.bundle_adjust(start, weights=table, loss="soft_l1", **TIGHT).rms == fit.rms


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
def test_each_loss_is_minimised_at_its_scale(start, loss):
    start = with_outliers(start)
    fit = r3.bundle_adjust(start, loss=loss, loss_scale=3, **TIGHT)
    assert_is_the_optimum(fit, start, [DEFAULT], loss=loss, loss_scale=3)


@pytest.mark.parametrize(
    "error", [0.01, [0.01, 0.02, 0.05], np.linspace(0.005, 0.05, 6)], ids=["one", "axes", "frames"]
)
def test_positions_count_by_their_errors(start, error, rng):
    positions = rng.normal(truth().centers, 0.03)
    positions[4] = np.nan
    fit = r3.bundle_adjust(start, positions=positions, position_error=error, **TIGHT)
    by_frame = np.reshape(error, (6, 1)) if np.size(error) == 6 else error
    assert_is_the_optimum(fit, start, [DEFAULT], positions=positions, position_error=by_frame)


def test_positions_in_other_axes_and_units_carry_the_scene_there(start):
    turn, origin = Rotation.from_rotvec([1, 2, -1]).as_matrix(), np.array([4e5, 5e6, 100])
    scene = truth()
    fit = r3.bundle_adjust(start, positions=40 * scene.centers @ turn + origin, position_error=0.5)
    assert fit.rms < 0.5
    np.testing.assert_allclose(fit.problem.points, 40 * scene.points @ turn + origin, rtol=0, atol=0.5)


@pytest.mark.parametrize("known", [[2], [2, 4]])
def test_one_or_two_positions_are_met_without_turning_the_scene(start, known):
    positions = np.full((6, 3), np.nan)
    positions[known] = 3 * start.centers[known] + 50
    fit = r3.bundle_adjust(start, positions=positions)
    np.testing.assert_allclose(fit.problem.centers[known], positions[known], atol=0.05)
    moved = r3.bundle_adjust(start, positions=positions, max_iterations=0).problem
    np.testing.assert_allclose(moved.rotations, start.rotations, atol=1e-5)
    np.testing.assert_allclose(moved.centers[known], positions[known])


def test_the_limits_on_steps(start):
    short, loose, tight = (
        r3.bundle_adjust(start, **kept) for kept in ({"max_iterations": 1}, {"tolerance": 0.5}, TIGHT)
    )
    assert (short.iterations, short.stop) == (1, r3.Stop.OUT_OF_STEPS)
    assert loose.iterations < tight.iterations
    assert r3.bundle_adjust(start, max_iterations=0).rms == pytest.approx(start.rms)


def test_repeats_count_twice_in_any_order(start, rng):
    frame, track, xy = start.observations
    rows = rng.permutation(np.r_[: len(xy), :40])
    twice = replace(start, tracks=(frame[rows], track[rows], rng.normal(xy[rows], 1)))
    assert (len(twice.observations.xy), len(twice.tracks.observations().xy)) == (len(xy) + 40, len(xy))
    fit = r3.bundle_adjust(twice, **TIGHT)
    assert_is_the_optimum(fit, twice, [DEFAULT])
    assert len(fit.problem.observations.xy) == len(xy) + 40


def test_a_point_behind_its_cameras_is_reported_and_kept():
    scene = synthetic.photographs(6, in_view=20, noise=0).problem(error=0)
    points = scene.points.copy()
    points[3] = 0, 0, -40
    scene = replace(scene, points=points)
    start = with_pixels(scene, scene.observations.xy - scene.residuals())
    fit = r3.bundle_adjust(disturbed(start))
    assert np.flatnonzero(fit.behind).tolist() == [3]
    assert fit.rms < 0.01


def test_what_nothing_observes_comes_back_as_it_was(start):
    padded = r3.Problem(
        start.observations,
        np.concatenate([start.rotations, [np.full((3, 3), np.nan), np.eye(3)]]),
        np.vstack([start.centers, [np.nan] * 3, [1, 2, 3]]),
        np.vstack([start.points, [np.nan] * 3, [4, 5, 6]]),
        [*start.lenses, FISHEYE],
        [0] * 7 + [1],
    )
    fit = r3.bundle_adjust(padded)
    np.testing.assert_array_equal(fit.problem.rotations[6:], padded.rotations[6:])
    np.testing.assert_array_equal(fit.problem.centers[6:], padded.centers[6:])
    np.testing.assert_array_equal(fit.problem.points[30:], padded.points[30:])
    assert not changed(FISHEYE, fit.problem.lenses[1])
    assert fit.rms == pytest.approx(r3.bundle_adjust(start).rms, rel=1e-4)


@pytest.mark.parametrize(("layout", "lenses"), [("street", None), ("site", 1)])
def test_a_collection_ends_at_its_noise(layout, lenses):
    collection = synthetic.photographs(150, layout, in_view=150, lenses=lenses, distortion=-0.05)
    lengths = np.bincount(collection.track)
    assert (lengths.min(), 25 < lengths.max() <= 40, 8 < lengths.mean() < 12) == (4, True, True)
    fit = r3.bundle_adjust(collection.problem())
    unknowns = 6 * 150 + 3 * len(lengths) + 3 * len(collection.lenses) - 7
    assert fit.rms == pytest.approx(0.5 * np.sqrt(1 - unknowns / collection.xy.size), rel=0.01)
    assert np.median(synthetic.rotation_errors(fit.problem.rotations, collection.rotations)) < 0.2


def test_shuffling_photographs_changes_only_their_order():
    shuffled, ordered = (synthetic.photographs(30, in_view=50, lenses=3, shuffled=flag) for flag in (True, False))
    order = (shuffled.centers[:, None] == ordered.centers).all(axis=2).argmax(axis=1)
    assert (order != np.arange(30)).any()
    np.testing.assert_array_equal(shuffled.tracks.to_array(), ordered.tracks.to_array()[order])
    np.testing.assert_array_equal(shuffled.lens_of_frame, ordered.lens_of_frame[order])


def test_ladybug_ends_where_ceres_does(data):
    start = r3.Problem.read(data / "problems" / "ladybug.txt")
    fit = r3.bundle_adjust(start)
    assert start.rms == pytest.approx(5.169, abs=1e-3)
    assert fit.rms == pytest.approx(0.6475, abs=1e-3)
    assert fit.problem.rms == pytest.approx(fit.rms)


def test_a_models_problem_has_the_observations_that_it_was_fitted_to():
    model = r3.Reconstruction.load(SAVED / "pinhole_v2.npz")
    xy = np.nan_to_num(model.project(), nan=100)  # the frame that was not placed, and the tracks that were not used
    xy[*model.rejected.T] += 50
    backwards = r3.Tracks.from_array(xy[::-1, ::-1], frame_ids=model.frame_ids[::-1], track_ids=model.track_ids[::-1])
    for tracks in (xy, backwards):
        problem = model.problem(tracks)
        assert len(problem.observations.xy) == model.placed.sum() * model.used.sum() - len(model.rejected)
        assert problem.rms < 1e-6
    np.testing.assert_array_equal(problem.points, model.points)
    np.testing.assert_array_equal(problem.tracks.frame_ids, model.frame_ids)
    focals = np.array([lens.focal for lens in problem.lenses])[problem.lens_of_frame]
    np.testing.assert_array_equal(focals[model.placed], model.lens.focal[model.placed])
    assert model.fitted_to(backwards).problem().rms == problem.rms


def test_models_that_are_no_problem():
    pinhole, scaled = (r3.Reconstruction.load(SAVED / f"{name}_v2.npz") for name in ("pinhole", "scaled"))
    with pytest.raises(ValueError, match="no perspective"):
        scaled.problem(scaled.project())
    with pytest.raises(ValueError, match="only directions"):
        replace(pinhole, model="tripod").problem(pinhole.project())
    with pytest.raises(ValueError, match=r"model\.problem\(tracks\)"):
        pinhole.problem()


def test_a_problem_copies_its_start_and_mends_rounded_rotations(start):
    points, rotations = start.points.copy(), start.rotations.round(4)
    problem = r3.Problem(start.tracks.to_array(), rotations, start.centers, points, PINHOLE)
    points[:] = 0
    np.testing.assert_array_equal(problem.points, start.points)
    np.testing.assert_array_equal(rotations, start.rotations.round(4))
    np.testing.assert_allclose(problem.rotations @ problem.rotations.mT, np.tile(np.eye(3), (6, 1, 1)), atol=1e-14)
    np.testing.assert_allclose(problem.residuals(), naive_bundle.residuals(problem.observations, problem), atol=1e-9)


def spoiled(values, index, value):
    values = np.array(values, float)
    values[index] = value
    return values


@pytest.mark.parametrize(
    ("field", "spoil", "message"),
    [
        ("rotations", lambda old: old[:, :2], r"rotations must have shape \(n, 3, 3\)"),
        ("rotations", lambda old: old[1:], "5 rotations, but 6 centers"),
        ("rotations", lambda old: spoiled(old, 2, 1.1 * old[2]), r"rotations\[2\] is no rotation"),
        ("rotations", lambda old: spoiled(old, 3, -old[3]), r"rotations\[3\] is no rotation: it mirrors"),
        ("rotations", lambda old: spoiled(old, 1, np.nan), "frame 1 has observations, but a NaN pose"),
        ("centers", lambda old: spoiled(old, 4, np.nan), "frame 4 has observations, but a NaN pose"),
        ("centers", lambda old: spoiled(old, (4, 0), np.inf), r"centers\[4\] must be finite"),
        ("points", lambda old: spoiled(old, 7, np.nan), "track 7 is observed, but its point is NaN"),
        ("points", lambda old: spoiled(old, (7, 1), np.nan), r"points\[7\] must be finite, or else wholly NaN"),
        ("points", lambda old: old[1:], "6 frames of 30 points, but there are 6 cameras and 29 points"),
        ("tracks", lambda old: spoiled(old.to_array(), (1, 2), np.inf), "track 2 in frame 1 is not finite"),
        ("tracks", lambda old: np.full((6, 30, 2), np.nan), "no observations"),
        ("tracks", lambda old: ([0, 6], [0, 0], np.ones((2, 2))), "frame must hold whole numbers from 0 to 5, not 6"),
        ("tracks", lambda old: ([0, 1], [0, -1], np.ones((2, 2))), "track must hold whole numbers from 0 to 29"),
        ("tracks", lambda old: ([0, 1], [0, 1], np.ones((3, 2))), "must have shapes"),
        ("lenses", lambda old: r3.Lens(900), "lens 0 needs a focal length and a center"),
        ("lenses", lambda old: [PINHOLE, replace(PINHOLE, focal=np.full(6, 900))], "must be the only one"),
        ("lenses", lambda old: replace(PINHOLE, focal=np.full(5, 900)), "5 focal lengths, but there are 6 frames"),
        ("lenses", lambda old: [PINHOLE] * 2, "lens_of_frame is needed"),
        ("lenses", lambda old: PINHOLE.K, "Lens.from_matrix"),
        ("lens_of_frame", lambda old: [0, 0, 0, 0, 0, 1], "lens_of_frame must hold whole numbers from 0 to 0, not 1"),
        ("lens_of_frame", lambda old: [0] * 5, "5 items, but there are 6 frames"),
    ],
)
def test_a_bad_problem(start, field, spoil, message):
    with pytest.raises((ValueError, TypeError), match=message):
        replace(start, **{"lens_of_frame": None, field: spoil(getattr(start, field))})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"free": ["zoom"]}, "each of free must be one of"),
        ({"free": ["p1"]}, "'p1', which no lens has"),
        ({"fixed_frames": [6]}, "fixed_frames must hold whole numbers from 0 to 5, not 6"),
        ({"fixed_points": [0.5]}, "fixed_points must hold whole numbers"),
        ({"fixed_lenses": [True, False]}, r"as a mask, fixed_lenses must have shape \(1,\)"),
        ({"weights": np.ones(3)}, r"weights must have shape \(150,\) or \(6, 30\)"),
        ({"weights": -np.ones(150)}, "not negative"),
        ({"weights": np.zeros(150)}, "not all zero"),
        ({"loss": "l1"}, "loss must be one of"),
        ({"loss_scale": 0}, "loss_scale must be positive"),
        ({"tolerance": np.nan}, "tolerance must be finite"),
        ({"max_iterations": -1}, "max_iterations must not be negative"),
        ({"positions": np.zeros((5, 3))}, r"positions must have shape \(6, 3\)"),
        ({"positions": spoiled(np.zeros((6, 3)), (2, 0), np.inf)}, r"positions\[2\] must be finite"),
        ({"positions": np.zeros((6, 3)), "position_error": 0}, "position_error must be positive"),
        ({"positions": np.zeros((6, 3)), "position_error": [1, 2]}, "position_error must be a number"),
        ({"position_error": 1}, "goes only with positions"),
    ],
)
def test_bad_options(start, options, message):
    with pytest.raises(ValueError, match=message):
        r3.bundle_adjust(start, **options)
