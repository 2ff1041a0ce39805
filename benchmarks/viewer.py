"""The viewer's speed and cost at full size, and how fast a long run opens.

Run ``python benchmarks/viewer.py [stream] [measuring] [open]``. All need Chromium on PATH.
"""

import os
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from common import print_table

import flimfuse
from flimfuse.acquisition.recorder import record
from flimfuse.core.children import Child
from flimfuse.core.parallel import THREADS
from flimfuse.core.plan import Plan
from flimfuse.core.settings import RigSettings
from flimfuse.rig.children import VIEWER_AT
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
REGION = '{"regions": [{"name": "a", "corners": [[100, 100], [100, 300], [300, 300], [300, 100]]}]}'
PROBE_FPS, OVERLOAD = 10, 1.05  # the rate that the cores allow is judged from the cost of a slow stream
LONG_RUN = 10_000


@contextmanager
def browser_page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())
        yield browser.new_page(viewport={"width": 1280, "height": 720})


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


def cpu_s(processes):
    total = 0.0
    for process in processes:
        with suppress(psutil.Error):  # a browser's processes come and go
            total += sum(process.cpu_times()[:2])
    return total


def one_stream(client, page, groups, fps, use, settling_s=3.0, window_s=5.0):
    """Frames processed and shown a second, and the cores that each group of processes uses. Then the run."""

    def counts():
        run, shown = client.status().runs[-1], page.evaluate("window.shown?.size ?? 0")
        return np.array([time.monotonic(), run.processed, shown, *map(cpu_s, groups())])

    run = client.acquire(fps=fps)
    if use == "Measuring":
        Path(run.path, "regions.json").write_text(REGION)
        page.mouse.move(600, 350)
    time.sleep(settling_s)
    if use != "Closed":
        page.evaluate(COUNT_FRAMES)
    before = counts()
    time.sleep(window_s)
    seconds, *counted = counts() - before
    while (run := client.stop().runs[-1]).state != "closed":
        time.sleep(0.05)
    return np.divide(counted, seconds), run


def stream(folder, opened="Open", repeats=3, **times):
    """The service is offered more than it can process, so whatever the page uses is missing from its rate."""
    found = {"Closed": [], opened: []}
    with (
        simulated_service(folder, PROBE_FPS, size="full", scene="fret-cells", pool=4) as (client, children),
        viewer(folder, "--connect", client.address) as (address, process),
        browser_page() as page,
    ):

        def groups():
            service = [psutil.Process(child.process.pid) for child in children]
            browser = set(psutil.Process().children(recursive=True)) - {*service, process}
            return service, [process], browser

        def use_page(use):
            page.goto("about:blank" if use == "Closed" else address)
            if use != "Closed":
                pressed = page.get_attribute("#cells[aria-pressed]", "aria-pressed") == "true"
                if pressed != (use == "Measuring"):
                    page.dispatch_event("#cells", "click")

        (processed, _, cores, *_), run = one_stream(client, page, groups, PROBE_FPS, "Closed")
        fps = max(PROBE_FPS, round(OVERLOAD * processed * THREADS / cores))
        Path(run.path, "regions.json").write_text(REGION)
        use_page("Measuring")  # once, so that the viewer has loaded the fit
        for drawn in ("#regions td:has-text('±')", "#cell-outlines polygon"):
            page.wait_for_selector(drawn, timeout=300_000)
        for use in repeats * [*found]:
            page.goto("about:blank")
            shutil.rmtree(run.path)
            use_page(use)
            rates, run = one_stream(client, page, groups, fps, use, **times)
            found[use].append([*rates, run.dropped])
    rows, (alone, _, all_cores, *_) = [], np.mean(found["Closed"], axis=0)
    for use, rounds in found.items():
        rate, shown, _, own, browser, dropped = np.mean(rounds, axis=0)
        lost = 1 - rate / alone
        rows.append(
            [use, f"{rate:.1f}", f"{shown:.1f}", f"{own:.2f}", f"{browser:.2f}", f"{dropped * repeats:.0f}"]
        )
        shares = lost, lost * own / max(own + browser, 1e-9), own / all_cores
        rows[-1] += ["" if use == "Closed" else f"{share:.1%}" for share in shares]
    print(
        f"{fps} pairs a second are offered. With the page closed, the service uses {all_cores:.2f} cores.\n"
    )
    header = ["Page", "Processed /s", "Shown /s", "Viewer's cores", "Browser's cores", "Dropped"]
    print_table([*header, "Rate lost", "The viewer's part of it", "Viewer ÷ service"], rows)


def measuring(folder):
    """With a region, the cursor's decay and the cells. Those panels rest for up to 30 s."""
    stream(folder, "Measuring", repeats=1, settling_s=10.0, window_s=30.0)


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
    parts = {"stream": stream, "measuring": measuring, "open": opening}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory(prefix="flimfuse-") as temporary:
            parts[name](Path(temporary))
