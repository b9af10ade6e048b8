"""Tracks as other programs and libraries save them."""

import bz2
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray
import zarr

import rankthree as r3

pytestmark = pytest.mark.filterwarnings(
    "ignore::Warning:tables", "ignore::pandas.errors.PerformanceWarning", "ignore:.*track_times"
)

SEEN = np.arange(24).reshape(4, 6) % 5 > 0
GAPS = np.where(SEEN[..., None], np.random.default_rng(0).uniform(1, 99, (4, 6, 2)).round(2), np.nan)
TABLE = r3.Tracks.from_array(GAPS).to_table()
PARTS = list("abcdef")


def assert_reads(path, *layout, expected=GAPS, **options):
    tracks = r3.read_tracks(path, *layout, **options)
    np.testing.assert_allclose(tracks.to_array(), expected)
    return tracks


def deeplabcut():
    columns = pd.MultiIndex.from_product(
        [["net"], PARTS, ["x", "y", "likelihood"]], names=["scorer", "bodyparts", "coords"]
    )
    return pd.DataFrame(np.dstack([np.nan_to_num(GAPS, nan=7), SEEN]).reshape(4, -1), columns=columns)


@pytest.mark.parametrize("kind", ["table", "fixed"])
def test_deeplabcut_in_hdf5(kind, tmp_path):
    deeplabcut().to_hdf(tmp_path / "a.h5", key="df_with_missing", format=kind)
    tracks = assert_reads(tmp_path / "a.h5")
    assert (tracks.track_ids.tolist(), tracks.unsure) == (PARTS, 5)


def test_deeplabcut_with_images_for_frames(tmp_path):
    table = deeplabcut().set_axis(pd.MultiIndex.from_product([["data"], ["v"], [f"i{k}.png" for k in range(8, 12)]]))
    table[::-1].to_hdf(tmp_path / "a.h5", key="keypoints")
    assert assert_reads(tmp_path / "a.h5").frame_ids[0] == "data/v/i8.png"


def test_columns_and_header_rows_in_any_order(tmp_path):
    path, table = tmp_path / "a.csv", deeplabcut()
    for text in (table.sort_index(axis=1, level=2).to_csv(), table.swaplevel(axis=1).to_csv()):
        path.write_text(text)
        assert_reads(path)
    for text in (table.to_csv(), TABLE.rename(columns={"track": "particle"}).to_csv()):
        path.write_text("\n".join(",".join(np.roll(line.split(","), -1)) for line in text.splitlines()))
        assert_reads(path)


def test_trackpy_stores(tmp_path):
    table = TABLE.rename(columns={"track": "particle"}).assign(note="text")
    with pd.HDFStore(tmp_path / "a.h5") as store:
        for frame, rows in table.groupby("frame"):
            store[f"Frame_{frame}"] = rows
        store["_Frames_Cache"] = pd.DataFrame({"frame": range(4)})
    assert_reads(tmp_path / "a.h5")
    for key in ("FrameData", "other"):
        table.to_hdf(tmp_path / "b.h5", key=key, format="table", data_columns=["frame"])
    with pytest.raises(ValueError, match="the tables FrameData, other"):
        r3.read_tracks(tmp_path / "b.h5")
    assert_reads(tmp_path / "b.h5", variables={"table": "FrameData"})


@pytest.mark.filterwarnings("ignore:The Pickle codec")
def test_a_store_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    deeplabcut().to_hdf(tmp_path / "a.h5", key="df", format="table")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["df/table"].attrs["values_block_0_kind"] = file["df"].attrs["info"] = np.bytes_(pickle.dumps(Trap(), 0))
    with pytest.raises(ValueError, match="could run code"):
        r3.read_tracks(tmp_path / "a.h5")
    zarr.create_array(tmp_path / "a.zarr", shape=(4, 6, 2), dtype="f8", zarr_format=2, compressors={"id": "pickle"})
    with pytest.raises(ValueError, match="pickle"):
        r3.read_tracks(tmp_path / "a.zarr", "frames-points")
    assert not (tmp_path / "ran").exists()


def test_a_trackmate_track_ends_where_it_splits(tmp_path):
    table = pd.concat([TABLE, pd.DataFrame([[2, 1, 5, 5], [0, 2, 5, 5]], columns=TABLE.columns)])
    table.set_axis(["FRAME", "TRACK_ID", "POSITION_X", "POSITION_Y"], axis=1).to_csv(tmp_path / "a.csv", index=False)
    expected = GAPS.copy()
    expected[2:, 1] = expected[0, 2] = np.nan
    assert assert_reads(tmp_path / "a.csv", expected=expected).skipped == 5


@pytest.mark.parametrize("objects", ["", "     1"])
def test_model2point(objects, tmp_path):
    rows = TABLE.sort_values("track").itertuples()
    (tmp_path / "a.txt").write_text(
        "".join(f"{objects}{r.track + 1:6}{r.x:12.2f}{r.y:12.2f}{r.frame:12.2f}\n" for r in rows)
    )
    assert assert_reads(tmp_path / "a.txt").track_ids[0] == 1


def test_bundle_adjustment_in_the_large(tmp_path):
    rows = "".join(f"{row.frame} {row.track}   {row.x:e} {-row.y:e}\n" for row in TABLE.itertuples())
    (tmp_path / "a.txt.bz2").write_bytes(bz2.compress(f"4 6 {len(TABLE)}\n{rows}".encode() + b"0.5\n" * 54))
    assert_reads(tmp_path / "a.txt.bz2")
    (tmp_path / "a.txt").write_text(f"4 6 {len(TABLE) + 1}\n{rows}")
    with pytest.raises(ValueError, match="promises"):
        r3.read_tracks(tmp_path / "a.txt")


def test_parquet_and_structured_arrays(tmp_path):
    named = TABLE.assign(track=pd.Categorical(np.array(PARTS)[TABLE.track])).sort_values("track")
    named.to_parquet(tmp_path / "a.parquet")
    np.save(tmp_path / "a.npy", TABLE.to_records(index=False))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["spots"] = TABLE.to_records(index=False)
    assert assert_reads(tmp_path / "a.parquet").track_ids.tolist() == PARTS
    assert_reads(tmp_path / "a.npy")
    assert_reads(tmp_path / "a.h5")


def test_zarr(tmp_path):
    zarr.save_array(tmp_path / "plain", GAPS)
    packing = {"xy": {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -1}}
    cube = xarray.Dataset({"xy": (("frame", "point", "axis"), GAPS)}, {"frame": [2, 4, 6, 8]})
    cube.to_zarr(tmp_path / "a.zarr", encoding=packing, consolidated=False)
    assert_reads(tmp_path / "plain", "frames-points")
    assert assert_reads(tmp_path / "a.zarr", "frames-points").frame_ids.tolist() == [2, 4, 6, 8]


def test_matlab_structs(tmp_path):
    by_track = np.array(
        [(g.frame.to_numpy(), g.x.to_numpy(), g.y.to_numpy()) for _, g in TABLE.groupby("track")], "O,O,O"
    )
    by_track.dtype.names = "frame", "x", "y"
    contents = [
        ({"run": {"name": "a", "result": {"tracks": GAPS}}}, "frames-points"),
        ({"table": {name: column.to_numpy() for name, column in TABLE.items()}}, None),
        ({"spots": TABLE.to_records(index=False)}, None),
        ({"tracks": by_track}, None),
    ]
    for content, layout in contents:
        scipy.io.savemat(tmp_path / "a.mat", content, do_compression=True)
        assert_reads(tmp_path / "a.mat", layout)
    scipy.io.savemat(tmp_path / "a.mat", {"run": {"xy": np.zeros((400, 400, 2))}}, do_compression=True)
    with pytest.raises(ValueError, match="over the limit"):
        r3.read_tracks(tmp_path / "a.mat", "frames-points", max_bytes=10**5)
