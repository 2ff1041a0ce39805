"""The picture that goes beside a run."""

from pathlib import Path

import cv2
import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.run.writer import refuse_existing

# Viridis without its darkest end, which could not be told from dim pixels.
COLOURS = LinearSegmentedColormap.from_list("lifetime", colormaps["viridis"](np.linspace(0.15, 1, 256)))


def display_weight(intensity: np.ndarray) -> np.ndarray:
    """The intensity from 0 to 1, equalised by CLAHE so that dim structures show beside bright ones."""
    known = intensity[np.isfinite(intensity)]
    low, high = np.quantile(known[:: known.size // 100_000 + 1], [0.001, 0.999]) if known.size else (0, 0)
    if high <= low:
        return np.ones(intensity.shape, np.float32)
    black = low - np.clip(3 * low - high, 0, abs(low))  # an even picture must not become its noise
    scaled = np.clip((np.nan_to_num(intensity, nan=black) - black) / (high - black), 0, 1) ** 0.7
    return cv2.createCLAHE(1.5, (4, 4)).apply((255 * scaled).astype(np.uint8)) / np.float32(255)


def lifetime_limits(lifetime: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """The range that holds 98% of what can be seen."""
    known = np.isfinite(lifetime)
    if not known.any():
        return 0.0, 1.0
    step = int(known.sum()) // 100_000 + 1
    weights = weight[known][::step] ** 2 + 1e-6
    low, high = np.quantile(lifetime[known][::step], [0.01, 0.99], weights=weights, method="inverted_cdf")
    margin = max(0.0, 0.1 * abs(high) + 1e-6 - (high - low)) / 2
    return float(low - margin), float(high + margin)


def save_picture(
    path: Path, intensity: np.ndarray, lifetime: np.ndarray, title: str = "", pixel_um: float | None = None
) -> None:
    """Write a PNG with a colour bar. Colour is lifetime, brightness is intensity, and black is unknown."""
    weight = display_weight(intensity)
    scale = ScalarMappable(Normalize(*lifetime_limits(lifetime, weight)), COLOURS)
    height, width = np.multiply(lifetime.shape, 7 / max(lifetime.shape))
    figure = Figure(figsize=(max(width, 3) + 1.3, max(height, 2) + 0.6), layout="compressed")
    axes = figure.add_subplot()
    extent = (0, lifetime.shape[1] * pixel_um, lifetime.shape[0] * pixel_um, 0) if pixel_um else None
    colours = scale.to_rgba(lifetime, bytes=True)[..., :3] * weight[..., None]
    axes.imshow(colours.astype(np.uint8), extent=extent)
    axes.set_xlabel("µm" if pixel_um else "pixels")
    axes.set_title(title, parse_math=False)
    figure.colorbar(scale, ax=axes, label="Lifetime (ns)")
    save_figure(figure, path, dpi=int(np.clip(max(lifetime.shape) / 6.5, 110, 400)))


def save_panels(
    path: Path, panels: dict[str, np.ndarray], title: str = "", width_um: float | None = None
) -> None:
    """Write a PNG of grey images of one field, side by side, each under its name and with its own scale."""
    shape = max((image.shape for image in panels.values()), key=max)
    height, width = np.multiply(shape, 5 / max(shape))
    figure = Figure(figsize=((max(width, 2) + 1) * len(panels), max(height, 2) + 0.9), layout="compressed")
    extent = (0, width_um, width_um * shape[0] / shape[1], 0) if width_um else None
    for axes, (name, image) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        known = image[np.isfinite(image)]
        low, high = np.quantile(known[:: known.size // 100_000 + 1], [0.001, 0.999]) if known.size else (0, 1)
        figure.colorbar(axes.imshow(image, "gray", vmin=low, vmax=high, extent=extent), ax=axes)
        axes.set(title=name, xlabel="µm" if width_um else "pixels")
    figure.suptitle(title, parse_math=False)
    save_figure(figure, path, dpi=int(np.clip(max(shape) / 4.5, 110, 300)))


def save_figure(figure: Figure, path: Path, dpi: int = 110) -> None:
    """Write a PNG under a name that must be new."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            figure.savefig(file, format="png", dpi=dpi)
    except OSError as error:
        raise FlimfuseError(f"Cannot write {path}: {error.strerror}.") from error


def picture_path(run: Path) -> Path:
    """Beside the run, under its name."""
    return run.with_name(run.name.removesuffix(".zarr").removesuffix(".ome") + ".png")


def refuse_existing_run(run: Path) -> None:
    """Stop before any work if a run or its picture is in the way."""
    refuse_existing(run)
    refuse_existing(picture_path(run))
