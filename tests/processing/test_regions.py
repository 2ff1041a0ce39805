import numpy as np
import pytest
from gated_photons import gated_counts
from matplotlib.path import Path as Outline
from region_trials import cells_trial
from rigs import recorded, rig_settings

import flimfuse
from flimfuse.core.cube import Cube
from flimfuse.core.job import Calibrations
from flimfuse.core.settings import Recipe
from flimfuse.processing.analysis.decays import FittedShot, pooled_decay
from flimfuse.processing.analysis.means import OwnPhotons
from flimfuse.processing.analysis.regions import Region
from flimfuse.runs.inspection import Inspection
from flimfuse.simulators.rig import SimulatedRig


def simulated(folder, scene, seed, plan=None, **changes):
    """A processed frame of a still scene, and the scene."""
    changes |= {"simulation__scene": scene, "simulation__seed": seed, "simulation__motion_px_s": 0.0}
    run = flimfuse.process_run(
        recorded(folder, plan or {"frames": 1}, f"{scene}{seed}", **changes).path, "live"
    )
    return run[0], SimulatedRig(rig_settings(folder, **changes)).truth(run.results.registrations[0], 0.0)


def test_a_mask_holds_the_pixels_whose_centres_are_inside():
    corners = np.random.default_rng(0).uniform(-10, 50, (9, 2))  # it crosses itself, and the image's edges
    inside = Outline(corners).contains_points(np.indices((30, 40)).reshape(2, -1).T).reshape(30, 40)
    assert 0.1 < inside.mean() < 0.9
    np.testing.assert_array_equal(Region(name="", corners=corners.tolist()).mask((30, 40)), inside)


def test_a_maps_mean_follows_the_intensity_and_its_scatter_stands_in_for_unstated_errors():
    rng, places = np.random.default_rng(0), np.moveaxis(np.indices((10, 12)), 0, -1) * 2.0
    light, mask = rng.uniform(0.2, 2, (20, 24)), np.indices((20, 24))[1] < 16
    maps, unknown = rng.normal(2.5, 0.3, (400, 10, 12)), np.full((10, 12), np.nan)
    own = [OwnPhotons.from_map(values, unknown, places, light) for values in maps]
    means = [samples.means(mask.astype(int), 2, light, [light], (2, 2))[0] for samples in own]
    assert means[0].samples.tolist() == [80, 0]
    assert means[0].value[0] == pytest.approx(np.average(maps[0, :, :8], weights=light[::2, :16:2]))
    scatter = np.std([mean.value[0] for mean in means])
    assert np.mean([mean.std[0] for mean in means]) == pytest.approx(scatter, rel=0.1)
    assert np.isnan(means[0].value[1])


def test_stored_sums_give_the_means_of_a_refit(tmp_path, monkeypatch):
    frame, _ = simulated(tmp_path, "fret-cells", 3, {"frames": 1, "double_scan": True})
    masks = [np.indices((192, 256))[1] // 64 == strip for strip in range(4)]
    stored = Inspection(frame).means(masks)
    assert frame.sums is not None
    monkeypatch.setattr(type(frame), "sums", None)
    for kept, refitted in zip(stored, Inspection(frame).means(masks), strict=True):
        assert vars(kept) == pytest.approx(vars(refitted), rel=2e-3)


def test_dim_fret_cells_keep_their_difference_and_scatter_as_stated(tmp_path):
    trial = cells_trial(tmp_path, "FRET", photons=5, frames=60)
    assert trial.difference == pytest.approx(1, abs=0.1)
    assert 0.8 <= trial.error_ratio <= 1.25
    assert 0.90 <= trial.coverage <= 0.98


def test_95_percent_intervals_cover_the_truth(tmp_path):
    rng, (y, x), covered = np.random.default_rng(1), np.indices((192, 256)), []
    for seed, scene in enumerate(2 * ["membranes", "fret-cells", "beads", "unrelated"], start=1):
        frame, truth = simulated(tmp_path, scene, seed)
        discs = zip(rng.uniform(0, 192, 80), rng.uniform(0, 256, 80), np.geomspace(3, 60, 80), strict=True)
        masks = [np.hypot(y - cy, x - cx) < radius for cy, cx, radius in discs]
        light = frame.intensity.clip(0)
        for mask, mean in zip(masks, Inspection(frame).means(masks), strict=True):
            true = np.average(truth.lifetime[mask], weights=light[mask])
            covered += [abs(mean.lifetime - true) < 1.96 * mean.lifetime_std] if mean.samples else []
    assert 0.90 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("double_scan", [False, True])
def test_pooled_fits_of_a_dye_scatter_as_their_errors_say(tmp_path, double_scan):
    frame, truth = simulated(tmp_path, "uniform", 0, {"frames": 1, "double_scan": double_scan})
    inspection = Inspection(frame)
    tiles = np.add.outer(np.arange(192) // 16 * 8, np.arange(256) // 32)
    chosen = [inspection.within(tiles == tile) for tile in range(96)]
    assert np.sum(chosen) == frame.quality["samples"]
    decays = [inspection.decay(samples) for samples in chosen]
    scores = np.array([(decay.lifetime - truth.lifetime.mean()) / decay.lifetime_std for decay in decays])
    assert abs(scores.mean()) < 0.6
    assert 0.75 < scores.std() < 1.2
    assert 0.7 < np.mean([decay.chi_square for decay in decays]) < 1.2
    assert inspection.decay(np.zeros_like(chosen[0])) is None


def test_a_gated_sensors_pooled_counts_give_its_lifetime():
    gates = {"steps": 25, "step_ns": 0.486, "width_ns": 6.3, "period_ns": 12.5, "pulse_ns": 7.0}
    counts = gated_counts(np.random.default_rng(0), 2.0, 64, 250, **gates).reshape(8, 8, -1)
    shot = FittedShot(Cube(counts, 0.486, 12.5, gate_ns=6.0), Calibrations(), Recipe())
    decay = pooled_decay([shot], np.indices((8, 8))[0] < 4)
    np.testing.assert_array_equal(decay.counts, counts[:4].sum(axis=(0, 1)))
    assert decay.lifetime == pytest.approx(2.0, rel=0.1)
