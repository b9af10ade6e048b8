import numpy as np
import pandas as pd
import pytest

import rankthree as r3

EXPECTED = [[[1.5, 4], [2, 5.25], [-3, 60]]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2 -3\n4 5.25 6e1",
        "\ufeff1.5,2,-3\r\n4,5.25,60\r\n",
        "# tracks\n  1.5   2 -3 # x\n\n4 5.25 60\n\n",
        "My tracks;;\np1;p2;p3\n1,5;2;-3\n;;\n4;5,25;60\n",
        "Tracks of take 2\n1.5 2 -3\n4 5.25 60\n",
        '"1.5", "2", "-3",\n"4", "5.25", "60",\n',
        "1,5\t2\t-3\r4\t5,25\t60\r",
    ],
)
def test_text_as_people_save_it(text, tmp_path):
    path = tmp_path / "tracks.txt"
    path.write_bytes(text.encode())
    np.testing.assert_array_equal(r3.read_tracks(path, "stacked").to_array(), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a b\nc d", "no row of numbers"),
        (b"1 2 3\n4 x 6", "line 2.*'x'"),
        (b"#N/A,2\n#N/A,5\n1,2\n3,4", "line 1.*#N/A"),
        (b"1,2,3\n4,5,", "line 2: a point has only one"),
        (b"1 2 x\n4 5 6", "line 1.*'x'"),
        (b"1 2 3\n\n4 5", "line 3 has 2 numbers"),
        (b"1,234\t2\n4\t5", "decimals or thousands"),
        (b"1 2\n3 4\n5 6", "allows: track-rows"),
        ("1 2\n3 4".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_text(content, message, tmp_path):
    path = tmp_path / "tracks.txt"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"tracks.txt: .*{message}"):
        r3.read_tracks(path, "stacked")


@pytest.mark.parametrize("options", [{}, {"index": False}, {"header": list("abcdefg")}])
def test_a_matrix_as_pandas_numbers_it(options, tmp_path, rng):
    matrix = rng.random((6, 7))
    pd.DataFrame(matrix).to_csv(tmp_path / "w.csv", **options)
    found = r3.read_tracks(tmp_path / "w.csv", "stacked").to_array()
    np.testing.assert_array_equal(found, r3.Tracks.from_matrix(matrix, "stacked").to_array())


def test_npy(tmp_path):
    path = tmp_path / "tracks.npy"
    np.save(path, np.float32(EXPECTED))
    np.testing.assert_array_equal(r3.read_tracks(path, "frames-points").to_array(), np.float32(EXPECTED), strict=True)
    with pytest.raises(ValueError, match=r"name its layout.*frames-points.*points-frames"):
        r3.read_tracks(path)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(ValueError, match="cannot read"):
        r3.read_tracks(path, "frames-points")
    np.save(path, np.array([{}]))
    with pytest.raises(ValueError, match="Python objects"):
        r3.read_tracks(path, "frames-points")
