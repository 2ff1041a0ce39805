import re
from pathlib import Path

import pytest
from rigs import rig_file

from flimfuse import FlimfuseError
from flimfuse.core.settings import RigSettings, load_settings
from flimfuse.rig.template import rig_template


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"acquisition__fsp": 3}, r"acquisition.fsp is not a setting \(is it fps\?\)"),
        ({"lazer__rate_mhz": 3}, r"lazer is not a setting \(is it laser\?\)"),
        ({"laser__rate_mhz": 80e6}, "laser.rate_mhz is 80000000.0"),
        ({"acquisition__fps": -1}, "acquisition.fps is -1"),
        ({"spad__layout": "hex"}, "'flimera' or 'square'"),
        ({"camera__driver": "micro-manager"}, "config must name"),
        ({"registration__aligned": True}, "for replayed files"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, changes, words):
    with pytest.raises(FlimfuseError, match=words):
        load_settings(rig_file(tmp_path, **changes))


def test_the_laser_rate_is_never_guessed(tmp_path):
    path = tmp_path / "rig.toml"
    for text in (rig_template(simulated=False), rig_template(simulated=False).replace("[laser]", "")):
        path.write_text(text)
        with pytest.raises(FlimfuseError, match=r"laser\.rate_mhz is missing"):
            load_settings(path)


def test_a_file_saved_by_windows_reads_the_same(tmp_path):
    path, text = tmp_path / "rig.toml", rig_template(simulated=True)
    path.write_text(text)
    clean = load_settings(path)
    path.write_bytes(text.replace('"flimera"', '"FLIMera"').replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_settings(path) == clean
    assert clean.data_folder == tmp_path / "runs"


@pytest.mark.parametrize(
    ("content", "words"), [(b'a = "C:\\Users"', "single quotes"), ("a = 1".encode("utf-16"), "UTF-8")]
)
def test_unreadable_text_says_what_to_do(tmp_path, content, words):
    (tmp_path / "rig.toml").write_bytes(content)
    with pytest.raises(FlimfuseError, match=words):
        load_settings(tmp_path / "rig.toml")


def test_the_manual_lists_every_setting():
    manual = set(
        re.findall(r"`([\w.]+)`", (Path(__file__).parents[2] / "docs/settings.md").read_text("utf-8"))
    )
    for section, field in RigSettings.model_fields.items():
        names = [f"{section}.{name}" for name in getattr(field.annotation, "model_fields", ())] or [section]
        assert set(names) <= manual
