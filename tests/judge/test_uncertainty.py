"""What a result says of its own errors, on data that break the model's assumptions too."""

import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic
from tests.shots import optimum, tracks_of


def small_shot(seed):
    pick = np.random.default_rng(seed).choice
    motion, frames = str(pick(["orbit", "orbit", "walk", "dolly"])), int(pick([3, 4, 6, 10, 20, 40]))
    return synthetic.shot(
        motion,
        frames,
        int(pick([5, 6, 8, 12, 20, 50, 100])),
        fov=pick([1, 3, 10, 20, 40, 65, 90] if motion == "orbit" else [40, 65, 90]),
        speed=pick([4, 10, 20, 40, 80, 160]) / frames,
        life=pick([np.inf, np.inf, frames]),
        shake=pick([1, 1, 0.3]),
        noise=pick([0.1, 0.5, 1, 2]),
        drift=pick([0, 0, 0.1, 0.3]),
        depth=pick([1, 1, 0.3]),
        seed=seed,
    )


def shape_error(model, truth):
    return synthetic.shape_error(model.points[model.used], truth[model.used])


def test_a_sweep_of_small_scenes():
    errors, claims, could_have = [], [], []
    for shot in map(small_shot, range(500)):
        try:
            model = r3.factorize(shot.tracks)
        except r3.DegenerateSceneError:
            if (np.bincount(shot.track) >= 3).sum() >= 12:
                best = optimum(shot, lens=r3.Lens(distortion=(0, 0))).points
                known = np.isfinite(best[:, 0])
                could_have.append(synthetic.shape_error(best[known], shot.points[known]) < 0.02)
        else:
            errors.append(shape_error(model, shot.points))
            claims.append(model.depth_uncertainty)
    ratios = np.divide(errors, claims)
    assert len(errors) > 180
    assert max(errors) < 0.3
    assert np.mean(ratios < 3) > 0.97
    assert 0.5 < np.median(ratios) < 1.2
    assert sum(could_have) <= 1


@pytest.mark.parametrize("drift", [0, 0.1])
@pytest.mark.parametrize("motion", ["orbit", "walk", "dolly"])
def test_the_standard_errors_of_points_and_focal_lengths(motion, drift):
    focal_scores, point_scores = [], []
    for seed in range(10):
        shot = synthetic.shot(motion, 120, 100, drift=drift, seed=seed)
        model = r3.factorize(shot.tracks)
        focal_scores.append((model.lens.focal / shot.lens.focal - 1) / model.focal_uncertainty)
        found, truth, sigma = model.points[model.used], shot.points[model.used], model.point_uncertainty[model.used]
        found, truth = ((points - np.average(points, 0, sigma**-2)) / sigma[:, None] for points in (found, truth))
        u, s, vt = np.linalg.svd(truth.T @ found)
        point_scores.extend(np.linalg.norm(found - truth @ u @ vt * s.sum() / np.square(truth).sum(), axis=1))
    assert 0.3 < np.sqrt(np.mean(np.square(focal_scores))) < 2
    assert 0.6 < np.sqrt(np.mean(np.square(point_scores))) < 1.6


def shearing(shot, size):
    """Whole pictures lean to and fro, as no shutter and no camera would have them."""
    return shot.xy + size * np.outer((shot.xy[:, 1] / shot.size[1] - 0.5) * np.sin(shot.frame / 15), [1, 0])


def breathing(shot, size):
    """The scene's parts swell and shrink."""
    parts = np.sin(shot.points[shot.track, :2] * 4 / np.ptp(shot.points, axis=0)[:2])
    return shot.xy + size / 4 * parts[:, ::-1] * np.sin(shot.frame / 30)[:, None]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("size", [5, 20])
def test_a_shear_that_keyframes_take_for_noise_admits_no_aspect_and_causes_no_refusal(size, seed):
    shot = synthetic.shot("orbit", 200, fov=1, life=np.inf, speed=0.5, seed=seed)
    model = r3.factorize(tracks_of(shot, shearing(shot, size)))
    assert shape_error(model, shot.points) < min(3 * model.depth_uncertainty, 0.04)


@pytest.mark.parametrize("size", [5, 20, 80])
@pytest.mark.parametrize("fault", [shearing, breathing])
@pytest.mark.parametrize(("motion", "fov", "life"), [("orbit", 1, np.inf), ("orbit", 65, np.inf), ("walk", 65, 60)])
def test_errors_that_tracks_share_are_counted_or_refused(motion, fov, life, fault, size):
    shot = synthetic.shot(motion, 100, fov=fov, life=life)
    tracks = tracks_of(shot, fault(shot, size))
    try:
        model, cause = r3.factorize(tracks), ""
    except r3.DegenerateSceneError as error:
        model, cause = None, str(error)
    if "the picture shifts" in cause:  # which explains these tracks down to their noise, and leaves the lens open
        model = r3.factorize(tracks, intrinsics=r3.Lens(focal=shot.lens.focal))
    if model is None:
        assert size > 5
        assert any(words in cause for words in ("no rigid scene fits", "share their errors", "drift")), cause
    else:  # what leaves next to no residual cannot be told from another scene, but is small
        assert shape_error(model, shot.points) < max(3 * model.depth_uncertainty, 0.1 * (model.rms < 0.6))


@pytest.fixture
def beads(data):
    folder = data / "tilt_series"
    xy, tilts = r3.read_tracks(folder / "BBa.fid").to_array(), np.loadtxt(folder / "BBa.tlt")
    return xy, tilts[0] - tilts, np.loadtxt(folder / "BBafid.xyz", usecols=(1, 2, 3))


def tilt_errors(model, tilts):
    views = model.rotations[:, 2]
    return abs(np.degrees(np.arccos(np.minimum(views @ views[0], 1))) - tilts)[model.placed]


def test_glitches_and_an_empty_view_in_the_tilt_series(beads):
    xy, tilts, _ = beads
    xy[np.arange(12) * 5, np.arange(12) * 2, 0] += 8
    xy[22] = np.nan
    model = r3.factorize(xy)
    assert (model.used.all(), len(model.rejected), model.summary()["not placed"]) == (True, 12, "22")
    assert tilt_errors(model, tilts).max() < 0.2


def test_views_that_face_a_flat_scene_squarely_are_not_placed(beads):
    xy, tilts, points = beads
    plane = np.column_stack([points[:, :2], np.ones(25)])
    upper = points[:, 2] > plane @ np.linalg.lstsq(plane, points[:, 2])[0]
    model = r3.factorize(xy[:, upper])
    assert 50 < model.placed.sum() < 61
    assert tilt_errors(model, tilts).max() < 2 < 120 * model.depth_uncertainty
