"""Fields of stained cells, drawn at random: what SRI-Net learns from."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from flimfuse.simulators.scenes import Shape, blurred, smooth_field

_LINE_STEPS = 24
_SUBPIXEL_BITS = 4


@dataclass(frozen=True, eq=False)
class _Culture:
    """Cells about ``radius`` pixels from centre to edge. The maps run from 0 to 1."""

    radius: float
    centres: np.ndarray
    owner: np.ndarray
    body: np.ndarray
    nucleus: np.ndarray
    cytoplasm: np.ndarray


def draw_cells(shape: Shape, seed: int = 0) -> np.ndarray:
    """Four stains as (channel, y, x) from 0 to 1: nuclei, filaments, a reticulum, and one protein.

    The seed also picks the magnification (cells 20 to 240 pixels across), the focus and the grain.
    """
    rng = np.random.default_rng(seed)
    culture = _culture(shape, rng)
    protein = (_chromatin, _reticulum, _puncta, _puncta, _membrane, _cytosol)[rng.integers(6)]
    blur, channels = rng.uniform(0.3, 0.6) * rng.choice([1, 1, 2.5]), []
    for stain in (_chromatin, _filaments, _reticulum, protein):
        levels = np.exp(rng.uniform(0.1, 0.5) * rng.standard_normal(len(culture.centres)))
        image = stain(culture, rng) * blurred(levels[culture.owner], 0.7)
        image = image + rng.uniform(0, 0.1) * (culture.body * image.mean() + blurred(image, 4))
        image = blurred(image * np.exp(rng.uniform(0, 0.4) ** 2 * 2 * rng.standard_normal(shape)), blur)
        channels.append(np.clip(image / (np.quantile(image, rng.uniform(0.995, 1)) + 1e-9), 0, 1))
    return np.array(channels, np.float32)


def _culture(shape: Shape, rng: np.random.Generator) -> _Culture:
    radius = 10 * 12 ** rng.random() ** 1.3
    spacing = radius * rng.uniform(1.2, 2.2)
    lattice = np.mgrid[: shape[0] / spacing + 1, : shape[1] / spacing + 1].reshape(2, -1).T
    centres = spacing * (lattice + rng.uniform(-0.35, 0.35, lattice.shape) - 0.5 * rng.random(2))
    centres = rng.permutation(centres)[: max(3, round(len(centres) * rng.uniform(0.6, 1)))]
    pixels = np.moveaxis(np.indices(shape), 0, -1)
    warped = pixels + 0.12 * radius * np.stack([_texture(shape, radius, rng) for _ in "yx"], axis=-1)
    distances, nearest = KDTree(centres).query(warped, 2)
    owner = nearest[..., 0]
    turn = np.exp(2j * np.pi * rng.random(len(centres)))[owner]
    stretch, size = np.exp(rng.normal([[0.25], [0.0]], 0.15, (2, len(centres))))[:, owner]

    def reach(points: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        offset = (points - centres[owner]) @ [1, 1j] * turn
        return np.hypot(offset.real / stretch, offset.imag * stretch) / size

    out, edge = reach(warped, stretch), max(0.7, radius * rng.uniform(0.01, 0.05))
    gap = np.clip((np.diff(distances)[..., 0] - radius * rng.uniform(-0.15, 0.15)) / (3 * edge), 0, 1)
    body = np.clip((radius - out) / edge, 0, 1) * gap
    inner = radius * rng.uniform(0.3, 0.55) - reach((2 * pixels + warped) / 3, stretch**0.6)
    nucleus = np.clip(inner / edge + 0.5, 0, 1) * gap
    thickness = np.exp(-rng.uniform(0, 4) * np.maximum(-inner, 0) / radius)
    return _Culture(radius, centres, owner, body, nucleus, body * thickness)


def _texture(shape: tuple[int, ...], scale: float, rng: np.random.Generator) -> np.ndarray:
    """Noise of about unit variance with features of ``scale`` pixels and some finer ones."""
    coarse, fine = (smooth_field((shape[0], shape[1]), max(size, 2), rng) for size in (scale, scale / 3))
    return coarse + 0.3 * fine


def _mottling(culture: _Culture, strength: float, rng: np.random.Generator) -> np.ndarray:
    scale = culture.radius * rng.uniform(0.05, 0.35)
    return np.exp(strength * rng.uniform(0.3, 1) * _texture(culture.body.shape, scale, rng))


def _outside_nuclei(culture: _Culture, rng: np.random.Generator) -> np.ndarray:
    return culture.cytoplasm * (1 - rng.uniform(0.6, 1) * culture.nucleus)


def _chromatin(culture: _Culture, rng: np.random.Generator) -> np.ndarray:
    """Nuclei with dark or bright nucleoli."""
    nucleoli = np.clip(3 * _texture(culture.body.shape, culture.radius / 5, rng) - 3.5, 0, 1)
    return culture.nucleus * _mottling(culture, 0.3, rng) * (1 + rng.choice([-0.7, -0.4, 2]) * nucleoli)


def _filaments(culture: _Culture, rng: np.random.Generator) -> np.ndarray:
    """Curves that wander out from around each nucleus."""
    count = len(culture.centres) * round(culture.radius * rng.uniform(0.6, 2))
    bearing = 2 * np.pi * rng.random((count, 1))
    heading = bearing + rng.normal(0, 0.9, (count, 1)) + rng.normal(0, 0.12, (count, _LINE_STEPS)).cumsum(1)
    paths = 0.4 * np.exp(1j * bearing) + np.exp(1j * heading).cumsum(axis=1) / _LINE_STEPS
    paths = culture.radius * paths + np.resize(culture.centres @ [1j, 1], count)[:, None]
    points = (np.stack([paths.real, paths.imag], axis=-1) * 2**_SUBPIXEL_BITS).astype(np.int32)
    image = np.full(culture.body.shape, 255 * rng.uniform(0.1, 1))
    for bundle in np.array_split(points, 6):  # lines drawn together do not add up where they cross
        lines = np.zeros(image.shape, np.uint8)
        image += cv2.polylines(lines, list(bundle), False, 255, 1, cv2.LINE_AA, _SUBPIXEL_BITS) * rng.random()
    return (
        blurred(image, 0.3 + culture.radius / 150)
        * _outside_nuclei(culture, rng)
        * _mottling(culture, 0.4, rng)
    )


def _reticulum(culture: _Culture, rng: np.random.Generator) -> np.ndarray:
    """A net of tubes."""
    level = _texture(culture.body.shape, culture.radius * rng.uniform(0.08, 0.25), rng)
    tubes = np.exp(-((level / rng.uniform(0.3, 0.8)) ** 2)) + rng.uniform(0.1, 1.5)
    return tubes * _outside_nuclei(culture, rng) * _mottling(culture, 0.5, rng)


def _puncta(culture: _Culture, rng: np.random.Generator) -> np.ndarray:
    """Vesicles, speckles or rods, in the cytoplasm or the nuclei."""
    place = culture.nucleus if rng.random() < 0.3 else _outside_nuclei(culture, rng)
    level = _texture(place.shape, culture.radius * rng.uniform(0.04, 0.2), rng)
    spots = np.clip(level - rng.uniform(0.5, 2), 0, rng.uniform(0.3, 2))
    return (spots + rng.uniform(0, 0.1)) * place * _mottling(culture, 0.6, rng)


def _membrane(culture: _Culture, rng: np.random.Generator) -> np.ndarray:
    """The outline of each cell, or of each nucleus."""
    inside = blurred(culture.body if rng.random() < 0.6 else culture.nucleus, 0.6)
    return (inside * (1 - inside) + rng.uniform(0, 0.1) * inside) * _mottling(culture, 0.5, rng)


def _cytosol(culture: _Culture, rng: np.random.Generator) -> np.ndarray:
    return culture.cytoplasm * (1 + rng.uniform(-0.8, 1.5) * culture.nucleus) * _mottling(culture, 0.4, rng)
