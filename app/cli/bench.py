"""``flimfuse bench``."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer


def bench(
    folder: Annotated[
        Path, typer.Option(exists=True, file_okay=False, help="On the disk to time. Nothing is left.")
    ] = Path(),
    seconds: Annotated[float, typer.Option(min=0.2, max=3600, help="How long to record, twice.")] = 10.0,
    fps: Annotated[float, typer.Option(min=1, help="Pairs a second to record at.")] = 30.0,
    size: Annotated[str, typer.Option(help="full or small.")] = "full",
) -> None:
    """Time the worker, recording and the whole service on this machine. Full size writes 20 GB a minute.

    Example: flimfuse bench --folder D:/data --seconds 30
    """
    import numpy as np

    from flimfuse.rig.bench import POOL, READOUT_HZ, service_rates, worker_times_ms
    from flimfuse.rig.demo import simulated_service

    for photons in (50, 500):
        times = worker_times_ms(size, photons, int(20 * min(seconds, 10)))
        median, worst = np.percentile(times, [50, 99])
        typer.echo(
            f"Worker, {photons} photons a pixel: {median:.1f} ms a pair (99th percentile {worst:.1f} ms)"
        )
    with (
        tempfile.TemporaryDirectory(prefix=".bench-", dir=folder) as scratch,
        simulated_service(Path(scratch), fps, size=size, pool=POOL, readout_hz=READOUT_HZ) as running,
    ):
        frames = max(2, round(seconds * fps))
        alone = service_rates(*running, frames, process=False)
        typer.echo(
            f"Recording alone: {alone.recorded:.1f} pairs a second, {alone.dropped} dropped, "
            f"{alone.cpu_ms[0]:.0f} ms of processor time a pair"
        )
        whole = service_rates(*running, frames)
    typer.echo(
        f"Whole service: {whole.recorded:.1f} recorded and {whole.processed:.1f} processed a second, "
        f"{whole.dropped} dropped; backlog cleared in {whole.cleared_s:.1f} s\n"
        f"  Newest result {whole.result_age_ms:.0f} ms old (median)\n"
        f"  Daemon {whole.cpu_ms[0]:.0f} ms a pair and {whole.daemon_mb:.0f} MB; "
        f"worker {whole.cpu_ms[1]:.0f} ms a pair and {whole.worker_mb:.0f} MB"
    )
