from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from flimfuse import FlimfuseError, enlarge_lifetime, fit_lifetime, read_cube, train_sri_net
from flimfuse.core.options.training import Design
from flimfuse.processing.sri_flimnet import inference
from flimfuse.processing.sri_flimnet.network import SriNet, from_bytes
from flimfuse.processing.sri_flimnet.weight_files import weight_bytes
from flimfuse.simulators import semi_synthetic as paper
from flimfuse.simulators.drawn_cells import draw_cells

FLAT = np.full((6, 7), 2.5)


def misses(out, coarse, truth, light):
    """The absolute errors of the result and of bicubic interpolation, where there is light."""
    plain = cv2.resize(coarse, truth.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return (abs(image - truth)[light > 50] for image in (out.lifetime, plain))


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_the_shipped_weights_beat_bicubic_and_know_their_errors(cells, factor):
    truth, light, coarse, photons = cells(factor)
    out = enlarge_lifetime(coarse, factor, photons=photons)
    ours, plain = misses(out, coarse, truth, light)
    assert len(weight_bytes(None, factor)) < 2e6
    assert ours.mean() < 0.85 * plain.mean()
    assert 0.9 < np.mean(ours < 1.96 * out.lifetime_std[light > 50]) < 0.99
    np.testing.assert_allclose(paper.block_sums(out.photons, factor), photons, rtol=1e-5)
    blind = enlarge_lifetime(coarse, factor)
    assert ours.mean() < next(misses(blind, coarse, truth, light)).mean() < plain.mean()
    assert np.isnan(blind.photons).all()


def test_real_cells_too(cells, data_file):
    stains = [tifffile.imread(data_file(f"cells/human_cc0/d{n}.tif"))[:256, :256] for n in range(3)]
    truth, light, coarse, photons = cells(4, np.array(stains) / 255)
    ours, plain = misses(enlarge_lifetime(coarse, photons=photons), coarse, truth, light)
    assert ours.mean() < 0.9 * plain.mean()


def test_a_real_cube_is_closer_than_bicubic_to_photons_that_it_was_not_given(data_file, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    from sri_accuracy import held_out_errors

    plain, _, ours = held_out_errors(read_cube(data_file("tcspc/vf21_0mV.sdt")), "mle", splits=4)
    assert 0 < ours < 0.9 * plain


def test_a_cube_is_fitted_by_tau_net_first():
    counts = paper.bin_cube(paper.cell_cube(draw_cells((48, 40), 2), [2, 3, 2.5, 3])[0], 2)
    timing = {"bin_width_ns": paper.BIN_WIDTH_NS, "period_ns": 12.5}
    fit = fit_lifetime(counts, method="tau-net", **timing)
    stepwise = enlarge_lifetime(fit.lifetime, 2, lifetime_std=fit.lifetime_std, photons=fit.photons)
    np.testing.assert_array_equal(enlarge_lifetime(counts, 2, **timing).lifetime, stepwise.lifetime)


def test_tiles_leave_no_seam_and_the_unit_of_time_does_not_matter(cells, monkeypatch):
    coarse = cells(4)[2][:, :30]
    whole = enlarge_lifetime(coarse)
    monkeypatch.setattr(inference, "TILE", 20)
    tiled = enlarge_lifetime(1000 * coarse)
    np.testing.assert_allclose(tiled.lifetime / 1000, whole.lifetime, rtol=1e-4)
    np.testing.assert_allclose(tiled.lifetime_std / 1000, whole.lifetime_std, rtol=1e-3)


def test_a_flat_map_stays_flat_and_only_narrow_gaps_are_filled():
    coarse = np.full((12, 14), 2.5)
    coarse[3, 3] = coarse[:, 6:8] = np.nan
    coarse[8:, 10:] = 0
    out = enlarge_lifetime(coarse, 3, photons=np.random.default_rng(0).uniform(50, 5000, coarse.shape))
    assert np.array_equal(np.isnan(out.lifetime), np.kron(coarse == 0, np.ones((3, 3))))
    assert np.nanmax(abs(out.lifetime - 2.5)) < 0.003


@pytest.mark.filterwarnings("error")
@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_any_map_gives_sound_numbers(seed):
    rng = np.random.default_rng(seed)
    shape, factor = rng.integers(1, 14, 2), rng.integers(2, 5)
    coarse = 10 ** (rng.uniform(-3, 6) + rng.uniform(0, 2) * rng.standard_normal(shape))
    coarse.flat[1:] = np.where(rng.random(coarse.size - 1) < rng.random(), np.nan, coarse.flat[1:])
    errors, photons = (rng.choice([0, 1e-3, 1, 1e7, np.nan, np.inf], shape) for _ in range(2))
    out = enlarge_lifetime(coarse, factor, lifetime_std=errors, photons=photons)
    known = np.kron(np.isfinite(coarse), np.ones((factor, factor))) > 0
    for image in (out.lifetime, out.lifetime_std):
        assert image.dtype == np.float32
        assert np.all((image[known] > 0) & np.isfinite(image[known]))


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        (FLAT, {"factor": 5}, "2, 3 or 4"),
        (FLAT, {"factor": 2.0}, "2, 3 or 4"),
        (FLAT[0], {}, "map or a"),
        (FLAT * np.nan, {}, "No pixel"),
        (np.broadcast_to(1.0, (2000, 2000)), {}, "allowed"),
        (FLAT, {"photons": FLAT.T}, "photons map is 7×6"),
        (FLAT, {"lifetime_std": -FLAT}, "negative"),
        (FLAT, {"period_ns": 12.5}, "period_ns does not go"),
        (FLAT, {"weights": b"nonsense"}, "train-sri-net"),
        (FLAT, {"weights": "absent.safetensors"}, "Cannot read"),
        (FLAT, {"device": "abacus"}, "abacus"),
        (np.ones((4, 4, 32)), {}, "bin width"),
        (np.ones((4, 4, 32)), {"photons": FLAT}, "has its own"),
    ],
)
def test_bad_input_is_refused(given, options, cause):
    with pytest.raises(FlimfuseError, match=cause):
        enlarge_lifetime(given, **options)


def test_training_learns_and_its_weights_serve_their_own_factor(tmp_path, cells):
    stains = [draw_cells((96, 96), seed) for seed in (5, 6, 7)]
    train_sri_net(
        out := tmp_path / "own.safetensors", 2, images=stains, steps=60, batch=4, blocks=1, width=16
    )
    truth, light, coarse, _ = cells(2)
    coarse = coarse * np.random.default_rng(0).gamma(50, 1 / 50, coarse.shape)  # noise is learnt first
    ours, plain = misses(enlarge_lifetime(coarse, 2, weights=out), coarse, truth, light)
    assert ours.mean() < 0.8 * plain.mean()
    with pytest.raises(FlimfuseError, match="factor of 2, not 3"):
        enlarge_lifetime(coarse, 3, weights=out)
    for name in "ab":
        train_sri_net(tmp_path / f"{name}.safetensors", 3, start=out, steps=2, batch=1)
    first, second = ((tmp_path / f"{name}.safetensors").read_bytes() for name in "ab")
    assert first == second
    assert from_bytes(first).design == Design(factor=3, blocks=1, width=16)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("taken.safetensors", {}, "already exists"),
        ("taken.safetensors/below.safetensors", {}, "Cannot write"),
        ("new.pt", {}, "must end in"),
        ("new.safetensors", {"steps": 0}, "steps"),
        ("new.safetensors", {"start": "shipped", "width": 8}, "size"),
        ("new.safetensors", {"images": [np.eye(40)]}, "at least 96"),
        ("new.safetensors", {"images": [np.ones((200, 200, 3))]}, "channel, y, x"),
    ],
)
def test_bad_training_is_refused(tmp_path, name, options, cause):
    (tmp_path / "taken.safetensors").touch()
    with pytest.raises(FlimfuseError, match=cause):
        train_sri_net(tmp_path / name, 4, **options)


def test_the_settings_reach_the_papers_size():
    network = SriNet(Design(factor=4, blocks=8, layers=8, width=64, growth=64, dilations=(1, 2, 5, 9)))
    assert sum(weights.numel() for weights in network.parameters()) == pytest.approx(11e6, rel=0.02)
