"""Samples whose lifetime is known at every point."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import checked_image, shape_text
from flimfuse.core.errors import FlimfuseError

Shape = tuple[int, int]
Layers = list[tuple[np.ndarray, np.ndarray | float]]

OPTICAL_BLUR_PX = 1.1


@dataclass(frozen=True, eq=False)
class Scene:
    """Fluorophores as layers on the first axis: the light each gives, and its lifetime in ns.

    Where layers overlap, the decay has several exponentials.
    """

    light: np.ndarray
    lifetimes: np.ndarray

    @property
    def brightness(self) -> np.ndarray:
        return self.light.sum(axis=0)

    @property
    def lifetime(self) -> np.ndarray:
        """The intensity-weighted mean lifetime; NaN where there is no light."""
        with np.errstate(invalid="ignore"):
            return (self.light * self.lifetimes).sum(axis=0) / self.brightness


def make_scene(kind: str, shape: Shape, seed: int = 0) -> Scene:
    """Draw one of ``KINDS`` with a mean brightness of 1.

    Its features keep their size in pixels at any shape.
    """
    if kind not in KINDS:
        raise FlimfuseError(f"There is no scene {kind!r}; choose from {', '.join(KINDS)}.")
    layers = KINDS[kind](shape, np.random.default_rng(seed))
    light = np.stack([blurred(part, OPTICAL_BLUR_PX) for part, _ in layers])
    lifetimes = np.stack([np.broadcast_to(tau, shape) for _, tau in layers]).astype(np.float32)
    return Scene(light / light.sum(axis=0).mean(), lifetimes)


def scene_from_images(brightness: ArrayLike, lifetime: ArrayLike) -> Scene:
    """A scene from a brightness image and a lifetime map in ns. It is dark where either is unknown."""
    light, tau = checked_image(brightness, "scene's brightness"), checked_image(lifetime, "scene's lifetime")
    if light.shape != tau.shape:
        raise FlimfuseError(
            f"The scene's brightness is {shape_text(light.shape)} but its lifetime is "
            f"{shape_text(tau.shape)}."
        )
    lit = (light > 0) & (tau > 0)
    if not lit.any():
        raise FlimfuseError("The scene has no pixel with both a positive brightness and a positive lifetime.")
    light = np.where(lit, light, np.float32(0))
    return Scene(light[None] / light.mean(), np.where(lit, tau, np.median(tau[lit]))[None])


def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma)


def smooth_field(shape: Shape, scale: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of about unit variance, with features ``scale`` pixels across."""
    coarse = blurred(rng.standard_normal([int(2 * n / scale) + 4 for n in shape]), 1.0) * 3.5
    return cv2.resize(coarse, None, fx=scale / 2, fy=scale / 2, interpolation=cv2.INTER_CUBIC)[
        : shape[0], : shape[1]
    ]


def _discs(shape: Shape, area_each: float, radii: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Scattered discs, each filled with a random number in (0, 1], on zero."""
    image = np.zeros(shape, np.float32)
    for _ in range(max(2, round(shape[0] * shape[1] / area_each))):
        centre = int(rng.integers(shape[1])), int(rng.integers(shape[0]))
        cv2.circle(image, centre, int(rng.integers(radii[0], radii[1] + 1)), 1 - rng.random(), -1)
    return image


def _tissue(shape: Shape, size: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Packed cells with wavy walls: each pixel's cell number, and its distance from the nearest wall."""
    seeds = np.ones(shape, np.uint8)
    seeds.flat[rng.choice(seeds.size, max(2, round(seeds.size / size**2)))] = 0
    cells = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    y, x = (
        np.clip(np.rint(axis + 2.5 * smooth_field(shape, 24, rng)), 0, n - 1).astype(int)
        for axis, n in zip(np.indices(shape), shape, strict=True)
    )
    cells = cells[y, x]
    inside = (np.diff(cells, axis=0, prepend=cells[:1]) == 0) & (
        np.diff(cells, axis=1, prepend=cells[:, :1]) == 0
    )
    return cells, cv2.distanceTransform(inside.astype(np.uint8), cv2.DIST_L2, 5)


def _membranes(shape: Shape, rng: np.random.Generator) -> Layers:
    """A tension probe: long lifetimes in the cell walls, short ones in vesicles, dim cytoplasm between."""
    _, depth = _tissue(shape, 64, rng)
    vesicles = _discs(shape, 650, (2, 4), rng) * (depth > 6)
    return [
        (0.3 * np.exp(0.25 * smooth_field(shape, 20, rng)), 2.4 + 0.1 * smooth_field(shape, 90, rng)),
        (
            2.0 * (depth < 1.5) * np.exp(0.2 * smooth_field(shape, 30, rng)),
            4.0 + 0.2 * smooth_field(shape, 70, rng),
        ),
        ((vesicles > 0) * (1.2 + 1.6 * vesicles), 1.4),
    ]


def _vesicles(shape: Shape, rng: np.random.Generator) -> Layers:
    """Cells crowded with vesicles, whose lifetimes differ from one to the next though they look alike."""
    cytoplasm, walls, _ = _membranes(shape, rng)
    cargo = _discs(shape, 200, (3, 4), rng) * (blurred(walls[0], 2.5) < 0.1)
    return [cytoplasm, walls, (2.5 * (cargo > 0) * (1 - cargo), 1.0), (2.5 * cargo, 3.2)]


def _fret_cells(shape: Shape, rng: np.random.Generator) -> Layers:
    """Cells that each express their own amount of a biosensor, with their own share of it quenched."""
    cells, depth = _tissue(shape, 72, rng)
    level, bound = rng.uniform(0.5, 2.0, cells.max() + 1), rng.uniform(0.05, 0.75, cells.max() + 1)
    light = 0.02 + level[cells] * np.clip((depth - 2) / 3, 0, 1) * np.exp(0.15 * smooth_field(shape, 10, rng))
    quenched = np.clip(bound[cells] + 0.04 * smooth_field(shape, 40, rng), 0, 1)
    return [(light * (1 - quenched), 2.8), (light * quenched, 1.1)]


def _beads(shape: Shape, rng: np.random.Generator) -> Layers:
    """Three kinds of bead, which differ in size and lifetime, in a faint solution."""
    kinds = [((3, 4), 1.2), ((6, 7), 2.1), ((10, 12), 3.6)]
    beads: Layers = [(_discs(shape, 5000, radii, rng) > 0, tau) for radii, tau in kinds]
    return [(np.full(shape, 0.02), 2.5), *beads]


def _uniform(shape: Shape, rng: np.random.Generator) -> Layers:
    """A dye in solution."""
    return [(np.ones(shape), 2.5)]


def _unrelated(shape: Shape, rng: np.random.Generator) -> Layers:
    """The shapes of ``membranes`` under a lifetime that has nothing to do with them."""
    light = np.sum([part for part, _ in _membranes(shape, rng)], axis=0)
    return [(light, 2.5 * np.exp(0.2 * smooth_field(shape, 80, rng)))]


KINDS: dict[str, Callable[[Shape, np.random.Generator], Layers]] = {
    "membranes": _membranes,
    "vesicles": _vesicles,
    "fret-cells": _fret_cells,
    "beads": _beads,
    "uniform": _uniform,
    "unrelated": _unrelated,
}
