"""The diagnostic picture of each step in setting up a rig."""

import numpy as np
from matplotlib.figure import Figure

from flimfuse.core.geometry import MoveCalibration, Registration
from flimfuse.registration.automatic import working_pixels
from flimfuse.registration.homography import corners, register, transform
from flimfuse.registration.layout import field_shape, sample_positions


def maps_figure(maps: dict[str, np.ndarray]) -> Figure:
    """Images side by side, each with its colour bar and its histogram."""
    figure = Figure(figsize=(5 * len(maps), 7), layout="constrained")
    panels = figure.subplots(2, len(maps), squeeze=False, height_ratios=[3, 1])
    for (above, below), (title, image) in zip(panels.T, maps.items(), strict=True):
        low, high = np.nanquantile(image, [0.005, 0.995])
        figure.colorbar(above.imshow(image, vmin=low, vmax=high))
        above.set_title(title)
        below.hist(image[np.isfinite(image)].clip(low, high), 60)
    return figure


def registration_figure(picture: np.ndarray, photons: np.ndarray, registration: Registration) -> Figure:
    """The SPAD field on the camera, and the SPAD pixels as dots on the registered picture."""
    figure = Figure(figsize=(13, 6), layout="constrained")
    whole, close = figure.subplots(1, 2)
    outline = transform(
        registration.matrix, corners(field_shape(registration.layout, registration.sensor_shape))
    )
    whole.imshow(picture, "gray")
    whole.plot(*outline[[0, 1, 2, 3, 0]].T[::-1], "tab:orange", marker="o", markevery=[0])
    whole.set_title("The SPAD field on the camera; the dot is its first pixel")
    close.imshow(register(picture, registration), "gray")
    light, (y, x) = working_pixels(photons).ravel(), sample_positions(registration).reshape(-1, 2).T
    bright = light > np.nanquantile(light, 0.85)
    close.scatter(x[bright], y[bright], 20_000 / light.size + 1, "tab:red", linewidths=0)
    close.set_title("The brightest SPAD pixels should lie on the bright shapes")
    return figure


def move_figure(found: MoveCalibration, moves: np.ndarray, shifts: np.ndarray) -> Figure:
    """Each measured shift against the calibration's."""
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.add_subplot(xlabel="x (pitches)", ylabel="y (pitches)", aspect="equal")
    axes.plot(*shifts.T[::-1], "o", label="measured", fillstyle="none", markersize=10)
    axes.plot(*(np.array(found.pitches_per_um) @ moves.T)[::-1], "+", label="calibration")
    axes.set_title(f"Moves of the {found.mover}: {found.pitch_um:.4g} µm to a pitch")
    axes.legend()
    return figure
