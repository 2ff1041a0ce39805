import numpy as np
import pytest
import tifffile
from rigs import rig_settings, serving, worker_process
from typer.testing import CliRunner

import flimfuse
from flimfuse.cli import app
from flimfuse.core.job import Calibrations, Job
from flimfuse.core.recipe import Recipe
from flimfuse.processing.pipeline import reconstruct
from flimfuse.registration.homography import own_grid
from flimfuse.rig.wiring import open_rig

QUICK = ("--pixel-nm", 160, "--library-size", 20_000)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_command_stores_a_run_that_can_be_redone_without_its_files(arcs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, pair = arcs(0)[0], arcs(1, count=8)
    tifffile.imwrite("image.tif", np.stack([image - 5, image + 5]))
    np.savez("pair.npz", blurred=pair[0], sharp=pair[1])
    own = ("--library-blurred", "pair.npz:blurred", "--library-sharp", "pair.npz:sharp")
    with pytest.raises(flimfuse.FlimfuseError, match="needs both"):
        invoke("sharpen", "image.tif", "--out", "a.ome.zarr", *QUICK, *own[:2])
    said = invoke("sharpen", "image.tif", "--out", "a.ome.zarr", *QUICK, *own).stdout
    expected = flimfuse.sharpen_by_example(image, pixel_nm=160, library=pair, library_size=20_000)
    assert f"explains {expected.explained:.1%}" in said and "invent detail" in said and "poor" not in said
    frame = flimfuse.open_run("a.ome.zarr")[0]
    np.testing.assert_array_equal(frame.intensity, expected.mean)
    np.testing.assert_array_equal(frame.image("intensity_std"), expected.std)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")

    (tmp_path / "pair.npz").unlink()
    redone = flimfuse.process_run("a.ome.zarr", options={"factor": 5}, seed=1)[0].intensity
    assert 0.95 < np.corrcoef(redone.ravel(), expected.mean.ravel())[0, 1] < 0.9999
    for taken in ("a.ome.zarr", "a.zarr"):  # the second's picture is in the way
        with pytest.raises(flimfuse.FlimfuseError, match="already exists"):
            invoke("sharpen", "absent.tif", "--out", taken, *QUICK)


def test_a_calibrated_camera_gives_electrons_without_its_pattern(arcs):
    (image, truth), rng = arcs(0), np.random.default_rng(0)
    offset, gain = rng.normal(100, 200, image.shape), rng.uniform(1.5, 2.5, image.shape)
    camera = flimfuse.CameraCalibration(offset=offset, gain=gain, read_noise=np.ones(image.shape))
    job = Job(
        [], own_grid(image.shape, 5, None), Calibrations(camera=camera), ((offset + gain * image)[None],)
    )
    recipe = Recipe(reconstruction="example-based", options={"pixel_nm": 160, "library_size": 20_000})
    sharp = reconstruct(job, recipe).images["intensity"]
    assert np.corrcoef(sharp.ravel(), truth.ravel())[0, 1] > 0.88
    assert sharp.sum() == pytest.approx(truth.sum(), rel=0.1)


def test_a_workers_sharp_picture_guides_the_lifetimes(arcs, tmp_path):
    image, truth = arcs(4, (48, 48))
    np.save(tmp_path / "camera.npy", image)
    decay = np.exp(-np.arange(50) * 0.25 / 2.0)
    np.save(tmp_path / "cube.npy", np.random.default_rng(0).poisson(200 * np.roll(decay, 5), (12, 12, 50)))
    settings = rig_settings(
        tmp_path,
        camera__driver="replay",
        camera__files=[tmp_path / "camera.npy"],
        spad__driver="replay",
        spad__layout="square",
        spad__options__files=[tmp_path / "cube.npy"],
        spad__options__bin_width_ns=0.25,
        registration__aligned=True,
        processing__reconstruction="example-based",
        processing__options__pixel_nm=160,
        processing__options__library_size=20_000,
    )
    with open_rig(settings) as rig, serving(rig) as client, worker_process(client, tmp_path):
        frame = flimfuse.open_run(client.wait(client.acquire(1)).path)[0]
    on_grid = truth.reshape(48, 5, 48, 5).mean(axis=(1, 3))
    guide, raw = np.corrcoef([on_grid.ravel(), frame.intensity.ravel(), image.ravel()])[0, 1:]
    assert guide > 0.88 > raw
    assert np.nanmedian(frame.lifetime) == pytest.approx(2.0, rel=0.05)
    assert frame.quality["explained"] > 0.9 and "held_out_error" in frame.quality
