"""The optics and the sampler, against closed forms and the simulator."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft

from flimfuse.core.options.b_sim import SimOptions
from flimfuse.processing.b_sim.fringes import Fringes, as_fringes
from flimfuse.processing.b_sim.grid import fine_grid, merged, split
from flimfuse.processing.b_sim.imaging import UnderAnyPatterns, UnderFringes
from flimfuse.processing.b_sim.langevin import Chain
from flimfuse.processing.b_sim.model import ImageModel
from flimfuse.processing.b_sim.optics import checked_psf, point_spread
from flimfuse.processing.b_sim.photons import Photons, measured_noise
from flimfuse.processing.runtime.torch_support import tensor
from flimfuse.simulators.structured_light import StructuredLight

CPU, FLAT = torch.device("cpu"), StructuredLight()
DEEP = StructuredLight(1.4, 520, 80, 0.85, phases_deg=(0, 72, 144, 216, 288), z_step_nm=125)


def imaging_of(microscope, field, any_patterns=False):
    options = SimOptions(**microscope.optics)
    psf = point_spread(fine_grid(field, options), options, None)
    patterns = microscope.patterns((2 * field[1], 2 * field[2])).astype(np.float32)
    if any_patterns:
        return UnderAnyPatterns(patterns, psf, field, CPU)
    return UnderFringes(as_fringes(patterns), psf, field, options, CPU)


def test_the_psf_has_the_airy_transfer_function():
    options = SimOptions(**FLAT.optics)
    q = np.minimum(fft.rfftfreq(512) / options.cutoff, 1)
    found = fft.rfft2(point_spread((1, 512, 512), options, None))[0, 0].real
    np.testing.assert_allclose(found, 2 / np.pi * (np.arccos(q) - q * np.sqrt(1 - q**2)), atol=2e-3)


def test_a_measured_psf_is_centred_resampled_and_freed_of_its_pedestal():
    options = SimOptions(**FLAT.optics, psf_pixel_nm=20)
    bead = 500 * np.roll(StructuredLight(pixel_nm=40).psf((256, 256)), (41, 37), (0, 1))[:80, :81] + 3
    found, ideal = (point_spread((1, 96, 96), options, psf) for psf in (checked_psf(bead, options), None))
    np.testing.assert_allclose(found / found.max(), ideal / ideal.max(), atol=0.02)


@pytest.mark.parametrize(
    "microscope, planes, any_patterns", [(FLAT, 1, False), (FLAT, 1, True), (DEEP, 5, False)]
)
def test_the_forward_model_agrees_with_the_simulator(microscope, planes, any_patterns):
    specimen = np.zeros((planes, 62, 70))
    specimen[planes // 2 :, 24:38, 28:44] = np.random.default_rng(0).random((14, 16)) ** 8
    imaging = imaging_of(microscope, (planes, 31, 35), any_patterns)
    padded = np.pad(specimen, [(0, n) for n in np.multiply(imaging.grid, (1, 2, 2)) - specimen.shape])
    assert np.array_equal(merged(split(padded)), padded)
    found = imaging.forward(tensor(split(padded), CPU)).numpy().swapaxes(0, 1).squeeze()
    expected = microscope.light(specimen.squeeze())
    np.testing.assert_allclose(found, expected, atol=0.02 * expected.max())


@settings(max_examples=5)
@given(
    st.integers(24, 40),
    st.integers(24, 40),
    st.sampled_from([(FLAT, 1, False), (FLAT, 1, True), (DEEP, 4, False)]),
)
def test_the_adjoint_is_exact(height, width, case):
    (microscope, planes, any_patterns), rng = case, np.random.default_rng(height)
    frames = rng.normal(size=(len(microscope.patterns((1, 1))), planes, height, width))
    imaging = imaging_of(microscope, frames.shape[1:], any_patterns)
    photons = Photons(frames, np.ones((height, width)), 1)
    model = ImageModel(imaging, photons, rng.uniform(0.5, 2, frames.shape), 0.18, CPU)
    unknowns = tensor(rng.normal(size=len(model.sensitivity)), CPU)
    there, back = (
        (model.forward(unknowns) * model.counts).sum(),
        model.adjoint(model.counts.clone()) @ unknowns,
    )
    assert float(there) == pytest.approx(float(back), abs=0.05)


@settings(max_examples=5)
@given(st.floats(0.05, 0.24), st.floats(0, 3.2), st.floats(0.2, 1))
def test_sinusoids_are_recognised(frequency, angle, depth):
    carrier = frequency * np.array([[np.sin(angle), np.cos(angle)]])
    patterns = Fringes(carrier, depth * np.exp(1j * np.array([[0.3], [2], [4]]))).images((70, 90))
    np.testing.assert_allclose(as_fringes(patterns).images((70, 90)), patterns, atol=0.01)


def test_noise_is_measured_under_a_bright_picture():
    light = 2000 * FLAT.light(np.random.default_rng(0).random((96, 96)) ** 20)
    noisy = np.random.default_rng(1).normal(light, np.sqrt(3 * light))
    assert measured_noise(noisy, light) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("count", [0, 3, 200])
def test_the_chain_samples_a_poisson_posterior(count):
    """Many copies of one pixel, against the integral."""
    centre, variance, read, same = 0.9 * count**0.5 + 0.3, 1.5, 1.0, torch.ones(5000)
    chain = Chain(
        lambda u: 2 * u * (count - u**2) / (u**2 + read), centre * same, variance * same, 4 * same, 0
    )
    chain.advance(100)
    u = np.linspace(0, 30, 30_000)
    log = (count + read) * np.log(u**2 + read) - u**2 - (u - centre) ** 2 / (2 * variance)
    mean, square = (np.average(u**power, weights=np.exp(log - log.max())) for power in (2, 4))
    drawn, std = chain.position.numpy() ** 2, np.sqrt(square - mean**2)
    assert drawn.mean() == pytest.approx(mean, abs=0.06 * std)
    assert drawn.std() == pytest.approx(std, rel=0.08)
