"""``flimfuse enlarge``, ``train-sri-net``, ``sharpen``, ``sim`` and ``fuse``, for one detector's files."""

from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared
from flimfuse.cli.finishing import make_run
from flimfuse.cli.flags import Flags

Factor = Annotated[int, typer.Option(min=2, max=4, help="Fine pixels to a coarse one, along each side.")]
PixelSize = Annotated[float | None, typer.Option(min=1e-6, help="An input pixel's width on the sample.")]


def enlarge(
    lifetime_or_cube: shared.Spad,
    out: shared.NewRun,
    described: shared.Described,
    fit: shared.Fit,
    options: Annotated[dict, Flags("sri-net")],
    factor: Factor = 4,
    pixel_um: PixelSize = None,
) -> None:
    """Enlarge a cube or a lifetime map with SRI-Net, without a camera's image. It can invent detail.

    A cube is fitted by tau-net unless you give --method.

    Example: flimfuse enlarge scan.sdt --factor 4 --out scan.ome.zarr
    """
    from flimfuse.runs.one_detector import enlarged

    make_run(out, enlarged, lifetime_or_cube, fit | options, described, factor, pixel_um)


def train_sri_net(
    out: Annotated[Path, typer.Option(help="The .safetensors file to write.")],
    training: Annotated[dict, Flags("options.training:Training")],
    size: Annotated[dict, Flags("options.training:Design")],
    device: Annotated[dict, Flags("options.base:TorchOptions")],
    factor: Factor = 4,
    image: Annotated[
        list[str] | None,
        typer.Option(help="Stained cells as a (channel, y, x) stack. Repeatable. Without it, drawn cells."),
    ] = None,
    start: Annotated[str | None, typer.Option(help="Weights to go on from: a file, or 'shipped'.")] = None,
) -> None:
    """Train SRI-Net for `flimfuse enlarge`, on drawn cells or on your own images of stained cells.

    Example: flimfuse train-sri-net --image cells.tif --start shipped --steps 1000 --out mine.safetensors
    """
    from flimfuse.processing.sri_flimnet import train_sri_net as train
    from flimfuse.storage.readers import read_frames

    images = [read_frames(name) for name in image] if image else None
    with shared.progress_bar() as progress:
        train(out, factor, images=images, start=start, progress=progress, **training, **size, **device)
    typer.echo(f"Wrote {out}. Use it with `flimfuse enlarge --factor {factor} --weights {out}`.")


def sharpen(
    image: Annotated[str, typer.Argument(help="A raw camera image, or exposures of one field to average.")],
    out: shared.NewRun,
    options: Annotated[dict, Flags("example-based")],
    seed: shared.Seed,
) -> None:
    """Sharpen an image of filaments from a library of examples. This can invent detail.

    Example: flimfuse sharpen tubulin.tif --pixel-nm 100 --blur-fwhm-nm 340 --out tubulin.ome.zarr
    """
    from flimfuse.runs.one_detector import sharpened

    if (exposures := len(make_run(out, sharpened, image, options | seed).exposures["camera"])) > 1:
        typer.echo(f"Averaged {exposures} exposures.")


def sim(
    frames: Annotated[str, typer.Argument(help="Raw frames: phase fastest, then angle, then plane.")],
    out: shared.NewRun,
    options: Annotated[dict, Flags("b-sim", without=("gain", "offset", "read_noise"))],
    seed: shared.Seed,
    calibration: Annotated[Path | None, typer.Option(help="The camera's, from `flimfuse calibrate`.")] = None,
    gain: Annotated[str | None, typer.Option(help="ADU per electron: a number or a map.")] = None,
    offset: Annotated[str | None, typer.Option(help="In ADU: a number or a map.")] = None,
    read_noise: Annotated[str | None, typer.Option(help="In ADU rms: a number or a map.")] = None,
    read_variance: Annotated[str | None, typer.Option(help="The read noise's square, in its place.")] = None,
) -> None:
    """Reconstruct structured-illumination frames with B-SIM.

    Example: flimfuse sim raw.tif --na 1.3 --wavelength-nm 660 --pixel-nm 65 --calibration cam.npz --out run
    """
    from flimfuse.runs.one_detector import structured

    camera = {"gain": gain, "offset": offset, "read_noise": read_noise, "read_variance": read_variance}
    make_run(out, structured, frames, options | seed, calibration, camera)


def fuse(
    top: Annotated[
        str, typer.Argument(help="One view: an image or a stack. FILE:NAME picks one of several.")
    ],
    bottom: Annotated[str, typer.Argument(help="The view that is lit from the opposite side.")],
    out: shared.NewRun,
    options: Annotated[dict, Flags("bigfuse")],
    pixel_um: PixelSize = None,
) -> None:
    """Join two registered light-sheet views that are lit from opposite sides (BigFUSE).

    TIFF, Zarr and NPY volumes stream from disk, and need not fit in memory.

    Example: flimfuse fuse top.tif bottom.tif --out fused.ome.zarr
    """
    from flimfuse.processing.bigfuse.lighting import SIDES
    from flimfuse.runs.one_detector import fused

    run = make_run(out, fused, top, bottom, options, pixel_um)
    typer.echo(f"{top} is taken to be lit from the {SIDES[int(run[0].quality['lit_from'])]}.")
