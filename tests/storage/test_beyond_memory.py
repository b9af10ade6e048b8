import os
import sys

import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from distributed import Client, get_worker

import rankthree as r3
from rankthree import synthetic
from rankthree.storage import stored_tracks, stores
from tests.checks import assert_agree

XY = synthetic.scene(61, 203, zoom=0.1).xy
ARRAYS = {
    "frames-points": XY[None],
    "points-frames": XY.swapaxes(0, 1).copy(),
    "interleaved": XY.swapaxes(1, 2).reshape(122, -1),
    "stacked": XY.transpose(2, 0, 1).reshape(122, -1),
}


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(stores, "TILE_BYTES", 2**14)


@pytest.fixture(params=["mapped", "hdf5", "hdf5 in chunks", "zarr", "dask", "dask in rows"])
def store(request, tmp_path):
    def store(array):
        odd = tuple({1: 1, 2: 1}.get(length, length // 3 + 2) for length in array.shape)
        if request.param == "mapped":
            np.save(tmp_path / "a.npy", array)
            return np.load(tmp_path / "a.npy", mmap_mode="r")
        if request.param.startswith("hdf5"):
            file = h5py.File(tmp_path / "a.h5", "w")
            return file.create_dataset("a", data=array, chunks=odd if "chunks" in request.param else None)
        if request.param == "zarr":
            return zarr.create_array(tmp_path / "a.zarr", data=array, chunks=odd)
        return da.from_array(array, odd if request.param == "dask" else {0: 7})

    return store


@pytest.mark.parametrize("layout", ARRAYS)
def test_factorize(store, layout):
    tracks = r3.Tracks.from_matrix(store(ARRAYS[layout]), layout)
    assert isinstance(tracks.dense, stores.Store)
    assert_agree(r3.factorize(tracks), r3.factorize(XY))
    np.testing.assert_array_equal(tracks.to_array(), XY)


def test_results_agree_where_the_svd_stops_early():
    xy = synthetic.scene(400, 3000).xy
    assert_agree(r3.factorize(da.from_array(xy, (70, 1100, 2))), r3.factorize(xy))


def test_bad_tracks(store):
    xy = XY.copy()
    xy[30:, :80:5] += 15
    xy[40:, 138:] += np.random.default_rng(0).normal(0, 20, (65, 2)) * (np.arange(65) % 3 == 0)[:, None]
    assert_agree(r3.factorize(store(xy)), r3.factorize(xy))


@pytest.mark.parametrize("store", ["hdf5 in chunks", "dask"], indirect=True)
def test_complete_tracks_with_perspective_are_never_gathered(store, monkeypatch):
    film = synthetic.shot("orbit", 120, 3500, life=np.inf)
    xy = film.tracks.to_array()
    monkeypatch.setattr(stores, "TILE_BYTES", 2**20)
    monkeypatch.setattr(stored_tracks, "MAX_GATHERED", 1000)
    model = r3.factorize(r3.Tracks.from_array(store(xy), size=film.size))
    assert model.lens.focal == pytest.approx(film.lens.focal, rel=0.005)
    assert_agree(model, r3.factorize(film.tracks), tolerance=1e-3)


def test_few_tracks_with_gaps_are_solved_in_memory(store, monkeypatch):
    xy = XY.copy()
    xy[20:25, 7] = np.nan
    array = store(xy)
    assert_agree(r3.factorize(array), r3.factorize(xy))
    monkeypatch.setattr(stored_tracks, "MAX_GATHERED", 1000)
    with pytest.raises(ValueError, match="over 1,000 observations"):
        r3.factorize(array)


@pytest.mark.parametrize(
    ("center", "change"),
    [(True, 1e7), (False, 0), (True, "f4"), (True, ">i4"), (True, "tiny"), (False, "noise"), (True, "F")],
)
def test_truncated_svd(store, center, change, rng):
    matrix = ARRAYS["stacked"][:-1]
    if change in ("f4", ">i4"):
        matrix = matrix.astype(change)
    elif isinstance(change, str):
        matrix = {"tiny": matrix * 1e-200, "noise": rng.standard_normal((40, 210)), "F": matrix.copy("F")}[change]
    else:
        matrix = matrix + change
    found, expected = (r3.truncated_svd(array, center=center) for array in (store(matrix), matrix))
    for name in ("u", "s", "vt", "mean"):
        truth = getattr(expected, name)
        tolerance = (1e-4 if change == "f4" else 1e-7) * np.abs(truth).max()
        np.testing.assert_allclose(getattr(found, name), truth, atol=tolerance, rtol=0, strict=True)


def test_not_finite(store):
    with pytest.raises(ValueError, match="NaN"):
        r3.truncated_svd(store(np.where(ARRAYS["stacked"] > 500, np.nan, 1)))


@pytest.mark.parametrize(("chunks", "reads_a_pass"), [((2, 203, 2), 1), ((61, 5, 2), 2)])
def test_reads(chunks, reads_a_pass):
    counts = []
    array = da.from_array(XY, chunks).map_blocks(lambda block: counts.append(block.size) or block, meta=XY[:0])
    r3.factorize(array)
    passes = r3.truncated_svd(ARRAYS["interleaved"], center=True).passes
    assert sum(counts) / XY.size <= reads_a_pass * passes + 2 + (0.2 if reads_a_pass == 1 else 1)


def test_factorize_many(store):
    xy = np.array([synthetic.scene(12, 30, depth=seed != 7, seed=seed).xy for seed in range(9)])
    found, expected = r3.factorize_many(store(xy)), r3.factorize_many(xy)
    assert_agree(found, expected)
    assert list(found.errors) == np.flatnonzero(~found.ok).tolist() == [7]


def test_a_cluster_whose_worker_dies(tmp_path):
    def die_once(block, block_id=None):
        if block_id[0] == 5 and len(list(tmp_path.iterdir())) < 2:
            (tmp_path / f"{os.getpid()}-{len(list(tmp_path.iterdir()))}").touch()
            if len(list(tmp_path.iterdir())) == 2:  # in the second pass
                os._exit(1)
        return block if get_worker() else None

    array = da.from_array(XY, (6, 120, 2)).map_blocks(die_once, meta=XY[:0])
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50):
        assert_agree(r3.factorize(array), r3.factorize(XY))
        clips = np.array([XY, XY[::-1]])
        assert_agree(r3.factorize_many(da.from_array(clips, (1, 30, -1, -1))), r3.factorize_many(clips))
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("model", ["scaled", "pinhole"])
def test_a_large_npy_is_mapped_and_never_resident(tmp_path, run_python, model):
    xy = (
        synthetic.scene(2000, 8000).xy
        if model == "scaled"
        else synthetic.shot("orbit", 2000, 8000, life=np.inf, speed=0.1).xy
    )
    np.save(tmp_path / "big.npy", xy.reshape(2000, 8000, 2))
    script = f"""
        import re, rankthree as r3
        from rankthree import synthetic
        peak = lambda: 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        r3.factorize(synthetic.scene(400, 400).xy)
        r3.factorize(synthetic.shot("orbit", 120, 3500, life=float("inf")).xy.reshape(120, -1, 2))  # loads the kernels
        before = peak()
        model = r3.factorize(r3.read_tracks({str(tmp_path / "big.npy")!r}, "frames-points", max_bytes=10**6))
        print(model.model, round(model.rms, 2), peak() - before < 2000 * 8000 * 16 / 3)
    """
    assert run_python(script) == f"{model} 0.5 True"
