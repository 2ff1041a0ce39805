import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rigs import recorded, rig_settings

import flimfuse
from flimfuse.drivers.conformance import check_driver
from flimfuse.drivers.registry import open_spad

PLUGIN = Path(__file__).parents[1] / "support" / "plugin"


def test_a_separate_package_adds_a_driver_that_passes_the_kit_and_acquires(tmp_path, monkeypatch):
    changes = {"spad__driver": "lab", "spad__options__lifetime_ns": 1.8, "acquisition__trigger": "spad"}
    settings = rig_settings(tmp_path, **changes)
    with pytest.raises(flimfuse.FlimfuseError, match=r"no SPAD driver 'lab'.*replay, simulated"):
        open_spad(settings)
    source = shutil.copytree(PLUGIN, tmp_path / "source")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--target", tmp_path / "site", source], check=True
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    check_driver(lambda: open_spad(settings))
    run = recorded(tmp_path, {"frames": 3}, **changes)
    fit = flimfuse.fit_lifetime(run[2].cube.counts, bin_width_ns=0.1, period_ns=12.5)
    assert (len(run), np.nanmean(fit.lifetime)) == (3, pytest.approx(1.8, rel=0.03))


def test_the_manual_shows_that_driver():
    assert (PLUGIN / "lab_spad.py").read_text("utf-8") in (PLUGIN.parents[2] / "docs/drivers.md").read_text(
        "utf-8"
    )


def test_the_simulated_and_replay_drivers_pass_the_kit(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((4, 5, 6), np.uint8))
    replay = {"spad__driver": "replay", "spad__options__files": ["a.npy"], "spad__options__bin_width_ns": 0.1}
    for changes, shape in (({}, (48, 32, 326)), (replay, (4, 5, 6))):
        settings = rig_settings(tmp_path, **changes)
        check_driver(lambda settings=settings: open_spad(settings), fps=50)
        assert open_spad(settings).info.shape == shape


@pytest.mark.parametrize(
    ("spoil", "promise"),
    [
        (lambda reading, kept: replace(reading, counter=reading.counter + 1), "counters run 0, 1, 2"),
        (lambda reading, kept: replace(reading, time_s=reading.time_s + 1e9), "since start"),
        (lambda reading, kept: replace(reading, data=reading.data.T), "info.shape"),
        (lambda reading, kept: replace(reading, data=np.add(reading.data, 0, out=kept)), "never changes"),
    ],
)
def test_the_kit_catches_a_broken_driver(tmp_path, spoil, promise):
    driver = open_spad(rig_settings(tmp_path))
    read, kept = driver.read, np.zeros(driver.info.shape, np.uint16)
    driver.read = lambda timeout_s: (reading := read(timeout_s)) and spoil(reading, kept)
    with pytest.raises(AssertionError, match=promise):
        check_driver(lambda: driver, fps=50)
