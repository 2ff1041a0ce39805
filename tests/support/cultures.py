"""Cells that crawl, collide, divide and bleach, drawn photon by photon, with the truth of every frame.

Nothing here uses the project's scenes, decay model or motion.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from movies import photon_cube

SHORT_NS, LONG_NS = 0.9, 2.9
EFFECT = 0.2  # the share of a treated cell's light that the treatment takes from the short lifetime
DIVISION_FRAMES = 3


@dataclass
class Cell:
    number: int
    place: np.ndarray
    heading: float
    radius: float
    stretch: float
    level: float
    quenched: float
    nucleus: float
    divides_at: int
    parent: int = 0


class Picture(NamedTuple):
    """``quenched`` is the short lifetime's share of the ``light``; ``lifetimes`` has each cell's mean."""

    labels: np.ndarray
    light: np.ndarray
    quenched: np.ndarray
    lifetimes: dict[int, float]
    parents: dict[int, int]


def culture(frames, shape=(256, 256), count=20, radius=15.0, speed=0.1, dividing=0.25, seed=0):
    """Each frame's ``Picture``. Cells move ``speed`` radii a frame, and press into each other with no seam.

    They differ fourfold in brightness, have grain and a dark or bright nucleus, and bleach to 40%. Those with
    odd numbers are treated halfway through. Both daughters get new numbers.
    """
    rng = np.random.default_rng(seed)
    cells = [
        Cell(
            number,
            rng.uniform(radius, np.subtract(shape, radius)),
            rng.uniform(0, 7),
            radius * rng.uniform(0.8, 1.2),
            rng.uniform(1, 1.25),
            2 ** rng.uniform(-1, 1),
            rng.uniform(0.35, 0.45),
            rng.uniform(0.6, 1.3),
            rng.integers(2, frames) if rng.random() < dividing else -1,
        )
        for number in range(1, count + 1)
    ]
    grain = cv2.GaussianBlur(rng.standard_normal((int(8 * radius),) * 2), (0, 0), radius / 8)
    grain = np.exp(0.08 * grain / grain.std())
    for _ in range(40):
        _jostle(cells, shape)
    for frame in range(frames):
        for cell in [cell for cell in cells if cell.divides_at == frame]:
            cells.remove(cell)
            for side in (-1, 1):
                along = side * 0.7 * cell.radius * np.array([np.sin(cell.heading), np.cos(cell.heading)])
                number = cell.number + (3 + side) * 1000
                daughter = replace(cell, number=number, parent=cell.number, place=cell.place + along)
                turned = cell.heading + (side < 0) * np.pi
                cells.append(replace(daughter, radius=0.75 * cell.radius, heading=turned, divides_at=-1))
        for cell in cells:
            cell.heading += rng.normal(0, 0.2)
            cell.place = cell.place + speed * radius * np.array([np.sin(cell.heading), np.cos(cell.heading)])
        _jostle(cells, shape)
        yield _drawn(cells, shape, grain, 0.4 ** (frame / frames), frame >= frames // 2)


def _jostle(cells, shape):
    """Cells give way once they overlap by a tenth, and stay in the field."""
    places, radii = np.array([cell.place for cell in cells]), np.array([cell.radius for cell in cells])
    apart = places[:, None] - places
    distance = np.linalg.norm(apart, axis=-1) + 1e-9
    push = np.maximum(0.9 * (radii[:, None] + radii) - distance, 0) / distance / 2
    for cell, place in zip(cells, places + (push[..., None] * apart).sum(axis=1), strict=True):
        cell.place = place.clip(cell.radius, np.subtract(shape, cell.radius))


def _drawn(cells, shape, grain, left, treated):
    labels, nearest = np.zeros(shape, np.int32), np.ones(shape)
    light, quenched, lifetimes = np.zeros(shape), np.zeros(shape), {}
    for cell in cells:
        reach = 1.4 * cell.radius
        box = np.s_[
            tuple(
                slice(max(int(c - reach), 0), min(int(c + reach), n))
                for c, n in zip(cell.place, shape, strict=True)
            )
        ]
        y, x = (axis - centre for axis, centre in zip(np.mgrid[box], cell.place, strict=True))
        turned = (x + 1j * y) * np.exp(-1j * cell.heading)
        out = np.hypot(turned.real / cell.stretch, turned.imag * cell.stretch) / cell.radius
        own = out < nearest[box]
        texture = grain[
            (y + 7 * cell.number).astype(int) % len(grain), (x + 13 * cell.number).astype(int) % len(grain)
        ]
        body = left * cell.level * texture * (1 - 0.3 * out**2) * np.where(out < 0.4, cell.nucleus, 1)
        share = cell.quenched - EFFECT * (treated and cell.number % 2)
        for image, values in ((labels, cell.number), (nearest, out), (light, body), (quenched, body * share)):
            image[box] = np.where(own, values, image[box])
        lifetimes[cell.number] = LONG_NS + (SHORT_NS - LONG_NS) * share
    light, quenched = (cv2.GaussianBlur(image, (0, 0), 1.0) for image in (light, quenched))
    return Picture(labels, light, quenched / (light + 1e-12), lifetimes, {c.number: c.parent for c in cells})


def camera(picture, rng, electrons=100):
    return (rng.poisson(electrons * (picture.light + 0.05)) + rng.normal(100, 2, picture.light.shape)).astype(
        np.uint16
    )


def cube(picture, photons, factor, rng):
    """A cell of middling brightness starts with about ``photons`` in each SPAD pixel."""
    light, share = (image[::factor, ::factor] for image in (picture.light, picture.quenched))
    layers = photons * np.array([share * light, (1 - share) * light]).clip(0)
    lifetimes = np.broadcast_to(np.array([SHORT_NS, LONG_NS])[:, None, None], layers.shape)
    return photon_cube(layers, lifetimes, 0.03 * photons, rng)


def identities(pictures, labels):
    """For each true cell, the number that covers most of it in each of its frames, or 0."""
    numbers = {}
    for picture, found in zip(pictures, labels, strict=True):
        for cell in picture.lifetimes:
            numbers.setdefault(cell, []).append(np.bincount(found[picture.labels == cell]).argmax())
    return numbers


def share_kept(pictures, labels):
    """The share of cells that have one number, and no other cell's, from their first frame to their last.

    A daughter may carry on her mother's, and has ``DIVISION_FRAMES`` to part from her sister.
    """
    parents = {cell: parent for picture in pictures for cell, parent in picture.parents.items()}
    numbers = {
        cell: set(course[DIVISION_FRAMES if parents[cell] else 0 :])
        for cell, course in identities(pictures, labels).items()
    }
    numbers = {cell: own for cell, own in numbers.items() if own}

    def kept(cell):
        others = (o for o in numbers if o != cell and cell != parents[o] and o != parents[cell])
        return (
            len(numbers[cell]) == 1
            and numbers[cell] != {0}
            and not any(numbers[o] & numbers[cell] for o in others)
        )

    return np.mean([kept(cell) for cell in numbers])
