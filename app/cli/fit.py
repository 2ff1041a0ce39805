"""``flimfuse fit``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared
from flimfuse.core.errors import FlimfuseError


def fit(
    cube: Annotated[str, typer.Argument(help="Photon counts. FILE:NAME picks one array, block or channel.")],
    out: Annotated[
        Path | None, typer.Option(help="The maps to write, as .tif or .npz. A picture goes beside them.")
    ] = None,
    bin_width_ns: shared.BinWidth = None,
    period_ns: shared.Period = None,
    gate_ns: shared.Gate = None,
    axes: shared.Axes = None,
    irf: shared.Irf = None,
    irf_bin_width_ns: shared.IrfBinWidth = None,
    calibration: shared.Calibration = None,
    method: shared.Method = None,
    donor_lifetime_ns: shared.Donor = None,
    exclude_bins: shared.ExcludeBins = None,
) -> None:
    """Fit the lifetime in each pixel of a cube, without upsampling.

    Example: flimfuse fit cell.sdt --irf irf.sdt --out cell.tif
    """
    import numpy as np

    from flimfuse.core.checks import shape_text
    from flimfuse.core.settings import Recipe
    from flimfuse.plotting.figures import save_picture
    from flimfuse.processing.pipeline import check_recipe, fit_cube
    from flimfuse.runs.files import file_calibrations
    from flimfuse.storage.formats.map_files import check_map_path, save_maps
    from flimfuse.storage.readers import read_cube
    from flimfuse.storage.run.writer import refuse_existing

    if out:
        check_map_path(out)
        refuse_existing(out)
        refuse_existing(out.with_suffix(".png"))
    recipe = Recipe().changed(
        method=method, donor_lifetime_ns=donor_lifetime_ns, exclude_bins=shared.bin_ranges(exclude_bins)
    )
    check_recipe(recipe)
    data = replace(read_cube(cube, period_ns, bin_width_ns, axes=axes), gate_ns=gate_ns)
    with shared.progress_bar() as progress:
        found = fit_cube(data, file_calibrations(data, calibration, irf, irf_bin_width_ns), recipe, progress)
    lit = np.isfinite(found.lifetime)
    if not lit.any():
        raise FlimfuseError(f"No pixel of {cube} shows a decay.")
    shape = shape_text(data.counts.shape).replace("×", " x ")
    typer.echo(
        f"{shape}, bins of {data.bin_width_ns:.5g} ns, period {data.period_ns:.5g} ns; "
        f"{lit.sum()} pixels fitted"
    )
    for name, (value, error) in found.maps.items():
        typer.echo(
            f"{name}: median {np.nanmedian(value):.3f}, median standard error {np.nanmedian(error):.3f}"
        )
    if out:
        maps = {
            name + end: part
            for name, parts in found.maps.items()
            for end, part in zip(("", "_std"), parts, strict=True)
        }
        save_maps(out, maps | {"photons": found.photons, "chi_square": found.chi_square})
        save_picture(out.with_suffix(".png"), found.photons, found.lifetime, out.name)
        typer.echo(f"Wrote {out} and {out.with_suffix('.png')}")
