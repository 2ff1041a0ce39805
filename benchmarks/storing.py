"""What it costs to store a full-size pair and its result, to read them back, and to verify them.

python benchmarks/storing.py [--photons 150] [--region]

Times are processor time, the least of several tries, so other work on the machine hardly changes them.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from common import print_table

import flimfuse
from flimfuse.acquisition.readiness import assess
from flimfuse.acquisition.recorder import record
from flimfuse.core.job import Outcome
from flimfuse.core.plan import Plan
from flimfuse.core.settings import load_settings
from flimfuse.core.threads import tune_for_streaming
from flimfuse.processing.runtime.executors import Engine
from flimfuse.registration.camera_region import field_region, region_in
from flimfuse.rig.wiring import open_rig
from flimfuse.storage.run.writer import RunWriter

FRAMES = 4
RIG = """laser.rate_mhz = 80.0
acquisition = {{fps = 2.0, exposure_ms = 33.0}}
camera.driver = "simulated"
spad = {{driver = "simulated", layout = "flimera"}}
simulation = {{size = "full", photons = {photons}, pool = 2}}
"""


class Keeping(Engine):
    """Keeps a result as the worker made it, before it is rounded."""

    def work(self, *arguments):
        if isinstance(result := super().work(*arguments), Outcome):
            self.outcome = result
        return result


def least_ms(work, repeats=12):
    times = []
    for _ in range(repeats):
        before = time.process_time()
        work()
        times.append(1000 * (time.process_time() - before))
    return min(times)


def main(folder, photons, region):
    (folder / "rig.toml").write_text(text := RIG.format(photons=photons))
    if region:
        with open_rig(load_settings(folder / "rig.toml")) as rig:
            now = rig.circumstances()
            roi = field_region(assess(rig.settings, now, rig.built_in).registration, region_in(now.optics))
        print(line := f"camera.roi = [{roi}]\n")
        (folder / "rig.toml").write_text(text + line)
    with open_rig(load_settings(folder / "rig.toml")) as rig:
        record(rig, Plan(frames=FRAMES), folder / "run")
    run = flimfuse.process_run(folder / "run", "live", engine=(engine := Keeping()))
    sizes = {path.name: [f.stat().st_size for f in path.glob("*/c.*")] for path in sorted(run.path.iterdir())}
    sizes = {name: files for name, files in sizes.items() if files}
    sizes["A frame"] = [size for files in sizes.values() for size in files]
    rows = [[name, f"{sum(files) / FRAMES / 1e6:.2f}", len(files) // FRAMES] for name, files in sizes.items()]
    print_table(["Array", "MB a frame", "Files"], rows)

    tune_for_streaming()
    frame = run[-1]
    camera, cube = frame.camera, frame.cube.counts
    narrow = cube.clip(max=255).astype(np.uint8)
    times = {
        "Read the camera frame": least_ms(lambda: frame.camera),
        "Read the cube": least_ms(lambda: run.exposure("spad", 0)),
        "Read the three images": least_ms(lambda: (frame.intensity, frame.lifetime, frame.lifetime_std)),
        "Verify a frame, with its share of the calibrations": least_ms(
            lambda: flimfuse.verify_run(run.path), 3
        )
        / FRAMES,
    }
    with RunWriter(run.path) as writer:
        times |= {
            "Record the camera frame": least_ms(lambda: writer.write_exposure("camera", camera)),
            "Record the cube, given in 8 bits": least_ms(lambda: writer.write_exposure("spad", narrow)),
            "Record the cube, given in 16 bits": least_ms(lambda: writer.write_exposure("spad", cube)),
            "Store the result": least_ms(lambda: writer.commit_result(0, engine.outcome)),
        }
    print_table(["Step", "Processor (ms)"], [[name, f"{ms:.1f}"] for name, ms in times.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photons", type=float, default=150)
    parser.add_argument("--region", action="store_true", help="read out only what covers the SPAD field")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))
