"""From one frame's pairs to its result.

The worker, the command line and reprocessing all come through here.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import ArrayGroups, Calibrations, Job, Outcome, Pair
from flimfuse.core.priors import Memory
from flimfuse.core.progress import Progress, silent
from flimfuse.core.settings import Recipe
from flimfuse.processing import lifetime, sisifus
from flimfuse.processing.lifetime.result import Maps
from flimfuse.processing.method import method_of
from flimfuse.registration.tracking import Placement, place_samples


@dataclass(frozen=True, eq=False)
class Samples:
    """Fitted maps as (value, standard error), at ``positions`` on the ``guide``.

    NaN marks a missing sample. ``photons`` has each shot's photon image, unless it came already fitted.
    """

    guide: np.ndarray
    positions: np.ndarray
    maps: Maps
    photons: list[np.ndarray | None]
    quality: dict[str, float] = field(default_factory=dict)
    prior: ArrayGroups = field(default_factory=dict)

    @cached_property
    def on_grid(self) -> np.ndarray:
        """The positions, with those that a shift took off the guide moved to its edge."""
        y, x = (self.positions[..., axis].clip(0, length - 1) for axis, length in enumerate(self.guide.shape))
        return np.stack([y, x], axis=-1)

    def inside(self, name: str) -> np.ndarray:
        """A map's values, NaN for the samples that lie off the guide."""
        off = np.abs(self.on_grid - self.positions) > 0.5
        return np.where(off[..., 0] | off[..., 1], np.nan, self.maps[name][0])


def check_recipe(recipe: Recipe, exposures: int | None = None) -> None:
    """Refuse a preset, method, map or option that does not exist, or shots of the wrong ``exposures``."""
    needed = method_of(recipe)[1].exposures
    if needed and exposures not in (None, needed):
        raise FlimfuseError(
            f"{recipe.reconstruction} needs {needed} camera exposures in a shot, not {exposures}. "
            f"Acquire with --sum {needed}."
        )
    if recipe.preset not in sisifus.PRESETS:
        raise FlimfuseError(
            f"There is no preset {recipe.preset!r}; choose from {', '.join(sisifus.PRESETS)}."
        )
    known = lifetime.method_maps(recipe.method)
    recipe.check_method()
    if unknown := [name for name in recipe.maps if name not in known]:
        raise FlimfuseError(
            f"The method {recipe.method!r} has no map {unknown[0]!r}; it has {', '.join(known)}."
        )


def reconstruct(job: Job, recipe: Recipe, progress: Progress = silent) -> Outcome:
    """A frame's result by the recipe's reconstruction. One with no signal at all gives NaN throughout."""
    method, options = method_of(recipe)
    return method.reconstruct(job, recipe, options, progress)


def measure(job: Job, recipe: Recipe, progress: Progress = silent) -> Samples:
    """Each shot's fitted maps, placed where they were taken."""
    check_recipe(recipe)
    prior = _copied(job.prior)
    fits = [
        _fit(pair, job.calibrations, recipe, prior[f"fit{shot}"], progress)
        for shot, pair in enumerate(job.pairs)
    ]
    first, photons = job.pairs[0], [light for _, light in fits]
    if isinstance(first.spad, np.ndarray) and len(first.spad) == 4:
        placed = Placement(first.intensity, np.moveaxis(first.spad[2:], 0, -1), {})
    else:
        placed = place_samples(job.pairs, photons, job.registration, recipe.track_drift, prior["drift"])
    maps = {
        name: (
            np.concatenate([fit[name][0] for fit, _ in fits]),
            np.concatenate([fit[name][1] for fit, _ in fits]),
        )
        for name in recipe.upsampled
    }
    return Samples(placed.guide, placed.positions, maps, photons, placed.measured, prior)


def upsample_samples(samples: Samples, recipe: Recipe, progress: Progress = silent) -> Outcome:
    """Every map of the recipe on the guide's grid."""
    guide, quality, prior = samples.guide, dict(samples.quality), _copied(samples.prior)
    images = {"intensity": guide}
    for name in recipe.upsampled:
        value, error = samples.inside(name), samples.maps[name][1]
        quality.setdefault("samples", int(np.isfinite(value).sum()))
        if not np.isfinite(value).any():
            images[name] = images[f"{name}_std"] = np.full(guide.shape, np.nan, np.float32)
            continue
        result = sisifus.upsample(
            guide,
            value,
            error,
            samples.on_grid,
            recipe.preset,
            recipe.seed,
            memory=prior[f"map-{name}"],
            progress=progress,
        )
        images |= {name: result.lifetime, f"{name}_std": result.lifetime_std}
        quality.setdefault("held_out_error", result.held_out_error)
        quality.setdefault("interpolation_error", result.interpolation_error)
    return Outcome(images, quality, prior)


def fit_cube(
    cube: Cube,
    calibrations: Calibrations,
    recipe: Recipe,
    progress: Progress = silent,
    memory: Memory | None = None,
) -> lifetime.LifetimeFit:
    """The lifetime fit, with all that the cube and the calibrations know."""
    irf = calibrations.irf
    return lifetime.fit_lifetime(
        cube.counts,
        bin_width_ns=cube.bin_width_ns,
        period_ns=cube.period_ns,
        irf=irf.weights if irf else None,
        irf_bin_width_ns=irf.step_ns if irf else None,
        calibration=calibrations.spad,
        exposure_ms=cube.exposure_ms,
        readouts=cube.readouts,
        gate_ns=cube.gate_ns,
        **dict(recipe.fit),
        memory=memory,
        progress=progress,
    )


def warm_up() -> None:
    """Compile or load the kernels of the live path."""
    lifetime.warm_up()
    sisifus.warm_up("live")


def _copied(prior: ArrayGroups) -> ArrayGroups:
    """A prior that the stages can learn into."""
    return defaultdict(dict, {stage: dict(memory) for stage, memory in prior.items()})


def _fit(
    pair: Pair, calibrations: Calibrations, recipe: Recipe, memory: Memory, progress: Progress
) -> tuple[Maps, np.ndarray | None]:
    """A shot's maps, and its photon image if it has photons."""
    if not isinstance(pair.spad, Cube):
        if recipe.upsampled != ("lifetime",):
            raise FlimfuseError("Maps other than the lifetime need a cube of photon counts.")
        return {"lifetime": (pair.spad[0], pair.spad[1])}, None
    fit = fit_cube(pair.spad, calibrations, recipe, progress, memory)
    return fit.maps, np.where(fit.photons > 0, fit.incident_photons, np.nan)
