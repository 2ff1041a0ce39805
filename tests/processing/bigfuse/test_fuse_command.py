import weakref
from contextlib import nullcontext

import numpy as np
import pytest
import tifffile
import zarr
from rigs import replaying, rig_settings, serving, worker_process
from typer.testing import CliRunner

import flimfuse
from flimfuse.cli import app
from flimfuse.core.progress import silent
from flimfuse.rig.wiring import open_rig
from flimfuse.runs.one_detector import fused
from flimfuse.simulators.light_sheet import LightSheet, dual_views
from flimfuse.simulators.scenes import make_scene
from flimfuse.storage.formats.volume import Volume
from flimfuse.storage.run.folder import RunFolder

SCENE = make_scene("vesicles", (96, 128)).brightness
VIEWS = dual_views(np.array([SCENE] * 4), LightSheet(fills_field=True))
TOP, BOTTOM = VIEWS.top.astype(np.uint16), VIEWS.bottom.astype(np.uint16)


def invoke(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("top.tif", TOP, compression="zlib", photometric="minisblack")
    zarr.create_array("bottom.zarr", data=BOTTOM, chunks=(3, 50, 50))


def test_the_command_gives_what_the_function_gives(tmp_path):
    output = invoke("fuse", "bottom.zarr", "top.tif", "--out", "a.ome.zarr", "--pixel-um", 0.4)
    expected, run = flimfuse.fuse_views(BOTTOM, TOP), flimfuse.open_run("a.ome.zarr")
    assert "bottom.zarr is taken to be lit from the bottom" in output
    assert (tmp_path / "a.png").exists()
    np.testing.assert_array_equal(zarr.open("a.ome.zarr")["intensity/0"], expected.fused)
    np.testing.assert_array_equal(run.exposure("camera", 5), TOP[2])
    boundary = [(1 - frame.image("first_share")).sum(axis=0) - 0.5 for frame in run]
    np.testing.assert_allclose(boundary, expected.boundary, atol=1e-3)
    assert "4 processed, 0 failed, 0 corrupt" in invoke("verify", "a.ome.zarr")
    invoke("process", "a.ome.zarr")
    np.testing.assert_array_equal(flimfuse.open_run("a.ome.zarr")[1].intensity, expected.fused[1])
    redone = flimfuse.process_run("a.ome.zarr", feather_px=9)
    np.testing.assert_array_equal(
        [plane.intensity for plane in redone], flimfuse.fuse_views(BOTTOM, TOP, feather_px=9).fused
    )


def test_refusals_leave_nothing_behind(tmp_path):
    np.save("short.npy", BOTTOM[:3])
    np.save("holed.npy", np.where(np.arange(4)[:, None, None] == 3, np.nan, BOTTOM))
    (tmp_path / "taken.png").touch()
    before = set(tmp_path.iterdir())
    for bottom, out, words in [
        ("absent.tif", "taken.ome.zarr", "taken.png already exists"),
        ("absent.tif", "bottom.zarr", "bottom.zarr already exists"),
        ("absent.tif", "a", "no file absent.tif"),
        ("short.npy", "a", "different shapes"),
        ("holed.npy", "a", "second view holds NaN"),
    ]:
        with pytest.raises(flimfuse.FlimfuseError, match=words):
            invoke("fuse", "top.tif", bottom, "--out", out)
    assert set(tmp_path.iterdir()) == before


def test_only_a_few_slices_are_in_memory_at_once(tmp_path, monkeypatch):
    made, alive = [], []

    def counted(image):
        made.append(weakref.ref(image))
        alive.append(sum(one() is not None for one in made))
        return image

    def slices():
        return (counted(TOP[0].copy()) for _ in range(16))

    read = RunFolder.exposure
    monkeypatch.setattr(RunFolder, "exposure", lambda *arguments: counted(read(*arguments)))
    volume = Volume((16, *TOP.shape[1:]), TOP.dtype, slices)
    monkeypatch.setattr("flimfuse.runs.one_detector.open_volume", lambda _: nullcontext(volume))
    monkeypatch.setattr("flimfuse.processing.bigfuse.seam.THREADS", 2)
    fused(tmp_path / "run", "top", "bottom", {}, None, silent)
    assert len(made) == 2 * 16 * 3, "each view is read once from its file, and twice from the run"
    assert max(alive) <= 2 * 6


def test_on_a_rig_the_fused_picture_guides_the_upsampling(tmp_path):
    decay = np.exp(-((np.arange(50) - 6) % 50) * 0.25 / 2.0)
    np.save("cube.npy", np.random.default_rng(0).poisson(40 * SCENE[::4, ::4, None] * decay))
    np.save("bottom.npy", BOTTOM[1])
    settings = rig_settings(
        tmp_path,
        **replaying(["top.tif:@1", "bottom.npy"]),
        processing__reconstruction="bigfuse",
    )
    with open_rig(settings) as rig, serving(rig) as client, worker_process(client, tmp_path):
        with pytest.raises(flimfuse.FlimfuseError, match="--sum 2"):
            invoke("acquire", "--frames", 1, "--connect", client.address)
        invoke("acquire", "--frames", 1, "--sum", 2, "--name", "a", "--connect", client.address)
    frame = flimfuse.open_run("runs/a")[0]
    np.testing.assert_array_equal(frame.intensity, flimfuse.fuse_views(TOP[1], BOTTOM[1]).fused)
    assert np.median(frame.lifetime) == pytest.approx(2.0, rel=0.05)
