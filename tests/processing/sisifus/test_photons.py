"""Samples that are sums of a few photons: skewed, and in a stream scattered and unevenly weighted."""

import numpy as np
import pytest
from dim_frames import dim_frame, dye_means
from scipy.ndimage import gaussian_filter, map_coordinates

from flimfuse.processing.sisifus import upsample
from flimfuse.simulators.scenes import make_scene


@pytest.mark.parametrize(
    ("lifetime", "photons", "preset"),
    [(0.5, 2, "live"), (2.5, 2, "live"), (5, 2, "live"), (4, 5, "live"), (2.5, 10, "live"), (4, 2, "best")],
)
def test_a_dyes_mean_is_right_from_two_photons(lifetime, photons, preset):
    assert dye_means(lifetime, photons, [preset], side=128, factor=1)[0] == pytest.approx(lifetime, rel=0.02)


@pytest.mark.parametrize("photons", [1, 2, 5])
def test_skewed_samples_keep_the_mean_of_their_photons(photons):
    """Each error follows the neighbours' values, as a fit's does, and a few samples are far more precise."""
    rng = np.random.default_rng(photons)
    counts = rng.poisson(photons * rng.choice([1, 10], (96, 96), p=[0.7, 0.3])) + 0.0
    sums = rng.gamma(counts)
    around = (gaussian_filter(plane, 2) - plane / (8 * np.pi) for plane in (sums, counts))
    counts[counts == 0] = np.nan
    std = np.divide(*around) / np.sqrt(counts)
    out = upsample(rng.poisson(200, (192, 192)), sums / counts, std, preset="live")
    assert out.lifetime.mean() == pytest.approx(sums.sum() / np.nansum(counts), rel=0.01)


@pytest.mark.parametrize(("kind", "fitted_alone"), [("membranes", 0.423), ("fret-cells", 0.218)])
def test_one_frame_of_ten_photons(kind, fitted_alone):
    """``fitted_alone`` is the error when each pixel is fitted by itself and those fits are upsampled."""
    for rms, covered in dim_frame(kind, 10, ["live", "best"], side=256, seed=21):
        assert rms < 0.6 * fitted_alone
        assert covered >= 0.9


def pooled(kind, photons, seed, side=192):
    """Thirty frames of a wandering sensor, merged on cells of three pixels: arguments, truth, lit pixels."""
    rng, scene = np.random.default_rng(seed), make_scene(kind, (side, side), 5)
    columns = np.arange(0, side, 4)
    sensor = np.stack(np.meshgrid(columns, columns[columns % 16 < 8], indexing="ij"), axis=-1)
    path = np.cumsum(rng.normal(0.2, 0.3, (30, 1, 2)), axis=0)
    points = (sensor.reshape(-1, 2) + path).reshape(-1, 2).clip(0, side - 1)
    light, truth = (map_coordinates(plane, points.T, order=1) for plane in (scene.brightness, scene.lifetime))
    counts, cells = rng.poisson(photons * light), (points // 3).astype(int) @ [side, 1]
    n, *sums = (np.bincount(cells, row) for row in (counts, truth * rng.gamma(counts), *(counts * points.T)))
    value, y, x = (row[n > 0] / n[n > 0] for row in sums)
    std = map_coordinates(gaussian_filter(scene.lifetime, 4), [y, x], order=1) / np.sqrt(n[n > 0])
    guide = rng.poisson(200 * scene.brightness)
    return (guide, value, std, np.column_stack([y, x])), sensor, scene.lifetime, scene.brightness > 0.15


@pytest.mark.parametrize(("kind", "photons"), [("membranes", 5), ("vesicles", 30)])
def test_pooled_lists_are_covered_and_best_is_better(kind, photons):
    arguments, sensor, truth, lit = pooled(kind, photons, 0)
    errors = {}
    for preset in ("live", "best"):
        out = upsample(*arguments, preset, sensor=sensor)
        errors[preset] = np.sqrt(np.mean((out.lifetime - truth)[lit] ** 2))
        assert 0.9 <= np.mean((abs(out.lifetime - truth) < 1.96 * out.lifetime_std)[lit]) <= 0.985
    assert errors["best"] < 0.95 * errors["live"]


def test_nearly_equal_lists_give_nearly_equal_images():
    (guide, *lists), sensor, truth, lit = pooled("membranes", 5, 1)
    rng, images = np.random.default_rng(0), []
    for _ in range(8):
        kept = rng.random(len(lists[0])) > 0.01
        images.append(upsample(guide, *(row[kept] for row in lists), "live", sensor=sensor).lifetime[lit])
    assert np.std(images, axis=0).mean() < 0.15 * np.std(images[0] - truth[lit])
