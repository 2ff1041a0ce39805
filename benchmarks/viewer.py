"""The viewer's speed and cost at full size, and how fast a long run opens.

Run ``python benchmarks/viewer.py [stream] [open]``. Both need Chromium on PATH.
"""

import os
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from common import print_table

import flimfuse
from flimfuse.acquisition.recorder import record
from flimfuse.core.plan import Plan
from flimfuse.core.settings import RigSettings
from flimfuse.rig.children import VIEWER_AT, Child
from flimfuse.rig.demo import simulated_service
from flimfuse.rig.wiring import open_rig
from flimfuse.simulators.rig import SimulatedRig
from flimfuse.storage.run.writer import RunWriter

FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
)
COUNT_FRAMES = """() => {
  window.shown = new Set();
  const stage = document.getElementById("stage");
  new MutationObserver(() => stage.dataset.layer === "lifetime" && shown.add(stage.dataset.frame))
    .observe(stage, { attributeFilter: ["data-frame"] });
}"""
OFFERED, SECONDS, ROUNDS, LONG_RUN = (12,), 4.0, 3, 10_000


@contextmanager
def browser_page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())
        yield browser.new_page(viewport={"width": 1366, "height": 700})


@contextmanager
def viewer(folder, *arguments):
    child = Child(folder / "viewer.log", "view", *map(str, arguments), "--no-browser")
    try:
        yield child.wait_for(VIEWER_AT), psutil.Process(child.process.pid)
    finally:
        child.end()


def simulated_run(path, frames, preset="live", **simulation):
    devices = {"camera": {"driver": "simulated"}, "spad": {"driver": "simulated", "layout": "flimera"}}
    values = {"laser": {"rate_mhz": 80}, "simulation": simulation, "calibration_folder": path / "none"}
    settings = RigSettings.checked(values | devices, "The benchmark")
    with open_rig(settings) as rig:
        record(rig, Plan(frames=frames), path)
    return flimfuse.process_run(path, preset), SimulatedRig(settings)


def one_stream(client, page, process, fps, watched):
    """Frames a second that were processed and shown, the viewer's share of a core, and the frames dropped."""

    def counts():
        shown = page.evaluate("shown.size") if watched else 0
        return np.array(
            [time.monotonic(), client.status().runs[-1].processed, shown, sum(process.cpu_times()[:2])]
        )

    run = client.acquire(fps=fps)
    time.sleep(1.5)
    if watched:
        page.evaluate(COUNT_FRAMES)
    before = counts()
    time.sleep(SECONDS)
    seconds, *counted = counts() - before
    while (run := client.stop().runs[-1]).state != "closed":
        time.sleep(0.05)
    page.goto("about:blank")
    shutil.rmtree(run.path)
    return [*np.divide(counted, seconds), run.dropped]


def stream(folder):
    rows = []
    with (
        simulated_service(folder, OFFERED[0], size="full", pool=4) as (client, _),
        viewer(folder, "--connect", client.address) as (address, process),
        browser_page() as page,
    ):
        for fps in OFFERED:
            found = {False: [], True: []}
            for watched in ROUNDS * [False, True]:
                page.goto(address if watched else "about:blank")
                found[watched].append(one_stream(client, page, process, fps, watched))
            alone, (rate, shown, share, _) = (
                np.median(found[False], axis=0)[0],
                np.median(found[True], axis=0),
            )
            dropped = int(np.sum(found[True], axis=0)[-1])
            rows.append(
                [
                    fps,
                    f"{alone:.1f}",
                    f"{rate:.1f}",
                    f"{1 - rate / alone:.0%}",
                    f"{shown:.1f}",
                    f"{share:.0%}",
                    dropped,
                ]
            )
    header = [
        "Offered /s",
        "Processed, no page",
        "With the page",
        "Cost",
        "Shown /s",
        "Viewer, of a core",
        "Dropped",
    ]
    print_table(header, rows)


def lengthen(run, frames):
    """Repeat a run's one frame, with a full journal and its images as hard links."""
    records = []
    for index in range(1, frames):
        for name in (*run.info.streams, *run.array_names(run.results)):
            first = next((run.path / name / "0").glob("c.0.*"))
            os.link(first, first.with_name(first.name.replace("c.0", f"c.{index}", 1)))
        shot = run.frames[0].shots[0].changed(exposures=dict.fromkeys(run.exposures, (index,)))
        records += [exposures[0].changed(index=index) for exposures in run.exposures.values()]
        records.append(run.frames[0].changed(index=index, shots=(shot,), time_s=index / 10))
        records.append(run.outcome(run.frames[0], run.results).changed(frame=index))
    with RunWriter(run.path) as writer:
        writer.commit(*records)


def opening(folder):
    run, rows = simulated_run(folder / "long", 1, size="full")[0], []
    with browser_page() as page:
        for frames in (1, LONG_RUN):
            lengthen(run, frames)
            times = []
            for _ in range(5):
                start = time.monotonic()
                with viewer(folder, run.path) as (address, _):
                    page.goto(address)
                    page.wait_for_selector(f'#stage[data-frame="{frames - 1}"]')
                    times.append(time.monotonic() - start)
                    page.goto("about:blank")
            rows.append([f"{frames:,}", f"{np.median(times):.2f}"])
    print_table(["Frames", "From the command to the first picture (s)"], rows)


if __name__ == "__main__":
    parts = {"stream": stream, "open": opening}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory(prefix="flimfuse-") as temporary:
            parts[name](Path(temporary))
