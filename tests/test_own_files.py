import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tensor_clinic as tc
from tensor_clinic.course import points, samples
from tensor_clinic.course.points.table import parse_points

EXPECTED = [[1.5, -2.25, 3], [4, 5.5, 6]]


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "points"
        if isinstance(content, np.ndarray):
            with path.open("wb") as file:
                np.save(file, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tc.load_points(path)

    return load


@pytest.mark.parametrize(
    "content",
    [
        "1.5,-2.25,3\n4,5.5,6",
        "1.5, -2.25, 3,\r\n\r\n4, 5.5, 6,\r\n,,\r\n",
        "  1.5   -2.25\t3\r4 5.5 6\r",
        "1,5 -2,25 3\n4 5,5 6\n",
        "\ufeffsep=;\nX (m);Y (m);Z (m)\n1,5;\u22122,25;3\n4;5,5;6\n",
        '"1,5","-2,25","3"\n"4","5,5","6"\n',
        "Scan of 12 May 2020 at 14 30\nx y z\n1.5 -2.25 3\n4 5.5 6\n",
        "Site survey,,\n,,\nEast,North,Up\n1.5,-2.25,3\n4,5.5,6\nTotal,5.5,3.25\n",
        "# id z y x\n1 3 -2.25 1.5 # first\n// between\n2 6 5.5 4\n",
        ',name,x,y,z,i\n0,"a,\nb",1.5,-2.25,3,9\n1,c,4,5.5,6,\n',
        "x,y,z\n1.5,-2.25,3\nx,y,z\n4,5.5,6\n",
        "a|1.5|-2.25|3|0.1\nb|4|5.5|6|0.2\n",
        "x\ty\tz\n15E-1\t-2.25\t+3\n4\t5.5\t6\n".encode("utf-16"),
        "Höhe\n1.5;-2.25;3\n4;5.5;6".encode("cp1252"),
        np.asfortranarray(np.array(EXPECTED, ">f4")),
        np.column_stack([EXPECTED, [7, 8]]),
        np.rec.fromarrays(np.array(EXPECTED).T[::-1], names="z,y,x"),
    ],
)
def test_an_ordinary_file_reads_as_a_clean_one(load, content):
    result = load(content)
    np.testing.assert_array_equal(result, np.array(EXPECTED), strict=True)
    assert result.flags.c_contiguous and result.flags.writeable


@given(
    hnp.arrays(float, st.tuples(st.integers(1, 6), st.just(3)), elements=st.floats(-1e9, 1e9)),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (" ", "."), (" ", ","), ("|", ".")]),
    st.sampled_from(["{:.17e}", "{:.4f}"]),
    st.booleans(),
)
def test_any_points_survive_being_written(table, marks, form, header):
    cells = [[form.format(value) for value in row] for row in table]
    lines = [
        marks[0].join(cell.replace(".", marks[1]) for cell in row) for row in [list("xyz")] * header + cells
    ]
    np.testing.assert_array_equal(parse_points("\n".join(lines)), np.array(cells, float))


def test_gaps_are_nan_even_in_the_first_row(load):
    np.testing.assert_array_equal(load("1,,3\n4,5,6\n7,NA,9"), [[1, np.nan, 3], [4, 5, 6], [7, np.nan, 9]])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        ("x,y,z\n", "no line has three numbers"),
        ("1,5;2,5\n3,5;4,5\n", "no line has three numbers"),
        ("1,2,3\n4,5\n7,8,9", "line 2 has 2 values"),
        ("1,2,3\n7,8,9\n4,5", "line 3 has 2 values"),
        ("1,2,3\n7,8,9\n4", "line 3 has 1 values"),
        ("1,2,3\n4,five,6\n7,8,9", "line 2, 'five' is not a number"),
        ("#DIV/0!,2,3\n4,5,6", "line 1, '#DIV/0!' is not a number"),
        ("1,2x,3\n4,5,6\n7,8,9", "line 1, '2x' is not a number"),
        ("x,y,z\n1,oops,oops\n4,5,6", "line 2, 'oops' is not a number"),
        ("x,y,z\n1,5,2,5,3,5\n", "decimal commas"),
        ("1,5,2,5,3,5\n7,25,2,5,3,5\n", "decimal commas"),
        ("1,234;2,345;3,456\n", "thousands"),
        ("1.5;2.5;3.5\n1,5;2,5;3,5\n", "mixes decimal marks"),
        ("1 0.5 0.5 0.5\n2 0.1 0.1 0.1\n", "could be x or a point's number"),
        ("x,x,y,z\n1,2,3,4\n", "two columns for x"),
        (b"1,2,3\n\0\0\0", "binary or damaged"),
        (b"PK\x03\x04", "zip"),
        (b"\x93NUMPY\x01\x00", "damaged"),
        (pickle.dumps(EXPECTED), "never loaded"),
        (np.array(EXPECTED, object), "never loaded"),
        (np.ones((3, 10)), "as rows"),
        (np.ones((5, 2)), r"shape \(5, 2\)"),
    ],
)
def test_a_bad_file_names_its_cause(load, content, words):
    with pytest.raises(ValueError, match=words):
        load(content)


def test_missing_and_oversized_files(load, tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="relative path starts from"):
        tc.load_points("absent.csv")
    with pytest.raises(IsADirectoryError):
        tc.load_points(tmp_path)
    monkeypatch.setattr(points, "LARGEST_FILE", 5)
    with pytest.raises(ValueError, match="6 B, and the limit is 5 B"):
        load("1,2,3\n")


def test_a_short_video_goes_round_and_a_damaged_one_is_explained(tmp_path):
    path = tmp_path / "my clip.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (32, 16))
    for level in (0, 100, 200):
        writer.write(np.full((16, 32, 3), level, np.uint8))
    writer.release()
    read_frame = samples.frame_reader(path)
    assert [round(read_frame().mean() / 100) for _ in range(7)] == [0, 1, 2, 0, 1, 2, 0]
    (tmp_path / "bad.mp4").write_text("not a video")
    with pytest.raises(ValueError, match="cannot decode a frame of bad"):
        samples.frame_reader(tmp_path / "bad.mp4")
