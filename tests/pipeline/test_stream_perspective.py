import functools
import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic
from rankthree.pipeline.stream import opening
from rankthree.pipeline.stream.windowed import WindowedFollower
from rankthree.scene.labels import runs_of

from .test_stream import MIRROR, feed, spoil

SIZE = 1280, 720


def run(frames, **options):
    stream = r3.Stream(size=SIZE, **options)
    return [stream.update(*frame) for frame in frames]


def states(results):
    return [result.state for result in results]


def worst_degrees(results, truth, first=59, span=50):
    """Over any `span` frames. With perspective there is no mirror to allow for."""
    found, truth = np.array([result.rotation for result in results[first:]]), truth[first:]
    found, truth = (rotations[span:] @ rotations[:-span].mT for rotations in (found, truth))
    return np.degrees(Rotation.from_matrix(found @ truth.mT).magnitude().max())


@functools.cache
def long_shot(motion, frames):
    return synthetic.shot(motion, frames, 500)


@pytest.mark.parametrize(("kind", "frames"), [("none", 2000), ("jump", 2000), ("slide", 400), ("creep", 400)])
@pytest.mark.parametrize("motion", ["orbit", "walk"])
def test_a_long_shot(motion, kind, frames, rng):
    shot = long_shot(motion, frames)
    results = run(feed(shot, spoil(shot, kind, rng)[0]))
    assert states(results).index("TRACKING") == 47
    assert set(states(results[47:])) == {"TRACKING"}
    assert worst_degrees(results, shot.rotations, first=47) < 0.15
    assert results[-1].lens.focal == pytest.approx(shot.lens.focal, rel=0.005)


@pytest.mark.parametrize("motion", ["orbit", "walk", "dolly"])
def test_the_fields_of_a_frame_agree(motion):
    shot = synthetic.shot(motion, 200, distortion=-0.1)
    results = run(feed(shot))
    last, (ids, xy) = results[-1], feed(shot)[-1]
    assert results[0].center is results[0].lens is None
    assert last.lens.distortion[0] == pytest.approx(-0.1, abs=0.03)
    pose = last.rotation @ np.column_stack([np.eye(3), -last.center])
    np.testing.assert_allclose(last.camera, last.lens.K @ pose, rtol=1e-6, atol=1e-4)
    used = last.track_status == r3.TrackStatus.USED
    np.testing.assert_array_equal(used, np.isfinite(last.points[:, 0]))
    assert used.mean() > 0.3
    pixels = last.lens.distort(r3.transform(last.camera, last.points[used]), last.lens.focal)
    assert np.median(np.abs(pixels - xy[used])) < 1
    assert synthetic.shape_error(last.points[used], shot.points[ids[used]]) < 0.06
    assert synthetic.shape_error(np.array([result.center for result in results[59:]]), shot.centers[59:]) < 0.01
    assert np.degrees(Rotation.from_matrix(last.rotation @ shot.rotations[-1].T).magnitude()) < 1


def test_without_the_size_the_center_is_found():
    shot, stream = synthetic.shot("orbit", 400, 500, center=(600, 380)), r3.Stream()
    results = [stream.update(*frame) for frame in feed(shot)]
    assert results[-1].lens.center == pytest.approx((600, 380), abs=5)
    assert worst_degrees(results, shot.rotations) < 0.25


def test_jumps_between_refinements_do_not_add_up():
    shot = synthetic.shot("walk", 2000, 500, seed=2)
    frames = feed(shot, spoil(shot, "jump", np.random.default_rng(2))[0])
    assert worst_degrees(run(frames[:1100]), shot.rotations[:1100]) < 0.15


def test_exact_tracks():
    shot = synthetic.shot("walk", 150, noise=0)
    assert worst_degrees(run(feed(shot)), shot.rotations) < 1e-3


def test_no_perspective_means_no_center_and_no_lens():
    last = run(feed(synthetic.orbit(60)))[-1]
    assert (last.state, last.center, last.lens) == ("TRACKING", None, None)


@pytest.mark.parametrize(
    ("motion", "options"),
    [("pan", {}), ("dolly", {"shake": 0}), ("walk", {"shake": 0}), ("dolly", {"depth": 0}), ("orbit", {"speed": 0})],
)
def test_hopeless_frames_stay_starting_without_an_attempt(motion, options, monkeypatch):
    monkeypatch.setattr(opening, "Refinement", lambda *_: pytest.fail("the start was attempted"))
    assert set(states(run(feed(synthetic.shot(motion, 200, **options))))) == {"STARTING"}


@pytest.mark.parametrize(
    ("motion", "shot_options", "options"),
    [
        ("pan", {"distortion": -0.2}, {}),
        ("walk", {}, {"camera": "tripod"}),
        ("orbit", {}, {"camera": "scaled"}),
        ("orbit", {}, {"intrinsics": r3.Lens(focal=600)}),
    ],
)
def test_a_model_that_does_not_fit_stays_starting(motion, shot_options, options):
    assert set(states(run(feed(synthetic.shot(motion, 120, **shot_options)), **options))) == {"STARTING"}


def test_a_given_lens_is_held_and_needs_no_turn():
    shot = synthetic.shot("dolly", 200, shake=0)
    results = run(feed(shot), intrinsics=shot.lens)
    assert results[-1].lens.focal == shot.lens.focal
    assert worst_degrees(results, shot.rotations) < 0.15


def test_a_tripod():
    shot = synthetic.shot("pan", 400)
    results = run(feed(shot), camera="tripod")
    assert worst_degrees(results, shot.rotations) < 0.15
    last, (_, xy) = results[-1], feed(shot)[-1]
    used = last.track_status == r3.TrackStatus.USED
    assert not last.center.any()
    np.testing.assert_allclose(np.linalg.norm(last.points[used], axis=1), 1)
    assert np.abs(r3.transform(last.camera, last.points[used]) - xy[used]).max() < 4


@pytest.mark.parametrize(("life", "survives"), [(600, True), (60, False)])
def test_a_pause(life, survives):
    shot = synthetic.shot("orbit", 750, speed=np.repeat([1, 0, 1], [150, 400, 200]), life=life)
    results = run(feed(shot))
    assert states(results).count("BROKEN") == (not survives)
    assert worst_degrees(results, shot.rotations, first=59 if survives else 660) < 0.2


@pytest.mark.parametrize("offset", [0, 10**6], ids=["same labels", "new labels"])
def test_a_cut(offset):
    before, after = synthetic.shot("orbit", 100, life=np.inf), synthetic.shot("walk", 150, fov=90, seed=1)
    results = run(feed(before) + [(ids + offset, xy) for ids, xy in feed(after)])
    assert states(results[99:102]) == ["TRACKING", "BROKEN", "STARTING"]
    assert results[-1].lens.focal == pytest.approx(after.lens.focal, rel=0.02)


def test_pixels_that_all_coincide_get_no_pose():
    frames = feed(synthetic.shot("walk", 90, 60))
    results = run(frames[:70] + [(np.arange(50), np.zeros((50, 2)))] * 20)
    assert results[69].state == "TRACKING"
    assert "TRACKING" not in states(results[70:])


def test_glitches_flicker_text_labels_and_a_lost_frame(rng):
    shot, frames = synthetic.shot("walk", 300, 300), []
    for ids, xy in feed(shot, shot.xy + 20 * (rng.random((len(shot.xy), 1)) < 0.02)):
        order = rng.permutation(len(ids))
        frames.append(([f"p{k}" for k in ids[order]], np.where(rng.random((300, 1)) < 0.15, np.nan, xy[order])))
    frames[200] = [], []
    results = run(frames)
    assert states(results[199:202]) == ["TRACKING", "BROKEN", "TRACKING"]
    assert worst_degrees(results[:200] + results[201:], np.delete(shot.rotations, 200, axis=0)) < 0.15
    assert np.isnan(results[-1].points[np.isnan(frames[-1][1][:, 0])]).all()


@pytest.mark.parametrize("motion", ["orbit", "walk"])
def test_a_zoom_breaks_the_stream(motion):
    assert "BROKEN" in states(run(feed(synthetic.shot(motion, 200, fov=(65, 52)))))


def test_an_error_of_the_start_is_corrected():
    errors = []
    for seed in range(16):
        shot = synthetic.shot("orbit", 300, 60, noise=2, seed=seed)
        focals = [result.lens.focal for result in run(feed(shot)) if result.lens]
        errors.append(np.array([focals[0], focals[-1]]) / shot.lens.focal - 1)
    at_first, at_last = np.sqrt(np.mean(np.square(errors), axis=0))
    assert at_first > 0.03
    assert at_last < 0.02


def test_an_off_center_lens_is_not_taken_for_a_zoom():
    shot = synthetic.shot("orbit", 200, center=(520, 360))
    results = run(feed(shot))
    assert set(states(results[59:])) == {"TRACKING"}
    assert results[-1].lens.center == pytest.approx((520, 360), abs=10)


def test_drifting_tracks_without_perspective(rng):
    orbit = synthetic.orbit(300, 200, noise=0.1)
    walks, births = (
        rng.normal(0, 0.1, (300, len(orbit.points), 2)).cumsum(axis=0),
        np.maximum(orbit.frame - orbit.age, 0),
    )
    frames, stream = feed(orbit, orbit.xy + walks[orbit.frame, orbit.track] - walks[births, orbit.track]), r3.Stream()
    results = [stream.update(*frame) for frame in frames]
    assert isinstance(stream._follower, WindowedFollower)
    assert min(worst_degrees(results, orbit.rotations * mirror) for mirror in (1, MIRROR)) < 0.4
    last, (ids, xy) = results[-1], frames[-1]
    used = last.track_status == r3.TrackStatus.USED
    assert last.center is last.lens is None
    assert np.median(np.abs(r3.transform(last.camera, last.points[used]) - xy[used])) < 1
    np.testing.assert_allclose(last.camera[:2, :3] / np.linalg.norm(last.camera[0, :3]), last.rotation[:2], atol=1e-9)
    assert synthetic.shape_error(last.points[used], orbit.points[ids[used]]) < 0.05


def test_a_pickled_stream_goes_on_alike():
    frames, stream = feed(synthetic.shot("walk", 130)), r3.Stream(size=SIZE)
    for number, frame in enumerate(frames):
        stream = pickle.loads(pickle.dumps(stream, 4)) if number > 30 else stream
        last = stream.update(*frame)
    np.testing.assert_allclose(last.camera, run(frames)[-1].camera, rtol=1e-6)


def test_the_state_does_not_grow():
    stream, sizes = r3.Stream(size=SIZE), []
    for number, frame in enumerate(feed(synthetic.shot("orbit", 1800, 60))):
        result = stream.update(*frame)
        if number % 600 >= 580:
            sizes.append(len(pickle.dumps(stream)))
    assert result.state == "TRACKING"
    assert max(sizes[-20:]) < 1.3 * max(sizes[:20])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camera": "affine"}, "camera"),
        ({"intrinsics": r3.Lens(zoom=True)}, "zooms"),
        ({"intrinsics": r3.Lens(focal=[800, 900])}, "zooms"),
        ({"size": (0, 720)}, "size"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        r3.Stream(**options)


def worst_while_tracking(results, truth):
    """Since each start."""
    worst = 0.0
    for start, stop in runs_of(np.array(states(results)) == "TRACKING"):
        found, true = np.array([result.rotation for result in results[start:stop]]), truth[start:stop]
        worst = max(worst, Rotation.from_matrix(found @ found[0].T @ true[0] @ true.mT).magnitude().max())
    return np.degrees(worst)


@pytest.mark.parametrize("motion", ["orbit", "walk", "dolly"])
def test_a_zoom_that_begins_later_breaks_the_stream_within_half_a_degree(motion):
    shot = synthetic.shot(motion, 400, seed=2)
    growth = np.exp(0.3 * np.clip((shot.frame - 200) / 150, 0, 1))[:, None]
    results = run(feed(shot, (shot.xy - shot.lens.center) * growth + shot.lens.center))
    assert set(states(results[60:200])) == {"TRACKING"}
    assert "BROKEN" in states(results[200:])
    assert worst_while_tracking(results, shot.rotations) < 0.5


@pytest.mark.parametrize("motion", ["orbit", "walk", "dolly"])
def test_a_rolling_shutter_is_followed(motion):
    shot = synthetic.shot(motion, 300, readout=0.8, tremor=0.1, seed=2)
    results = run(feed(shot))
    assert set(states(results[60:])) == {"TRACKING"}
    assert results[-1].lens.readout == pytest.approx(0.8, abs=0.25)
    assert worst_while_tracking(results, shot.rotations) < 0.5
