"""The searchable library: each blurred patch's descriptor, and where its sharp twin lies."""

from dataclasses import dataclass

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import in_blocks
from flimfuse.processing.example_based.examples import Examples
from flimfuse.processing.example_based.patches import PatchWindow, Squares, fitted_window, inner_pixels
from flimfuse.processing.example_based.search import Index, build_index

_LEAST_ENTRIES = 200


@dataclass(frozen=True, eq=False)
class Library:
    """Entry n's descriptor is ``index.vectors[n] * lengths[n]``, and its twin is at ``places[n]``.

    A twin is ``factor`` times finer, and covers the blurred patch's middle pixel and ``reach`` more each way.
    """

    window: PatchWindow
    index: Index
    lengths: np.ndarray
    sharp: np.ndarray
    places: Squares
    factor: int
    reach: int

    @property
    def side(self) -> int:
        """A twin's side in fine pixels."""
        return (2 * self.reach + 1) * self.factor

    def twins(self, entries: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """The sharp patches of (query, candidate) ``entries``, with each query's turn undone."""
        places = self.places[entries]
        return Squares(places.centres, places.steps @ turns).cut(self.sharp, self.side)


def build_library(examples: Examples, *, blur_px: float, extent: float) -> Library:
    """An entry for each pixel of the examples that has structure within a window of ``extent`` blurs."""
    blurred, sharp = examples.blurred, examples.sharp
    window = fitted_window(blurred, blur_px=blur_px, extent=extent)
    pixels = inner_pixels(blurred.shape, window.reach)
    parts = in_blocks(lambda rows: window.describe(blurred, pixels[rows]), len(pixels), 8192)
    descriptors, turns = map(np.concatenate, zip(*parts, strict=True))
    lengths = np.linalg.norm(descriptors, axis=1)
    faint = max(0.03 * np.quantile(lengths, 0.95), 1.5 * examples.noise * np.sqrt(window.noise_gains[0]))
    (kept,) = np.nonzero(lengths > faint)
    if len(kept) < _LEAST_ENTRIES:
        raise FlimfuseError("The library's images show too little structure above their noise.")
    index, order = build_index(descriptors[kept] / lengths[kept, None])
    kept, width, factor = kept[order], sharp.shape[-1], sharp.shape[-1] // blurred.shape[-1]
    row, column = np.divmod(pixels[kept], blurred.shape[-1])
    centres = 2 * factor * (row * width + column) + (factor - 1) * (width + 1)
    places = Squares(centres, turns[kept] @ np.array([width, 1]))
    return Library(window, index, lengths[kept], sharp, places, factor, 1 if blur_px < 3.2 else 2)
