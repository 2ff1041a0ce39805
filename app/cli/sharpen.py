"""``flimfuse sharpen``."""

from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared

_POOR_SHARE = 0.9


def sharpen(
    image: Annotated[str, typer.Argument(help="A raw camera image, or exposures of one field to average.")],
    out: Annotated[Path, typer.Option(help="The run to write. Its picture goes beside it.")],
    pixel_nm: Annotated[float, typer.Option(help="A pixel's size on the specimen.")],
    blur_fwhm_nm: Annotated[
        float | None, typer.Option(help="The blur's rough width. It is then measured on the image.")
    ] = None,
    factor: Annotated[int | None, typer.Option(help="Output pixels to an input pixel; 5 by default.")] = None,
    filament_fwhm_nm: Annotated[
        float | None, typer.Option(help="The drawn filaments' width; 60 by default.")
    ] = None,
    library_blurred: Annotated[
        str | None, typer.Option(help="Your own examples: an image or a stack from the same microscope.")
    ] = None,
    library_sharp: Annotated[
        str | None, typer.Option(help="The same fields, sharp, on a grid a whole factor finer.")
    ] = None,
    library_size: Annotated[
        int | None, typer.Option(help="Patches in the library; 250,000 by default.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seed of the library.")] = None,
) -> None:
    """Sharpen an image of filaments from a library of examples. This can invent detail.

    Example: flimfuse sharpen tubulin.tif --pixel-nm 100 --blur-fwhm-nm 340 --out tubulin.ome.zarr
    """
    from flimfuse.core.job import Calibrations
    from flimfuse.core.options.example_based import SharpenOptions
    from flimfuse.core.settings import Recipe
    from flimfuse.plotting.figures import picture_path, refuse_existing_run, save_panels
    from flimfuse.runs.one_detector import reconstruct_file
    from flimfuse.storage.readers import read_frames, read_method_files
    from flimfuse.storage.run.whole_runs import Raw

    refuse_existing_run(out)
    options = SharpenOptions.checked({"pixel_nm": pixel_nm}, "Options").changed(
        blur_fwhm_nm=blur_fwhm_nm, factor=factor, filament_fwhm_nm=filament_fwhm_nm, library_size=library_size
    )
    named = {"library_blurred": library_blurred, "library_sharp": library_sharp}
    files = {name: path for name, path in named.items() if path}
    recipe = Recipe().changed(
        reconstruction="example-based", options=options.model_dump(), files=files, seed=seed
    )
    frames, known = read_frames(image), Calibrations(files=read_method_files(files))
    with shared.progress_bar() as progress:
        outcome = reconstruct_file(
            out, Raw(frames), recipe, known, {"image": image}, options.factor, pixel_nm / 1000, progress
        )
    sharp, figures = outcome.images["intensity"], outcome.quality
    panels = {
        "Input": frames.mean(axis=0),
        "Sharpened": sharp,
        "Standard deviation": outcome.images["intensity_std"],
    }
    save_panels(picture_path(out), panels, out.name, frames.shape[2] * pixel_nm / 1000)
    if len(frames) > 1:
        typer.echo(f"Averaged {len(frames)} exposures.")
    typer.echo(f"Wrote {out} ({len(sharp)} x {sharp.shape[1]} pixels) and {picture_path(out)}")
    typer.echo(
        f"Blurred again by {figures['blur_fwhm_nm']:.0f} nm, the result explains {figures['explained']:.1%} "
        f"of the input's variance; {figures['explainable']:.1%} of that variance is not noise."
    )
    if figures["explained"] < _POOR_SHARE * figures["explainable"]:
        typer.echo("That is a poor fit: the library does not hold this kind of structure.")
    typer.echo(recipe.traits.caveat)
