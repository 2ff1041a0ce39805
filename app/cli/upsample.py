"""``flimfuse upsample``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared


def upsample(
    intensity: Annotated[
        str, typer.Argument(help="The camera's image. FILE:NAME picks one array of several.")
    ],
    lifetime_or_cube: Annotated[str, typer.Argument(help="Photon counts, or a lifetime map in ns.")],
    out: Annotated[Path, typer.Option(help="The run to write. Its picture goes beside it.")],
    preset: shared.Preset = None,
    bin_width_ns: shared.BinWidth = None,
    period_ns: shared.Period = None,
    gate_ns: shared.Gate = None,
    axes: shared.Axes = None,
    irf: shared.Irf = None,
    irf_bin_width_ns: shared.IrfBinWidth = None,
    calibration: shared.Calibration = None,
    method: shared.Method = None,
    donor_lifetime_ns: shared.Donor = None,
    maps: shared.Maps = None,
    exclude_bins: shared.ExcludeBins = None,
    lifetime_std: Annotated[str | None, typer.Option(help="Standard errors of a lifetime map.")] = None,
    registration: Annotated[
        str | None, typer.Option(help="'auto', 'aligned', a list of point pairs, or a registration.json.")
    ] = None,
    layout: Annotated[str | None, typer.Option(help="The SPAD array's layout: flimera or square.")] = None,
    factor: Annotated[
        int, typer.Option(min=1, max=32, help="Output pixels to a SPAD pitch, when registering.")
    ] = 4,
    pitch_um: Annotated[float | None, typer.Option(min=1e-6, help="The SPAD pitch on the sample.")] = None,
    rig: Annotated[
        Path | None, typer.Option(help="A rig file, for its laser, layout and calibrations.")
    ] = None,
    seed: shared.Seed = None,
) -> None:
    """Upsample a cube or a lifetime map onto an intensity image.

    Example: flimfuse upsample cmos.tif spad.mat --bin-width-ns 0.047 --period-ns 12.5 --out cell.ome.zarr
    """
    from flimfuse.core.cube import Cube
    from flimfuse.core.settings import load_settings
    from flimfuse.plotting.figures import picture_path, refuse_existing_run, save_picture
    from flimfuse.runs import files
    from flimfuse.storage.run.pyramids import add_pyramids

    refuse_existing_run(out)
    settings = load_settings(rig) if rig else None
    recipe = files.file_recipe(
        settings,
        preset,
        method=method,
        donor_lifetime_ns=donor_lifetime_ns,
        maps=maps,
        exclude_bins=shared.bin_ranges(exclude_bins),
        seed=seed,
    )
    image, spad = files.read_pair(
        intensity, lifetime_or_cube, settings, period_ns, bin_width_ns, axes, lifetime_std
    )
    spad = replace(spad, gate_ns=gate_ns) if isinstance(spad, Cube) else spad
    named = files.file_calibrations(
        spad if isinstance(spad, Cube) else None, calibration, irf, irf_bin_width_ns
    )
    with shared.progress_bar() as progress:
        placed, known = files.place_files(
            image, spad, files.Geometry(registration, layout, factor, pitch_um), settings
        )
        known = replace(known, spad=named.spad or known.spad, irf=named.irf or known.irf)
        sources: dict[str, object] = {"intensity": intensity, "lifetime_or_cube": lifetime_or_cube}
        outcome = files.upsample_files(out, image, spad, placed, known, recipe, sources, progress)
        add_pyramids(out, progress)
    images = outcome.images
    save_picture(picture_path(out), images["intensity"], images["lifetime"], out.name, placed.pixel_um)
    height, width = images["lifetime"].shape
    typer.echo(f"Wrote {out} ({height} x {width} pixels, preset {recipe.preset}) and {picture_path(out)}")
    shared.echo_quality(outcome.quality)
