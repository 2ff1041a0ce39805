"""``flimfuse enlarge`` and ``flimfuse train-sri-net``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared

Factor = Annotated[int, typer.Option(min=2, max=4, help="Fine pixels to a coarse one, along each side.")]
Device = Annotated[str | None, typer.Option(help="The torch device. By default CUDA where there is one.")]


def enlarge(
    lifetime_or_cube: Annotated[
        str, typer.Argument(help="Photon counts, or a lifetime map in ns. FILE:NAME picks one array.")
    ],
    out: Annotated[Path, typer.Option(help="The run to write. Its picture goes beside it.")],
    factor: Factor = 4,
    bin_width_ns: shared.BinWidth = None,
    period_ns: shared.Period = None,
    gate_ns: shared.Gate = None,
    axes: shared.Axes = None,
    irf: shared.Irf = None,
    irf_bin_width_ns: shared.IrfBinWidth = None,
    calibration: shared.Calibration = None,
    method: Annotated[
        str | None, typer.Option(help="Lifetime fit: tau-net (default), or another of `flimfuse fit`.")
    ] = None,
    exclude_bins: shared.ExcludeBins = None,
    lifetime_std: Annotated[str | None, typer.Option(help="Standard errors of a lifetime map.")] = None,
    photons: Annotated[str | None, typer.Option(help="Photons in each pixel of a lifetime map.")] = None,
    weights: Annotated[Path | None, typer.Option(help="Your own, from `flimfuse train-sri-net`.")] = None,
    pixel_um: Annotated[float | None, typer.Option(min=1e-6, help="The input's pixel size.")] = None,
    device: Device = None,
) -> None:
    """Enlarge a cube or a lifetime map with SRI-Net, without a camera's image. It can invent detail.

    Example: flimfuse enlarge scan.sdt --factor 4 --out scan.ome.zarr
    """
    import numpy as np

    from flimfuse.core.cube import Cube
    from flimfuse.core.errors import FlimfuseError
    from flimfuse.core.settings import Recipe
    from flimfuse.plotting.figures import picture_path, refuse_existing_run, save_picture
    from flimfuse.processing.pipeline import check_recipe
    from flimfuse.processing.sri_flimnet.design import weight_bytes
    from flimfuse.processing.sri_flimnet.enlarge import default_method
    from flimfuse.runs import files
    from flimfuse.runs.one_detector import reconstruct_file
    from flimfuse.storage.readers import read_image, read_image_or_cube
    from flimfuse.storage.run.whole_runs import Raw

    refuse_existing_run(out)
    spad = read_image_or_cube(lifetime_or_cube, period_ns, bin_width_ns, axes)
    arrays = {"weights": np.frombuffer(weight_bytes(weights, factor), np.uint8)} if weights else {}
    if not isinstance(spad, Cube):
        if method or exclude_bins or gate_ns:
            raise FlimfuseError("--method, --exclude-bins and --gate-ns go with a cube, not a lifetime map.")
        spad = files.samples_of(spad, read_image(lifetime_std) if lifetime_std else None)
        arrays |= {"photons": read_image(photons).astype(np.float32)} if photons else {}
    elif lifetime_std or photons:
        raise FlimfuseError("--lifetime-std and --photons go with a lifetime map. A cube has its own.")
    else:
        spad = replace(spad, gate_ns=gate_ns)
    recipe = Recipe(reconstruction="sri-net").changed(
        method=method or default_method(gate_ns),
        exclude_bins=shared.bin_ranges(exclude_bins),
        options={"device": device} if device else None,
        files={name: path for name, path in (("weights", weights), ("photons", photons)) if path},
    )
    check_recipe(recipe)
    known = files.file_calibrations(
        spad if isinstance(spad, Cube) else None, calibration, irf, irf_bin_width_ns
    )
    sources: dict[str, object] = {"lifetime_or_cube": lifetime_or_cube}
    with shared.progress_bar() as progress:
        images = reconstruct_file(
            out, Raw(spad=spad), recipe, replace(known, files=arrays), sources, factor, pixel_um, progress
        ).images
    save_picture(
        picture_path(out), images["intensity"], images["lifetime"], out.name, pixel_um and pixel_um / factor
    )
    height, width = images["lifetime"].shape
    typer.echo(f"Wrote {out} ({height} x {width} pixels) and {picture_path(out)}")
    typer.echo(recipe.traits.caveat)


def train_sri_net(
    out: Annotated[Path, typer.Option(help="The .safetensors file to write.")],
    factor: Factor = 4,
    image: Annotated[
        list[str] | None,
        typer.Option(help="Stained cells as a (channel, y, x) stack. Repeatable. Without it, drawn cells."),
    ] = None,
    start: Annotated[str | None, typer.Option(help="Weights to go on from: a file, or 'shipped'.")] = None,
    steps: Annotated[int | None, typer.Option(help="Batches to train on (7000).")] = None,
    batch: Annotated[int | None, typer.Option(help="Patches in a batch (8).")] = None,
    rate: Annotated[float | None, typer.Option(help="Learning rate (0.02; 0.008 with --start).")] = None,
    blocks: Annotated[int | None, typer.Option(help="Dense blocks (3; the paper has 8).")] = None,
    layers: Annotated[int | None, typer.Option(help="Layers in a block (3; the paper has 8).")] = None,
    width: Annotated[int | None, typer.Option(help="Channels into a block (48; the paper has 64).")] = None,
    growth: Annotated[int | None, typer.Option(help="Channels a layer adds (32; the paper has 64).")] = None,
    dilations: Annotated[str | None, typer.Option(help="Of the layers in turn (1; paper 1,2,5,9).")] = None,
    seed: Annotated[int, typer.Option(help="Seed of the scenes and the first weights.")] = 0,
    device: Device = None,
) -> None:
    """Train SRI-Net for `flimfuse enlarge`, on drawn cells or on your own images of stained cells.

    Example: flimfuse train-sri-net --image cells.tif --start shipped --steps 1000 --out mine.safetensors
    """
    from flimfuse.processing import sri_flimnet
    from flimfuse.storage.readers import read_frames

    with shared.progress_bar() as progress:
        sri_flimnet.train_sri_net(
            out,
            factor,
            images=[read_frames(name) for name in image] if image else None,
            start=start,
            steps=steps,
            batch=batch,
            rate=rate,
            blocks=blocks,
            layers=layers,
            width=width,
            growth=growth,
            dilations=dilations.split(",") if dilations else None,  # type: ignore[arg-type]
            seed=seed,
            device=device,
            progress=progress,
        )
    typer.echo(f"Wrote {out}. Use it with `flimfuse enlarge --factor {factor} --weights {out}`.")
