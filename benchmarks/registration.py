"""Automatic registration on random simulated rigs, and on the real pair under a known warp.

python benchmarks/registration.py [--rigs 100] [--size full]
"""

import argparse
import time

import numpy as np
from common import DATA, print_table

import flimfuse
from flimfuse.core.settings import RigSettings
from flimfuse.registration.homography import shifted, transform, warp
from flimfuse.registration.layout import field_shape, pixel_places
from flimfuse.simulators.rig import SCENE_PX_PER_PITCH, SimulatedRig


def random_view(rng, field, camera_shape, scale):
    """Any rotation, either hand, a little shear and tilt, and off centre."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = np.eye(3)
    matrix[:2, :2] = scale * turn * [1, rng.choice([-1, 1])] @ (np.eye(2) + rng.normal(0, 0.01, (2, 2)))
    matrix[2, :2] = rng.normal(0, 0.01, 2) / field
    spare = np.maximum(np.array(camera_shape) - scale * np.hypot(*field), 0)
    centre = np.array(camera_shape) / 2 + rng.uniform(-0.5, 0.5, 2) * spare
    return shifted(centre) @ matrix @ shifted(-np.array(field) / 2)


def attempt(camera, photons, layout, truth):
    """The rms error in pitches, NaN if refused, and the seconds taken."""
    start = time.perf_counter()
    try:
        found = flimfuse.find_registration(camera, photons, layout)
    except flimfuse.FlimfuseError:
        return np.nan, time.perf_counter() - start
    places = pixel_places(layout, photons.shape)
    misses = transform(np.linalg.inv(truth) @ found.matrix, places) - places
    return np.sqrt((misses**2).sum(axis=-1).mean()), time.perf_counter() - start


def simulated(seed, size):
    rng = np.random.default_rng(seed)
    simulation = {
        "size": size,
        "seed": seed,
        "scene": ["membranes", "fret-cells", "beads"][seed % 3],
        "photons": float(np.exp(rng.uniform(np.log(50), np.log(1000)))),
    }
    values = {"laser": {"rate_mhz": 80}, "camera": {"driver": "simulated"}, "simulation": simulation}
    rig = SimulatedRig(RigSettings(**values, spad={"driver": "simulated", "layout": "flimera"}))
    truth = random_view(rng, field_shape("flimera", rig.sensor_shape), rig.camera_shape, rng.uniform(2, 6.3))
    rig.registration = rig.registration.changed(matrix=truth.tolist())
    # A wide view would take in the scene's mirror images, which match just as well, so it is cut off.
    places = transform(np.linalg.inv(truth), np.moveaxis(np.indices(rig.camera_shape), 0, -1))
    on_scene = places * SCENE_PX_PER_PITCH + rig.specimen.origin
    lit = ((on_scene >= 0) & (on_scene < rig.specimen.scene.light.shape[1:])).all(axis=-1)
    frame = np.where(lit, rig.frame(0, 0, 100), rig.sensor.offset)
    return attempt(frame, rig.cube(0, 0, 100).counts.sum(axis=-1), "flimera", truth)


def real(seed):
    folder = DATA / "spad_cmos_pair"
    photons = flimfuse.read_cube(folder / "spad.mat", 12.5, 0.047).counts.sum(axis=-1)
    image = flimfuse.read_image(folder / "cmos.mat").astype(np.float32)
    rng = np.random.default_rng(seed)
    moved = random_view(rng, image.shape, (1024, 1024), rng.uniform(0.7, 1.4))
    camera = np.nan_to_num(warp(image, np.linalg.inv(moved), (1024, 1024)), nan=float(np.median(image)))
    as_published = shifted([1.5, 1.5]) @ np.diag([4.0, 4.0, 1.0])
    try:
        unwarped = np.array(flimfuse.find_registration(image, photons, "square").matrix)
    except flimfuse.FlimfuseError as error:
        raise SystemExit(f"The real pair as it is: {error}") from None
    return [attempt(camera, photons, "square", moved @ reference) for reference in (unwarped, as_published)]


def row(name, results, limit):
    errors, seconds = np.transpose(results)
    counts = [int((errors <= limit).sum()), int(np.isnan(errors).sum()), int((errors > limit).sum())]
    return [
        name,
        limit,
        *counts,
        f"{np.nanmedian(errors):.3f}",
        f"{np.nanmax(errors):.3f}",
        f"{seconds.max():.1f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=100)
    parser.add_argument("--size", default="full")
    options = parser.parse_args()
    rows = [
        row(
            f"simulated, {options.size}", [simulated(seed, options.size) for seed in range(options.rigs)], 0.1
        )
    ]
    if (DATA / "spad_cmos_pair").exists():
        own, published = zip(*(real(seed) for seed in range(max(2, options.rigs // 20))), strict=True)
        rows += [
            row("real, against its unwarped match", own, 0.3),
            row("real, against 4× alignment", published, 0.3),
        ]
    print_table(["Rigs", "Limit", "Within", "Refused", "Wrong", "Median error", "Worst", "Slowest (s)"], rows)
