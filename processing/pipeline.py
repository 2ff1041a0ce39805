"""From a frame's pairs to its result, in two steps: ``measure``, then ``reconstruct``.

The worker, the command line and reprocessing all come through here.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import ArrayGroups, Calibrations, FittedMap, Job, Measurement, Outcome, Pair, frozen
from flimfuse.core.kernels import compiling_beside
from flimfuse.core.lifetime_maps import lifetimes_ns
from flimfuse.core.progress import Progress, silent
from flimfuse.core.settings import Recipe
from flimfuse.core.stream import Memory
from flimfuse.processing import lifetime, pooling, sisifus
from flimfuse.processing.anchors import anchor_of, carried_from_anchor
from flimfuse.processing.lifetime.result import Maps
from flimfuse.processing.photon_sums import region_planes, to_stored
from flimfuse.processing.placed_maps import PlacedMaps
from flimfuse.processing.reconstruction import reconstruction_of
from flimfuse.registration.levels import ranked, some


def check_recipe(recipe: Recipe, exposures: int | None = None, planes: bool = False) -> None:
    """Refuse a preset, method or map that does not exist, or shots that do not suit the reconstruction.

    They have so many ``exposures``, and may be the ``planes`` of a volume.
    """
    recipe.options.check_shots(recipe.reconstruction, exposures, planes)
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


def work(job: Job, recipe: Recipe, progress: Progress = silent) -> Measurement | Outcome:
    """Whichever step a scheduled job is ready for."""
    return (measure if job.to_measure else reconstruct)(job, recipe, progress)


def measure(job: Job, recipe: Recipe, progress: Progress = silent) -> Measurement:
    """Each shot's fitted maps, where they were taken, and how the specimen moved since the previous frame."""
    check_recipe(recipe)
    memory = _copied(job.memory)
    cubes, first = [pair.spad for pair in job.pairs if isinstance(pair.spad, Cube)], job.pairs[0]
    fits = [fit_cube(cube, job.calibrations, recipe, progress, memory["fit"], job.learn) for cube in cubes]
    shots = [fit.maps for fit in fits] or [_given(pair, recipe) for pair in job.pairs]
    photons = [np.where(fit.photons > 0, fit.incident_photons, np.nan) for fit in fits]
    value, std = (
        np.array([[maps[name][part] for maps in shots] for name in recipe.upsampled], np.float32)
        for part in (0, 1)
    )
    if isinstance(first.spad, FittedMap) and first.spad.positions is not None:
        return Measurement({"value": value, "std": std, "positions": first.spad.positions})
    counts = [pooling.Counts(light, fit.background) for light, fit in zip(photons, fits, strict=True)]
    frame = pooling.describe(job, value, std, counts, memory["drift"] if recipe.track_drift else None)
    arrays = frame._asdict()
    if fits:
        arrays["photons"] = np.array(photons, np.float32)
        arrays["sums"] = np.vstack([region_planes(fit, recipe.upsampled[1:]) for fit in fits])
        arrays["shared"] = np.array(
            [ranked(some(fits[0].shared_errors[name]), 0.5) for name in recipe.upsampled]
        )
    return Measurement(frozen(arrays), fits[0].quality if fits else {}, memory if job.learn else {})


def reconstruct(job: Job, recipe: Recipe, progress: Progress = silent) -> Outcome:
    """A frame's result by the recipe's reconstruction. One with no signal at all gives NaN throughout.

    A job that stands alone is measured first.
    """
    job = measured(job, recipe, progress)
    if job.pairs and not job.window:  # a camera-only channel
        picture = job.pairs[0].intensity
        return Outcome(dict.fromkeys(recipe.outputs, np.full_like(picture, np.nan)) | {"intensity": picture})
    outcome = reconstruction_of(recipe).frame(job, recipe, recipe.options, progress)
    return (
        replace(outcome, quality=job.window[job.frame].quality | outcome.quality) if job.window else outcome
    )


def measured(job: Job, recipe: Recipe, progress: Progress = silent) -> Job:
    """The job with at least its own measurement."""
    return replace(job, window={job.frame: measure(job, recipe, progress)}) if job.to_measure else job


def own_samples(job: Job, recipe: Recipe) -> PlacedMaps:
    """The frame's samples, with the shots' rows stacked, and no photons from its neighbours."""
    return _placed(measured(job, recipe), recipe, [pair.intensity for pair in job.pairs])


def upsample_job(
    job: Job, recipe: Recipe, progress: Progress = silent, pictures: list[np.ndarray] | None = None
) -> Outcome:
    """SiSIFUS from the photons of the job's window, guided by its shots' own pictures or by these."""
    pictures = pictures or [pair.intensity for pair in job.pairs]
    samples = _placed(job := measured(job, recipe), recipe, pictures)
    counts: np.ndarray | None
    if carried := carried_from_anchor(job, samples):
        outcome, counts = carried
    else:
        samples = _pooled(job, samples)
        outcome, counts = upsample_samples(samples, recipe, progress), samples.counts
        outcome = replace(outcome, memory=anchor_of(job, samples, outcome.quality))
    if samples.sums is None:
        return outcome
    return replace(outcome, sums=to_stored(samples.sums, samples.positions, job.registration, counts))


def _placed(job: Job, recipe: Recipe, pictures: list[np.ndarray]) -> PlacedMaps:
    arrays = job.window[job.frame].arrays
    maps = {
        name: (np.concatenate(value), np.concatenate(std))
        for name, value, std in zip(recipe.upsampled, arrays["value"], arrays["std"], strict=True)
    }
    photons = [*arrays["photons"]] if "photons" in arrays else [None] * len(pictures)
    if "positions" in arrays:
        return PlacedMaps(pictures[0], arrays["positions"], maps, photons)
    frames = [pooling.Snapshot.within(made.arrays) for made in job.window.values()]
    window = pooling.Window(frames, list(job.window).index(job.frame), job.registration)
    guide, positions = window.guide(pictures), np.concatenate(window.positions)
    quality = window.quality() | {"pooled_frames": 1.0}
    return PlacedMaps(guide, positions, maps, photons, arrays.get("sums"), quality, window=window)


def _pooled(job: Job, samples: PlacedMaps) -> PlacedMaps:
    """Only photons are pooled: the errors of a map that came already fitted follow its own values."""
    photons = samples.sums is not None and np.isfinite(samples.maps["lifetime"][0]).any()
    if not (samples.window and len(job.window) > 1 and photons):
        return samples
    points, counts = samples.window.pool(job.pairs[0].intensity)
    if counts.max() <= 1:  # the frame's own lattice serves better than a list
        return replace(samples, counts=counts)
    errors = np.array([made.arrays["shared"] for made in job.window.values()]).mean(axis=0)
    pooled = dict(zip(samples.maps, points, strict=True))
    shared = dict(zip(samples.maps, errors.tolist(), strict=True))
    quality = samples.quality | {"pooled_frames": float(counts.mean())}
    return replace(samples, quality=quality, pooled=pooled, shared=shared, counts=counts)


def upsample_samples(samples: PlacedMaps, recipe: Recipe, progress: Progress = silent) -> Outcome:
    """Every map of the recipe on the guide's grid."""
    guide, quality = samples.guide, samples.figures()
    images = {"intensity": guide}
    sensor = samples.positions[: len(samples.positions) // len(samples.photons)] if samples.pooled else None
    for name in recipe.upsampled:
        value, error, positions = samples.points(name)
        if not np.isfinite(value).any():
            images[name] = images[f"{name}_std"] = np.full(guide.shape, np.nan, np.float32)
            continue
        result = sisifus.upsample(
            guide,
            value,
            error,
            positions,
            recipe.preset,
            recipe.seed,
            sensor=sensor,
            shared_std=samples.shared.get(name, 0.0),
            keep_zeros=True,
            progress=progress,
        )
        images |= {name: result.lifetime, f"{name}_std": result.lifetime_std}
        quality.setdefault("held_out_error", result.held_out_error)
        quality.setdefault("interpolation_error", result.interpolation_error)
    return Outcome(images, quality)


def fit_cube(
    cube: Cube,
    calibrations: Calibrations,
    recipe: Recipe,
    progress: Progress = silent,
    memory: Memory | None = None,
    learn: bool = True,
    mask: np.ndarray | None = None,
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
        mask=mask,
        memory=memory,
        learn=learn,
        progress=progress,
    )


def warm_up() -> None:
    """Compile or load the kernels of the live path."""
    with compiling_beside(sisifus.warm_up):
        lifetime.warm_up()
        pooling.warm_up()


def _copied(memory: ArrayGroups) -> ArrayGroups:
    """A memory that the stages can learn into."""
    return defaultdict(dict, {stage: dict(part) for stage, part in memory.items()})


def _given(pair: Pair, recipe: Recipe) -> Maps:
    """The one map of a shot that came already fitted."""
    assert isinstance(pair.spad, FittedMap)
    if recipe.upsampled != ("lifetime",):
        raise FlimfuseError("Maps other than the lifetime need a cube of photon counts.")
    given = pair.spad  # one with positions is a mosaic of our own estimates, which may be any number
    values = lifetimes_ns(given.lifetime) if given.positions is None else given.lifetime
    return {"lifetime": (values, given.lifetime_std)}
