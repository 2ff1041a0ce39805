"""What a calibration found, in a few lines and in a picture."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from flimfuse.core.calibration import CameraCalibration, SpadCalibration
from flimfuse.processing.lifetime.response import peak_of


def spad_summary(found: SpadCalibration) -> str:
    """The size of each fault."""
    working = ~found.dead
    lines = [
        f"Dead pixels: {found.dead.mean():.1%}. Hot pixels: {found.hot.mean():.2%}.",
        f"Skew: {1000 * found.skew_ns[working].std():.0f} ps rms. "
        f"Time scale: {found.time_scale[working].std():.1%} rms. "
        f"Bin widths: {found.bin_widths.std():.1%} rms.",
        f"Response: {2355 * found.irf_step_ns * peak_of(found.irf)[1]:.0f} ps FWHM.",
    ]
    if not math.isnan(found.lifetime_ns):
        lines[-1] += f" Dye: {found.lifetime_ns:.3f} ns."
    return "\n".join(lines)


def camera_summary(found: CameraCalibration) -> str:
    """The median of each map."""
    offset, gain, noise = (np.median(image) for image in (found.offset, found.gain, found.read_noise))
    return f"Offset: {offset:.1f} ADU. Gain: {gain:.3f} ADU per electron. Read noise: {noise:.2f} ADU."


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
    """The three maps, each above its histogram."""
    figure = Figure(figsize=(13, 7), layout="constrained")
    maps = {"Offset (ADU)": found.offset, "Gain (ADU/e)": found.gain, "Read noise (ADU)": found.read_noise}
    for (above, below), (title, image) in zip(figure.subplots(2, 3).T, maps.items(), strict=True):
        _show(figure, above, image, title)
        margin = 1e-3 * max(1.0, float(np.abs(image).max()))
        below.stairs(*np.histogram(image, 80, (image.min() - margin, image.max() + margin)), fill=True)
        below.set(xlabel=title, ylabel="pixels", yscale="log")
    return figure


def _show(figure: Figure, axes: Axes, image: np.ndarray, title: str) -> None:
    low, high = np.nanpercentile(image, [1, 99])
    high = high if high > low else np.nanmax(image)
    figure.colorbar(axes.imshow(image, vmin=low, vmax=high), ax=axes)
    axes.set_title(title)
