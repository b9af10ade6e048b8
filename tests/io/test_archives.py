import h5py
import imodmodel
import numpy as np
import pytest
import scipy.io

import rankthree as r3

XY = np.random.default_rng(0).random((4, 6, 2))
SEEN = np.arange(24).reshape(4, 6) % 5 > 0
GAPS = np.where(SEEN[..., None], XY, np.nan)
INTERLEAVED = XY.transpose(0, 2, 1).reshape(8, 6)


def save(path, variables):
    if path.name == "new.mat":  # MATLAB 7.3
        with h5py.File(path, "w", userblock_size=512) as file:
            file.update({name: np.transpose(value) for name, value in variables.items()})
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(variables)
    elif path.suffix == ".mat":
        scipy.io.savemat(path, variables, do_compression=True)
    else:
        np.savez_compressed(path, **variables)
    return path


each_file = pytest.mark.parametrize("name", ["t.npz", "old.mat", "new.mat", "t.h5"])


@each_file
@pytest.mark.parametrize(
    ("variables", "layout", "options"),
    [
        ({"pred_tracks": XY[None], "pred_visibility": SEEN[None]}, "frames-points", {}),
        ({"tracks": XY.swapaxes(0, 1), "occluded": ~SEEN.T, "query_points": XY[0]}, "points-frames", {}),
        ({"track_x": GAPS[..., 0].T, "track_y": GAPS[..., 1].T}, "points-frames", {}),
        ({"M": INTERLEAVED, "W": SEEN.repeat(2, axis=0) * 1.0, "M_true": INTERLEAVED + 1}, "interleaved", {}),
        ({"data": INTERLEAVED, "confidence": 0.1 + 0.8 * SEEN}, "interleaved", {}),
        ({"xy": XY, "visible": 0.1 + 0.8 * SEEN}, "frames-points", {"min_confidence": 0.5}),
        ({"a": XY, "b": -XY, "c": ~SEEN}, "frames-points", {"variables": {"xy": "a", "occluded": "c"}}),
        (r3.Tracks.from_array(GAPS).columns(), None, {}),
        (r3.Tracks.from_array(XY).columns() | {"visible": SEEN.ravel()}, None, {}),
        (
            {"tracks": GAPS, "flow_x": XY[0], "flow_y": XY[1], "frames": range(4), "track_ids": range(6)},
            "frames-points",
            {},
        ),
        ({"run/tracks": XY, "run/scores": 0.1 + 0.8 * SEEN}, "frames-points", {"min_confidence": 0.5}),
    ],
)
def test_arrays(name, variables, layout, options, tmp_path):
    np.testing.assert_array_equal(r3.read_tracks(save(tmp_path / name, variables), layout, **options).to_array(), GAPS)


@each_file
@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"a": XY, "b": XY}, r"a \(4, 6, 2\).*--variable xy=NAME"),
        ({"xy": XY, "flags": SEEN}, "'flags' may say where points are visible, or occluded"),
        ({"xy": XY, "visible": 0.1 + 0.8 * SEEN}, "Threshold"),
        ({"xy": XY, "visible": SEEN.T}, "does not go with"),
        ({"xy": np.zeros((400, 600, 2))}, "over the limit"),
    ],
)
def test_doubtful_arrays(name, variables, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        r3.read_tracks(save(tmp_path / name, variables), "frames-points", max_bytes=10**5)


@each_file
@pytest.mark.parametrize("kept", [0, 0.3, 0.9])
def test_a_truncated_archive(name, kept, tmp_path):
    content = save(tmp_path / name, {"xy": XY}).read_bytes()
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(ValueError, match="cannot read"):
        r3.read_tracks(tmp_path / name, "frames-points")


def test_nothing_is_unpickled(tmp_path):
    with pytest.raises(ValueError, match="pickle"):
        r3.read_tracks(save(tmp_path / "t.npz", {"xy": XY.astype(object)}), "frames-points")


def test_visibility_in_a_second_file(tmp_path):
    np.save(tmp_path / "xy.npy", XY[None])
    np.save(tmp_path / "seen.npy", SEEN[None, ..., None])
    tracks = r3.read_tracks(tmp_path / "xy.npy", "frames-points", visible=tmp_path / "seen.npy")
    np.testing.assert_array_equal(tracks.to_array(), GAPS)


def test_imod(tmp_path):
    models, path = imodmodel.models, tmp_path / "beads.fid"
    beads = [np.column_stack([XY[:, p], np.arange(4) - 1e-5])[SEEN[:, p]] for p in range(6)]
    models.ImodModel(objects=[models.Object(contours=[models.Contour(points=bead) for bead in beads])]).to_file(path)
    np.testing.assert_allclose(r3.read_tracks(path).to_array(), GAPS, rtol=1e-6)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(ValueError, match="cut short"):
        r3.read_tracks(path)


@pytest.mark.parametrize(
    ("name", "layout", "frames", "tracks"),
    [
        ("hotel/measurement_matrix.txt", "interleaved", 101, 215),
        ("hotel/tracks.mat", "points-frames", 51, 500),
        ("hotel/drifting_tracks.mat", "frames-points", 51, 518),
        ("gaps/house.mat", "interleaved", 10, 672),
        ("gaps/bear.mat", "interleaved", 196, 827),
        ("gaps/dino_tracks.txt", "track-rows", 36, 4983),
        ("tilt_series/BBa.fid", None, 61, 25),
        ("formats/desktop_tracks.txt", "track-rows", 250, 26),
        ("formats/deeplabcut_labels.csv", None, 55, 5),
        ("formats/deeplabcut_predictions.csv", None, 60, 25),
        ("formats/trackpy.csv", None, 5, 412),
    ],
)
def test_real_files(name, layout, frames, tracks, data):
    assert r3.read_tracks(data / name, layout).to_array().shape == (frames, tracks, 2)


def test_real_files_that_hold_the_same_tracks(data):
    matrix, text = (
        r3.read_tracks(data / "gaps" / n, k)
        for n, k in [("dino.mat", "interleaved"), ("dino_tracks.txt", "track-rows")]
    )
    np.testing.assert_allclose(matrix.to_array(), text.to_array(), atol=0.01, rtol=0)
    spots = r3.read_tracks(data / "formats" / "trackmate_spots.csv")
    assert len(spots.observations().xy) + spots.skipped == 400
