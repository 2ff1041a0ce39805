"""Figures of several panels, and how any figure is saved."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from flimfuse.plotting.painting import colour_map, grey_limits
from flimfuse.storage.disk import writing

if TYPE_CHECKING:
    from flimfuse.processing.evaluation import Evaluation


def panels_figure(panels: dict[str, np.ndarray], title: str, width_um: float | None) -> Figure:
    """Grey images of one field, side by side, each under its name and with its own scale."""
    shape = max((image.shape for image in panels.values()), key=max)
    height, width = np.multiply(shape, 5 / max(shape))
    figure = Figure(figsize=((max(width, 2) + 1) * len(panels), max(height, 2) + 0.9), layout="compressed")
    extent = (0, width_um, width_um * shape[0] / shape[1], 0) if width_um else None
    for axes, (name, image) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        low, high = grey_limits(image)
        figure.colorbar(axes.imshow(image, "gray", vmin=low, vmax=high, extent=extent), ax=axes)
        axes.set(title=name, xlabel="µm")
        if not width_um:
            axes.set_axis_off()
    figure.suptitle(title, parse_math=False)
    return figure


def comparison_figure(found: "Evaluation") -> Figure:
    """The reference and each method above; the intensity and each method's error below."""
    low, high = found.limits
    aspect = min(max(found.reference.shape[0] / found.reference.shape[1], 0.4), 1.6)
    figure = Figure(figsize=(3.6 * len(found.images) + 4.8, 7.2 * aspect + 1), layout="compressed")
    top, bottom = figure.subplots(2, 1 + len(found.images), subplot_kw={"xticks": [], "yticks": []})
    lifetimes = top[0].imshow(found.reference, colour_map(), vmin=low, vmax=high)
    bottom[0].imshow(found.intensity, "gray")
    top[0].set_title("Reference")
    bottom[0].set_title("Intensity")
    for above, below, (name, image) in zip(top[1:], bottom[1:], found.images.items(), strict=True):
        scores, error = found.scores[name], image.clip(low, high) - found.reference.clip(low, high)
        above.imshow(image, colour_map(), vmin=low, vmax=high)
        errors = below.imshow(error, "RdBu_r", vmin=(low - high) / 2, vmax=(high - low) / 2)
        above.set_title(f"{name}: {scores.psnr:.2f} dB, SSIM {scores.ssim:.3f}")
        below.set_title(f"Error: {scores.rms:.3f} ns rms")
    figure.colorbar(lifetimes, ax=top, label="Lifetime (ns)")
    figure.colorbar(errors, ax=bottom, label="Error (ns)")
    return figure


def courses_figure(times_s: list[float], courses: np.ndarray) -> Figure:
    """Regions' lifetimes over time, from (time, region, value and standard error)."""
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="Time (s)", ylabel="Mean lifetime (ns), 95% interval")
    for number, (value, error) in enumerate(courses.transpose(1, 2, 0)):
        axes.plot(times_s, value, label=str(number + 1))
        axes.fill_between(times_s, value - 1.96 * error, value + 1.96 * error, alpha=0.2)
    figure.legend(loc="outside right upper", title="Region")
    return figure


def save_figure(figure: Figure, path: Path, dpi: int = 110) -> None:
    """Write a PNG under a name that must be new."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            figure.savefig(file, format="png", dpi=dpi)
