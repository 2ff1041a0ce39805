"""The diagnostic picture of each step in setting up a rig."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from flimfuse.core.calibration import CameraCalibration, SpadCalibration
from flimfuse.core.geometry import MoveCalibration, Registration
from flimfuse.registration.automatic import working_pixels
from flimfuse.registration.homography import corners, register, transform
from flimfuse.registration.layout import field_shape, sample_positions


def maps_figure(maps: dict[str, np.ndarray]) -> Figure:
    """Images side by side, each with its colour bar and its histogram."""
    figure = Figure(figsize=(5 * len(maps), 7), layout="constrained")
    panels = figure.subplots(2, len(maps), squeeze=False, height_ratios=[3, 1])
    for (above, below), (title, image) in zip(panels.T, maps.items(), strict=True):
        _show(figure, above, image, title)
        below.hist(image[np.isfinite(image)], 80, log=True)
    return figure


def spad_figure(found: SpadCalibration) -> Figure:
    """Maps of the pixels' faults, the response, and the first bins' widths."""
    figure = Figure(figsize=(13, 8), layout="constrained")
    state, skew, scale, dark, response, widths = figure.subplots(2, 3).ravel()
    colours = ListedColormap(["0.85", "black", "red"])
    state.imshow(np.where(found.hot, 2, found.dead), cmap=colours, vmin=0, vmax=2, interpolation="nearest")
    state.set_title("Dead (black) and hot (red) pixels")
    for axes, image, title in (
        (skew, found.skew_ns, "Skew (ns)"),
        (scale, found.time_scale, "Time scale"),
        (dark, found.dark_counts, "Dark counts"),
    ):
        _show(figure, axes, np.where(found.dead, np.nan, image), title)
    edges = found.irf_start_ns + found.irf_step_ns * np.arange(len(found.irf) + 1)
    response.stairs(found.irf / found.irf.max(), edges)
    response.set(title="Instrument response", xlabel="ns", yscale="log", ylim=(1e-4, 1.5))
    widths.stairs(found.bin_widths[:48], baseline=None)
    widths.set(title="Relative bin width", xlabel="bin")
    return figure


def camera_figure(found: CameraCalibration) -> Figure:
    return maps_figure(
        {"Offset (ADU)": found.offset, "Gain (ADU/e)": found.gain, "Read noise (ADU)": found.read_noise}
    )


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


def _show(figure: Figure, axes: Axes, image: np.ndarray, title: str) -> None:
    low, high = np.nanpercentile(image, [1, 99])
    high = high if high > low else np.nanmax(image)
    figure.colorbar(axes.imshow(image, vmin=low, vmax=high), ax=axes)
    axes.set_title(title)
