"""Stored tracks with gaps, solved in runs of frames. The limits are lowered, so that a short shot has several runs."""

import functools
import os
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic
from rankthree.pipeline import joining, runs
from rankthree.pipeline.run_tasks import Links
from rankthree.storage import stored_tracks, stores
from tests.checks import assert_agree
from tests.shots import bodies

shot = functools.cache(synthetic.shot)
WALK = shot("walk", 600, 100, life=30)


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    """Nothing can be gathered, either."""
    monkeypatch.setattr(runs, "IN_MEMORY", 1000)
    monkeypatch.setattr(runs, "RUN", 25_000)
    monkeypatch.setattr(stored_tracks, "MAX_GATHERED", 1000)
    monkeypatch.setattr(stores, "TILE_BYTES", 2**21)
    with dask.config.set(scheduler="synchronous"):
        yield


def table_of(film):
    return pd.DataFrame({"frame": film.frame, "track": film.track, "x": film.xy[:, 0], "y": film.xy[:, 1]})


def tracks_of(table, size=WALK.size):
    return r3.Tracks.from_observations(table.frame, table.track, table[["x", "y"]], size=size)


def on_dask(table):
    return dd.from_pandas(table.reset_index(drop=True), npartitions=5)


@functools.cache
def walk_in_runs():
    return r3.factorize(tracks_of(on_dask(table_of(WALK))))


def errors(model, film):
    """Of the rotations, and of the path or, without one, of the points."""
    twins = [model] if model.lens else [model, model.mirrored()]
    turn = min(np.sqrt(np.mean(synthetic.rotation_errors(twin.rotations, film.rotations) ** 2)) for twin in twins)
    if model.model == "pinhole":
        return np.array([turn, synthetic.shape_error(model.centers, film.centers)])
    return np.array([turn, synthetic.shape_error(model.points[model.used], film.points[model.used])])


@pytest.mark.parametrize(
    ("motion", "scene", "options"),
    [
        ("walk", {}, {}),
        ("dolly", {}, {"robust": False}),
        ("orbit", {"distortion": -0.2}, {}),
        ("orbit", {"life": 2000}, {}),
        ("orbit", {"fov": 0.01}, {}),
        ("orbit", {"fov": 0.01}, {"camera": "orthographic"}),
        ("pan", {}, {"camera": "tripod"}),
        ("walk", {"fov": (70, 50)}, {}),
    ],
)
def test_as_accurate_as_in_memory(motion, scene, options):
    film = shot(motion, 700, 100, **scene)
    found, expected = (r3.factorize(tracks, **options) for tracks in (tracks_of(on_dask(table_of(film))), film.tracks))
    assert found.model == expected.model
    assert found.placed.all()
    assert (errors(found, film) < 1.5 * errors(expected, film)).all()
    assert found.rms < 1.005 * expected.rms
    assert (found.track_status == expected.track_status).mean() > 0.97
    assert 0.5 < np.nanmedian(found.point_uncertainty / expected.point_uncertainty) < 2
    assert found.depth_uncertainty == (expected.depth_uncertainty and pytest.approx(expected.depth_uncertainty, 0.5))
    # One number's error may be near zero by luck. Within one standard error, its expected error is under √2 times.
    if expected.lens:
        assert np.sqrt(np.mean((found.lens.focal / expected.lens.focal - 1) ** 2)) < expected.focal_uncertainty


def test_focal_lengths_that_are_given_are_held():
    film = shot("walk", 700, 100, fov=(70, 50))
    found, expected = (
        r3.factorize(tracks, intrinsics=film.lens) for tracks in (tracks_of(on_dask(table_of(film))), film.tracks)
    )
    np.testing.assert_array_equal(found.lens.focal, film.lens.focal)
    assert (errors(found, film) < 1.5 * errors(expected, film)).all()


def test_bad_tracks_go_and_the_figures_are_those_of_the_result(rng):
    table = table_of(WALK)
    jumps, glitches = (WALK.track % 10 == 0) & (WALK.age > 10), rng.random(len(table)) < 0.002
    table["y"] += 20 * jumps + 30 * glitches
    model = r3.factorize(tracks_of(on_dask(table)))
    assert (errors(model, WALK) < 1.5 * errors(r3.factorize(tracks_of(table)), WALK)).all()
    assert model.used[WALK.track[jumps & (WALK.age == 20)]].mean() < 0.05
    is_rejected = pd.MultiIndex.from_arrays([WALK.frame, WALK.track]).isin([*map(tuple, model.rejected)])
    assert is_rejected[glitches & model.used[WALK.track]].mean() > 0.95
    fitted = model.used[WALK.track] & ~is_rejected
    squares = pd.Series(np.square(model.residuals(tracks_of(table))).mean(axis=1))[fitted]
    assert model.rms == pytest.approx(np.sqrt(squares.mean()))
    np.testing.assert_allclose(model.frame_rms, np.sqrt(squares.groupby(table.frame).mean()))
    np.testing.assert_allclose(model.track_rms[model.used], np.sqrt(squares.groupby(table.track).mean()))


@pytest.mark.parametrize("kind", ["hdf5", "mapped", "zarr", "dask", "parquet", "shuffled"])
def test_every_source_gives_one_result(kind, tmp_path, monkeypatch):
    expected, xy = walk_in_runs(), WALK.tracks.to_array()
    if kind == "hdf5":
        monkeypatch.setitem(sys.modules, "dask", None)
        monkeypatch.setattr("rankthree.storage.pieces.require", None)
        array = h5py.File(tmp_path / "a.h5", "w").create_dataset("a", data=xy.swapaxes(0, 1), chunks=(300, 90, 2))
        tracks = r3.Tracks.from_array(array, layout="points-frames", size=WALK.size)
    elif kind == "mapped":
        np.save(tmp_path / "a.npy", xy)
        tracks = r3.Tracks.from_array(np.load(tmp_path / "a.npy", mmap_mode="r"), size=WALK.size)
    elif kind == "zarr":
        tracks = r3.Tracks.from_array(zarr.create_array(tmp_path, data=xy, chunks=(200, 900, 2)), size=WALK.size)
    elif kind == "dask":
        tracks = r3.Tracks.from_array(da.from_array(xy, (130, 700, 1)), size=WALK.size)
    elif kind == "parquet":
        on_dask(table_of(WALK)).to_parquet(tmp_path, write_index=False)
        tracks = tracks_of(dd.read_parquet(tmp_path))
    else:
        tracks = tracks_of(on_dask(table_of(WALK).sample(frac=1, random_state=0)))
    assert_agree(r3.factorize(tracks), expected)


def test_a_data_frame_keeps_its_labels_and_may_have_empty_partitions():
    table = table_of(WALK).assign(frame=10 * WALK.frame + 3, track=[f"t{track}" for track in WALK.track])
    stored = on_dask(table)
    model = r3.factorize(stored[stored.frame > 1500])
    expected = tracks_of(table[table.frame > 1500])
    np.testing.assert_array_equal(model.frame_ids, expected.frame_ids)
    np.testing.assert_array_equal(model.track_ids, expected.track_ids)
    assert np.nanmedian(np.abs(model.residuals(expected))) < 0.4


@pytest.mark.parametrize("life", [30, np.inf])
def test_a_small_data_frame_gives_the_result_in_memory(life, monkeypatch):
    monkeypatch.setattr(runs, "IN_MEMORY", 10**6)
    monkeypatch.setattr(stored_tracks, "MAX_GATHERED", 10**6)
    table = table_of(shot("orbit", 80, 60, life=life, fov=0.01))
    tracks = tracks_of(on_dask(table))
    assert_agree(r3.factorize(tracks), r3.factorize(tracks_of(table)), tolerance=0)
    np.testing.assert_array_equal(tracks.to_array(), tracks_of(table).to_array())


def test_only_the_larger_side_of_a_cut_is_placed():
    table = table_of(WALK).assign(track=WALK.track + 10**6 * (WALK.frame < 230))
    np.testing.assert_array_equal(r3.factorize(tracks_of(on_dask(table))).placed, np.arange(600) >= 230)


def test_a_refusal_is_that_of_the_keyframes():
    with pytest.raises(r3.DegenerateSceneError, match="turns on the spot"):
        r3.factorize(tracks_of(on_dask(table_of(shot("pan", 700, 100)))))


def test_a_bad_joint_is_refused(monkeypatch):
    def twisted(links, free):
        found = np.tile(np.eye(4), (len(links), 1, 1))
        found[-1, :3, :3] = Rotation.from_rotvec([0.1, 0.1, 0.1]).as_matrix()
        return found

    monkeypatch.setattr(joining, "similarities", twisted)
    with pytest.raises(r3.DegenerateSceneError, match="runs of frames do not fit together"):
        r3.factorize(tracks_of(on_dask(table_of(WALK))))


def test_similarities_close_a_loop_despite_a_wrong_link(rng):
    points, links, tracks = rng.standard_normal((100, 3)), [], np.arange(40)
    for run in range(5):
        own = (tracks + 20 * run) % 100
        moved = (1 + 0.02 * run) * Rotation.from_rotvec([0.03 * run, 0, 0.01 * run]).apply(points[own]) + 0.1 * run
        links.append(Links(own, moved, np.tile(1e-8 * np.eye(3), (40, 1, 1))))
    links[2].points[0] += 1
    for own, similarity in zip(links, joining.similarities(tuple(links), 7), strict=True):
        np.testing.assert_allclose(
            own.points[1:] @ similarity[:3, :3].T + similarity[:3, 3], points[own.tracks[1:]], atol=1e-6
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: pd.concat([table, table[:1]]), "track 7 is observed twice in frame 100"),
        (lambda table: table.assign(x=table.x.where(table.index > 0, np.inf)), "track 7 is infinite in frame 100"),
        (lambda table: table.assign(frame=table.frame.where(table.index > 0)), "frame has a missing label"),
        (lambda table: table.drop(columns="y"), "lacks y"),
        (lambda table: table[:0], "no observations"),
        (lambda table: table.assign(x=np.nan), "no point is seen"),
        (lambda table: table.assign(track=table.index), "share too few tracks"),
    ],
)
def test_bad_data_frames(change, message):
    with pytest.raises(ValueError, match=message):
        r3.factorize(on_dask(change(table_of(WALK).assign(frame=WALK.frame + 100, track=WALK.track + 7))))


def test_columns_must_come_from_one_data_frame():
    table = on_dask(table_of(WALK))
    with pytest.raises(ValueError, match="one column of a data frame"):
        r3.Tracks.from_observations(table.frame, table.track, WALK.xy)
    with pytest.raises(ValueError, match="partitioned differently"):
        r3.Tracks.from_observations(table.frame, table.track.repartition(npartitions=2), (table.x, table.y))


def test_a_worker_dies_among_the_runs(tmp_path):
    def die_once(partition):
        if (tmp_path / "armed").exists() and partition.frame.min() == 360:
            (tmp_path / "armed").rename(tmp_path / "died")
            os._exit(1)
        return partition

    def arm(stage, _):
        if stage == "refining the runs":
            (tmp_path / "armed").touch()

    table, expected = table_of(WALK), walk_in_runs()
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50):
        model = r3.factorize(tracks_of(on_dask(table).map_partitions(die_once, meta=table[:0])), progress=arm)
    assert (tmp_path / "died").exists()
    assert_agree(model, expected)


def test_another_body_is_named():
    tracks, labels, shots = bodies((0.8, 0.2), 0)
    model = r3.factorize(tracks_of(on_dask(table_of(tracks.observations()))))
    assert np.mean(labels[model.used] == 0) > 0.95
    assert synthetic.rotation_errors(model.rotations, shots[0].rotations).max() < 0.2
    assert len(model.others) == 1
    assert "tracks or more in frames 0 to 99" in model.others[0]
