"""``flimfuse train-sri-net``."""

from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared
from flimfuse.cli.flags import Flags


def train_sri_net(
    out: Annotated[Path, typer.Option(help="The .safetensors file to write.")],
    device: Annotated[dict, Flags("options.base:TorchOptions")],
    factor: shared.Factor = 4,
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
            **device,
            progress=progress,
        )
    typer.echo(f"Wrote {out}. Use it with `flimfuse enlarge --factor {factor} --weights {out}`.")
