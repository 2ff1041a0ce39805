"""``flimfuse upsample``, ``fit`` and ``evaluate``: lifetimes from users' files."""

from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared
from flimfuse.cli.finishing import echo_quality, make_run
from flimfuse.cli.flags import Flags
from flimfuse.core.errors import FlimfuseError

Intensity = Annotated[str, typer.Argument(help="The camera's image. FILE:NAME picks one array of several.")]


def upsample(
    intensity: Intensity,
    out: shared.NewRun,
    described: shared.Described,
    changes: Annotated[dict, Flags("recipe:Recipe", without=("reconstruction",))],
    geometry: shared.Geometry,
    timing: shared.Timing,
    lifetime_or_cube: Annotated[
        str | None, typer.Argument(help="Photon counts, or a lifetime map in ns.")
    ] = None,
    rig: Annotated[Path | None, typer.Option(help="A rig file, for its laser, fit and calibrations.")] = None,
) -> None:
    """Upsample a cube or a lifetime map onto an intensity image, by default with the best preset.

    A cube that is given alone is guided by its own photon image.

    Example: flimfuse upsample cmos.tif spad.mat --bin-width-ns 0.047 --period-ns 12.5 --out cell.ome.zarr
    """
    from flimfuse.runs.pairs import Upsampling

    files = (intensity, lifetime_or_cube) if lifetime_or_cube else (None, intensity)
    make_run(out, Upsampling(changes, described, geometry, timing, rig).run, *files)


def fit(
    cube: Annotated[str, typer.Argument(help="Photon counts. FILE:NAME picks one array, block or channel.")],
    described: Annotated[dict, Flags("options.files:SpadDescription", without=("lifetime_std",))],
    options: shared.Fit,
    out: Annotated[
        Path | None, typer.Option(help="The maps to write, as .tif or .npz. A picture goes beside them.")
    ] = None,
    mask: Annotated[str | None, typer.Option(help="An image that is 0 in the pixels to leave out.")] = None,
    decay: Annotated[
        Path | None, typer.Option(help="A CSV to write: the summed decay, its fit and residuals.")
    ] = None,
) -> None:
    """Fit the lifetime in each pixel of a cube, without upsampling.

    Example: flimfuse fit cell.sdt --irf irf.sdt --out cell.tif
    """
    import numpy as np

    from flimfuse.core.recipe import Recipe
    from flimfuse.processing.pipeline import check_recipe, fit_cube
    from flimfuse.runs.loading import SpadFiles
    from flimfuse.storage.disk import refuse_existing
    from flimfuse.storage.formats.map_files import check_map_path, save_curve, save_maps

    if out:
        check_map_path(out)
        refuse_existing(out)
        refuse_existing(out.with_suffix(".png"))
    if decay:
        refuse_existing(decay)
    check_recipe(recipe := Recipe().changed(**options))
    files = SpadFiles(described)
    data, wanted = files.masked(cube, mask) if mask else (files.cube(cube), None)
    with shared.progress_bar() as progress:
        found = fit_cube(data, files.calibrations(data), recipe, progress, mask=wanted)
    if not (lit := np.isfinite(found.lifetime).sum()):
        raise FlimfuseError(f"No pixel of {cube} shows a decay.")
    shape = " x ".join(map(str, data.counts.shape))
    typer.echo(
        f"{shape}, bins of {data.bin_width_ns:.5g} ns, period {data.period_ns:.5g} ns; {lit} pixels fitted"
    )
    typer.echo("With each pixel weighted by its photons:")
    maps: dict[str, np.ndarray] = {}
    for name, (value, error) in found.maps.items():
        if (known := np.isfinite(value + error)).any():
            both, weights = np.array([value[known], error[known]]), found.photons[known].astype(float)
            median, std = np.quantile(both, 0.5, axis=1, weights=weights, method="inverted_cdf")
            mean = np.average(both[0], weights=weights)
            typer.echo(f"{name}: mean {mean:.3f}, median {median:.3f}, median standard error {std:.3f}")
        maps |= {name: value, f"{name}_std": error}
    echo_quality([found.quality])
    if decay and (curve := found.decay):
        save_curve(decay, curve)
        typer.echo(f"Wrote {decay}")
    if out:
        from flimfuse.plotting.plate import Plate

        save_maps(out, maps | {"photons": found.photons, "chi_square": found.chi_square})
        Plate(found.photons, found.lifetime).save(out.with_suffix(".png"))
        typer.echo(f"Wrote {out} and {out.with_suffix('.png')}")


def evaluate(
    intensity: Intensity,
    lifetime_or_cube: shared.Spad,
    described: shared.Described,
    options: shared.Fit,
    seed: shared.Seed,
    factor: Annotated[int, typer.Option(help="Keep one pixel in this many along each axis.")] = 8,
    out: Annotated[Path | None, typer.Option(help="The comparison figure to write, as PNG.")] = None,
    presets: Annotated[
        list[str] | None, typer.Option("--preset", help="best (default), live or paper. Repeatable.")
    ] = None,
    limits: Annotated[
        tuple[float, float] | None,
        typer.Option(help="Lifetimes are clipped to LOW HIGH. By default, the 1st and 99th percentiles."),
    ] = None,
) -> None:
    """Decimate full-resolution data, upsample it again, and score the result beside bilinear interpolation.

    Example: flimfuse evaluate scan.mat:hr_int scan.mat:hr_tau --factor 8 --out comparison.png
    """
    import numpy as np

    from flimfuse.core.cube import Cube
    from flimfuse.core.recipe import FILE_PRESET, Recipe
    from flimfuse.plotting.figures import comparison_figure, save_figure
    from flimfuse.processing import evaluation, pipeline
    from flimfuse.runs.loading import SpadFiles
    from flimfuse.storage.disk import refuse_existing
    from flimfuse.storage.readers import read_image

    if out:
        refuse_existing(out)
    recipes = [Recipe().changed(preset=preset, **options, **seed) for preset in presets or [FILE_PRESET]]
    for recipe in recipes:
        pipeline.check_recipe(recipe)
    image, files = read_image(intensity), SpadFiles(described)
    known = files.calibrations(data := files.cube_or_map(lifetime_or_cube))
    names = tuple(dict.fromkeys(recipe.preset for recipe in recipes))
    with shared.progress_bar() as progress:
        fitted = pipeline.fit_cube(data, known, recipe, progress) if isinstance(data, Cube) else data
        errors = fitted.lifetime_std if np.isfinite(fitted.lifetime_std).any() else None
        found = evaluation.evaluate(
            image,
            fitted.lifetime,
            factor,
            errors,
            presets=names,
            limits=limits,
            seed=recipe.seed,
            progress=progress,
        )
    typer.echo(f"Factor {factor}, lifetimes clipped to {found.limits[0]:.3g} to {found.limits[1]:.3g} ns")
    typer.echo(f"{'Method':<10}{'PSNR (dB)':>10}{'SSIM':>8}{'rms (ns)':>10}")
    for name, scores in found.scores.items():
        typer.echo(f"{name:<10}{scores.psnr:>10.2f}{scores.ssim:>8.3f}{scores.rms:>10.4f}")
    typer.echo("The reference's own noise is part of every error.")
    if out:
        save_figure(comparison_figure(found), out)
        typer.echo(f"Wrote {out}")
