"""``flimfuse evaluate``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flimfuse.cli import shared

if TYPE_CHECKING:
    from flimfuse.processing.evaluation import Evaluation


def evaluate(
    intensity: Annotated[
        str, typer.Argument(help="The intensity image. FILE:NAME picks one array of several.")
    ],
    lifetime_or_cube: Annotated[
        str, typer.Argument(help="A lifetime image in ns, or photon counts, at the same resolution.")
    ],
    factor: Annotated[int, typer.Option(help="Keep one pixel in this many along each axis.")] = 8,
    out: Annotated[Path | None, typer.Option(help="The comparison figure to write, as PNG.")] = None,
    presets: Annotated[
        list[str] | None, typer.Option("--preset", help="best (default), live or paper. Repeatable.")
    ] = None,
    limits: Annotated[
        tuple[float, float] | None,
        typer.Option(help="Lifetimes are clipped to LOW HIGH. By default, the 1st and 99th percentiles."),
    ] = None,
    lifetime_std: Annotated[str | None, typer.Option(help="Standard errors of a lifetime image.")] = None,
    bin_width_ns: shared.BinWidth = None,
    period_ns: shared.Period = None,
    axes: shared.Axes = None,
    irf: shared.Irf = None,
    irf_bin_width_ns: shared.IrfBinWidth = None,
    calibration: shared.Calibration = None,
    seed: shared.Seed = None,
) -> None:
    """Decimate full-resolution data, upsample it again, and score the result beside bilinear interpolation.

    Example: flimfuse evaluate scan.mat:hr_int scan.mat:hr_tau --factor 8 --out comparison.png
    """
    from flimfuse.core.cube import Cube
    from flimfuse.core.errors import FlimfuseError
    from flimfuse.core.settings import Recipe
    from flimfuse.processing import evaluation, pipeline
    from flimfuse.runs import files
    from flimfuse.runs.process import FILE_PRESET
    from flimfuse.storage.readers import read_image, read_image_or_cube
    from flimfuse.storage.run.writer import refuse_existing

    if out:
        refuse_existing(out)
    recipes = [Recipe().changed(preset=preset, seed=seed) for preset in presets or [FILE_PRESET]]
    for recipe in recipes:
        pipeline.check_recipe(recipe)
    image = read_image(intensity)
    data = read_image_or_cube(lifetime_or_cube, period_ns, bin_width_ns, axes)
    known = files.file_calibrations(
        data if isinstance(data, Cube) else None, calibration, irf, irf_bin_width_ns
    )
    with shared.progress_bar() as progress:
        if not isinstance(data, Cube):
            lifetime, errors = data, read_image(lifetime_std) if lifetime_std else None
        elif lifetime_std:
            raise FlimfuseError(
                "--lifetime-std goes with a lifetime image. A cube's errors come from its fit."
            )
        else:
            lifetime, errors = pipeline.fit_cube(data, known, recipes[0], progress).maps["lifetime"]
        names = tuple(dict.fromkeys(recipe.preset for recipe in recipes))
        found = evaluation.evaluate(
            image,
            lifetime,
            factor,
            errors,
            presets=names,
            limits=limits,
            seed=recipes[0].seed,
            progress=progress,
        )
    typer.echo(f"Factor {factor}, lifetimes clipped to {found.limits[0]:.3g} to {found.limits[1]:.3g} ns")
    typer.echo(f"{'Method':<10}{'PSNR (dB)':>10}{'SSIM':>8}{'rms (ns)':>10}")
    for name, scores in found.scores.items():
        typer.echo(f"{name:<10}{scores.psnr:>10.2f}{scores.ssim:>8.3f}{scores.rms:>10.4f}")
    typer.echo("The reference's own noise is part of every error.")
    if out:
        _save_comparison(found, out)
        typer.echo(f"Wrote {out}")


def _save_comparison(found: "Evaluation", path: Path) -> None:
    """The reference and each method above; the intensity and each method's error below."""
    from matplotlib.figure import Figure

    from flimfuse.plotting.figures import COLOURS, save_figure

    low, high = found.limits
    aspect = min(max(found.reference.shape[0] / found.reference.shape[1], 0.4), 1.6)
    figure = Figure(figsize=(3.6 * len(found.images) + 4.8, 7.2 * aspect + 1), layout="compressed")
    top, bottom = figure.subplots(2, 1 + len(found.images), subplot_kw={"xticks": [], "yticks": []})
    lifetimes = top[0].imshow(found.reference, COLOURS, vmin=low, vmax=high)
    bottom[0].imshow(found.intensity, "gray")
    top[0].set_title("Reference")
    bottom[0].set_title("Intensity")
    for above, below, (name, image) in zip(top[1:], bottom[1:], found.images.items(), strict=True):
        scores, error = found.scores[name], image.clip(low, high) - found.reference.clip(low, high)
        above.imshow(image, COLOURS, vmin=low, vmax=high)
        errors = below.imshow(error, "RdBu_r", vmin=(low - high) / 2, vmax=(high - low) / 2)
        above.set_title(f"{name}: {scores.psnr:.2f} dB, SSIM {scores.ssim:.3f}")
        below.set_title(f"Error: {scores.rms:.3f} ns rms")
    figure.colorbar(lifetimes, ax=top, label="Lifetime (ns)")
    figure.colorbar(errors, ax=bottom, label="Error (ns)")
    save_figure(figure, path)
