"""Each kind of scene that breaks an assumption of the plain model is solved, or refused for its true cause."""

import dataclasses
import pickle

import numpy as np
import pytest

import rankthree as r3
from benchmarks import calibration
from benchmarks.calibration import errors
from rankthree import synthetic
from rankthree.bundle.shutter import shutter_shifts
from rankthree.judge.still import motion_of
from rankthree.pipeline.refined import Refinement
from rankthree.pipeline.request import Request, by_frame, picture_around
from tests.shots import tracks_of

SEEDS = range(3)


def solve(kind, seed, **options):
    shot = synthetic.kind(kind, seed)
    return r3.factorize(shot.tracks, **options), shot


def test_uncertainties_are_neither_too_small_nor_inflated():
    rows = np.concatenate([calibration.solved(kind, range(10, 16)) for kind in synthetic.KINDS])
    assert len(rows) >= 6 * (len(synthetic.KINDS) - 1) - 2  # a drone's flight is refused
    assert calibration.under_three(rows).min() > 0.95
    assert calibration.medians(rows).min() > 0.4
    assert rows[:, 0, 3].max() < 0.3


@pytest.mark.parametrize("seed", [0, 4, 6])
def test_a_stop_is_cut_and_its_pieces_are_named(seed):
    model, shot = solve("stop", seed)
    assert 0.4 < model.placed.mean() < 0.75
    assert errors(model, shot).path < 0.01
    assert "other pieces" in model.summary()
    assert "other bodies" not in model.summary()
    pieces = r3.factorize_all(shot.tracks)
    assert np.any([piece.placed for piece in pieces], axis=0).mean() > 0.8
    assert max(errors(piece, shot).path for piece in pieces) < 0.01


@pytest.mark.parametrize("seed", [5044, 5104, 5185, 5239])
def test_a_few_frames_beyond_a_pause_are_not_joined_at_any_scale(seed):
    found = errors(*solve("passer-by", seed))
    assert found.shape < 0.05
    assert found.path < 0.01


@pytest.mark.parametrize(("kind", "seed"), [("stop", 7071), ("stop", 7139), ("passer-by", 7044)])
def test_frames_of_a_pause_that_see_only_directions_cause_no_refusal(kind, seed):
    assert errors(*solve(kind, seed)).path < 0.01


@pytest.mark.parametrize("seed", [7050, 8466])
def test_a_rolling_shutter_on_an_orbit_is_not_taken_for_a_stabiliser(seed):
    model, shot = solve("rolling shutter", seed)
    assert model.lens.readout == pytest.approx(shot.lens.readout, abs=0.1)
    assert errors(model, shot).rotation < 0.3


def test_a_zoom_is_not_taken_for_a_camera_without_perspective():
    assert errors(*solve("zoom", 9329)).focal < 0.01


@pytest.mark.parametrize("seed", [9042, 9128, 9318, 9497])
def test_a_plane_in_a_few_frames_is_not_left_on_its_second_solution(seed):
    assert errors(*solve("few frames", seed)).rotation < 0.2


def test_a_camera_that_passes_its_scene_is_an_error():
    with pytest.raises(ValueError, match="has passed the scene"):
        synthetic.shot("walk", 200, speed=30, depth=0)


def test_a_stop_that_tracks_outlive_is_not_cut():
    shot = synthetic.shot("walk", 300, speed=np.repeat([3, 0, 3], 100), life=400)
    model = r3.factorize(shot.tracks)
    assert model.placed.all()
    assert errors(model, shot).path < 0.01


@pytest.mark.parametrize("tremor", [0.1, 0.5])
@pytest.mark.parametrize("motion", ["walk", "orbit", "dolly"])
def test_a_rolling_shutter_is_found(motion, tremor):
    shot = synthetic.shot(motion, 120, readout=0.8, tremor=tremor, speed=1.5, noise=0.3)
    model = r3.factorize(shot.tracks)
    assert model.lens.readout == pytest.approx(0.8, abs=0.1)
    assert synthetic.rotation_errors(model.rotations, shot.rotations).max() < 0.15
    assert errors(model, shot).focal < 0.005
    frame, track, xy = model.fitted_observations(shot.tracks)
    assert calibration.rms(xy - model.pixels(frame, track)) == pytest.approx(model.rms, rel=0.1)
    assert model.problem().rms == pytest.approx(model.rms, rel=0.1)


def test_a_given_readout_is_held_and_a_global_shutter_has_none():
    shot = synthetic.shot("walk", 80, readout=0.6, tremor=0.3, speed=2)
    given = r3.factorize(shot.tracks, intrinsics=r3.Lens(readout=0.6))
    ignored = r3.factorize(shot.tracks, intrinsics=r3.Lens(readout=0))
    assert (given.lens.readout, ignored.lens.readout) == (0.6, 0)
    assert given.rms < 0.5 < ignored.rms
    assert r3.factorize(synthetic.shot("walk", 80, tremor=0.3, speed=2).tracks).lens.readout == 0
    with pytest.raises(ValueError, match="share of the time"):
        r3.Lens(readout=30)


def test_an_upright_picture_is_read_by_its_columns():
    shot = synthetic.shot("walk", 80, readout=0.8, tremor=0.3, speed=2)
    turned = np.column_stack([shot.size[1] - 1 - shot.xy[:, 1], shot.xy[:, 0]])
    assert r3.factorize(tracks_of(shot, turned, size=shot.size[::-1])).lens.readout == pytest.approx(-0.8, abs=0.1)


def test_a_shutter_that_leaves_no_residual_counts_in_the_uncertainty():
    shot = synthetic.shot("orbit", 100, readout=0.9, speed=3, shake=0)
    model = r3.factorize(shot.tracks)
    assert model.lens.readout == 0
    assert errors(model, shot).rotation < 3 * calibration.rms(model.rotation_uncertainty)
    known = r3.factorize(shot.tracks, intrinsics=r3.Lens(readout=0))
    assert model.depth_uncertainty > known.depth_uncertainty


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stabiliser_gets_a_centre_for_each_frame(seed):
    model, shot = solve("stabilized", seed)
    assert errors(model, shot).rotation < 0.15
    assert errors(model, shot).focal < 0.03
    assert len(model.lenses) == len(shot.rotations)
    assert "stabiliser" in model.summary()["lenses"]


@pytest.mark.parametrize("drift", [150, 500])
@pytest.mark.parametrize("motion", ["walk", "dolly"])
def test_a_crop_that_drifts_is_not_taken_for_a_zoom(motion, drift):
    shot = synthetic.shot(motion, 100, 150, fov=55, speed=1.5, seed=1)
    xy = shot.xy + np.outer(shot.frame / 100 - 0.5, [drift, drift / 4])
    inside = ((xy > 0) & (xy < shot.size)).all(axis=1)
    model = r3.factorize(
        r3.Tracks.from_observations(shot.frame[inside], shot.track[inside], xy[inside], size=shot.size)
    )
    assert np.median(synthetic.rotation_errors(model.rotations, shot.rotations)) < 0.15


def test_a_point_beside_a_neighbouring_camera_does_not_hide_a_rolling_shutter():
    shot = synthetic.shot("walk", 80, readout=0.8, tremor=0.3, speed=2)
    seen, request = by_frame(shot.tracks), Request.of("auto", r3.Lens(readout=0))
    picture = picture_around(seen.xy, shot.size)
    estimate = Refinement(motion_of(seen, picture, True), picture, request, lambda *_: None).result().estimate
    whole = estimate.copy()
    whole.cameras.poses[40, 2, 3] -= 1 / whole.cameras.perspective[40]  # into the midst of the points
    assert np.abs(shutter_shifts(estimate, whole, 1.0, 0.0)).max() < 0.1 * shot.size[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_upright_photographs_get_their_own_lens(seed):
    model, shot = solve("portrait", seed)
    assert errors(model, shot).rotation < 0.05
    assert [lens.center for lens in model.lenses] == [(639.5, 479.5), (479.5, 639.5)]
    np.testing.assert_array_equal(model.lens_of_frame, shot.size[:, 0] < shot.size[:, 1])
    with pytest.raises(ValueError, match="outside the picture"):
        r3.factorize(tracks_of(shot, size=(1280, 960)))


@pytest.mark.parametrize("seed", [2, 3, 4, 8])
def test_a_zoom_on_a_dolly_is_not_taken_for_a_long_lens(seed):
    shot = synthetic.shot("dolly", 100, fov=(60, 50), seed=seed)
    assert errors(r3.factorize(shot.tracks), shot).focal < 0.01


@pytest.mark.parametrize("seed", [1030, 1208, 1343])
def test_a_zoom_whose_first_seed_fails_is_found(seed):
    assert errors(*solve("zoom", seed)).focal < 0.01


def test_a_zoom_too_slight_to_be_admitted_counts_in_the_uncertainty():
    shot = synthetic.shot("orbit", 80, fov=(60, 55), speed=2, noise=0.1, drift=0.1)
    model, fixed = r3.factorize(shot.tracks), r3.factorize(shot.tracks, intrinsics=r3.Lens(zoom=False))
    assert not model.lens.zoom
    assert errors(model, shot).path < 3 * model.path_uncertainty
    assert errors(fixed, shot).path > 3 * fixed.path_uncertainty


def test_cameras_of_other_sizes_and_focal_lengths():
    taken = synthetic.photographs(30, lenses=3)
    factors = np.array([1, 0.5, 2])[taken.lens_of_frame]
    xy = (taken.xy + 0.5) * factors[taken.frame, None] - 0.5
    tracks = r3.Tracks.from_observations(taken.frame, taken.track, xy, size=np.outer(factors, taken.size))
    model = r3.factorize(tracks)
    focals = np.array([lens.focal for lens in taken.lenses])[taken.lens_of_frame] * factors
    np.testing.assert_allclose([model.lens_at(frame).focal for frame in range(30)], focals, rtol=0.003)
    assert len(model.lenses) == 3
    frame, track, xy = model.fitted_observations(tracks)
    assert calibration.rms(xy - model.pixels(frame, track)) == pytest.approx(model.rms, rel=0.01)


def test_cameras_that_exif_tells_apart():
    taken = synthetic.photographs(30, lenses=2)
    model = r3.factorize(dataclasses.replace(taken.tracks, camera_of_frame=taken.lens_of_frame))
    assert sorted(lens.focal for lens in model.lenses) == pytest.approx(
        sorted(x.focal for x in taken.lenses), rel=0.002
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rig_gets_a_lens_for_each_camera(seed):
    model, shot = solve("rig", seed)
    assert len({lens.distortion for lens in model.lenses}) == 8
    assert errors(model, shot).focal < 0.003


@pytest.mark.parametrize("kind", ["mismatches", "false tracks", "false links"])
@pytest.mark.parametrize("seed", [0, 3, 6])
def test_false_matches_are_left_out(kind, seed):
    model, shot = solve(kind, seed)
    assert model.placed.all()
    assert errors(model, shot).rotation < 0.1
    frame, track, xy = model.fitted_observations(shot.tracks)
    assert np.abs(xy - model.pixels(frame, track)).max() < 5


@pytest.mark.parametrize("seed", [1, 3, 4, 15, 24])
def test_false_links_among_shuffled_frames_are_left_out(seed):
    shot = synthetic.kind("false links", seed)
    numbers = np.random.default_rng(seed).permutation(len(shot.rotations))
    model = r3.factorize(r3.Tracks.from_observations(numbers[shot.frame], shot.track, shot.xy, size=shot.size))
    assert model.placed.all()
    assert np.median(synthetic.rotation_errors(model.rotations[numbers], shot.rotations)) < 0.1


def test_guesses_outside_the_picture_are_counted():
    model, shot = solve("guesses", 0)
    beyond = ((shot.xy < -7) | (shot.xy > np.add(shot.size, 6))).any(axis=1).sum()
    assert 0.5 * beyond < model.outside <= 1.02 * beyond
    assert f"{model.outside:,} observations" in model.summary()["outside"]


def test_loose_points_are_dropped_and_refuse_nothing():
    shot = synthetic.shot("walk", 200, 400, life=5, noise=0.1, drift=0.45, speed=0.7)
    model = r3.factorize(shot.tracks)
    assert model.placed.all()
    assert errors(model, shot).shape < 2 * model.depth_uncertainty <= 0.2
    with pytest.raises(r3.DegenerateSceneError):
        r3.factorize(shot.tracks, robust=False)


def test_a_refusal_names_its_cause_and_carries_its_best_fit():
    shot = synthetic.kind("drone")
    with pytest.raises(r3.DegenerateSceneError, match="focal length") as caught:
        r3.factorize(shot.tracks)
    error = pickle.loads(pickle.dumps(caught.value))
    assert "layout" not in str(error)
    assert (error.model.refusal, error.model.depth_uncertainty) == (str(error), None)
    assert error.model.rms < 0.6
    followed = r3.factorize(shot.tracks, intrinsics=r3.Lens(shot.lens.focal))
    assert errors(followed, shot).path < 0.01


def test_a_best_fit_through_an_endless_lens_has_no_perspective():
    options = {"fov": 5.74094885290521, "speed": 0.2788821955126582, "noise": 0.4247775629227474, "life": 100}
    shot = synthetic.shot("dolly", 120, 26, drift=0.3, distortion=-0.026613348510538176, seed=2438, **options)
    with pytest.raises(r3.DegenerateSceneError, match="uncertainty") as caught:
        r3.factorize(shot.tracks)
    assert caught.value.model.rms < 1


def test_a_flat_walk_with_its_focal_length_is_right_or_refused():
    shot = synthetic.shot("walk", 5, 30, speed=10.0, depth=0, life=np.inf, seed=47)
    with pytest.raises(r3.DegenerateSceneError, match="uncertainty"):
        r3.factorize(shot.tracks, intrinsics=r3.Lens(shot.lens.focal))


@pytest.mark.parametrize("kind", ["plain", "rig"])
def test_the_seed_hardly_changes_the_focal_uncertainty(kind):
    tracks = synthetic.kind(kind, 1).tracks
    found = [r3.factorize(tracks, seed=seed).focal_uncertainty for seed in range(5)]
    assert max(found) < 1.3 * min(found)


@pytest.mark.parametrize("gaps", [False, True], ids=["Tomasi-Kanade", "refined"])
def test_the_uncertainty_of_rotations_without_perspective(gaps):
    ratios = []
    for seed in range(10):
        scene = synthetic.scene(30, 100, turn=40, noise=0.5, seed=seed)
        xy = scene.xy.copy()
        xy[3, 5] = np.nan if gaps else xy[3, 5]
        model = r3.factorize(xy)
        misses = [synthetic.rotation_errors(each.rotations, scene.rotations) for each in (model, model.mirrored())]
        ratios.append(min(map(calibration.rms, misses)) / calibration.rms(model.rotation_uncertainty))
        assert model.path_uncertainty is None
    assert 0.4 < np.median(ratios) < max(ratios) < 3


def real(data, name):
    with np.load(data / f"{name}.npz") as stored:
        fields = dict(stored)
    return r3.Tracks.from_observations(fields["frame"], fields["track"], fields["xy"], size=fields["size"]), fields


@pytest.mark.parametrize("name", ["rolling_shutter", "stabilised", "mismatches", "rig", "fisheye_walk", "stop"])
def test_the_shared_hard_scenes(name, data):
    tracks, truth = real(data, f"hard/{name}")
    model = r3.factorize(tracks)
    assert np.nanmax(synthetic.rotation_errors(model.rotations, truth["rotations"])) < (
        0.2 if name == "stabilised" else 0.15
    )
    focals = (model.cameras[:, 0, :3] * model.rotations[:, 0]).sum(axis=1)
    assert np.nanmax(np.abs(focals / truth["focal"] - 1)) < 0.005
    assert synthetic.shape_error(model.centers[model.placed], truth["centers"][model.placed]) < 0.01


def test_real_false_links(data):
    tracks, truth = real(data, "shots/false_links")
    model = r3.factorize(tracks)
    assert model.placed.sum() > 50
    assert np.nanmedian(synthetic.rotation_errors(model.rotations[truth["frames"]], truth["rotations"])) < 4
