import pytest
from position_lists import write_version_1, write_version_2

from flimfuse import FlimfuseError
from flimfuse.storage.formats.position_lists import read_positions


@pytest.mark.parametrize("write", [write_version_1, write_version_2])
def test_labels_and_axes_are_read_and_a_device_that_would_be_left_behind_is_refused(tmp_path, write):
    positions = {"cell 1": {"Z": [7.5], "XY": [1.0, -2.0]}, "cell 2": {"XY": [3.0, 4.0]}}
    assert read_positions(write(tmp_path / "a.pos", positions)) == [
        {"name": "cell 1", "x": 1, "y": -2, "z": 7.5},
        {"name": "cell 2", "x": 3, "y": 4},
    ]
    for wrong, words in (
        ({"cell": {"Z": [1], "Piezo": [2], "XY": [0, 0]}}, "3 devices"),
        ({}, "no position"),
    ):
        with pytest.raises(FlimfuseError, match=words):
            read_positions(write(tmp_path / "b.pos", wrong))


@pytest.mark.parametrize("text", ["", "[1]", "7", '{"map": {}}'])
def test_another_file_is_refused(tmp_path, text):
    (tmp_path / "a.pos").write_text(text)
    with pytest.raises(FlimfuseError, match=r"a\.pos"):
        read_positions(tmp_path / "a.pos")
