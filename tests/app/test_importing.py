"""Stacks as runs, and mosaics that are interrupted or lack a tile."""

import shutil
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr
from manual_inputs import LIFETIME, LIGHT, cube
from rigs import recorded
from typer.testing import CliRunner

import flimfuse
from flimfuse.cli import app
from flimfuse.storage.run.journal import JOURNAL
from flimfuse.storage.series import open_cubes

TIMING = "--bin-width-ns 0.047 --period-ns 12.5 --preset live"
CUBES = np.random.default_rng(0).binomial(cube().counts, 0.3, (4, *cube().counts.shape))


def invoke(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("images.tif", [LIGHT + t for t in range(4)], photometric="minisblack")


def hdf5(path, values, **options):
    with h5py.File(path, "w", **options) as file:
        file["counts"] = values.T if path.endswith(".mat") else values


SAVERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values[:, None])),
    "a.npz": np.savez,
    "a.h5": hdf5,
    "v73.mat": lambda path, values: hdf5(path, values, userblock_size=512),
    "a.mat": lambda path, values: scipy.io.savemat(path, {"counts": values.astype(float)}),
    "a.zarr": lambda path, values: zarr.create_array(path, data=values, chunks=(3, 10, 10, 100)),
    "a.tif": lambda path, values: tifffile.imwrite(path, values.astype(np.uint16)),
    "pages.tif": lambda path, values: tifffile.imwrite(path, np.moveaxis(values, 3, 1).astype(np.uint16)),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_its_cubes_in_order_and_in_one_type(name):
    values = CUBES * np.array([1, 0, 1, 300])[:, None, None, None]  # a dark frame, and one beyond a byte
    SAVERS[name](name, values)
    with open_cubes(name, period_ns=12.5, bin_width_ns=0.047) as cubes:
        counts = [one.counts for one in cubes.frames()]
    assert (len(cubes), len({one.dtype for one in counts})) == (4, 1)
    np.testing.assert_array_equal(counts, values)


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.tif"])
def test_a_long_stack_is_never_whole_in_memory(name):
    SAVERS[name](name, values := np.tile(CUBES.astype(np.uint16), (16, 1, 1, 1)))
    tracemalloc.start()
    with open_cubes(name, period_ns=12.5, bin_width_ns=0.047) as cubes:
        assert sum(int(one.counts.sum()) for one in cubes.frames()) == values.sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3


def test_two_stacks_make_a_run_of_timed_frames_that_use_their_neighbours():
    np.save("cubes.npy", CUBES)
    assert "4 x 96 x 96" in invoke(f"upsample images.tif cubes.npy --interval-s 0.25 {TIMING} --out run")
    run = flimfuse.open_run("run")
    assert [frame.time_s for frame in run] == [0, 0.25, 0.5, 0.75]
    np.testing.assert_array_equal([frame.cube.counts for frame in run], CUBES)
    np.testing.assert_array_equal(run[2].camera, np.float32(LIGHT + 2))
    assert np.nanmedian(run[3].lifetime / LIFETIME) == pytest.approx(1, abs=0.05)
    assert run.outcome(run.frames[3], run.results).pooled == (0, 1, 2)
    alone = flimfuse.process_run("run", pool_frames=False)
    assert alone.outcome(alone.frames[3], alone.results).pooled == ()


@pytest.mark.parametrize(
    ("cubes", "flags", "words"),
    [
        (CUBES, "", "needs `flimfuse upsample --interval-s`"),
        (CUBES[:3], "--interval-s 1", "4 images and cubes.npy 3 cubes"),
        (CUBES, "--interval-s 0", "interval_s is 0"),
        (CUBES, "--interval-s nan", "interval_s is nan"),
        (CUBES * np.array([1, 1, 1, -1])[:, None, None, None], "--interval-s 1", "negative counts"),
        (CUBES * 0, "--interval-s 1", "no decay"),
    ],
)
def test_a_refused_stack_leaves_nothing_behind(cubes, flags, words):
    np.save("cubes.npy", cubes)
    with pytest.raises(flimfuse.FlimfuseError, match=words):
        invoke(f"upsample images.tif cubes.npy {flags} {TIMING} --out new/folder/run")
    assert {path.name for path in Path().iterdir()} == {"images.tif", "cubes.npy"}


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    grid = {"rows": 1, "columns": 3, "fov_width": 26.88, "fov_height": 20.16, "overlap": 25}
    sequence = {"grid_plan": grid, "z_plan": {"relative": [0, 1]}}
    return recorded(tmp_path_factory.mktemp("tiles"), {"sequence": sequence}).path


@pytest.mark.parametrize(("step", "share"), [("Importing", 0.5), ("Processing", 0)])
def test_an_interrupted_stitch_resumes(tiles, step, share):
    def interrupt(name, done):
        if name.startswith(step) and done == share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        flimfuse.stitch_run(tiles, "resumed", "live", interrupt)
    begun = Path("resumed", JOURNAL).read_bytes()
    with pytest.raises(flimfuse.FlimfuseError, match="already exists"):
        flimfuse.stitch_run(tiles, "resumed", "live", method="phasor")
    resumed, whole = (flimfuse.stitch_run(tiles, name, "live") for name in ("resumed", "whole"))
    assert Path("resumed", JOURNAL).read_bytes().startswith(begun)
    np.testing.assert_array_equal(*([frame.lifetime for frame in run] for run in (resumed, whole)))
    assert (len(resumed), len(resumed.result_sets)) == (2, 1)
    with pytest.raises(flimfuse.FlimfuseError, match="already exists"):
        flimfuse.stitch_run(tiles, "resumed", "live")


def test_a_stitch_names_tiles_that_are_damaged_or_absent(tiles):
    run = flimfuse.open_run(shutil.copytree(tiles, "tiles"))
    damaged, absent = run.frames[0], run.frames[-1]
    run.raw_array("spad").file(damaged.shots[0].exposures["spad"][0]).unlink()
    lines = (run.path / JOURNAL).read_bytes().splitlines(keepends=True)
    last = max(number for number, line in enumerate(lines) if b'"kind":"frame"' in line)
    (run.path / JOURNAL).write_bytes(b"".join(lines[:last]))
    said = invoke("stitch tiles --preset live --out mosaic")
    assert "Mosaic 0: Tile 0 (frame 0) is missing" in said
    assert f"Mosaic 1: Tile {absent.step['g']} is missing" in said
    assert len(flimfuse.verify_run("mosaic").problems) == 2
    assert all(0.5 < np.isfinite(frame.lifetime).mean() < 0.9 for frame in flimfuse.open_run("mosaic"))
