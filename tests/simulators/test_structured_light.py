import numpy as np
import pytest

from flimfuse.simulators.structured_light import StructuredLight, dip, lines


def test_an_even_field_shows_the_fringes_at_the_airy_contrast():
    light = StructuredLight(carrier=0.5, depth=0.8).light(np.ones((64, 64)))
    np.testing.assert_allclose(light.reshape(3, 3, 32, 32).mean(axis=1), 4, rtol=1e-6)
    airy = 2 / np.pi * (np.arccos(0.5) - 0.5 * np.sqrt(0.75))
    pixel = np.cos(np.pi * 0.5 * 1.49 * 60 / 500)
    assert np.sqrt(2) * light.std() / 4 == pytest.approx(0.8 * airy * pixel, rel=0.02)


def test_three_beams_lose_their_fundamental_a_quarter_of_a_talbot_length_away():
    microscope = StructuredLight(phases_deg=(0, 72, 144, 216, 288), z_step_nm=125)
    beam, side = 1.515 / 488, 0.9 * 1.49 / 500
    for z_nm, first in ((0, 4 / 3), (0.25 / (beam - np.sqrt(beam**2 - side**2)), 0)):
        harmonics = np.abs(np.fft.rfft(microscope.patterns((1, 1), z_nm)[:5, 0, 0])) / 5
        np.testing.assert_allclose(harmonics, [1, first / 2, 1 / 3], atol=1e-9)


def test_a_recording_has_the_peak_and_background_that_were_asked_for():
    microscope = StructuredLight()
    recording = microscope.record(lines((64, 64), (30, 33)), peak=400, background=20)
    light = microscope.light(recording.truth)
    assert light.max() == pytest.approx(400)
    photons = (recording.frames - recording.sensor.offset) / recording.sensor.gain
    assert np.mean(photons - light) == pytest.approx(20, abs=0.4)
    assert dip(recording.truth, 30, 33) == 1 and dip(np.repeat(light.mean(axis=0), 2, axis=1), 30, 33) < 0.01
