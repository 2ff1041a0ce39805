"""``flimfuse sim``, and B-SIM on a rig."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from rigs import replaying, rig_settings, serving, worker_process
from typer.testing import CliRunner

import flimfuse
from flimfuse.cli import app
from flimfuse.core.calibration import CameraCalibration
from flimfuse.processing.b_sim import estimate
from flimfuse.rig.wiring import open_rig
from flimfuse.simulators.structured_light import StructuredLight, filaments, shells

MICROSCOPE = StructuredLight()
RECORDING = MICROSCOPE.record(filaments((96, 96)), peak=100, background=5)
OPTICS = ("--na", 1.49, "--wavelength-nm", 500, "--pixel-nm", 60)
NUMBERS = ("--gain", 2, "--offset", 100, "--read-noise", 2.8)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("raw.tif", RECORDING.frames)


def invoke(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_a_run_is_written_redone_and_guides_the_upsampling(reconstructed):
    CameraCalibration(**vars(RECORDING.sensor)).save("camera.npz")
    command = ("sim", "raw.tif", *OPTICS, "--calibration", "camera.npz", "--out", "a.ome.zarr")
    assert "96 x 96" in invoke(*command) and Path("a.png").exists()
    first = flimfuse.open_run("a.ome.zarr")[0].intensity
    np.testing.assert_array_equal(first, reconstructed(MICROSCOPE, RECORDING).mean)
    with pytest.raises(flimfuse.FlimfuseError, match="exists"):
        invoke(*command)
    np.save("lifetime.npy", 2 + RECORDING.truth[::4, ::4] / RECORDING.truth.max())
    invoke("upsample", "a.ome.zarr", "lifetime.npy", "--preset", "live", "--out", "b.ome.zarr")
    np.testing.assert_array_equal(flimfuse.open_run("b.ome.zarr")[0].intensity, first)
    invoke("process", "a.ome.zarr", "--seed", 1)
    again = flimfuse.open_run("a.ome.zarr")[0].intensity
    np.testing.assert_array_equal(again, reconstructed(MICROSCOPE, RECORDING, seed=1).mean)


def test_zarr_frames_with_maps_and_patterns_are_sampled(monkeypatch):
    monkeypatch.setattr(estimate, "_STOPS", (4, 12, 24))
    zarr.save_array("raw.zarr", RECORDING.frames[:6, :24, :25])
    np.save("patterns.npy", MICROSCOPE.patterns((48, 50))[:6])
    np.save("variance.npy", RECORDING.sensor.read_noise[:24, :25] ** 2)
    camera = (*NUMBERS[:4], "--read-variance", "variance.npy")
    more = ("--patterns", "patterns.npy", "--sample", "--max-steps", 250)
    assert "did NOT converge" in invoke("sim", "raw.zarr", *OPTICS, *camera, *more, "--out", "a")
    frame = flimfuse.open_run("a")[0]
    assert (frame.image("intensity_lower") <= frame.intensity).all() and frame.image(
        "intensity_std"
    ).min() > 0


def test_a_volume_has_a_frame_for_each_plane_and_is_redone_whole(monkeypatch):
    monkeypatch.setattr(estimate, "_STOPS", (2, 12))
    microscope = StructuredLight(phases_deg=(0, 72, 144, 216, 288), angles_deg=(20,), z_step_nm=200)
    frames = microscope.record(shells((4, 48, 48), (200, 30, 30)), peak=100).frames
    tifffile.imwrite("stack.tif", frames.reshape(-1, 24, 24))
    np.save("patterns.npy", microscope.patterns((48, 48)))
    depth = (
        "--z-step-nm",
        200,
        "--excitation-nm",
        488,
        "--refractive-index",
        1.515,
        "--patterns",
        "patterns.npy",
    )
    assert "4 x 48 x 48" in invoke("sim", "stack.tif", *OPTICS, *NUMBERS, *depth, "--out", "a")
    first = [frame.intensity for frame in flimfuse.open_run("a")]
    assert "(1-b-sim)" in invoke("process", "a", "--seed", 1)
    again = [frame.intensity for frame in flimfuse.open_run("a")]
    assert np.corrcoef(np.ravel(first), np.ravel(again))[0, 1] > 0.99
    assert [frame.intensity.shape for frame in flimfuse.open_run("a")] == [(48, 48)] * 4


@pytest.mark.parametrize("more, words", [((), "gain is not known"), ((*NUMBERS, "--phases", 5), "15")])
def test_a_refusal_leaves_nothing_behind(more, words):
    with pytest.raises(flimfuse.FlimfuseError, match=words):
        invoke("sim", "raw.tif", *OPTICS, *more, "--out", "a")
    assert [path.name for path in Path().iterdir()] == ["raw.tif"]


def test_on_a_rig_a_shots_exposures_are_the_patterns(tmp_path):
    decay = np.exp(-((np.arange(50) - 6) % 50) * 0.25 / 2.0)
    np.save("cube.npy", np.random.default_rng(0).poisson(20 * decay, (12, 12, 50)))
    options = MICROSCOPE.optics | {"gain": 2, "offset": 100, "read_noise": 2.8}
    settings = rig_settings(
        tmp_path,
        **replaying([f"raw.tif:@{index}" for index in range(9)]),
        processing__reconstruction="b-sim",
        **{f"processing__options__{name}": value for name, value in options.items()},
    )
    with open_rig(settings) as rig, serving(rig) as client, worker_process(client, tmp_path):
        with pytest.raises(flimfuse.FlimfuseError, match="--sum 9"):
            invoke("acquire", "--frames", 1, "--connect", client.address)
        invoke("acquire", "--frames", 1, "--sum", 9, "--name", "a", "--connect", client.address)
    frame, truth = flimfuse.open_run("runs/a")[0], RECORDING.truth.reshape(48, 2, 48, 2).mean(axis=(1, 3))
    guide, plain = np.corrcoef([truth.ravel(), frame.intensity.ravel(), RECORDING.frames.mean(0).ravel()])[
        0, 1:
    ]
    assert guide > 0.93 > 0.85 > plain
    assert np.nanmedian(frame.lifetime) == pytest.approx(2.0, rel=0.05) and "attenuation" in frame.quality
