"""Whole reconstructions of simulated and real frames."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage, signal

import flimfuse
from flimfuse.core import parallel
from flimfuse.core.options.b_sim import SimOptions
from flimfuse.processing.b_sim import estimate
from flimfuse.processing.b_sim.finding import find_fringes
from flimfuse.processing.b_sim.photons import checked_frames, to_photons
from flimfuse.processing.b_sim.search import Search
from flimfuse.simulators.structured_light import StructuredLight, dip, filaments, lines, shells

MICROSCOPE, FILAMENTS = StructuredLight(), filaments((110, 134), 1)
DEEP = StructuredLight(1.4, 520, 80, 0.85, 1, (20, 110), (0, 72, 144, 216, 288), z_step_nm=150)
DOUBLED = np.ones((2, 2)) / 4


def error(image, truth):
    return np.linalg.norm(image - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("peak, supplied", [(1000, False), (40, True)])
def test_lines_90_nm_apart_are_resolved_and_one_stays_one(reconstructed, peak, supplied):
    recording = MICROSCOPE.record(lines((64, 96), (20, 23, 66)), peak=peak)
    image = reconstructed(MICROSCOPE, recording, supplied).mean
    assert dip(image, 20, 23) > 0.4
    single = image[:, 45:].mean(axis=0)
    assert list(signal.find_peaks(single, prominence=0.05 * single.max())[0]) == [66 - 45]


@pytest.mark.parametrize("peak, supplied", [(1000, False), (40, True)])
def test_an_even_field_gains_no_pattern_though_the_light_flickers(reconstructed, peak, supplied):
    recording = MICROSCOPE.record(np.ones((128, 128)), peak=peak)
    flicker = 1 + 0.04 * np.array([1, -1, 0, 0, 1, -1, -1, 0, 1])[:, None, None]
    result = reconstructed(MICROSCOPE, recording, supplied, frames=(recording.frames - 100.0) * flicker + 100)
    assert error(result.mean, recording.truth) < 0.5 * error(result.widefield, 4 * recording.truth[::2, ::2])


@pytest.mark.parametrize(
    "changes, settings",
    [
        ({"phases_deg": (40, -50, -215), "angles_deg": (0, 120, 60)}, {}),
        ({"carrier": 1.1}, {}),
        ({"pixel_nm": 100, "depth": 0.6}, {}),
        ({"phases_deg": (0, 72, 144, 216, 288), "angles_deg": (10, 100)}, {"angles": 2, "phases": 5}),
    ],
)
def test_patterns_and_background_are_found(reconstructed, changes, settings):
    microscope = replace(MICROSCOPE, **changes)
    recording = microscope.record(FILAMENTS, peak=300, background=30)
    result = reconstructed(microscope, recording, **settings)
    assert np.std(result.fringes.images(FILAMENTS.shape) - microscope.patterns(FILAMENTS.shape)) < 0.15
    assert result.background.mean() == pytest.approx(30, rel=0.1)
    assert result.mean.dtype == np.float32 and result.mean.min() >= 0 and result.std is None
    assert error(result.mean, recording.truth) < 0.5 * error(
        np.kron(result.widefield - 30, DOUBLED), recording.truth
    )


def test_supplied_fringes_that_are_a_pixel_off_are_moved(reconstructed):
    recording = MICROSCOPE.record(FILAMENTS, peak=300)
    result = reconstructed(MICROSCOPE, recording, patterns=MICROSCOPE.patterns((110, 135))[..., 1:])
    assert result.quality["phase_correction_deg"] == pytest.approx(50, abs=5)
    assert error(result.mean, recording.truth) < 0.25


def test_speckle_patterns_and_a_measured_psf(reconstructed):
    microscope, rng = replace(MICROSCOPE, aberration=0.6), np.random.default_rng(0)
    specimen = np.pad(filaments((56, 56)), 12)
    speckle = (
        np.abs(ndimage.gaussian_filter(rng.normal(size=(7, 80, 80, 2)) @ [1, 1j], 1.3, axes=(1, 2))) ** 2
    )
    speckle /= speckle.mean(axis=(1, 2), keepdims=True)
    even = replace(microscope, depth=0, angles_deg=(0,), phases_deg=(0,))
    recording = microscope.record(specimen, peak=300)
    frames = recording.sensor.expose(np.concatenate([even.light(s * recording.truth) for s in speckle]), rng)
    psf = np.fft.fftshift(microscope.psf((81, 81)))
    result = reconstructed(microscope, recording, frames=frames, patterns=speckle, psf=psf, background=0)
    assert result.fringes is None and not result.background.any()
    assert error(result.mean, recording.truth) < 0.35


def test_three_beam_fringes_are_found():
    recording = DEEP.record(shells((8, 96, 96), (150, 40, 40), 1), peak=300)
    photons = to_photons(checked_frames(recording.frames, volume=True), **vars(recording.sensor))
    fringes, _ = find_fringes(
        Search(photons, np.ones(10, np.float32), SimOptions(**DEEP.optics, angles=2), None)
    )
    assert np.corrcoef(fringes.images((96, 96)).ravel(), DEEP.patterns((96, 96)).ravel())[0, 1] > 0.98


def test_shells_are_closer_to_the_truth_than_in_widefield(reconstructed, monkeypatch):
    monkeypatch.setattr(estimate, "_STOPS", (4, 12, 30))
    recording = DEEP.record(shells((8, 48, 48), (150, 40, 40), 1), peak=300)
    result = reconstructed(DEEP, recording, True)
    ours, plain = (
        np.corrcoef(image.ravel(), recording.truth.ravel())[0, 1]
        for image in (result.mean, np.kron(result.widefield, DOUBLED))
    )
    assert ours > 0.85 > 0.7 > plain


def test_intervals_hold_the_truth(reconstructed):
    recording = MICROSCOPE.record(filaments((64, 64), 2), peak=40, background=2)
    result, truth = reconstructed(MICROSCOPE, recording, True, sample=True), recording.truth
    held = (result.lower <= truth) & (truth <= result.upper)
    assert result.converged and 0.88 < held[truth > 0.1 * truth.max()].mean() < 0.995
    assert 0.7 < np.linalg.norm(result.std) / np.linalg.norm(result.mean - truth) < 2


def test_the_seed_decides_the_result_whatever_the_threads(reconstructed, monkeypatch):
    monkeypatch.setattr(estimate, "_STOPS", (4, 12, 24))
    recording = MICROSCOPE.record(filaments((64, 64)), peak=60)
    first, other = (reconstructed(MICROSCOPE, recording, True, seed=seed).mean for seed in (0, 1))
    monkeypatch.setattr(parallel, "THREADS", 1)
    assert np.array_equal(first, reconstructed(MICROSCOPE, recording, True).mean)
    assert not np.array_equal(first, other)


def test_real_mitochondria_give_the_published_carriers_and_steps(data_file, monkeypatch):
    monkeypatch.setattr(estimate, "_STOPS", (12,))  # the fringes are settled before it
    frames, gain, offset, variance, patterns = (
        tifffile.imread(data_file(f"sim/hela_mito/{name}.tif"))
        for name in ("raw_images", "gain_map", "offset_map", "variance_map", "patterns")
    )
    fringes = flimfuse.reconstruct_sim(
        frames, na=1.3, wavelength_nm=660, pixel_nm=65, gain=gain, offset=offset, read_noise=variance**0.5
    ).fringes
    for angle, stated in enumerate(0.0325 * np.array([(-2.403, 1.428), (2.380, 1.477), (0.120, 3.001)])):
        k, own = fringes.carriers[angle], slice(3 * angle, 3 * angle + 3)
        assert np.linalg.norm(k * np.sign(k @ stated) - stated) < 0.01 * np.linalg.norm(stated)
        given = np.tensordot(
            patterns[own] - 0.5, np.exp(-2j * np.pi * np.tensordot(k, np.indices((240, 240)), 1))
        )
        apart = fringes.weights[own, angle] / given
        assert np.abs(np.angle(apart / apart[0], deg=True)).max() < 10


def test_a_specimen_that_changes_between_angles_is_followed(reconstructed):
    rng, specimen = np.random.default_rng(0), ndimage.gaussian_filter(filaments((96, 96), 3), 2)
    changes = ndimage.gaussian_filter(rng.normal(size=(3, 96, 96)), (0, 8, 8))
    changes = 1 + 0.15 * (changes - changes.mean(axis=0)) / changes.std()
    recording = MICROSCOPE.record(specimen, peak=500)
    angles = [replace(MICROSCOPE, angles_deg=(angle,)) for angle in MICROSCOPE.angles_deg]
    light = [one.light(recording.truth * change) for one, change in zip(angles, changes, strict=True)]
    result = reconstructed(MICROSCOPE, recording, frames=recording.sensor.expose(np.concatenate(light), rng))
    assert result.quality["unexplained"] < 0.1
    assert error(result.mean, recording.truth) < 0.5 * error(
        np.kron(result.widefield, DOUBLED), recording.truth
    )


def test_living_cristae_are_resolved_and_wrong_patterns_refused(data_file, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    from b_sim_peers import MEASURED, decorrelation_nm, wiener

    raw, patterns = (tifffile.imread(data_file(f"sim/cristae/{name}.tif")) for name in ("raw", "patterns"))
    given = MEASURED["cristae"]
    result = flimfuse.reconstruct_sim(raw, **given)
    linear = wiener((raw - 100.0) / 1.957, result.fringes, 1.3 * 65 / 569, 0.003)
    assert 90 < decorrelation_nm(result.mean, 32.5) < decorrelation_nm(linear, 32.5)
    assert result.quality["unexplained"] < 0.1
    for frames, lights in [
        (raw[[0, 1, 3, 2, 4, 5, 6, 7, 8]], None),
        (raw[[0, 1, 3, 2, 4, 5, 6, 7, 8]], patterns),
        (raw, np.random.default_rng(0).random(patterns.shape)),
    ]:
        with pytest.raises(flimfuse.FlimfuseError, match="does not show its pattern"):
            flimfuse.reconstruct_sim(frames, **given, patterns=lights)


def test_lines_made_with_a_vectorial_psf_are_resolved(data_file):
    frames = tifffile.imread(data_file("sim/line_pairs_simulated/raw_images.tif"))[:, :32]
    patterns = tifffile.imread(data_file("sim/line_pairs_simulated/patterns.tif"))[:, :64]
    result = flimfuse.reconstruct_sim(
        frames, **MICROSCOPE.optics, gain=2, offset=100, read_noise=2, patterns=patterns
    )
    assert dip(result.mean, 10, 13) > 0.4 and result.quality["attenuation"] > 0.5
