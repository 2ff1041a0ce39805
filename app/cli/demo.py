"""``flimfuse demo``."""

import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared


def demo(
    out: Annotated[
        Path | None, typer.Option(help="The run to write. By default, a new one in this folder.")
    ] = None,
    frames: Annotated[int, typer.Option(min=1, help="How many to acquire.")] = 20,
    fps: Annotated[float, typer.Option(help="Pairs a second.")] = 10.0,
    size: Annotated[str, typer.Option(help="small, or full: the size of the real rig.")] = "small",
    double_scan: Annotated[
        bool, typer.Option("--double-scan", help="Two shots a frame, with half the photons each.")
    ] = False,
    pool: Annotated[
        int, typer.Option(help="Draw this many pairs beforehand, and cycle them in real time.")
    ] = 0,
    scene: Annotated[
        str, typer.Option(help="vesicles, membranes, fret-cells, beads, uniform or unrelated.")
    ] = "vesicles",
    photons: Annotated[float, typer.Option(help="Mean photons in a SPAD pixel, in a frame.")] = 150.0,
    treat: Annotated[
        bool, typer.Option("--treat", help="Take FRAMES at each of two positions, and treat one halfway.")
    ] = False,
    seed: Annotated[int, typer.Option(help="Seed of the scene and the noise.")] = 0,
    no_viewer: Annotated[bool, typer.Option("--no-viewer", help="Do not open the viewer.")] = False,
) -> None:
    """Run a daemon and a worker on a simulated rig, and score the result against the truth.

    Example: flimfuse demo --size full --frames 30 --out demo.ome.zarr
    """
    from flimfuse.core.plan import Plan
    from flimfuse.plotting.beside import refuse_existing_run, save_run_picture
    from flimfuse.rig.children import VIEWER_AT, viewer
    from flimfuse.rig.demo import follow, mark_treatment, score, simulated_service, two_wells
    from flimfuse.storage.run.reader import open_run

    out = out or Path(f"demo-{datetime.now():%Y%m%d-%H%M%S}.ome.zarr")
    refuse_existing_run(out)
    Plan.checked({"frames": frames, "fps": fps}, "Options")
    shots = 1 + double_scan
    light = {"photons": photons / shots, "camera_photons": 400 / shots, "readout_hz": max(25e3, 2500 * fps)}
    typer.echo("Starting a daemon and a worker.", err=True)
    with ExitStack() as stack:
        simulation = {"size": size, "scene": scene, "pool": pool, "seed": seed, **light}
        simulation |= {"treated_at_s": frames * shots / fps} if treat else {}
        with shared.progress_bar() as progress:
            client, children = stack.enter_context(simulated_service(out.parent, fps, progress, **simulation))
        if not no_viewer:
            typer.echo(VIEWER_AT + stack.enter_context(viewer(client.address)).wait_for(VIEWER_AT))
        with shared.progress_bar() as progress:
            wells = two_wells(frames, size.strip().lower()) if treat else None
            status = client.acquire(
                1 if treat else frames, name=out.name, double_scan=double_scan, sequence=wells
            )
            status = follow(client, children, status, lambda latest: shared.run_progress(progress, latest))
            if treat:
                mark_treatment(out)
            run = open_run(out)
            errors = score(run)
        typer.echo(f"Run: {out} ({shared.run_counts(status)})")
        typer.echo(f"Picture: {save_run_picture(run)}")
        typer.echo(
            f"Rms error against the truth: flimfuse {errors.flimfuse:.3f} ns, "
            f"bilinear {errors.bilinear:.3f} ns"
        )
        if not no_viewer and sys.stdin.isatty() and sys.stdout.isatty():
            typer.prompt("The viewer can drive the rig. Press Enter to finish", "", show_default=False)
