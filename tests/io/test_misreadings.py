"""Files that could be misread in silence. Each gives the right tracks, or an error that names the way out."""

import gzip
import os
import threading
import tracemalloc

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import rankthree as r3
from rankthree import synthetic

XY = np.random.default_rng(0).uniform(10, 500, (8, 7, 2)).round(2)
SEEN = np.arange(56).reshape(8, 7) % 5 > 0
GAPS = np.where(SEEN[..., None], XY, np.nan)
TABLE = r3.Tracks.from_array(XY).to_table()


@pytest.fixture
def read(tmp_path):
    def read(text, *layout, **options):
        (tmp_path / "t.csv").write_text(text)
        return r3.read_tracks(tmp_path / "t.csv", *layout, **options)

    return read


def matrix(xy, layout):
    axes = {"stacked": (2, 0, 1), "interleaved": (0, 2, 1), "track-rows": (1, 0, 2)}[layout]
    return pd.DataFrame(xy.transpose(axes).reshape((7, -1) if layout == "track-rows" else (-1, 7)))


def without(index):
    xy = GAPS.copy()
    xy[index] = np.nan
    return xy


def test_a_pipe_and_a_compressed_file(tmp_path):
    tracks = synthetic.shot("walk", 20, 100).tracks
    text = tracks.to_table().to_csv(index=False)
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[text]).start()
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode()))
    for name in ("pipe", "t.csv.gz"):
        np.testing.assert_array_equal(r3.read_tracks(tmp_path / name).to_array(), tracks.to_array())
    with pytest.raises(ValueError, match="over the limit"):
        r3.read_tracks(tmp_path / "t.csv.gz", max_bytes=len(text) - 1)


@pytest.mark.parametrize("layout", ["stacked", "interleaved", "track-rows"])
@pytest.mark.parametrize("missing", [np.s_[:0], np.s_[0], np.s_[3], np.s_[:, 0], np.s_[:, 3]], ids=str)
@pytest.mark.parametrize("sep", ",; \t")
@pytest.mark.parametrize("saved", [{}, {"index": False}, {"index": False, "header": False}, {"na_rep": "N/A"}], ids=str)
def test_a_matrix_never_shifts(saved, sep, missing, layout, read):
    text = matrix(xy := without(missing), layout).to_csv(sep=sep, **saved)
    try:
        found = read(text, layout)
    except ValueError as error:
        assert saved.get("index") is False and ("empty_rows" in str(error) or "skip_columns" in str(error))  # noqa: PT017, PT018
        found = read(text, layout, empty_rows="missing", skip_columns=0)
    np.testing.assert_array_equal(found.to_array(), xy)


@pytest.mark.parametrize("saved", [{}, {"header": False}, {"index_label": "frame"}])
def test_an_index_that_repeats(saved, read):
    table = matrix(GAPS, "interleaved").set_axis(np.arange(16) // 2)
    np.testing.assert_array_equal(read(table.to_csv(**saved), "interleaved").to_array(), GAPS)


def test_an_index_that_may_be_data(read):
    text = matrix(XY, "stacked").set_axis(np.tile(np.arange(0, 80, 10), 2)).to_csv(header=False)
    with pytest.raises(ValueError, match="may be an index"):
        read(text, "stacked")
    np.testing.assert_array_equal(read(text, "stacked", skip_columns=1).to_array(), XY)


def test_a_first_row_that_starts_with_missing_points(read):
    text = matrix(xy := without(np.s_[0, :5]), "stacked").to_csv(na_rep="N/A", index=False, header=False)
    np.testing.assert_array_equal(read(text, "stacked").to_array(), xy)
    with pytest.raises(ValueError, match="line 1: 'lost' is not a number"):
        read(text.replace("N/A", "lost"), "stacked")


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y-%m-%d"])
def test_dates(form, read):
    days = pd.date_range("2020-01-28", periods=8).strftime(form)
    table = TABLE.assign(frame=days[TABLE.frame])
    for rows in (table, table[::-1])[: 1 if form == "%d.%m.%y" else 2]:
        assert read(rows.to_csv()).frame_ids.tolist() == days.tolist()
    with pytest.raises(ValueError, match="the day and the month"):
        read("frame,track,x,y\n02/01/2020,1,0,0\n03/03/2020,1,0,0\n01/02/2020,1,0,0\n")


def test_labels_are_neither_merged_nor_invented(read):
    assert read("frame,track,x,y\n0,1.1,0,0\n1,1.10,0,0\n").track_ids.tolist() == ["1.1", "1.10"]
    text = TABLE.to_csv(index=False) + "8,1O,5,5\n"
    with pytest.raises(ValueError, match=r"line 58: '1O' is not a number.*text_labels"):
        read(text)
    assert read(text, text_labels=True).track_ids[-1] == "1O"
    assert read(TABLE.replace({"track": {6: "tip"}}).to_csv()).track_ids[-1] == "tip"


def test_what_hides_a_point(read, tmp_path):
    np.savez(path := tmp_path / "t.npz", data=XY, mask=np.dstack([~SEEN] * 2))
    with pytest.raises(ValueError, match="'mask' may say"):
        r3.read_tracks(path, "frames-points")
    np.testing.assert_array_equal(
        r3.read_tracks(path, "frames-points", variables={"occluded": "mask"}).to_array(), GAPS
    )
    with pytest.raises(ValueError, match="'mask' may say"):
        read(TABLE.assign(mask=SEEN.ravel()).to_csv())
    for column in ({"occluded": np.where(SEEN, np.nan, 1)}, {"visible": np.where(SEEN, np.nan, 0)}):
        text = TABLE.assign(**{name: values.ravel() for name, values in column.items()}).to_csv()
        np.testing.assert_array_equal(read(text).to_array(), GAPS)


def test_low_confidence_is_counted_and_an_idle_threshold_refused(read):
    tracks = read(TABLE.assign(confidence=0.2 + 0.7 * SEEN.ravel()).to_csv())
    assert (tracks.unsure, "left out 12 points of low confidence" in repr(tracks)) == (12, True)
    for arguments in [(TABLE.to_csv(),), (matrix(XY, "stacked").to_csv(), "stacked")]:
        with pytest.raises(ValueError, match="has no confidence"):
            read(*arguments, min_confidence=0.5)


def test_missing_values_never_become_points(tmp_path):
    scipy.io.savemat(tmp_path / "t.mat", {"M": scipy.sparse.csc_array(matrix(GAPS, "stacked").fillna(0))})
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["xy"] = np.where(SEEN[..., None], (XY - 10) * 100, -999).round().astype(np.int32)
        file["xy"].attrs.update({"_FillValue": -999, "scale_factor": 0.01, "add_offset": 10})
        found = [
            r3.Tracks.from_array(file["xy"]).to_array(),
            r3.Tracks.from_array(file["xy"], np.ones((8, 7))).to_array(),
        ]
    masked = np.ma.masked_array(XY, np.isnan(GAPS))
    found += [r3.read_tracks(tmp_path / n, k).to_array() for n, k in [("t.mat", "stacked"), ("t.h5", "frames-points")]]
    found += [r3.Tracks.from_array(da.from_array(masked, 3), visible).to_array() for visible in (None, np.ones((8, 7)))]
    np.testing.assert_allclose(found, [GAPS] * 6)
    np.testing.assert_array_equal(r3.Tracks.from_array([XY[0], *masked[1:]]).to_array()[1:], GAPS[1:])


def test_labels_beside_an_array(tmp_path):
    np.savez(tmp_path / "t.npz", tracks=XY[::-1], frame=np.arange(80, 0, -10), track_ids=list("abcdefg"))
    tracks = r3.read_tracks(tmp_path / "t.npz", "frames-points")
    assert (tracks.frame_ids.tolist(), tracks.track_ids.tolist()) == (list(range(10, 90, 10)), list("abcdefg"))
    np.testing.assert_array_equal(tracks.to_array(), XY)
    with pytest.raises(ValueError, match="frame has 8 labels, but in this layout there are 7"):
        r3.read_tracks(tmp_path / "t.npz", "points-frames")


@pytest.mark.parametrize("size", [None, (1280, 720)])
def test_y_upwards(size, read):
    shot = synthetic.shot("orbit", 60, 60)
    table = shot.tracks.to_table()
    model = r3.factorize(read(table.assign(y=719 - table.y).to_csv(), y_up=True, size=size))
    assert synthetic.rotation_errors(model.rotations, shot.rotations).max() < 1


def peak_of(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_small_files_stay_small(read, tmp_path):
    def long_label():
        with pytest.raises(ValueError, match="a label has 20,000 characters"):
            read("frame,track,x,y\n" + "".join(f"0,a{k},1,1\n" for k in range(20_000)) + f"0,{'b' * 20_000},1,1\n")

    def long_row():
        assert len(read("1 2 3 4\n" * 11_000 + "1.5 2 " * 11_000, "track-rows").observations().xy) == 33_000

    def unwritten():
        with h5py.File(tmp_path / "t.h5", "w") as file:
            file.create_dataset("xy", (8_000, 8_000, 2), np.uint8)
        with pytest.raises(ValueError, match="never written"):
            r3.read_tracks(tmp_path / "t.h5", "frames-points")

    assert max(peak_of(case) for case in (long_label, long_row, unwritten)) < 50e6


def test_a_large_table_takes_under_five_times_its_size(tmp_path):
    synthetic.shot("walk", 1000, 250).tracks.to_table().round(2).to_csv(tmp_path / "t.csv", index=False)
    assert peak_of(lambda: r3.read_tracks(tmp_path / "t.csv")) < 4 * (tmp_path / "t.csv").stat().st_size


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\ufeff"])
def test_a_no_break_space_after_a_label_makes_no_other_track(space, tmp_path):
    (tmp_path / "a.csv").write_text(f"frame,track,x,y\n0,nose,1,2\n1,nose{space},3,4\n", "utf-8")
    given = r3.Tracks.from_observations([0, 1], ["nose", f"nose{space}"], [[1, 2], [3, 4]])
    assert r3.read_tracks(tmp_path / "a.csv").track_ids.tolist() == given.track_ids.tolist() == ["nose"]
