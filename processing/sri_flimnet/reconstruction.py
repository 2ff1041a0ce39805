"""SRI-Net as a reconstruction. The camera's image, if there is one, is stored but guides nothing."""

import numpy as np

from flimfuse.core.job import Job, Outcome
from flimfuse.core.options.base import TorchOptions
from flimfuse.core.progress import Progress
from flimfuse.core.recipe import Recipe
from flimfuse.processing.pipeline import own_samples
from flimfuse.processing.placed_maps import PlacedMaps
from flimfuse.processing.reconstruction import Reconstruction
from flimfuse.processing.sri_flimnet.enlarge import beside, check_size, enlarge_map
from flimfuse.processing.sri_flimnet.lattice import combined, lattices, on_grid
from flimfuse.processing.sri_flimnet.weight_files import FACTORS, weight_bytes
from flimfuse.registration.layout import field_shape


def _reconstruct(job: Job, recipe: Recipe, options: TorchOptions, progress: Progress) -> Outcome:
    registration, files = job.registration, job.calibrations.files
    factor = int(np.clip(max(registration.factor), FACTORS[0], FACTORS[-1]))
    check_size(field_shape(registration.layout, registration.sensor_shape), factor)
    weights = weight_bytes(files["weights"].tobytes() if "weights" in files else None, factor)
    samples = own_samples(job, recipe)
    photons = _photons(samples, files.get("photons"))
    centred = bool(np.isfinite(samples.guide).any())
    images, quality = {"intensity": samples.guide}, dict(samples.quality)
    for name in recipe.upsampled:
        values, errors = samples.maps[name]
        if samples.sums is None:  # other programs mark failed fits so; a photon sum can truly be negative
            values = np.where(values > 0, values, np.nan)
        quality.setdefault("samples", int(np.isfinite(values).sum()))
        planes = np.array([values, beside(values, errors, f"{name}_std"), photons])
        views = []
        for offset, (coarse, noise, light) in lattices(
            planes, samples.positions, registration, len(job.pairs)
        ):
            fine = enlarge_map(coarse, noise, light, factor, weights, options.device, progress)
            parts = fine.lifetime, fine.lifetime_std, fine.photons
            views.append([on_grid(part, offset, registration, centred) for part in parts])
        images[name], images[f"{name}_std"], light = combined(np.array(views))
        if name == "lifetime" and not centred:
            images["intensity"] = light
    return Outcome(images, quality)


def _photons(samples: PlacedMaps, given: np.ndarray | None) -> np.ndarray:
    """The samples' photons, scaled to the first shot's to take out bleaching. A map's are those ``given``."""
    if not (lights := [light for light in samples.photons if light is not None]):
        lifetime = samples.maps["lifetime"][0]
        photons = beside(lifetime, given, "photons")
        return np.zeros_like(lifetime) if photons is None else photons
    totals = [np.nansum(light) or 1 for light in lights]
    return np.concatenate([light * (totals[0] / total) for light, total in zip(lights, totals, strict=True)])


RECONSTRUCTION = Reconstruction(_reconstruct)
