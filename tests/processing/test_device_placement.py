"""Every method that takes a torch device keeps its tensors on it, and brings its results back."""

import numpy as np
import pytest
import torch
from pretend_gpu import pretend_gpu
from scipy.ndimage import gaussian_filter

import flimfuse
from flimfuse.simulators.structured_light import StructuredLight, filaments, shells

PICTURE = 100 + 500 * np.abs(gaussian_filter(np.random.default_rng(0).normal(size=(64, 64)), 3))
LIFETIME = PICTURE[::4, ::4] / 60


def test_the_pretend_gpu_refuses_what_a_real_one_does():
    with pretend_gpu() as device:
        here, there = torch.ones(3), torch.ones(3, device=device)
        for fault in (
            lambda: here + there.exp(),
            lambda: here.add_(there),
            lambda: torch.cat([there, here]),
            lambda: here[there.long()],
            lambda: torch.nn.Linear(3, 1)(there),
            lambda: torch.nn.Linear(3, 1).to(device)(here),
            lambda: (2 * there).numpy(),
            lambda: np.asarray(there),
        ):
            with pytest.raises((RuntimeError, TypeError), match="on the GPU"):
                fault()
        assert (here.to(device) + there[here.long()] * torch.tensor(2.0)).cpu().numpy().tolist() == [3] * 3


@pytest.mark.parametrize("preset", ["best", "paper"])
def test_sisifus(preset, monkeypatch):
    for name in ("paper_network.STEPS", "ensemble_prior._STEPS", "kriging._STEPS"):  # each step is alike
        monkeypatch.setattr(f"flimfuse.processing.sisifus.{name}", 3)
    with pretend_gpu() as device:
        found = flimfuse.upsample(PICTURE, LIFETIME, preset=preset, device=device)
    assert np.nanmedian(np.abs(found.lifetime - PICTURE / 60)) < 0.3


def test_sri_net_trains_and_enlarges(tmp_path):
    weights = tmp_path / "net.safetensors"
    with pretend_gpu() as device:
        flimfuse.train_sri_net(weights, 2, device=device, start="shipped", steps=2, batch=1)
    with pretend_gpu() as device:
        found = flimfuse.enlarge_lifetime(LIFETIME, 2, weights=weights, device=device)
    expected = flimfuse.enlarge_lifetime(LIFETIME, 2, weights=weights, device="cpu")
    np.testing.assert_allclose(found.lifetime, expected.lifetime, rtol=1e-3)


@pytest.mark.parametrize("sample", [False, True])
def test_b_sim(sample, monkeypatch):
    monkeypatch.setattr("flimfuse.processing.b_sim.estimate._STOPS", (1, 2, 4, 6))
    monkeypatch.setattr("flimfuse.processing.b_sim.sampling._WARM_UP", ((10, 0.5),))
    monkeypatch.setattr("flimfuse.processing.b_sim.sampling._AGREED", np.inf)
    microscope, specimen = StructuredLight(), filaments((64, 64))
    recording = microscope.record(specimen, peak=300)
    given = (
        {"patterns": microscope.patterns(specimen.shape), "sample": True, "max_steps": 250} if sample else {}
    )
    with pretend_gpu() as device:
        found = flimfuse.reconstruct_sim(
            recording.frames, **microscope.optics, **vars(recording.sensor), **given, device=device
        )
    assert np.corrcoef(found.mean.ravel(), recording.truth.ravel())[0, 1] > 0.5


def test_b_sim_on_a_volume(monkeypatch):
    monkeypatch.setattr("flimfuse.processing.b_sim.estimate._STOPS", (1, 2, 4, 6, 9, 13, 18, 24))
    microscope = StructuredLight(1.4, 520, 80, 0.85, 1, (20, 110), (0, 72, 144, 216, 288), z_step_nm=150)
    recording = microscope.record(shells((8, 96, 96), (150, 40, 40)), peak=1000)
    with pretend_gpu() as device:
        found = flimfuse.reconstruct_sim(
            recording.frames, **microscope.optics, **vars(recording.sensor), angles=2, device=device
        )
    assert np.corrcoef(found.mean.ravel(), recording.truth.ravel())[0, 1] > 0.5
