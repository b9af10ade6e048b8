"""Footage that is not one rigid body throughout: backgrounds, logos, stuck tracks, several bodies, cuts."""

import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic
from rankthree.start import bodies as search
from tests.checks import check_residuals
from tests.shots import bodies, tracks_of

STILL = r3.TrackStatus.STILL


def turning(fov, seed=0, **options):
    """An object that turns by 40°, as (60, 200, 2) pixels, and its shot."""
    shot = synthetic.shot("orbit", 60, 200, fov=fov, life=np.inf, speed=80 / 59, shake=0, seed=seed, **options)
    return shot.xy.reshape(60, 200, 2).copy(), shot


def at_rest(rng, frames, count, noise):
    return rng.normal(rng.uniform(0, (1280, 720), (count, 2)), noise, (frames, count, 2))


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("count", [6, 90, 800])
@pytest.mark.parametrize("fov", [0.01, 50])
def test_a_still_background_or_logo_is_left_out(fov, count, noise, rng):
    xy, shot = turning(fov)
    model = r3.factorize(r3.Tracks.from_array(np.hstack([xy, at_rest(rng, 60, count, noise)]), size=shot.size))
    assert model.turn_degrees == pytest.approx(40, abs=0.5)
    assert (model.track_status[200:] == STILL).all()
    assert model.used[:200].mean() > 0.9
    assert "no motion in the picture" in model.summary()["dropped"]


def test_a_logo_on_a_walk(rng):
    shot, logo = synthetic.shot("walk", 100), at_rest(rng, 100, 30, 0.1).reshape(-1, 2) / 10
    frame, track = np.divmod(np.arange(3000), 30)
    rows = np.r_[shot.frame, frame], np.r_[shot.track + 30, track], np.vstack([shot.xy, logo])
    model = r3.factorize(r3.Tracks.from_observations(*rows, size=shot.size))
    assert (model.track_status[:30] == STILL).all()
    assert synthetic.rotation_errors(model.rotations, shot.rotations).max() < 0.05


@pytest.mark.parametrize("kind", ["frozen", "jittering", "clipped", "frozen at first"])
@pytest.mark.parametrize("fov", [0.01, 50])
def test_tracks_that_stick_at_the_edge_keep_their_good_part(fov, kind, rng):
    xy, shot = turning(fov)
    xy[..., 0] += np.linspace(0, 680, 60)[:, None]
    is_out = np.maximum.accumulate(xy[..., 0] > 1279)
    stuck = np.minimum(xy, 1279)
    if kind != "clipped":
        stuck = np.where(is_out[..., None], stuck[is_out.argmax(axis=0), np.arange(200)], xy)
    stuck += rng.normal(0, 0.3, xy.shape) * is_out[..., None] * (kind == "jittering")
    order = slice(None, None, -1 if kind == "frozen at first" else 1)
    tracks = r3.Tracks.from_array(stuck[order], size=shot.size)
    model = r3.factorize(tracks)
    clean = r3.factorize(r3.Tracks.from_array(xy[order], ~is_out[order], size=shot.size))
    assert is_out[-1].mean() > 0.55
    assert model.turn_degrees == pytest.approx(clean.turn_degrees, abs=0.5)
    assert model.used[is_out[-1]].mean() > 0.9
    assert len(model.rejected) > 0.8 * is_out.sum()
    check_residuals(model, tracks)


def test_a_distant_background_belongs_to_the_scene(rng):
    shot = synthetic.shot("dolly", 100, shake=0.02)
    rays = np.column_stack([rng.uniform(-0.3, 0.3, (400, 2)), np.ones(400)]) @ shot.rotations.mT
    far = rng.normal(shot.lens.focal * rays[..., :2] / rays[..., 2:] + shot.lens.center, 0.5)
    tracks = r3.Tracks.from_array(np.hstack([far, shot.tracks.to_array()]), size=shot.size)
    model = r3.factorize(tracks, intrinsics=shot.lens)
    assert np.mean(model.track_status[:400] == r3.TrackStatus.NO_PARALLAX) > 0.98
    assert synthetic.rotation_errors(model.rotations, shot.rotations).max() < 0.02


def rms_degrees(model, shot):
    options = [model] if model.lens else [model, model.mirrored()]
    return min(np.sqrt(np.mean(synthetic.rotation_errors(m.rotations, shot.rotations) ** 2)) for m in options)


@pytest.mark.parametrize(
    ("shares", "options"),
    [
        ((0.7, 0.3), {}),
        ((0.55, 0.45), {"life": np.inf, "frames": 30}),
        ((0.5, 0.35, 0.15), {}),
        ((0.4, 0.3, 0.3), {"first": "dolly"}),
        ((0.7, 0.15, 0.15), {"first": "walk"}),
        ((0.6, 0.4), {"fov": 2}),
    ],
    ids=str,
)
def test_each_body_is_as_accurate_as_if_it_were_alone(shares, options):
    ratios = []
    for seed in range(2):
        tracks, labels, shots = bodies(shares, seed, **options)
        models, largest = r3.factorize_all(tracks), r3.factorize(tracks)
        owners = [np.bincount(labels[model.used]).argmax() for model in models]
        assert sorted(owners) == list(range(len(shares)))
        for model, owner in zip(models, owners, strict=True):
            assert np.mean(labels[model.used] == owner) > 0.98
            alone = r3.factorize(shots[owner].tracks)
            ratios.append([rms_degrees(model, shots[owner]), rms_degrees(alone, shots[owner])])
        np.testing.assert_array_equal(largest.points, models[0].points)
        assert (owners[0], len(largest.others)) == (0, len(shares) - 1)
        assert "tracks in frames 0 to" in largest.summary()["other bodies"]
    assert np.exp(np.log(ratios).mean(axis=0) @ [1, -1]) < 1.5


def test_a_body_whose_depth_is_open_is_reported(tmp_path):
    first, sliding = synthetic.scene(30, 100), synthetic.scene(30, 40, turn=0, seed=1).xy
    (model,) = r3.factorize_all(np.hstack([first.xy, sliding + 5 * np.arange(30)[:, None, None]]))
    assert model.used.tolist() == [True] * 100 + [False] * 40
    assert "40 tracks in frames 0 to 29, left out because the tracks do not fix" in model.others[0]
    model.save(tmp_path / "model.npz")
    assert r3.Reconstruction.load(tmp_path / "model.npz").others == model.others


def test_a_largest_body_without_depth_points_to_the_others():
    pan, thing = synthetic.shot("pan", 60, 300).tracks.to_array(), turning(65)[0][:, :60]
    tracks = r3.Tracks.from_array(np.hstack([thing, pan]), size=(1280, 720))
    with pytest.raises(r3.DegenerateSceneError, match=r"turns on the spot.*factorize_all"):
        r3.factorize(tracks)
    (model,) = r3.factorize_all(tracks)
    assert (model.used[:60].mean() > 0.9, model.used[60:].any()) == (True, False)


@pytest.mark.parametrize("drift", [0.05, 0.3])
@pytest.mark.parametrize("motion", ["orbit", "walk", "dolly"])
def test_one_rigid_scene_is_never_split(motion, drift, rng):
    shot = synthetic.shot(motion, 100, drift=drift, distortion=-0.2, noise=0)
    uneven = rng.normal(0, 0.3 * rng.lognormal(0, 0.7, len(shot.points))[shot.track, None], shot.xy.shape)
    assert [model.others for model in r3.factorize_all(tracks_of(shot, shot.xy + uneven))] == [()]


def test_a_clean_scene_is_not_searched(monkeypatch):
    monkeypatch.delattr(search, "compact_groups")
    assert r3.factorize(synthetic.shot("walk", 100).tracks).others == ()


def test_cuts_under_a_logo(rng):
    shots = [synthetic.shot(motion, frames, 100) for motion, frames in [("walk", 60), ("orbit", 90), ("pan", 40)]]
    blocks, ends = [shot.tracks.to_array() for shot in shots], [0, 60, 150, 190]
    padded = [
        np.pad(xy, [(ends[k], 190 - ends[k + 1]), (0, 0), (0, 0)], constant_values=np.nan)
        for k, xy in enumerate(blocks)
    ]
    tracks = r3.Tracks.from_array(np.hstack([*padded, at_rest(rng, 190, 12, 0.1)]), size=(1280, 720))
    longest, both = r3.factorize(tracks), r3.factorize_all(tracks)
    assert np.flatnonzero(longest.placed).tolist() == list(range(60, 150))
    assert [other.split("frames ")[1] for other in longest.others] == ["0 to 59", "150 to 189"]
    assert sorted(model.placed.argmax() for model in both) == [0, 60]
    assert any("turns on the spot" in other for other in both[0].others)
    check_residuals(longest, tracks)


@pytest.mark.parametrize("seed", range(4))
def test_bodies_that_turn_about_one_axis_are_never_blended(seed):
    turns = {"life": np.inf, "fov": 20, "shake": 0}
    shots = [
        synthetic.shot("orbit", 30, count, speed=speed, seed=3 * seed + k, **turns)
        for k, (count, speed) in enumerate([(120, 2.0), (90, 2.6), (60, 1.3)])
    ]
    xy = np.hstack([shot.xy.reshape(30, -1, 2) for shot in shots])
    assert r3.factorize(r3.Tracks.from_array(xy, size=shots[0].size)).rms < 1


def test_three_bodies_on_one_axis_are_told_apart(data):
    with np.load(data / "hard" / "bodies.npz") as shot:
        tracks = r3.Tracks.from_observations(shot["frame"], shot["track"], shot["xy"], size=shot["size"])
    assert [model.rms < 0.6 for model in r3.factorize_all(tracks)] == [True] * 3
