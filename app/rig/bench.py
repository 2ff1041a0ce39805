"""The rates that this machine reaches, on the simulated rig."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np
import psutil

from flimfuse.acquisition.client import Client
from flimfuse.acquisition.schedule import Schedule
from flimfuse.core.calibration import CameraCalibration
from flimfuse.core.children import Child
from flimfuse.core.job import Calibrations, Job, Pair
from flimfuse.core.messages import RunStatus
from flimfuse.core.recipe import Recipe
from flimfuse.core.settings import RigSettings
from flimfuse.core.stream import anchored, reach
from flimfuse.processing.pipeline import measure, reconstruct
from flimfuse.processing.runtime.worker import set_up_process
from flimfuse.registration.flow import thumbnail
from flimfuse.registration.homography import register
from flimfuse.rig.demo import follow
from flimfuse.rig.wiring import simulated_timing
from flimfuse.simulators.rig import SimulatedRig
from flimfuse.storage.run.records import Frame

POOL = 4
READOUT_HZ = 75_000.0
"""Fast enough for 500 photons a pixel at 30 frames a second."""


@dataclass(frozen=True)
class Rates:
    """One run of the service. Rates are in pairs a second, and hold while it was recording."""

    recorded: float
    processed: float
    dropped: int
    cleared_s: float
    result_age_ms: float
    daemon_mb: float
    worker_mb: float
    cpu_ms: tuple[float, float]


def worker_times_ms(size: str, photons: float, repeats: int) -> np.ndarray:
    """How long the worker takes for each frame of a stream at 30 a second, key frames included."""
    set_up_process()
    frames, times = stream_of(simulated_jobs(size, photons)[1], Recipe()), []
    for _ in range(reach(Recipe()).back + repeats):
        start = time.perf_counter()
        next(frames)
        times.append(1000 * (time.perf_counter() - start))
    return np.array(times[-repeats:])  # those with a full window


def stream_of(jobs: list[Job], recipe: Recipe) -> Iterator[tuple[Job, Job]]:
    """Do a worker's work on the jobs in turn, without end, and give each frame's two jobs once it is done."""
    schedule, previous = Schedule(reach(recipe), live=True, anchored=anchored(recipe)), None
    for index, job in enumerate(cycle(jobs)):
        schedule.add(Frame(index=index, shots=(), time_s=index / 30))
        task = schedule.take()
        assert task
        first = replace(job, frame=index, memory=task.memory, learn=task.link.is_key, previous=previous)
        first = replace(first, glance=task.link.takes_a_glance)
        schedule.measured(task.link, measure(first, recipe))
        task = schedule.take()
        assert task
        anchor = task.link.anchor.frame.index if task.link.anchor and task.memory else None
        second = replace(
            job, frame=index, window=task.window, memory=task.memory, anchor=anchor, learn=task.link.leads
        )
        schedule.close(task, reconstruct(second, recipe).passed_on)
        previous = thumbnail(job.pairs[0].intensity, job.registration.factor)
        yield first, second


def simulated_jobs(size: str, photons: float) -> tuple[SimulatedRig, list[Job]]:
    """A few frames as a worker gets them, with every sensor fault and the calibration against them."""
    values = {
        "laser": {"rate_mhz": 80},
        "acquisition": {"fps": 30},
        "camera": {"driver": "simulated"},
        "spad": {"driver": "simulated", "layout": "flimera"},
        "simulation": {"size": size, "photons": photons, "readout_hz": READOUT_HZ},
    }
    rig = SimulatedRig(RigSettings.checked(values, "Options"))
    sensor = rig.sensor
    camera = CameraCalibration(offset=sensor.offset, gain=sensor.gain, read_noise=sensor.read_noise)
    known = Calibrations(simulated_timing(rig), camera)
    pairs = [
        Pair(
            register(rig.frame(i, i / 30, 1000 / 30), rig.registration, camera),
            rig.cube(i, i / 30, 1000 / 30),
        )
        for i in range(POOL)
    ]
    return rig, [Job([pair], rig.registration, known) for pair in pairs]


def service_rates(client: Client, children: list[Child], frames: int, **plan: Any) -> Rates:
    """Acquire, watch until the run is done, and delete it."""
    processes = [psutil.Process(child.process.pid) for child in children]
    before = [sum(process.cpu_times()[:2]) for process in processes]
    seen: list[tuple[float, RunStatus]] = []
    memory = []

    def watch(status: RunStatus) -> None:
        seen.append((time.monotonic(), status))
        memory.append([process.memory_info().rss / 1e6 for process in processes])

    run = client.acquire(frames, **plan)
    try:
        run = follow(client, children, run, watch)
    finally:
        shutil.rmtree(run.path, ignore_errors=True)
    ended, at_end = next((when, status) for when, status in seen if status.state != "recording")
    ages = [status.result_age_s for when, status in seen if when <= ended and status.result_age_s]
    daemon_s, worker_s = (sum(p.cpu_times()[:2]) - start for p, start in zip(processes, before, strict=True))
    daemon_mb, worker_mb = np.max(memory, axis=0)
    return Rates(
        recorded=run.stored / run.recording_s,
        processed=at_end.processed / run.recording_s,
        dropped=run.dropped,
        cleared_s=seen[-1][0] - ended,
        result_age_ms=1000 * float(np.median(ages)) if ages else np.nan,
        daemon_mb=daemon_mb,
        worker_mb=worker_mb,
        cpu_ms=(1000 * daemon_s / run.stored, 1000 * worker_s / run.stored),
    )
