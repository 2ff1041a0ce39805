"""What every caller may rely on: refusals, odd inputs, invariance and reproducibility."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from flimfuse.core import parallel
from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.sisifus import interpolate, upsample

BOTH = pytest.mark.parametrize("preset", ["live", "best"])
IMAGE, MAP = np.ones((16, 16)), np.ones((4, 4))
GRID = 4.0 * np.moveaxis(np.indices((4, 4)), 0, -1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"intensity": np.ones((17, 16))}, "whole multiple"),
        ({"intensity": np.ones((2, 2))}, "whole multiple"),
        ({"intensity": np.ones((0, 16))}, "empty"),
        ({"intensity": IMAGE * np.nan}, "no finite value"),
        ({"intensity": np.ones((2, 16, 16))}, "one .y, x. image"),
        ({"intensity": np.broadcast_to(np.uint8(1), (4100, 4100))}, "limit"),
        ({"lifetime": np.broadcast_to(1.0, (4096, 4096))}, "limit"),
        ({"intensity": np.ones((4, 2**17))}, "limit for a side"),
        ({"lifetime": MAP * np.nan}, "no finite value"),
        ({"lifetime": np.ones((4, 4, 9))}, "one .y, x. image"),
        ({"lifetime": MAP * 1j}, "real numbers"),
        ({"lifetime": MAP * 1e300}, "too large"),
        ({"lifetime_std": -MAP}, "negative"),
        ({"lifetime_std": MAP * np.inf}, "finite error"),
        ({"lifetime_std": IMAGE}, "lifetime_std map is 16×16"),
        ({"photons": -MAP}, "negative"),
        ({"positions": GRID[:3]}, "4×4×2"),
        ({"positions": GRID + 9}, "lie off"),
        ({"positions": GRID * np.nan}, "finite"),
        ({"sensor": GRID[0]}, "sensor must be"),
        ({"sensor": GRID * np.nan}, "sensor must be"),
        ({"lifetime": 2500 * MAP, "preset": "paper"}, "picoseconds"),
        ({"preset": "bset"}, "best, live, paper"),
        ({"seed": -1}, "seed"),
        ({"device": "abacus"}, "device"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(FlimfuseError, match=message):
        upsample(**{"intensity": IMAGE, "lifetime": MAP} | changes)


@given(
    st.tuples(*[st.integers(1, 12)] * 4), st.sampled_from([0, 0.3, 0.95]), st.booleans(), st.integers(0, 999)
)
def test_live_is_finite_and_within_the_samples_at_any_size(sizes, missing, with_errors, seed):
    rows, columns, k, m = sizes
    rng = np.random.default_rng(seed)
    intensity, lifetime = rng.normal(1, 1, (rows * k, columns * m)), rng.normal(0, 1, (rows, columns))
    for image in (intensity, lifetime):
        image.flat[1:] = np.where(rng.random(image.size - 1) < missing, np.nan, image.flat[1:])
    std = rng.choice([0, 0.1, 1e6], lifetime.shape) if with_errors else None
    out = upsample(intensity, lifetime, std, preset="live", seed=seed)
    assert out.lifetime.shape == intensity.shape
    assert out.lifetime.dtype == out.lifetime_std.dtype == np.float32
    assert (
        np.nanmin(lifetime) - 1e-6 <= out.lifetime.min() <= out.lifetime.max() <= np.nanmax(lifetime) + 1e-6
    )
    assert np.isfinite(out.lifetime_std).all()
    assert (out.lifetime_std > 0).all()


@BOTH
@pytest.mark.parametrize(("shape", "samples"), [((1, 1), (1, 1)), ((9, 40), (1, 2)), ((20, 20), (20, 20))])
def test_a_constant_stays_constant_under_a_blank_guide(preset, shape, samples):
    out = upsample(np.zeros(shape), np.full(samples, 2.5), np.zeros(samples), preset=preset)
    np.testing.assert_array_equal(out.lifetime, np.full(shape, 2.5))
    assert np.isfinite(out.lifetime_std).all()


@BOTH
def test_a_turned_sensor_gives_nan_outside_its_field_only(observe, preset):
    turn = np.array([[0.8, 0.6], [-0.6, 0.8]])
    positions = 63.3 + 3.7 * (np.moveaxis(np.indices((20, 20)), 0, -1) - 9.5) @ turn
    seen = observe("unrelated", (128, 128), positions=positions)
    seen.lifetime[:3], seen.intensity[:30] = np.nan, np.nan
    out = upsample(seen.intensity, seen.lifetime, seen.std, positions, preset)
    plain = interpolate(seen.lifetime, (128, 128), positions)
    reach = abs((np.moveaxis(np.indices((128, 128)), 0, -1) - 63.3) @ turn.T).max(axis=-1) / 3.7
    assert np.isfinite(out.lifetime[reach < 10.3]).all()
    assert np.isnan(out.lifetime[reach > 11.5]).all()
    np.testing.assert_array_equal(np.isnan(out.lifetime), np.isnan(out.lifetime_std))
    np.testing.assert_array_equal(np.isnan(out.lifetime), np.isnan(plain))
    assert np.nanmean((out.lifetime - seen.truth) ** 2) < 0.5 * np.nanmean((plain - seen.truth) ** 2)


@BOTH
def test_a_list_of_scattered_points_with_repeats(observe, preset):
    positions = np.random.default_rng(0).uniform(0, 95, (900, 2))
    positions[:30] = positions[0]
    seen = observe(shape=(96, 96), positions=positions)
    out = upsample(seen.intensity, seen.lifetime, seen.std, positions, preset)
    assert seen.rms(out.lifetime) < 0.7 * seen.rms(interpolate(seen.lifetime, (96, 96), positions))


@BOTH
def test_units_and_camera_gain_do_not_matter(observe, preset):
    seen = observe()
    plain = upsample(seen.intensity, seen.lifetime, seen.std, preset=preset)
    other = upsample(seen.intensity * 1e-3 - 0.2, (seen.lifetime - 7) * 1e-9, seen.std * 1e-9, preset=preset)
    np.testing.assert_allclose(other.lifetime * 1e9 + 7, plain.lifetime, atol=0.01)
    np.testing.assert_allclose(other.lifetime_std * 1e9, plain.lifetime_std, rtol=0.05)
    assert other.held_out_error * 1e9 == pytest.approx(plain.held_out_error, rel=0.01)


@BOTH
def test_the_seed_alone_decides_the_result(observe, monkeypatch, preset):
    seen = observe(shape=(224, 64))
    arrays = [array.astype(np.float32) for array in (seen.intensity, seen.lifetime, seen.std)]
    copies = [array.copy() for array in arrays]
    monkeypatch.setattr(parallel, "THREADS", 1)
    alone = upsample(*arrays, preset=preset, seed=5)
    monkeypatch.setattr(parallel, "THREADS", 3)
    with ThreadPoolExecutor(2) as pool:
        same, different = pool.map(lambda seed: upsample(*arrays, preset=preset, seed=seed), (5, 6))
    np.testing.assert_array_equal(same.lifetime, alone.lifetime)
    np.testing.assert_array_equal(same.lifetime_std, alone.lifetime_std)
    moved = abs(different.lifetime - alone.lifetime).mean()
    assert 0 < moved < 0.1 if preset == "best" else moved == 0
    for array, copy in zip(arrays, copies, strict=True):
        np.testing.assert_array_equal(array, copy)


def test_zeros_are_missing_from_a_lifetime_map_but_not_from_a_fraction(observe):
    seen = observe("unrelated")
    blank = np.indices(seen.lifetime.shape)[1] < 10

    def live(values, **options):
        return upsample(seen.intensity, values, preset="live", **options).lifetime

    zeroed = np.where(blank, 0, seen.lifetime)
    np.testing.assert_array_equal(live(zeroed), live(np.where(blank, np.nan, seen.lifetime)))
    assert live(zeroed, keep_zeros=True)[:, :24].max() < 0.3
    fraction = np.random.default_rng(0).normal(np.where(blank, 0, 0.5), 0.03).clip(0, 1)
    for values in (fraction, np.where(blank, 0, 0.5)):
        assert live(values)[:, :24].max() < 0.1


def test_the_sensor_sets_the_field_of_a_pooled_list():
    rng, sensor = np.random.default_rng(0), 20 + 4.0 * np.moveaxis(np.indices((14, 30)), 0, -1)
    points = rng.uniform(30, 60, (300, 2))
    out = upsample(np.ones((96, 96)), rng.normal(2, 0.1, 300), None, points, "live", sensor=sensor)
    field = np.zeros((96, 96), bool)
    field[16:77, 16:] = True
    np.testing.assert_array_equal(np.isfinite(out.lifetime), field)


def test_live_does_not_import_torch():
    code = "import sys, flimfuse.processing.sisifus as s; s.warm_up('live'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_live_keeps_blas_to_one_thread_whose_idle_ones_would_spin(monkeypatch):
    seen, eigh = [], np.linalg.eigh

    def watched(matrix):
        seen.extend(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return eigh(matrix)

    monkeypatch.setattr(np.linalg, "eigh", watched)
    rng = np.random.default_rng(0)
    with threadpool_limits(2, "blas"):
        upsample(rng.random((32, 32)), 2 + rng.random((8, 8)), preset="live")
    assert min(seen) == 1
