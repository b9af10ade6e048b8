import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic

XY = synthetic.scene(6, 9, noise=0.01).xy
X, Y = XY[..., 0], XY[..., 1]


@pytest.mark.parametrize(
    ("array", "layout"),
    [
        (np.concatenate([X, Y]), "stacked"),
        (np.asfortranarray(np.concatenate([X, Y])), "stacked"),
        (np.stack([X, Y], axis=1).reshape(12, 9), "interleaved"),
        (XY.transpose(1, 0, 2).reshape(9, 12), "track-rows"),
        (XY[None, None], "frames-points"),
        (XY.transpose(1, 0, 2).copy(), "points-frames"),
        ((X, Y), "frames-points"),
        ([X.T, Y.T], "points-frames"),
    ],
)
def test_every_layout_gives_the_same_model(array, layout):
    tracks = r3.Tracks.from_matrix(array, layout)
    np.testing.assert_array_equal(tracks.to_array(), XY)
    np.testing.assert_allclose(r3.factorize(tracks).points, r3.factorize(XY).points, atol=1e-9)
    assert not isinstance(array, np.ndarray) or np.shares_memory(tracks.dense, array)


def test_track_rows_mark_and_end_early():
    xy = r3.Tracks.from_matrix([[1, 2, -1, -1, -1, 6], [7, 8]], "track-rows").to_array()
    np.testing.assert_array_equal(xy[..., 0], [[1, 7], [np.nan, np.nan], [-1, np.nan]])


def test_visibility_and_masks_hide_observations():
    visible = np.ones((6, 9), int)
    visible[2, 3] = 0
    masked = np.ma.array(XY, mask=np.dstack([visible == 0] * 2))
    for tracks in (r3.Tracks.from_array(XY[None], visible[None]), r3.Tracks.from_array(masked)):
        np.testing.assert_array_equal(np.isnan(tracks.to_array()).all(axis=2), visible == 0)
    assert not np.isnan(XY).any()


@pytest.mark.parametrize("dropped", [0, 4])
def test_observations_in_any_order(dropped, rng):
    frame, track = (index.ravel() for index in np.indices((6, 9)))
    rows = rng.permutation(54)[dropped:]
    tracks = r3.Tracks.from_observations(10 * frame[rows], track[rows] - 0.5, XY.reshape(-1, 2)[rows])
    np.testing.assert_array_equal(tracks.frame_ids, 10 * np.arange(6))
    seen = np.isin(np.arange(54), rows).reshape(6, 9, 1)
    np.testing.assert_array_equal(tracks.to_array(), np.where(seen, XY, np.nan))


def test_text_labels_keep_their_order():
    tracks = r3.Tracks.from_observations(np.array(["f9", "f10"], object), ["a", "a"], [[1, 2], [3, 4]])
    assert tracks.frame_ids.tolist() == ["f9", "f10"]
    assert tracks.to_array()[:, 0, 0].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: r3.Tracks.from_array(X), "from_matrix"),
        (lambda: r3.Tracks.from_array(np.ones((4, 5, 3))), r"shape \(frames, points, 2\)"),
        (lambda: r3.Tracks.from_array(XY[:0]), "empty"),
        (lambda: r3.Tracks.from_array(XY, X / 1000), "threshold"),
        (lambda: r3.Tracks.from_array(XY, X.T > 0), "visible must have shape"),
        (lambda: r3.Tracks.from_array(XY, frame_ids=[1, 2]), "6 are needed"),
        (lambda: r3.Tracks.from_array(XY, frame_ids=[1, 2, 3, 3, 4, 5]), "label 3 more than once"),
        (lambda: r3.Tracks.from_matrix(X.T, "stacked"), "allows: track-rows"),
        (lambda: r3.Tracks.from_matrix(X, "rows"), "layout must be one of"),
        (lambda: r3.Tracks.from_observations([0, 0], ["a", "a"], np.eye(2)), "track a is observed twice"),
        (lambda: r3.Tracks.from_observations([0, np.nan], [0, 0], np.eye(2)), "missing label"),
        (lambda: r3.Tracks.from_observations([0], [0, 1], np.eye(2)), "must have shapes"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("gaps", [False, True])
def test_select(gaps, rng):
    xy = rng.random((4, 3, 2))
    xy[1, 2] = np.nan if gaps else 0
    frame, track = np.divmod(np.arange(12), 3)
    tracks = r3.Tracks.from_observations(10 * frame, np.array(list("abc"))[track], xy.reshape(-1, 2), size=(640, 480))
    some = tracks.select(frames=[30, 10], tracks=[True, False, True])
    assert (some.frame_ids.tolist(), some.track_ids.tolist(), some.size) == ([10, 30], ["a", "c"], (640, 480))
    np.testing.assert_array_equal(some.to_array(), xy[1::2, ::2])
    for options, message in [
        ({"frames": [5]}, "no frame 5"),
        ({"tracks": [True]}, "shape"),
        ({"frames": []}, "no frame is"),
    ]:
        with pytest.raises(ValueError, match=message):
            tracks.select(**options)


@pytest.mark.parametrize("size", [(640,), (0, 480), (640.5, 480), (np.nan, 1)])
def test_a_bad_size(size):
    with pytest.raises(ValueError, match="width, height"):
        r3.Tracks.from_array(np.zeros((3, 3, 2)), size=size)
