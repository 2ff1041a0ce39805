"""Pooling's bookkeeping, on samples whose sums are known."""

import numpy as np
import pytest

from flimfuse.core.job import Calibrations, Job, Pair
from flimfuse.processing.pooling import Counts, Window, describe
from flimfuse.processing.pooling.batches import Carried, batched, places_of
from flimfuse.registration.flow import thumbnail
from flimfuse.registration.homography import aligned
from flimfuse.registration.tracking import steadied
from flimfuse.simulators.scenes import make_scene

SENSOR, NOISE = (40, 48), 0.3
WIDE = 100 * make_scene("membranes", (160, 400), seed=2).brightness
GRID = aligned((160, 192), "square", SENSOR)


def pooled(values, own, pictures=None, grid=GRID):
    """``values`` is (frame, map, row, column)."""
    pictures = pictures or [WIDE[:, :192].copy()] * len(values)
    frames, previous = [], None
    for picture, value in zip(pictures, np.float32(values), strict=True):
        job = Job([Pair(picture, None)], grid, Calibrations(), previous=previous)
        frames.append(describe(job, value[:, None], np.full_like(value[:, None], NOISE), [], None))
        previous = thumbnail(picture, grid.factor)
    return Window(frames, own, grid).pool(pictures[own])


def noisy(frames, maps=1):
    return np.random.default_rng(0).normal(2.5, NOISE, (frames, maps, *SENSOR))


@pytest.mark.parametrize("own", [0, 9, 20])
def test_a_still_specimen_gives_each_pixel_the_mean_of_its_known_samples(own):
    values = noisy(21, maps=2)
    values[3:8, :, 5, 7] = np.nan
    maps, frames = pooled(values, own)
    for points, samples in zip(maps, np.moveaxis(values, 1, 0), strict=True):
        np.testing.assert_allclose(points.value, np.nanmean(samples, axis=0).ravel(), rtol=1e-4)
        np.testing.assert_allclose(
            points.std, NOISE / np.sqrt(np.isfinite(samples).sum(axis=0)).ravel(), 1e-3
        )
        np.testing.assert_allclose(points.positions, 4 * np.indices(SENSOR).reshape(2, -1).T, atol=0.01)
    np.testing.assert_allclose(frames, 21, rtol=1e-3)


@pytest.mark.parametrize("own", [0, 6, 12])
def test_samples_arrive_where_their_tissue_is_now(own):
    """Each sample's second map is the x of its tissue in the scene, which glides by three pixels a frame."""
    values = noisy(13, maps=2)
    values[:, 1] = 4 * np.arange(SENSOR[1]) + 3 * np.arange(13)[:, None, None]
    (_, points), _ = pooled(values, own, [WIDE[:, 3 * n : 3 * n + 192].copy() for n in range(13)])
    assert np.median(np.abs(points.value - points.positions[:, 1] - 3 * own)) < 0.3
    assert np.sum((NOISE / points.std) ** 2) > 11 * np.prod(SENSOR)


@pytest.mark.parametrize(("own", "kept"), [(20, 8), (13, 8), (12, 13), (4, 12)])
def test_the_frames_beyond_a_change_are_forgotten_there_and_in_every_map(own, kept):
    values = noisy(21, maps=2)
    values[13:, :, :, :18] += np.array([-0.5, 10.0])[:, None, None]
    (_, other), frames = pooled(values, own)
    changed = other.value[other.positions[:, 1] < 4 * 17]
    assert changed.mean() == pytest.approx(12.5 if own >= 13 else 2.5, abs=0.05)
    assert np.median(frames[:, :5]) == pytest.approx(kept, abs=0.1)
    np.testing.assert_allclose(frames[:, -4:], 21, rtol=1e-3)


def test_nothing_is_kept_from_before_the_camera_showed_another_place():
    pictures = [WIDE[:, :192].copy()] * 6 + [WIDE[::-1, 200:392].copy()] * 5
    assert pooled(noisy(11), 10, pictures)[1].max() == pytest.approx(5)


@pytest.mark.parametrize("shape", [(1, 1), (2, 37), (9, 5)])
@pytest.mark.parametrize("level", [np.nan, 0.0, 7.0])
def test_any_sensor_is_pooled_in_place_under_a_blank_camera(shape, level):
    picture = np.full((2 * shape[0], 3 * shape[1]), level, np.float32)
    values = np.full((20, 1, *shape), 2.0)
    values[19] = np.nan
    (points,), _ = pooled(values, 19, [picture] * 20, aligned(picture.shape, "square", shape))
    np.testing.assert_allclose(points.std, np.full(np.prod(shape), NOISE / np.sqrt(19)), rtol=1e-3)


def test_noisy_drifts_are_steadied_but_a_knock_is_followed():
    rng = np.random.default_rng(1)
    truth = np.repeat([[0, 0], [1.5, -0.7]], 15, axis=0)
    matches = np.column_stack([truth + rng.normal(0, 0.07, truth.shape), np.full(30, 0.1)])
    drift = steadied(matches)
    assert not drift[:15].any()
    assert np.ptp(drift[15:], axis=0).max() < 0.01
    np.testing.assert_allclose(drift[15:], truth[15:], atol=0.05)
    matches[20] = np.nan
    np.testing.assert_allclose(steadied(matches[15:])[5], truth[20], atol=0.05)
    assert not steadied(np.full((3, 3), np.nan)).any()


def test_samples_that_the_background_rules_lose_weight_whatever_they_counted():
    picture = np.repeat(np.float32([50, 1050]), (94, 98)) * np.ones((160, 1), np.float32)
    photons = np.random.default_rng(2).poisson(np.repeat([0.5, 20], 24), SENSOR).astype(np.float32)
    job, ones = Job([Pair(picture, None)], GRID, Calibrations()), np.ones((1, 1, *SENSOR), np.float32)
    std = ones / np.sqrt(photons + np.float32(1e-9))
    trust = describe(job, ones, std, [Counts(photons, 0.5 * ones[0, 0])], None).trust[0]
    assert np.ptp(trust[:, :22]) < 1e-6
    assert trust[0, 0] == pytest.approx((1 + (5 / 10.25) ** 2) / 101, rel=0.2)
    np.testing.assert_allclose(trust[:, 26:], 1, rtol=1e-6)
    np.testing.assert_allclose(describe(job, ones, std, [Counts(photons, 0 * photons)], None).trust, 1, 1e-6)


def test_frames_that_are_carried_together_lie_within_half_a_cell_everywhere():
    flows = np.zeros((8, 3, 3, 2), np.float32)
    flows[:, 1, 2, 0] = 0.1 * np.arange(8)  # one place alone moves
    shots = [Carried(None, 0, int(n == 7), np.zeros(2, np.float32), flow) for n, flow in enumerate(flows)]
    batches = batched([*shots, shots[7]._replace(move=np.float32([0, 0.5])), shots[7]._replace(number=1)])
    assert [len(batch) for batch in batches] == [4, 3, 1, 1, 1]
    places = places_of(batches[0], np.float32([6]), np.float32([2, 10]))
    np.testing.assert_allclose(places[:, 0], [[6, 6.15], [2, 10]], atol=1e-5)
