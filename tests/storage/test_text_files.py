import numpy as np
import pytest

from flimfuse import FlimfuseError, read_irf
from flimfuse.storage.formats.text_files import read_point_pairs

CLEAN = "time (ns),counts\n0.0,1\n0.05,20.5\n0.1,3\n0.15,0\n"


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    return tmp_path / "a.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", ",as measured\n"),
        CLEAN.replace("time (ns),counts", "time,counts\nns,photons"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("time (ns)", "time_ns").replace(",", "  "),
        "IRF of 2 March, 488 nm\n\n" + CLEAN.upper().replace("\n", ",,\n,,\n"),
        '"counts","time [ps]"\n"1","0"\n"20,5","50"\n"3","100"\n"0","150"\n',
        "# time (s),counts\n0,1\n5e-11,20.5\n1E-10,3\n# the end\n1.5e-10,0",
    ],
)
def test_a_response_reads_the_same_however_it_was_saved(tmp_path, text):
    weights, step_ns = read_irf(saved(tmp_path, text), 0.2)
    assert (weights.tolist(), step_ns) == ([1, 20.5, 3, 0], pytest.approx(0.05))


@pytest.mark.parametrize(
    "text", ["1\n20\n3\n0", "1,20,3,0", "bin,n\n1,1\n2,20\n3,3\n4,0", "0 1\n200 20\n400 3\n600 0"]
)
def test_a_response_without_times_of_its_own_has_the_cubes_bins(tmp_path, text):
    weights, step_ns = read_irf(saved(tmp_path, text), 0.2)
    assert (weights.tolist(), step_ns) == ([1, 20, 3, 0], 0.2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0,1\n25,20\n50,3\n75,0", "no stated unit"),
        (CLEAN.replace("20.5", "n/a"), "line 3"),
        (CLEAN.replace("20.5", ""), "line 3"),
        (CLEAN.replace("0.0,1", "#DIV/0!,1"), "line 2"),
        ("time\n0.0\n0.05\n0.1", "one column of counts"),
        ("time,counts\n", "no rows"),
        ("NaN\n20\n3\n0", "line 1"),
        ("#DIV/0!\n20\n3\n0", "line 1"),
        ("about 1\n20\n3\n0", "line 1: is this a bin"),
        ('counts\n""\n20\n3\n0', "line 2: is this a bin"),
        ("1\n20\n\n0", "line 3: is this a bin"),
        ("5\n12,005\n3\n0", "line 2: 12,005 could be"),
        ("5\n12.005\n3\n0", "line 2: 12.005 could be"),
    ],
)
def test_a_doubtful_response_is_refused(tmp_path, text, words):
    with pytest.raises(FlimfuseError, match=words):
        read_irf(saved(tmp_path, text), 0.2)


@pytest.mark.parametrize("top", ["\n", "IRF\n\n", "Channel 1\n", "80 MHz laser\n", "488 nm\n"])
def test_no_line_above_a_single_column_moves_its_bins(tmp_path, top):
    assert read_irf(saved(tmp_path, top + "\uff11\n20\n3\n0\n\n"), 0.2, bins=4)[0].tolist() == [1, 20, 3, 0]


@pytest.mark.parametrize("separator", ["\t", ";"])
@pytest.mark.parametrize("marks", [".,", ",."])
def test_the_files_other_numbers_tell_thousands_from_decimals(tmp_path, separator, marks):
    text = "0.000|5\n0.625|12,005\n1.250|1,200,300\n1.875|1,003.5".translate(
        str.maketrans(".,|", marks + separator)
    )
    assert read_irf(saved(tmp_path, text), 0.625)[0].tolist() == [5, 12_005, 1_200_300, 1003.5]


def test_point_columns_are_found_by_their_headings(tmp_path):
    for text in (
        "camera_y,camera_x,spad_y,spad_x\n1,2,3,4.5",
        "n;SPAD Col;SPAD Row;Camera X;CameraY\n1;4,5;3;2;1",
    ):
        np.testing.assert_array_equal(np.hstack(read_point_pairs(saved(tmp_path, text))), [[1, 2, 3, 4.5]])
    with pytest.raises(FlimfuseError, match="needs the headings"):
        read_point_pairs(saved(tmp_path, "1,2,3,4"))
