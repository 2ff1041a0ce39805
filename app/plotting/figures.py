"""Figures of several panels, and how any figure is saved."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flimfuse.plotting.painting import colour_map, grey_limits
from flimfuse.storage.disk import writing

if TYPE_CHECKING:
    from flimfuse.processing.evaluation import Evaluation

_TIME_UNITS = (3600, "h"), (60, "min"), (1, "s")
_MARK_LETTERS = 40
_MOST_IN_LEGEND = 10  # the colours repeat from there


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


def courses_figure(
    times_s: list[float], courses: np.ndarray, names: list[str], label: str, marks: list[tuple[float, str]]
) -> Figure:
    """Regions' means of a map over time, from (time, region, value and standard error)."""
    figure, (seconds, unit) = Figure(figsize=(8, 3), layout="constrained"), time_unit(times_s[-1])
    axes = figure.add_subplot(xlabel=f"Time ({unit})", ylabel=f"{label}, 95% interval")
    times = np.divide(times_s, seconds)
    for number, (value, error) in enumerate(courses.transpose(1, 2, 0)):
        name = f"{number + 1}: {shortened(names[number], _MARK_LETTERS)}"
        axes.plot(times, value, label=name if number < _MOST_IN_LEGEND else None)
        axes.fill_between(times, value - 1.96 * error, value + 1.96 * error, alpha=0.2)
    draw_marks(axes, marks, seconds)
    for text in figure.legend(loc="outside right upper").get_texts():
        text.set_parse_math(False)
    return figure


def time_unit(end_s: float) -> tuple[int, str]:
    """The seconds in the unit that suits an axis of this length, and its name."""
    return next(pair for pair in _TIME_UNITS if end_s >= 5 * pair[0] or pair[0] == 1)


def draw_marks(axes: Axes, marks: list[tuple[float, str]], seconds: float) -> None:
    """On a time axis in units of so many ``seconds``. The texts step down, so neighbours stay legible."""
    for number, (at_s, text) in enumerate(marks):
        axes.axvline(at_s / seconds, color="0.3", linestyle="--", linewidth=0.8)
        note, place = " " + shortened(text, _MARK_LETTERS), axes.get_xaxis_transform()
        top = 0.98 - 0.07 * (number % 4)
        axes.text(
            at_s / seconds, top, note, transform=place, va="top", size=8, parse_math=False, clip_on=True
        )


def shortened(text: str, letters: int) -> str:
    """A user's text as one line of at most so many letters."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    return line if len(line) <= letters else line[: letters - 1] + "…"


def save_figure(figure: Figure, path: Path, dpi: int = 110) -> None:
    """Write a PNG under a name that must be new."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            figure.savefig(file, format="png", dpi=dpi)
