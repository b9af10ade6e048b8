import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic

MIRROR = np.outer([1, 1, -1], [1, 1, -1])


def feed(orbit, xy=None):
    frames = len(orbit.rotations)
    return [*zip(orbit.track.reshape(frames, -1), (orbit.xy if xy is None else xy).reshape(frames, -1, 2), strict=True)]


def run(frames):
    stream = r3.Stream()
    return [stream.update(*frame) for frame in frames]


def worst_degrees(results, truth, first=59, span=50):
    """Over any `span` frames, with one mirror for the whole stream."""
    found, truth = np.array([result.rotation for result in results[first:]]), truth[first:]
    found, truth = (rotations[span:] @ rotations[:-span].mT for rotations in (found, truth))
    return min(np.degrees(Rotation.from_matrix(r @ truth.mT).magnitude().max()) for r in (found, found * MIRROR))


def spoil(orbit, kind, rng):
    bad = rng.random(len(orbit.points)) < 0.2
    direction = Rotation.random(len(bad), rng=rng).as_matrix()[:, 0, :2]
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    onset = rng.integers(1, 40, len(bad))[orbit.track]
    size = {"jump": 10.0 * (orbit.age >= onset), "slide": 0.3 * orbit.age, "creep": 0.005 * orbit.age**2, "none": 0.0}
    return orbit.xy + (size[kind] * bad[orbit.track])[:, None] * direction[orbit.track], bad


@pytest.mark.parametrize("kind", ["none", "jump", "slide", "creep"])
def test_an_orbit(kind, rng):
    orbit = synthetic.orbit(800)
    xy, bad = spoil(orbit, kind, rng)
    results = run(feed(orbit, xy))
    assert np.isnan(results[0].rotation).all()
    assert {result.state for result in results[59:]} == {r3.StreamState.TRACKING}
    assert worst_degrees(results, orbit.rotations) < 0.3

    last, (ids, pixels), old = results[-1], feed(orbit, xy)[-1], orbit.age[-500:] > 70
    known = np.isfinite(last.points[:, 0])
    assert known[old & ~bad[ids]].mean() > 0.97
    assert kind == "none" or (last.track_status[old & bad[ids]] == r3.TrackStatus.OUTLIER).mean() > 0.85
    good = known & ~bad[ids]
    assert synthetic.shape_error(last.points[good], orbit.points[ids[good]]) < 0.02
    assert np.abs(r3.transform(last.camera, last.points[good]) - pixels[good]).max() < 3


@pytest.mark.parametrize(("lasting", "survives"), [(0.1, True), (0.0, False)])
def test_a_pause(lasting, survives):
    degrees = np.repeat([0.5, 0, 0.5], [150, 600, 200])
    orbit = synthetic.orbit(len(degrees), degrees=degrees, lasting=lasting)
    results = run(feed(orbit))
    states = [result.state for result in results]
    assert states.count("BROKEN") == (not survives)
    assert states[-1] == "TRACKING"
    assert worst_degrees(results, orbit.rotations, *((59, 800) if survives else (850, 50))) < 0.3


@pytest.mark.parametrize("offset", [0, 10**6], ids=["same labels", "new labels"])
def test_a_cut(offset):
    before, after = synthetic.orbit(100, lasting=1), synthetic.orbit(150, lasting=1, seed=1)
    results = run(feed(before) + [(ids + offset, xy) for ids, xy in feed(after)])
    assert [result.state for result in results[99:102]] == ["TRACKING", "BROKEN", "STARTING"]
    assert np.isnan(results[100].camera).all()
    assert worst_degrees(results[100:], after.rotations) < 0.3


def test_glitches_and_a_lost_frame_cost_nothing_lasting(rng):
    orbit = synthetic.orbit(400, lasting=1)
    frames = feed(orbit, orbit.xy + 20 * (rng.random((len(orbit.xy), 1)) < 0.01))
    frames[200] = [], []
    results = run(frames)
    assert [result.state for result in results[199:202]] == ["TRACKING", "BROKEN", "TRACKING"]
    assert worst_degrees(results[:200] + results[201:], np.delete(orbit.rotations, 200, axis=0)) < 0.3
    assert np.isfinite(results[-1].points[:, 0]).mean() > 0.6


def test_dirt_on_the_lens(rng):
    orbit = synthetic.orbit(300, seed=11)
    first_places = orbit.xy[np.unique(orbit.track, return_index=True)[1]][orbit.track]
    xy = np.where(orbit.track[:, None] % 5 == 0, rng.normal(first_places, 0.5), orbit.xy)
    assert worst_degrees(run(feed(orbit, xy)), orbit.rotations) < 0.3


def test_tracks_too_short_for_any_complete_window():
    orbit = synthetic.orbit(200, life=6, degrees=1)
    assert worst_degrees(run(feed(orbit)), orbit.rotations, first=63) < 2


def test_a_still_or_flat_scene_never_starts():
    for scene in [synthetic.scene(150, turn=0), synthetic.scene(150, turn=60, depth=0)]:
        assert {result.state for result in run((range(200), xy) for xy in scene.xy)} == {"STARTING"}


def test_text_labels_in_any_order_with_points_that_flicker(rng):
    orbit, frames = synthetic.orbit(200), []
    for ids, xy in feed(orbit):
        order = rng.permutation(len(ids))
        frames.append(([f"p{k}" for k in ids[order]], np.where(rng.random((500, 1)) < 0.15, np.nan, xy[order])))
    results = run(frames)
    assert worst_degrees(results, orbit.rotations, first=70) < 0.3
    assert np.isnan(results[-1].points[np.isnan(frames[-1][1][:, 0])]).all()


def test_a_bad_frame_changes_nothing():
    frames, stream = feed(synthetic.orbit(80, 100)), r3.Stream()
    for ids, xy in frames:
        for fault, message in [((ids[1:], xy), "shape"), ((ids * 0, xy), "twice"), ((ids, xy * np.inf), "finite")]:
            with pytest.raises(ValueError, match=message):
                stream.update(*fault)
        buffer = xy.copy()
        result = stream.update(ids, buffer)
        buffer[:] = 0  # a caller may use its array again
    assert result.state == "TRACKING"
    np.testing.assert_array_equal(result.points, run(frames)[-1].points)


@pytest.mark.parametrize("degrees", [0.5, 0])
def test_the_state_does_not_grow(degrees):
    stream, sizes = r3.Stream(), []
    for number, frame in enumerate(feed(synthetic.orbit(3072, 60, life=40, degrees=degrees))):
        stream.update(*frame)
        if number % 1024 == 1023:
            sizes.append(len(pickle.dumps(stream)))
    assert sizes[-1] < 1.5 * sizes[0]
