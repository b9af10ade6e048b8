import numpy as np
import pandas as pd
import pytest

import rankthree as r3

CLEAN = "frame,track,x,y\n1,7,1.5,2\n1,8,3,4.25\n2,7,5,6\n"
EXPECTED = [[[1.5, 2], [3, 4.25]], [[5, 6], [np.nan, np.nan]]]
DEEPLABCUT = """scorer,net,net,net,net,net,net
bodyparts,nose,nose,nose,tail,tail,tail
coords,x,y,likelihood,x,y,likelihood
1,1.5,2,0.99,3,4.25,0.7
2,5,6,1,50,60,0.1
"""


@pytest.fixture
def read(tmp_path):
    def read(text, *layout, **options):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return r3.read_tracks(tmp_path / "t.csv", *layout, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeffRun 4, x and y;;;;\r\n\r\nY;X;Particle;FRAME;\r\n6;5;7;2;\r\n;;;;\r\n2;1,5;7,0;1;\r\n4,25;3;8;1;\r\n",
        ',"Frame","Track ID","x (px)","y [px]"\n0, 1, 7,"1,5",2\n1, 1, 8, 3,"4,25"\n2, 2, 7, 5, 6\n',
        "# frame id x y\n1   7 1.5 2\n 1 8 3 4.25 \n# a remark\n2 7 5 6\n",
        "frame\ttrack\tx\ty\tconf\n1\t7\t1.5\t2\t1\n1\t8\t3\t4.25\t.7\n2\t7\t5\t6\t.9\n2\t8\t9\t9\t.2\n",
        "frame,track,x,y,visible\n1,7,1.5,2,True\n1,8,3,4.25,TRUE\n2,7,5,6,True\n2,8,9,9,False\n",
        CLEAN + "2,8,,\n# removed,,,\n",
        "frame,frame,track,x,y\n1,1,7,1.5,2\n1,1,8,3,4.25\n2,2,7,5,6\n",
    ],
)
def test_a_table_as_people_save_it(text, read):
    tracks = read(text)
    np.testing.assert_array_equal(tracks.to_array(), EXPECTED)
    assert repr((tracks.frame_ids.tolist(), tracks.track_ids.tolist())) == "([1, 2], [7, 8])"


def test_spots_of_no_track_are_skipped_and_counted(read):
    head = "LABEL,ID,TRACK_ID,POSITION_X,POSITION_Y,POSITION_T,FRAME\nLabel,Spot,Track,X,Y,T,Frame\n,,,(µm),(µm),(s),\n"
    rows = "a,1,7,5,6,.2,2\nb,2,,0,0,.1,1\nc,3,8,3,4.25,.1,1\nd,4,None,0,0,.1,1\ne,5,7,1.5,2,.1,1\n"
    tracks = read((head + rows).encode("latin-1"))
    np.testing.assert_array_equal(tracks.to_array(), EXPECTED)
    assert tracks.skipped == read(CLEAN + "1,-1,0,0\n1,-1,9,9\n").skipped == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\n1,8,0,0\n", "line 6: track 8 is observed twice in frame 1, here and on line 3"),
        (CLEAN + "2,8,1,n.a.\n", "line 5: 'n.a.' is not a number"),
        (CLEAN + "two,8,1,1\n", "line 5: 'two' is not a number"),
        (CLEAN + "2,#REF!,1,1\n", "line 5.*spreadsheet's error"),
        (CLEAN + '"1,001",8,1,1\n', "line 5.*decimals or thousands"),
        ("frame,track,x,y\na1,nose,12px,13px\na2,nose,1,2\n", "line 2: '12px'"),
        ("frame,frame,track,x,y\n1,2,7,0,0\n", "line 2: the columns named 'frame' differ"),
        (CLEAN + ",8,1,1\n", "line 5: a label is missing"),
        (CLEAN + "2,8,inf,1\n", "line 5: 'inf' is not finite"),
        (CLEAN + "2,8,1", "line 5: it has 3 cells.*cut short"),
        (CLEAN + "2,8,1,", "line 5: a point has only one of x and y"),
        (CLEAN + '2,8,1,"4', "line 5"),
        (CLEAN + "2,8,1,5,2,5\n", "line 5: it has 6 cells"),
        (CLEAN + '2,8,"1,234",1\n', "line 5.*decimals or thousands"),
        (CLEAN.encode() + b"2,\xe9,1,1\n", "line 5.*UTF-8"),
        ("frame,track,x,y\n", "no rows"),
        ("frame,x,y\n1,2,3\n", "no track column.*--column track=NAME"),
        ("frame,track,particle,x,y\n1,2,3,4,5\n", "'track' and 'particle' could each be"),
        ("bild,spur,a,b\n1,2,3,4\n", "'bild'.*--column"),
        (DEEPLABCUT[:-9], "line 5.*cut short"),
        (DEEPLABCUT.replace("\n2,", "\n1,"), "line 5.*twice"),
        (DEEPLABCUT.replace("likelihood", "z"), "no z"),
    ],
)
def test_a_bad_table(text, message, read):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options(read):
    tracks = read(CLEAN.replace("frame,track", "Bild,x2"), columns={"frame": "bild", "track": "x2"})
    np.testing.assert_array_equal(tracks.to_array(), EXPECTED)
    with pytest.raises(ValueError, match="no column 'spur'"):
        read(CLEAN, columns={"track": "spur"})
    with pytest.raises(ValueError, match="'z' is no role"):
        read(CLEAN, columns={"z": "x"})
    with pytest.raises(ValueError, match="over the limit of 20"):
        read(CLEAN, max_bytes=20)


def test_frames_named_like_files_are_in_natural_order(read):
    assert read("image,id,x,y\nf10,a,0,0\nf9,a,0,0\n").frame_ids.tolist() == ["f9", "f10"]
    assert read("image,id,x,y\nJan 1,a,0,0\nFeb 1,a,0,0\n").frame_ids.tolist() == ["Jan 1", "Feb 1"]
    assert read("time,id,x,y\n.5,a,0,0\n.25,a,0,0\n").frame_ids.tolist() == [0.25, 0.5]


def test_deeplabcut(read):
    for text in [DEEPLABCUT, "\ufeffTitle\r\n" + DEEPLABCUT.replace(",", ";").replace(".", ",").replace("\n", "\r\n")]:
        np.testing.assert_array_equal(read(text).to_array(), EXPECTED)
    assert read(DEEPLABCUT).track_ids.tolist() == ["nose", "tail"]
    assert np.isfinite(read(DEEPLABCUT, min_confidence=0).to_array()).all()
    animals = read(
        "scorer,,,s,s,s,s\nindividuals,,,a,a,b,b\nbodyparts,,,ear,ear,ear,ear\ncoords,,,x,y,x,y\nd,v,i.png,1,2,,"
    )
    assert (animals.frame_ids.tolist(), animals.track_ids.tolist()) == (["d/v/i.png"], ["a/ear", "b/ear"])


def test_data_frames_both_ways():
    table = pd.DataFrame(
        {"frame": [2, 1, 1, 2], "track": list("aabb"), "x": [5, 1.5, 3, None], "y": [6, 2, 4.25, None]}
    )
    for frame in [table, table.convert_dtypes(), table.astype({"track": "category"})]:
        for xy in [frame[["x", "y"]], (frame.x, frame.y)]:
            tracks = r3.Tracks.from_observations(frame.frame, frame.track, xy)
            np.testing.assert_array_equal(tracks.to_array(), EXPECTED)
    assert tracks.to_table().to_numpy().tolist() == [[1, "a", 1.5, 2], [1, "b", 3, 4.25], [2, "a", 5, 6]]


def test_saved_tracks_read_back_and_labels_stay_text(tmp_path):
    labels = ["=1+1", "'@x", "-a", 'é,"b"', "007"]
    tracks = r3.Tracks.from_array(np.random.default_rng(0).random((2, 5, 2)), track_ids=labels, frame_ids=[-1, 0])
    tracks.save(tmp_path / "t.csv")
    assert not pd.read_csv(tmp_path / "t.csv").track.str.match("[=@-]").any()
    again = r3.read_tracks(tmp_path / "t.csv")
    assert (again.track_ids.tolist(), again.frame_ids.tolist()) == (labels, [-1, 0])
    np.testing.assert_array_equal(again.to_array(), tracks.to_array())
