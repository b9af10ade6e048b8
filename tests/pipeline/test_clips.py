"""The compiled loop over clips with perspective, against the truth and against `factorize`."""

import numpy as np
import pytest

import rankthree as r3
from rankthree import TrackStatus, synthetic
from rankthree.pipeline.clips import solve_plain_clips
from rankthree.pipeline.request import Request
from rankthree.scene.model import Solution
from tests.checks import lens_numbers

SIZE = 1280, 720


def clip(seed=0, motion="orbit", frames=30, tracks=100, **options):
    shot = synthetic.shot(motion, frames, tracks, seed=seed, **{"life": np.inf, "speed": 60 / frames} | options)
    return shot.tracks.to_array(), shot


def compiled(xy, size=SIZE, lens=None):
    """The solution, or None if the loop passes the clip on."""
    with np.errstate(all="ignore"):
        return next(solve_plain_clips(xy[None], np.zeros(1, int), Request.of("auto", lens), size))


def with_jumps(xy, rng):
    xy[len(xy) // 2 :, :10] += rng.choice([-1, 1], (10, 2)) * rng.uniform(6, 20, (10, 2))


def with_many_jumps(xy, rng):
    xy[len(xy) // 2 :, :25] += rng.choice([-1, 1], (25, 2)) * rng.uniform(6, 20, (25, 2))


def with_an_empty_frame(xy, _):
    xy[8] = np.nan


def with_a_logo(xy, _):
    xy[:, :5] = xy[0, :5]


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
        ({}, with_many_jumps, None),
        ({}, with_garbage, None),
        ({"life": 100}, None, None),
        ({"fov": 90, "distortion": -0.2}, with_jumps, None),
        ({"fov": 0.01, "life": 100}, None, None),
        ({"fov": 0.01}, with_jumps, None),
        ({"motion": "walk"}, None, None),
        ({"motion": "dolly"}, None, None),
        ({"drift": 0.15, "noise": 0.1}, None, None),
        ({}, with_jumps, "known"),
        ({}, with_an_empty_frame, None),
        ({}, with_a_logo, None),
        ({"fov": (65, 52)}, None, None),
    ],
)
def test_one_clip_and_a_batch_give_the_same_model(options, spoil, lens, rng):
    xy, shot = clip(**options)
    if spoil:
        spoil(xy, rng)
    lens = lens and shot.lens
    assert compiled(xy, lens=lens) is not None  # or the batch would only have called factorize
    tracks = r3.Tracks.from_array(xy, size=SIZE)
    alone, (first, *_) = r3.factorize(tracks, intrinsics=lens), r3.factorize_all(tracks, intrinsics=lens)
    for other in (first, r3.factorize_many([xy], intrinsics=lens, size=SIZE)[0]):
        for name in Solution._fields:
            if name == "lens" and alone.lens:
                np.testing.assert_array_equal(lens_numbers(other.lens), lens_numbers(alone.lens))
            elif name in ("model", "others") or getattr(alone, name) is None:
                assert getattr(other, name) == getattr(alone, name)
            else:
                np.testing.assert_allclose(
                    getattr(other, name), getattr(alone, name), rtol=1e-12, atol=1e-9, err_msg=name
                )


@pytest.mark.parametrize("options", [{}, {"drift": 0.15, "noise": 0.1}], ids=["independent", "drift"])
def test_the_uncertainties_are_honest(options):
    scores = []
    for seed in range(40):
        xy, shot = clip(seed, **options)
        found = r3.factorize_many([xy], size=SIZE)[0]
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
    [{"motion": "pan"}, {"motion": "dolly", "shake": 0}, {"depth": 0}, {"fov": 3}],
    ids=["pan", "rails", "plane", "no perspective"],
)
def test_a_clip_that_breaks_the_model_is_passed_on(options, size):
    assert [compiled(clip(seed, **options)[0], size) for seed in range(10)] == [None] * 10


@pytest.mark.parametrize("fault", ["body", "infinity", "normalized", "wrong focal"])
def test_a_clip_with_more_than_bad_tracks_is_passed_on(fault, rng):
    xy, shot = clip()
    if fault == "body":
        xy[:, :15] = clip(1, tracks=15, speed=-3)[0] / 3 + 3 * np.arange(30)[:, None, None]
    elif fault == "infinity":
        xy[3, 4, 0] = np.inf
    lens = r3.Lens(1.2 * shot.lens.focal) if fault == "wrong focal" else None
    assert compiled(xy / (SIZE if fault == "normalized" else 1), lens=lens) is None
