"""What B-SIM is compared with, and what its benchmarks share."""

import numpy as np
import tifffile
from common import DATA
from scipy import fft, signal

import flimfuse

MEASURED = {
    "cristae": {
        "na": 1.3,
        "wavelength_nm": 569,
        "pixel_nm": 65,
        "gain": 1.957,
        "offset": 100,
        "read_noise": 2.3,
    },
    "hela_mito": {"na": 1.3, "wavelength_nm": 660, "pixel_nm": 65},
    "line_pairs_simulated": {
        "na": 1.49,
        "wavelength_nm": 500,
        "pixel_nm": 60,
        "gain": 2,
        "offset": 100,
        "read_noise": 2,
    },
}


def published(name):
    """The frames, keywords and patterns of one of the B-SIM authors' data sets."""

    def read(part):
        return tifffile.imread(DATA / "sim" / name / f"{part}.tif")

    maps = {}
    if name == "hela_mito":
        maps = {
            "gain": read("gain_map"),
            "offset": read("offset_map"),
            "read_noise": read("variance_map") ** 0.5,
        }
    return read("raw" if name == "cristae" else "raw_images"), MEASURED[name] | maps, read("patterns")


def reconstructed(microscope, recording, supplied=False, **settings):
    patterns = microscope.patterns(recording.truth.shape) if supplied else None
    return flimfuse.reconstruct_sim(
        recording.frames, **microscope.optics, **vars(recording.sensor), patterns=patterns, **settings
    )


def error(image, truth):
    """The rms error over the truth's rms, at the best scale and offset."""
    return (
        np.sqrt(1 - np.corrcoef(image.ravel(), truth.ravel())[0, 1] ** 2)
        * truth.std()
        / np.sqrt(np.mean(truth**2))
    )


def finer(image):
    """On the fine grid, by Fourier interpolation of the mirrored image."""
    return fft.idctn(fft.dctn(image, axes=(-2, -1)), s=np.multiply(image.shape[-2:], 2), axes=(-2, -1))


def wiener(photons, fringes, cutoff, damping, attenuation=0.0):
    """Gustafsson's generalised Wiener filter, with triangular apodisation. ``cutoff`` is per fine pixel."""
    frames = finer(photons / photons.mean(axis=(1, 2), keepdims=True))
    frames *= np.outer(*(signal.windows.tukey(n, 0.1) for n in frames.shape[1:]))
    y, x = np.indices(frames.shape[1:])
    fy, fx = np.meshgrid(*map(fft.fftfreq, y.shape), indexing="ij")
    mixing = np.column_stack([np.ones(len(frames)), fringes.weights / 2, fringes.weights.conj() / 2])
    bands, strengths = np.tensordot(np.linalg.pinv(mixing), frames, 1), np.sum(np.abs(mixing) ** 2, axis=0)
    total = weight = 0
    for band, strength, k in zip(
        bands, strengths, [(0, 0), *fringes.carriers, *-fringes.carriers], strict=True
    ):
        q = np.minimum(np.hypot(fy + k[0], fx + k[1]) / cutoff, 1)
        otf = 2 / np.pi * (np.arccos(q) - q * np.sqrt(1 - q**2)) * np.exp(-attenuation * q)
        total = total + strength * otf * fft.fft2(band * np.exp(-2j * np.pi * (k[0] * y + k[1] * x)))
        weight = weight + strength * otf**2
    reach = cutoff + np.hypot(*fringes.carriers.T).max()
    return fft.ifft2(
        total / (weight / len(frames) + damping**2) * np.maximum(1 - np.hypot(fy, fx) / reach, 0)
    ).real


def decorrelation_nm(image, pixel_nm):
    """The resolution of Descloux et al. (2019): the furthest peak of the high-passed decorrelation curves."""
    window = np.outer(*(signal.windows.tukey(n, 0.2) for n in image.shape))
    amplitude = np.abs(fft.fft2((image - np.average(image, weights=window)) * window))
    radius = 2 * np.hypot(*np.meshgrid(*map(fft.fftfreq, image.shape), indexing="ij"))
    inside = (radius > 0) & (radius < 1)
    amplitude, radius, furthest = amplitude[inside], radius[inside], 0
    rings = (radius * 100).astype(int)
    for sigma in np.geomspace(0.15, len(image) / 4, 30):
        passed = amplitude * (1 - np.exp(-((np.pi * sigma * radius) ** 2) / 2))
        count = np.maximum(np.cumsum(np.bincount(rings)), 1)
        curve = np.cumsum(np.bincount(rings, passed)) / np.sqrt(count) / np.linalg.norm(passed)
        peaks = signal.find_peaks(curve, prominence=1e-3, height=0.05)[0]
        if len(peaks):
            furthest = max(furthest, (peaks[curve[peaks].argmax()] + 1) / 100)
    return 2 * pixel_nm / furthest
