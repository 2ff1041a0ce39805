"""How long `process`, `export` and `verify` take on full-size runs, until the command returns.

python benchmarks/commands.py [--frames 90] [--kinds single double gated] [--no-exports]
                              [--beside OTHER/bin/python]

A double scan has a third of the frames, and a run of 512×512×16 gates a fifteenth. Each installation records
its own runs, and first processes a short one, so that compiling is not timed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import print_table

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from gated_photons import Spad512Server, gated_counts

RECORD = """
import sys
from pathlib import Path
import numpy as np
from flimfuse.acquisition.recorder import record
from flimfuse.core.geometry import Registration
from flimfuse.core.plan import Plan
from flimfuse.core.settings import AcquisitionSettings, load_settings
try:
    from flimfuse.rig.wiring import open_rig
except ImportError:  # version 820a1ab
    from flimfuse.wiring import open_rig

kind, frames = sys.argv[1:]
settings = load_settings(Path("rig.toml"))
if kind == "gated":
    placed = Registration(layout="square", sensor_shape=(512, 512), matrix=np.diag([3, 3, 1]).tolist())
    settings.calibration_folder.mkdir()
    (settings.calibration_folder / "registration.json").write_text(placed.model_dump_json())
if "pair_offset" in AcquisitionSettings.model_fields and kind == "gated":
    settings = settings.model_copy(update={"acquisition": settings.acquisition.changed(pair_offset=0)})
with open_rig(settings) as rig:
    for name, count in (("short", 2), ("run", int(frames))):
        if name == "run" or kind == "single":
            record(rig, Plan(frames=count, double_scan=kind == "double"), Path(name + ".ome.zarr").absolute())
"""
FLIMERA = """laser.rate_mhz = 80.0
acquisition = {{fps = 30.0, exposure_ms = 33.0}}
camera.driver = "simulated"
spad = {{driver = "simulated", layout = "flimera"}}
simulation = {{size = "full", pool = 2}}
"""
GATED = """laser.rate_mhz = 40.0
acquisition = {{fps = 2.0, exposure_ms = 100.0}}
camera.driver = "simulated"
registration.factor = 2
simulation = {{size = "full", pool = 2}}
[spad]
driver = "spad512"
layout = "square"
options = {{port = {port}, steps = 16, step_ps = 1260, width_ns = 6}}
"""
KINDS = {"single": (FLIMERA, 1), "double": (FLIMERA, 3), "gated": (GATED, 15)}
FORMS = (".ome.tif", ".phasor.tif", ".png", ".mp4", ".csv", ".html")


def seconds(python, folder, *arguments):
    start = time.perf_counter()
    done = subprocess.run([python, *arguments], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"{python} failed at {arguments[-2:]}: {done.stderr.strip()[-300:]}")
    return np.nan if done.returncode else time.perf_counter() - start


def timed(python, kind, frames, port, forms):
    """Seconds for each command, or NaN where it failed."""
    process = ("process", "run.ome.zarr", "--preset", "live")
    commands = {"process --preset live": process, "verify": ("verify", "run.ome.zarr")}
    commands |= {f"export {form}": ("export", "run.ome.zarr", "--out", f"out{form}") for form in forms}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rig.toml").write_text(KINDS[kind][0].format(port=port))
        seconds(python, folder, "-c", RECORD, kind, str(frames))
        if kind == "single":
            seconds(python, folder, "-m", "flimfuse", "process", "short.ome.zarr", "--preset", "live")
        return {name: seconds(python, folder, "-m", "flimfuse", *words) for name, words in commands.items()}


def main(frames, kinds, exports, beside):
    gates = {"steps": 16, "step_ns": 1.26, "width_ns": 6, "period_ns": 25, "pulse_ns": 8}
    row = gated_counts(np.random.default_rng(0), 2.2, 4096, 150, **gates)
    cube = row[np.random.default_rng(1).integers(len(row), size=(512, 512))]
    pythons = [sys.executable, *([beside] if beside else [])]
    with Spad512Server(np.moveaxis(cube, -1, 0).astype(np.uint16)) as server:
        for kind in kinds:
            count = max(2, frames // KINDS[kind][1])
            forms = FORMS if kind == "single" else FORMS[:1]  # the rest read the same images
            times = [timed(python, kind, count, server.port, forms * exports) for python in pythons]
            rows = [
                [name, *(f"{one[name]:.1f} s, {count / one[name]:.1f} a second" for one in times)]
                for name in times[0]
            ]
            print_table([f"{count} frames, {kind}", *pythons], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=90)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--exports", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--beside", help="another installation's Python")
    main(**vars(parser.parse_args()))
