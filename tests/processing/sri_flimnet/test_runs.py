import numpy as np
import pytest
from rigs import latest, recorded, rig_settings, serving, until, worker_process
from typer.testing import CliRunner

import flimfuse
from flimfuse.cli import app
from flimfuse.core.geometry import Registration
from flimfuse.core.job import Calibrations, FittedMap, Job, Pair
from flimfuse.core.recipe import Recipe
from flimfuse.processing.pipeline import reconstruct
from flimfuse.registration.layout import double_scan_shifts, grid_shape, sample_positions
from flimfuse.rig.wiring import open_rig
from flimfuse.simulators import semi_synthetic as paper
from flimfuse.simulators.drawn_cells import draw_cells
from flimfuse.simulators.rig import SimulatedRig

RIG = {"simulation__motion_px_s": 0.0, "processing__reconstruction": "sri-net"}


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).output


def test_a_map_with_own_weights_becomes_a_run_that_can_be_redone(tmp_path, monkeypatch, cells):
    monkeypatch.chdir(tmp_path)
    _, _, coarse, photons = cells(4)
    np.savez("scan.npz", tau=coarse, n=photons)
    command("train-sri-net --factor 2 --start shipped --steps 1 --batch 1 --out own.safetensors")
    line = (
        "enlarge scan.npz:tau --photons scan.npz:n --factor 2 --weights own.safetensors --out scan.ome.zarr"
    )
    assert "invent detail" in command(line)
    assert (tmp_path / "scan.png").stat().st_size > 10_000
    expected = flimfuse.enlarge_lifetime(coarse, 2, photons=photons, weights="own.safetensors")
    for name in ("own.safetensors", "scan.npz"):
        (tmp_path / name).unlink()
    for run in (flimfuse.open_run("scan.ome.zarr"), flimfuse.process_run("scan.ome.zarr", seed=1)):
        np.testing.assert_array_equal(run[0].lifetime, expected.lifetime)
        np.testing.assert_array_equal(run[0].intensity, expected.photons)
    with pytest.raises(flimfuse.FlimfuseError, match="already exists"):
        command(line)


def test_a_cube_gives_what_the_function_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("cube.npy", counts := paper.cell_cube(draw_cells((20, 24), 2), [2, 3, 2.5, 3])[0])
    command(f"enlarge cube.npy --bin-width-ns {paper.BIN_WIDTH_NS} --period-ns 12.5 --out cube.ome.zarr")
    expected = flimfuse.enlarge_lifetime(counts, bin_width_ns=paper.BIN_WIDTH_NS, period_ns=12.5)
    np.testing.assert_array_equal(flimfuse.open_run("cube.ome.zarr")[0].lifetime, expected.lifetime)


@pytest.mark.parametrize(
    ("layout", "factor", "shots"),
    [("square", (4, 4), 1), ("square", (8, 3), 2), ("flimera", (3, 3), 1), ("flimera", (2, 2), 2)],
)
def test_a_ramp_lands_where_it_was_sampled(layout, factor, shots):
    grid = Registration(layout=layout, sensor_shape=(24, 16), matrix=np.eye(3).tolist(), factor=factor)
    slope, guide = 0.03 / np.array(factor), np.ones(grid_shape(grid), np.float32)
    pairs = []
    for shift in double_scan_shifts(layout, (24, 16))[:shots]:
        lifetime = 2 + (sample_positions(grid) + np.multiply(shift, factor)) @ slope
        pairs.append(Pair(guide, FittedMap(*np.float32([lifetime, lifetime / 1000])), shift))
    images = reconstruct(Job(pairs, grid, Calibrations()), Recipe(reconstruction="sri-net")).images
    assert {name: (image.shape, image.dtype) for name, image in images.items()} == dict.fromkeys(
        Recipe().outputs, (guide.shape, np.float32)
    )
    miss = images["lifetime"] - 2 - np.moveaxis(np.indices(guide.shape), 0, -1) @ slope
    inner = miss[4 * factor[0] : -4 * factor[0], 4 * factor[1] : -4 * factor[1]]
    assert abs(inner.mean()) < 0.003  # a twentieth of a pitch along both axes
    assert abs(inner).max() < 0.03


def test_a_worker_uses_it_and_a_double_scan_fills_the_strips(tmp_path):
    settings = rig_settings(tmp_path, **RIG)
    with open_rig(settings) as rig, serving(rig) as client, worker_process(client, tmp_path):
        single = client.acquire(1).path
        until(lambda: latest(client).processed + latest(client).failed)
    double = flimfuse.process_run(recorded(tmp_path, {"frames": 1, "double_scan": True}, **RIG).path)
    rig = SimulatedRig(settings)
    truth = rig.truth(rig.registration, 0.0).lifetime
    sampled = np.s_[:, :-16]  # the last strip and the dead column before it lie past all samples
    one, two = (abs(run[0].lifetime - truth)[sampled].mean() for run in (flimfuse.open_run(single), double))
    assert two < one < 0.75 * abs(truth - np.median(truth)).mean()
