"""The ``paper`` preset: the recipe that made the images of Kapitany et al."""

import numpy as np
from scipy.spatial import KDTree

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress
from flimfuse.processing.sisifus.geometry import Geometry
from flimfuse.processing.sisifus.interpolation import filled
from flimfuse.processing.sisifus.paper_network import global_prior
from flimfuse.processing.sisifus.paper_retrieval import retrieve
from flimfuse.processing.sisifus.samples import Samples

WINDOW = 5


def upsample_paper(
    intensity: np.ndarray, samples: Samples, seed: int, device: str | None, progress: Progress
) -> np.ndarray:
    """Upsample lifetimes in nanoseconds as published. Each sample moves to its nearest pixel."""
    geometry = samples.geometry
    if geometry.positions.ndim != 3:
        raise FlimfuseError("The paper preset needs its samples as a (y, x) map; best and live take a list.")
    intensity = filled(intensity)
    pixels = np.rint(samples.points).astype(np.intp)
    learnt = global_prior(intensity, pixels, samples.measured, geometry.spacing > 6, seed, device, progress)
    progress("Local prior", 0.0)
    return retrieve(
        in_blocks(samples),
        pixels,
        samples.measured,
        local_prior(intensity, samples),
        learnt,
        0.5 if geometry.spacing > 4 else 0.02,
        progress,
    ).astype(np.float32)


def in_blocks(samples: Samples) -> np.ndarray:
    """Each sample repeated over the block that starts at it."""
    return filled(samples.image()).ravel()[_owners(samples.geometry, centred=False)]


def local_prior(intensity: np.ndarray, samples: Samples) -> np.ndarray:
    """Around each sample, lifetime as a piecewise-linear function of intensity through the 5×5 nearest.

    The window slides inward at the edges, samples of equal intensity are averaged, and NaN samples are
    left out. A window with no sample at all takes its value from those around it.
    """
    values = samples.image()
    seen = np.full(values.shape, np.nan)
    seen.flat[samples.index] = intensity[tuple(np.rint(samples.points).astype(np.intp).T)]
    owners = _owners(samples.geometry, centred=True).ravel()
    blocks = np.split(np.argsort(owners), np.cumsum(np.bincount(owners, minlength=values.size))[:-1])
    prior, light = filled(values).ravel()[owners], intensity.ravel()
    for place, block in zip(np.ndindex(values.shape), blocks, strict=True):
        starts = (max(min(i - WINDOW // 2, n - WINDOW), 0) for i, n in zip(place, values.shape, strict=True))
        window = tuple(slice(start, start + WINDOW) for start in starts)
        known = np.isfinite(values[window])
        if known.any():
            levels, which = np.unique(seen[window][known], return_inverse=True)
            means = np.bincount(which, values[window][known]) / np.bincount(which)
            prior[block] = np.interp(light[block], levels, means)
    return prior.reshape(intensity.shape)


def _owners(geometry: Geometry, centred: bool) -> np.ndarray:
    """For each pixel, the sample whose block holds it. A block is centred on its sample or starts at it."""
    if geometry.axes is None:
        return KDTree(geometry.points).query(np.moveaxis(np.indices(geometry.shape), 0, -1))[1]
    along = []
    for places, length in zip(geometry.axes, geometry.shape, strict=True):
        order = np.argsort(places)
        starts = places[order][1:] - centred * (np.diff(places[order]) // 2)
        along.append(order[np.searchsorted(starts, np.arange(length), side="right")])
    return along[0][:, None] * len(geometry.axes[1]) + along[1]
