import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

from flimfuse.cli.calibrate import calibrate
from flimfuse.core.calibration import CameraCalibration, SpadCalibration
from flimfuse.core.errors import FlimfuseError

TIMING = ("--bin-width-ns", 0.1, "--period-ns", 12.8)


def run(*arguments):
    result = CliRunner().invoke(calibrate, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def lags(tmp_path):
    """Writes a 2 ns dye and a dark run, and gives how many bins late each pixel is."""
    rng = np.random.default_rng(0)
    lags = rng.integers(15, 28, (12, 10))
    ages = (np.arange(128) - lags[..., None]) % 128
    np.save(tmp_path / "dye.npy", rng.poisson(150 * np.exp(-ages / 20) * np.minimum((ages + 1) / 3, 1) + 0.1))
    np.save(tmp_path / "dark.npy", rng.poisson(0.1, ages.shape))
    return lags


def test_spad_calibration_is_written_with_its_picture_and_conditions(tmp_path, lags):
    out = tmp_path / "new" / "timing.npz"
    conditions = ("--condition", "spad.sync_delay_ns=2.5", "--condition", "mode=fast")
    text = run(
        "spad", tmp_path / "dye.npy", "--dark", tmp_path / "dark.npy", "--out", out, *TIMING, *conditions
    )
    found = SpadCalibration.load(out)
    assert np.std(found.skew_ns - 0.1 * lags) < 0.02
    assert found.lifetime_ns == pytest.approx(2.0, rel=0.02)
    assert found.conditions == {"spad.sync_delay_ns": 2.5, "mode": "fast"}
    assert "Skew:" in text
    assert out.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_camera_calibration_is_written_with_its_picture(tmp_path):
    rng = np.random.default_rng(0)
    for name, electrons in (("dark", 0), ("lit", 800)):
        frames = 100 + 2 * rng.poisson(electrons, (30, 40, 48)) + rng.normal(0, 3, (30, 40, 48))
        tifffile.imwrite(tmp_path / f"{name}.tif", np.rint(frames).astype(np.uint16))
    text = run("camera", tmp_path / "dark.tif", tmp_path / "lit.tif", "--out", tmp_path / "camera.npz")
    assert CameraCalibration.load(tmp_path / "camera.npz").gain.mean() == pytest.approx(2, rel=0.03)
    assert "Offset: 100.0" in text
    assert (tmp_path / "camera.png").exists()


@pytest.mark.parametrize(
    ("reference", "options", "message"),
    [
        ("dye.npy", TIMING[:2], "laser rate"),
        ("dye.npy", (*TIMING, "--condition", "delay"), "NAME=VALUE"),
        ("dye.npy", (*TIMING, "--kind", "beads"), "kind of reference"),
        ("dark.npy", TIMING, "photons of signal"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, lags, reference, options, message):
    with pytest.raises(FlimfuseError, match=message):
        run("spad", tmp_path / reference, "--out", tmp_path / "timing.npz", *options)
    assert not list(tmp_path.glob("timing*"))


@pytest.mark.parametrize("name", ["timing.npz", "timing.png"])
def test_nothing_is_overwritten(tmp_path, lags, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FlimfuseError, match="already exists"):
        run("spad", tmp_path / "dye.npy", "--out", tmp_path / "timing.npz", *TIMING)
    assert [path.read_text() for path in tmp_path.glob("timing*")] == ["mine"]
