"""Small simulated stand-ins for the files and variables that the manual's examples take for granted."""

import tempfile
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import tifffile
from rigs import recorded, rig_file, rig_settings

import flimfuse
from flimfuse.core.decay import Response, bin_shares
from flimfuse.core.images import camera_view
from flimfuse.simulators.drawn_cells import draw_cells
from flimfuse.simulators.filaments import draw_filaments
from flimfuse.simulators.light_sheet import LightSheet, dual_views
from flimfuse.simulators.rig import SimulatedRig
from flimfuse.simulators.scenes import make_scene
from flimfuse.simulators.structured_light import StructuredLight, filaments

SCENE = make_scene("membranes", (96, 96))
LIGHT, LIFETIME = SCENE.brightness, SCENE.lifetime


def cube(bin_width_ns=0.047):
    edges = bin_width_ns * np.arange(int(12.5 / bin_width_ns) + 1)
    pulse = Response(np.exp(-0.5 * ((np.arange(60) - 25) / 3) ** 2), bin_width_ns)
    shares = bin_shares(LIFETIME[::4, ::4].ravel(), edges, pulse, 12.5).reshape(24, 24, -1)
    photons = 300 * LIGHT[::4, ::4, None] / LIGHT.mean()
    return flimfuse.Cube(np.random.default_rng(0).poisson(photons * shares), bin_width_ns, 12.5)


@cache
def rig(scene, photons):
    with tempfile.TemporaryDirectory() as folder:
        return SimulatedRig(rig_settings(Path(folder), simulation__scene=scene, simulation__photons=photons))


@cache
def rig_cube(name):
    scene, photons = {"dye": ("uniform", 1500), "dark": ("uniform", 1e-6), "cells": ("membranes", 300)}[name]
    return rig(scene, photons).cube(0, 0.0, 50)


@cache
def structured():
    microscope = StructuredLight(na=1.3, wavelength_nm=660, pixel_nm=65)
    return microscope.record(filaments((96, 96)), peak=100, background=5)


def views():
    both = dual_views(np.array([LIGHT] * 3), LightSheet(fills_field=True))
    return both.top, both.bottom


def sharp_filaments(seed):
    return 3000 * draw_filaments((240, 240), spacing_px=60, length_px=150, width_px=3, seed=seed)


def seen_filaments(seed):
    light = camera_view(sharp_filaments(seed), factor=5, blur_px=3.4)
    return np.random.default_rng(seed).poisson(light + 20).astype(np.uint16)


def camera_frames(electrons):
    rng = np.random.default_rng(electrons)
    return np.uint16(100 + 2 * rng.poisson(electrons, (30, 40, 48)) + rng.normal(0, 3, (30, 40, 48)))


def tiff(make):
    return lambda path: tifffile.imwrite(path, make(), photometric="minisblack")


def mat(make):
    return lambda path: scipy.io.savemat(path, make())


def hdf5(path):
    made = rig_cube(Path(path).stem)
    with h5py.File(path, "w") as file:
        file.update(counts=made.counts, bin_width_ns=made.bin_width_ns)


def sdt(path):
    """No library writes SDT, so this is an NPZ, which the tests of the manual read under that name."""
    with Path(path).open("wb") as file:
        np.savez(file, counts=cube().counts, bin_width_ns=0.047, period_ns=12.5)


def folder_of_pairs(path):
    Path(path).mkdir()
    tifffile.imwrite(f"{path}/cell1_cmos.tif", LIGHT)
    np.save(f"{path}/cell1_spad.npy", cube().counts)


def processed_run(path):
    with tempfile.TemporaryDirectory() as folder:
        flimfuse.process_run(recorded(Path(folder), {"frames": 2}, Path(path).absolute()).path, "live")


def fused_run(path):
    from flimfuse.runs.one_detector import fused

    np.savez("views.npz", *(view[0] for view in views()))
    fused(Path(path), "views.npz:arr_0", "views.npz:arr_1", {}, None, lambda *_: None)


FILES = {
    "cmos.mat": mat(lambda: {"image": LIGHT}),
    "spad.mat": mat(lambda: {"counts": cube().counts}),
    "scan.mat": mat(lambda: {"hr_int": LIGHT, "hr_tau": LIFETIME}),
    "maps.mat": mat(lambda: {"tau": LIFETIME[::4, ::4], "counts": cube().counts.sum(axis=-1)}),
    "cmos.tif": tiff(lambda: rig("membranes", 300).frame(0, 0.0, 50)),
    "image.tif": tiff(lambda: LIGHT),
    "images.tif": tiff(lambda: np.array([LIGHT] * 3)),
    "cubes.npy": lambda path: np.save(path, [cube().counts] * 3),
    "raw.tif": tiff(lambda: structured().frames),
    "camera.npz": lambda path: flimfuse.CameraCalibration(**vars(structured().sensor)).save(path),
    "top.tif": tiff(lambda: views()[0]),
    "bottom.tif": tiff(lambda: views()[1]),
    "dark.tif": tiff(lambda: camera_frames(0)),
    "lit.tif": tiff(lambda: camera_frames(800)),
    "tubulin.tif": tiff(lambda: seen_filaments(0)),
    "new.tif": tiff(lambda: seen_filaments(0)),
    "wide.tif": tiff(lambda: np.array([seen_filaments(seed) for seed in (1, 2)])),
    "storm.tif": tiff(lambda: np.array([sharp_filaments(seed) for seed in (1, 2)])),
    "a.tif": tiff(lambda: draw_cells((160, 160), 2)),
    "b.tif": tiff(lambda: draw_cells((160, 160), 3)),
    **dict.fromkeys(["dye.h5", "dark.h5", "cells.h5"], hdf5),
    **dict.fromkeys(["cell.sdt", "scan.sdt", "spad.sdt"], sdt),
    "data": folder_of_pairs,
    "cells.ome.zarr": processed_run,
    "sharp.ome.zarr": fused_run,
    "rig.toml": lambda path: rig_file(Path(), spad__options__lifetime_ns=1.8),
}
VARIABLES = {
    "intensity": lambda: LIGHT,
    "counts": lambda: cube(0.05).counts,
    "fit": lambda: flimfuse.fit_lifetime(cube().counts, bin_width_ns=0.047, period_ns=12.5),
    "cube": lambda: rig_cube("cells"),
    "dye_cube": lambda: rig_cube("dye"),
    "dark_cube": lambda: rig_cube("dark"),
    "frames": lambda: structured().frames[:, :32, :32],
    "image": lambda: seen_filaments(0),
    "top": lambda: views()[0],
    "bottom": lambda: views()[1],
}
