import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

SIGMAS = np.sqrt(8 * np.log(2))


@pytest.fixture(scope="session")
def arcs():
    """Raw camera data of circular arcs and its truth. It shares no code with the library."""

    def draw(seed, shape=(40, 48), pixel_nm=160, blur_nm=341, photons=300, count=4, factor=5):
        rng = np.random.default_rng(seed)
        y, x = (np.indices(np.multiply(shape, factor)) + 0.5) * pixel_nm / factor
        truth = np.zeros(y.shape)
        for _ in range(count):
            radius, angle = rng.uniform(5000, 15000), rng.uniform(0, 2 * np.pi)
            through = rng.uniform(0.15, 0.85, 2) * shape * pixel_nm
            centre = through + radius * np.array([np.sin(angle), np.cos(angle)])
            label = rng.uniform(0.7, 1.3) * (1 + 0.2 * np.sin((y + x) / 700 + angle))
            truth += label * np.exp(
                -0.5 * ((np.hypot(y - centre[0], x - centre[1]) - radius) * SIGMAS / 60) ** 2
            )
        truth *= photons * blur_nm / 60
        light = gaussian_filter(truth, blur_nm / SIGMAS / pixel_nm * factor) + photons * (
            0.2 + 0.4 * x / x.max()
        )
        light = light.reshape(shape[0], factor, shape[1], factor).mean(axis=(1, 3))
        return (1000 + rng.poisson(light) + rng.normal(0, 2, shape)).astype(np.uint16), truth

    return draw
