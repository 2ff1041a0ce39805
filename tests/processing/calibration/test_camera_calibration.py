import numpy as np
import pytest

from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.calibration import calibrate_camera
from flimfuse.simulators.camera import CameraSensor

SHAPE = (96, 128)
SENSOR = CameraSensor.draw(SHAPE, np.random.default_rng(0))
SMOOTH = 3000 * (1 + 0.3 * np.linspace(-1, 1, SHAPE[1])) * np.ones(SHAPE)


def frames(light, levels):
    rng = np.random.default_rng(int(light.sum()))
    return np.array([SENSOR.expose(light * level, rng) for level in levels])


DARK = frames(np.zeros(SHAPE), np.ones(100))


@pytest.mark.parametrize(
    "levels",
    [np.ones(60), 1 + 0.05 * np.sin(np.arange(60)), np.repeat([0.3, 1, 2], 50)],
    ids=["steady", "flicker", "steps"],
)
def test_the_three_maps_are_recovered(levels):
    found = calibrate_camera(DARK, frames(SMOOTH, levels), conditions={"roi": "full"})
    assert np.std(found.offset - SENSOR.offset) < 0.35
    assert np.mean(found.read_noise / SENSOR.read_noise) == pytest.approx(1, abs=0.01)
    assert np.corrcoef(found.read_noise.ravel(), SENSOR.read_noise.ravel())[0, 1] > 0.9
    assert found.gain.mean() == pytest.approx(SENSOR.gain.mean(), rel=0.005)
    assert np.std(found.gain - SENSOR.gain) < 0.6 * SENSOR.gain.std()
    assert found.conditions == {"roi": "full"}


def test_a_textured_partly_saturated_scene_is_not_taken_for_gain():
    light = SMOOTH * np.random.default_rng(1).uniform(0.3, 1.7, SHAPE)
    light[:20], light[-10:] = 1e5, 0
    found = calibrate_camera(DARK, frames(light, np.ones(60)))
    assert found.gain.mean() == pytest.approx(SENSOR.gain.mean(), rel=0.01)
    assert np.abs(found.gain - SENSOR.gain).max() < 0.12


@pytest.mark.parametrize(
    ("dark", "lit", "message"),
    [
        (DARK[0], DARK, "stack of at least"),
        (DARK[:2], DARK, "stack of at least"),
        (DARK, DARK[:, 1:], "95×128"),
        (DARK, DARK, "neither dark nor saturated"),
        (DARK, np.full_like(DARK, 65535), "neither dark nor saturated"),
        (DARK, np.tile(SMOOTH + np.arange(96)[:, None], (3, 1, 1)), "no shot noise"),
        (DARK, np.full((3, *SHAPE), np.nan), "NaN"),
    ],
)
def test_bad_frames_are_refused(dark, lit, message):
    with pytest.raises(FlimfuseError, match=message):
        calibrate_camera(dark, lit)
