import numpy as np
import pytest

import flimfuse
from flimfuse.core.geometry import Registration
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.recipe import Recipe
from flimfuse.storage.run.records import Stream
from flimfuse.storage.run.writer import RunWriter

SHAPE = (64, 64)
STREAMS = {
    "camera": Stream(shape=(140, 140), dtype="uint16"),
    "spad": Stream(shape=(16, 16, 4), dtype="uint16"),
}
GRID = Registration(layout="square", sensor_shape=(16, 16), matrix=((8, 0, 5), (0, 8, 5), (0, 0, 1)))


def stored(path, **images):
    """As the second frame of a run, whose grid has four camera pixels to each of its own."""
    with RunWriter.create(path, Calibrations(), simulated=True, streams=STREAMS) as writer:
        writer.begin_results(Recipe(), (GRID,))
        for _ in range(2):
            writer.add_frame({name: [np.zeros(s.shape, s.dtype)] for name, s in STREAMS.items()})
        writer.commit_result(1, Outcome({name: image.astype(np.float32) for name, image in images.items()}))
    return flimfuse.open_run(path)[1]


@pytest.mark.parametrize("seed", range(8))
def test_no_value_moves_by_a_tenth_of_its_error(tmp_path, seed):
    rng = np.random.default_rng(seed)
    lifetime = rng.normal(0, 10 ** rng.uniform(-3, 3), SHAPE).astype(np.float32)
    error = np.abs(lifetime) * 10 ** rng.uniform(-0.6 * seed - 1, 1, SHAPE)
    photons = rng.uniform(0, 2.0 ** (9 + seed), SHAPE).astype(np.float32)
    lifetime[0] = error[0] = photons[0] = np.nan
    error[1, 0] = np.inf
    frame = stored(tmp_path / "run", intensity=photons, lifetime=lifetime, lifetime_std=error)
    assert (np.abs(frame.lifetime - lifetime) <= 0.1 * np.minimum(error, frame.lifetime_std))[1:].all()
    assert (np.abs(frame.intensity - photons) <= 0.1 * np.sqrt(photons / 4))[1:].all()
    np.testing.assert_allclose(frame.lifetime_std, error, rtol=0.016)
    assert np.isnan([frame.lifetime[0], frame.intensity[0]]).all()
    assert (frame.lifetime != lifetime)[1:].mean() > 0.5


@pytest.mark.parametrize("unknown", [0, np.nan])
def test_an_image_with_a_value_that_has_no_error_stays_exact(tmp_path, unknown):
    lifetime, error = np.random.default_rng(0).uniform(1, 4, (2, *SHAPE)).astype(np.float32)
    error[3, 3] = unknown
    frame = stored(tmp_path / "run", intensity=lifetime, lifetime=lifetime, lifetime_std=error)
    np.testing.assert_array_equal(frame.lifetime, lifetime)
