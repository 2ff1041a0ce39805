"""A movie's frames through the pipeline as a stream sends them, but reconstructed only when asked for."""

import cv2
import numpy as np
from movies import BINS, MARGIN, PERIOD_NS, Movie
from scipy import ndimage

from flimfuse.acquisition.streams import Streams
from flimfuse.core.cube import Cube
from flimfuse.core.job import Calibrations, Job, Pair
from flimfuse.core.recipe import Recipe
from flimfuse.core.stream import anchored, reach
from flimfuse.processing import pipeline
from flimfuse.registration.flow import thumbnail
from flimfuse.registration.homography import aligned
from flimfuse.simulators.scenes import make_scene
from flimfuse.storage.run.records import Frame

FPS = 30


class Film:
    """With default settings: the response and the background are estimated."""

    def __init__(self, movie, length, dropped=(), **settings):
        self.movie, self.recipe = movie, Recipe(**settings)
        self.pictures, self.cubes = zip(*map(movie.shot, range(length)), strict=True)
        self.grid = aligned(movie.shape, "flimera" if movie.paired else "square", self.cubes[0].shape[:2])
        self.links, self.measurements, streams = {}, {}, Streams()
        for n in sorted(set(range(length)) - set(dropped)):
            link = self.links[n] = streams.add(Frame(index=n, shots=(), time_s=n / FPS))
            before = link.previous and thumbnail(self.pictures[link.previous.frame.index], self.grid.factor)
            memory = self.measurements[link.key].memory if link.key else {}
            job = self._job(n, memory=memory, learn=link.is_key, previous=before, glance=link.takes_a_glance)
            self.measurements[link] = pipeline.measure(job, self.recipe)

    def result(self, n, **settings):
        recipe = self.recipe.changed(**settings)
        window = {link.frame.index: self.measurements[link] for link in self.links[n].window(reach(recipe))}
        link, carries = self.links[n], anchored(recipe)
        memory = self.result(link.anchor.frame.index, **settings).passed_on if carries and link.anchor else {}
        anchor = link.anchor.frame.index if memory else None
        job = self._job(n, window=window, memory=memory, anchor=anchor, learn=carries and link.leads)
        return pipeline.reconstruct(job, recipe)

    def lifetimes(self, frames, **settings):
        """These frames' images, and their standard errors."""
        images = [self.result(n, **settings).images for n in frames]
        return np.array([[image[name] for image in images] for name in ("lifetime", "lifetime_std")])

    def _job(self, n, **stream):
        pair = Pair(self.pictures[n], Cube(self.cubes[n], PERIOD_NS / BINS, PERIOD_NS))
        return Job([pair], self.grid, Calibrations(), frame=n, **stream)


def drawn(kind, photons, side=256, seed=7, **motion):
    scene = make_scene(kind, (side + 2 * MARGIN,) * 2, seed)
    return Movie(scene.light, scene.lifetimes, photons, seed, **motion)


def stained(channels, lifetimes, photons, side=256, seed=7, **motion):
    """A movie of real images, each channel with a lifetime of its own."""
    size = (side + 2 * MARGIN,) * 2
    light = np.array([cv2.resize(np.float32(part), size, interpolation=cv2.INTER_AREA) for part in channels])
    light = np.array([cv2.GaussianBlur(part - part.min(), (0, 0), 0.8) for part in light])
    light /= len(light) * light.mean(axis=(1, 2), keepdims=True)
    return Movie(light, np.ones_like(light) * np.float32(lifetimes)[:, None, None], photons, seed, **motion)


def changing_cell(photons, event, side=256, seed=7, **motion):
    """A movie in which one cell's lifetime falls by a fifth, and the masks of that cell and its neighbour."""
    scene = make_scene("fret-cells", (side + 2 * MARGIN,) * 2, seed)
    cells = ndimage.label(scene.brightness > 0.25)[0]
    middle = np.s_[MARGIN + side // 4 : -MARGIN - side // 4]
    cell = cells == np.bincount(cells[middle, middle].ravel())[1:].argmax() + 1
    touching = cells[ndimage.binary_dilation(cell, iterations=12) & ~cell]
    neighbour = cells == np.bincount(touching)[1:].argmax() + 1
    change = np.where(ndimage.binary_dilation(cell, iterations=3), 0.8, 1.0)
    movie = Movie(scene.light, scene.lifetimes, photons, seed, event=event, change=change, **motion)
    return movie, cell, neighbour


def shown_shares(film, frames, before, masks, **settings):
    """For each frame and mask, its change since the frames ``before``, as a share of the whole fall."""

    def means(images, numbers):
        pairs = zip(images, numbers, strict=True)
        return np.array(
            [[image[film.movie.carried(mask, n) > 0.99].mean() for mask in masks] for image, n in pairs]
        )

    start = means(film.lifetimes(before, **settings)[0], before).mean(axis=0)
    full = -0.2 * means([film.movie.truth(before[0])[1]], before[:1])[0, 0]
    return (means(film.lifetimes(frames, **settings)[0], frames) - start) / full
