"""The compiled loop for short clips with perspective, against the truth and against the general refinement."""

import numpy as np
import pytest
from rankthree.pipeline.short_clips import solve_short_clips

import rankthree as r3
from rankthree import TrackStatus, synthetic
from rankthree.pipeline.request import Request

SIZE = 1280, 720


def clip(seed=0, motion="orbit", frames=30, tracks=100, **options):
    shot = synthetic.shot(motion, frames, tracks, seed=seed, **{"life": np.inf, "speed": 60 / frames} | options)
    return shot.tracks.to_array(), shot


def compiled(xy, size=SIZE, lens=None):
    """The solution, or None if the loop passes the clip on."""
    with np.errstate(all="ignore"):
        return next(solve_short_clips(xy[None], np.zeros(1, int), Request.of("auto", lens), size))


def with_jumps(xy, rng):
    xy[len(xy) // 2 :, :10] += rng.choice([-1, 1], (10, 2)) * rng.uniform(6, 20, (10, 2))


def with_garbage(xy, rng):
    xy[:, :10] = rng.uniform(0, 720, (len(xy), 10, 2))


@pytest.mark.parametrize(("frames", "tracks"), [(6, 64), (7, 17), (13, 41), (33, 97), (64, 512)])
def test_awkward_sizes(frames, tracks):
    xy, shot = clip(frames=frames, tracks=tracks, speed=100 / frames)
    found = compiled(xy)
    assert synthetic.shape_error(found.points, shot.points) < 3 * found.depth_uncertainty


@pytest.mark.parametrize(
    ("options", "spoil", "lens"),
    [
        ({}, None, None),
        ({}, with_jumps, None),
        ({}, with_garbage, None),
        ({"life": 100}, None, None),
        ({"fov": 90, "distortion": -0.2}, with_jumps, None),
        ({"motion": "walk"}, None, None),
        ({"motion": "dolly"}, None, None),
        ({"drift": 0.15, "noise": 0.1}, None, None),
        ({}, with_jumps, "known"),
    ],
)
def test_it_agrees_with_the_general_refinement(options, spoil, lens, rng):
    xy, shot = clip(**options)
    if spoil:
        spoil(xy, rng)
    found = compiled(xy, lens=(lens := lens and shot.lens))
    general = r3.factorize(
        r3.Tracks.from_observations(*r3.Tracks.from_array(xy).observations(), size=SIZE), intrinsics=lens
    )
    assert np.count_nonzero(found.track_status != general.track_status) <= 1
    assert found.rms == pytest.approx(general.rms, rel=0.005)
    assert found.lens.focal == pytest.approx(general.lens.focal, rel=general.focal_uncertainty / 2)
    assert synthetic.rotation_errors(found.rotations, general.rotations).max() < 0.02
    assert np.nanmedian(np.abs(found.points - general.points) / general.point_uncertainty[:, None]) < 0.3
    assert 0.6 < found.depth_uncertainty / general.depth_uncertainty < 1.7
    np.testing.assert_allclose(found.frame_rms, general.frame_rms, rtol=0.05)
    assert np.nanmedian(np.abs(found.track_rms / general.track_rms - 1)) < 0.01


@pytest.mark.parametrize("options", [{}, {"drift": 0.15, "noise": 0.1}], ids=["independent", "drift"])
def test_the_uncertainties_are_honest(options):
    scores = []
    for seed in range(40):
        xy, shot = clip(seed, **options)
        found = compiled(xy)
        used = found.track_status == TrackStatus.USED
        shape = synthetic.shape_error(found.points[used], shot.points[used]) / found.depth_uncertainty
        scores.append((shape, abs(found.lens.focal / shot.lens.focal - 1) / found.focal_uncertainty))
    assert np.max(scores) < 3
    assert np.median(scores, axis=0).min() > 0.3


def test_a_glitch_and_a_freeze_cost_only_themselves():
    xy, _ = clip(speed=4)
    frozen = np.ptp(xy[:20, :, 0], axis=0).argmax()
    xy[20:, frozen], xy[7, 3] = xy[19, frozen], 0
    found = compiled(xy)
    assert (found.track_status == TrackStatus.USED).all()
    assert {(7, 3), *((frame, frozen) for frame in range(20, 30))} <= set(map(tuple, found.rejected.tolist()))
    assert len(found.rejected) <= 13


@pytest.mark.parametrize("size", [SIZE, None])
@pytest.mark.parametrize(
    "options",
    [{"motion": "pan"}, {"motion": "dolly", "shake": 0}, {"depth": 0}, {"fov": 3}, {"fov": (65, 52)}, {"aspect": 1.1}],
    ids=["pan", "rails", "plane", "no perspective", "zoom", "aspect"],
)
def test_a_clip_that_breaks_the_model_is_passed_on(options, size):
    assert [compiled(clip(seed, **options)[0], size) for seed in range(10)] == [None] * 10


@pytest.mark.parametrize("fault", ["body", "logo", "bad frame", "empty frame", "infinity", "normalized", "wrong focal"])
def test_a_clip_with_more_than_bad_tracks_is_passed_on(fault, rng):
    xy, shot = clip()
    if fault == "body":
        xy[:, :15] = clip(1, tracks=15, speed=-3)[0] / 3 + 3 * np.arange(30)[:, None, None]
    elif fault == "logo":
        xy[:, :5] = xy[0, :5]
    elif fault.endswith("frame"):
        xy[8] = rng.uniform(0, 720, (100, 2)) if fault == "bad frame" else np.nan
    elif fault == "infinity":
        xy[3, 4, 0] = np.inf
    lens = r3.Lens(1.2 * shot.lens.focal) if fault == "wrong focal" else None
    assert compiled(xy / (SIZE if fault == "normalized" else 1), lens=lens) is None
