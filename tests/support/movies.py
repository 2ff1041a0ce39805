"""Movies of a moving specimen, drawn photon by photon, with the truth of every frame.

Nothing here uses the project's decay model, motion or sensors.
"""

from dataclasses import dataclass

import cv2
import numpy as np

PERIOD_NS, BINS, PULSE_NS, JITTER_NS = 12.5, 128, 1.5, 0.1
FACTOR = 4
BACKGROUND = 0.03  # of the mean signal, even in time and over the field
READ_NOISE, OFFSET = 1.5, 50.0  # of the camera, in electrons
DARK = 0.15  # of the mean brightness: fainter pixels are not scored
MARGIN = 96  # pixels of scene around the field, for the motion to bring in


@dataclass(frozen=True)
class Movie:
    """``light`` and ``lifetimes`` are layers (layer, y, x) that reach ``MARGIN`` beyond the field.

    The specimen glides by ``glide`` pixels a frame and writhes by about ``writhe``, in waves ``wavelength``
    pixels long. Its last layer slides against the others by ``slide``. From frame ``event`` on, the stage has
    moved by ``jump`` and the lifetimes are multiplied by ``change``, which takes ``change_frames``.
    ``defocus`` is the greatest blur, reached every 40 frames. ``guide`` is the share of the camera's contrast
    that is left. A pixel decays with its mean lifetime, as phase lifetimes assume, unless it is ``mixed``.
    """

    light: np.ndarray
    lifetimes: np.ndarray
    photons: float
    seed: int = 0
    paired: bool = False
    mixed: bool = False
    glide: tuple[float, float] = (0.12, -0.16)
    writhe: float = 0.3
    wavelength: float = 260.0
    slide: float = 0.0
    defocus: float = 0.0
    bleaching: float = 0.0
    event: int = 0
    jump: tuple[float, float] = (0.0, 0.0)
    change: np.ndarray | float = 1.0
    change_frames: int = 1
    camera_photons: float = 200.0
    guide: float = 1.0

    @property
    def shape(self):
        return tuple(length - 2 * MARGIN for length in self.light.shape[1:])

    @property
    def columns(self):
        """The pitches at which the sensor has pixels."""
        columns = np.arange(self.shape[1] // FACTOR)
        return columns[columns % 4 < 2] if self.paired else columns

    def carried(self, image, frame, slid=0.0):
        """An image of the scene at rest, as it lies in a frame."""
        jump = np.multiply(self.jump, frame >= self.event, dtype=np.float32)
        y, x = np.indices(self.shape, np.float32) + jump[:, None, None]
        wave, turn, reach = 2 * np.pi / self.wavelength, frame / 25, 25 * self.writhe
        at_y = y + reach * np.sin(wave * (0.8 * x + 0.6 * y) + turn + self.seed) + self.glide[0] * frame
        at_x = x + reach * np.cos(wave * (0.8 * y - 0.6 * x) + turn + 2 * self.seed) + self.glide[1] * frame
        at_y, at_x = at_y + MARGIN + slid, at_x + MARGIN - slid
        places = at_x.astype(np.float32), at_y.astype(np.float32)
        return cv2.remap(image.astype(np.float32), *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    def layers(self, frame):
        """Each layer's light and lifetime in a frame."""
        done = np.clip((frame - self.event + 1) / self.change_frames, 0, 1)
        blur = self.defocus * np.sin(np.pi * frame / 40) ** 2
        for n, (light, lifetime) in enumerate(zip(self.light, self.lifetimes, strict=True)):
            slid = self.slide * frame * (n == len(self.light) - 1)
            light = np.maximum(light, 1e-6) * np.exp(-self.bleaching * frame)
            weighted = light * lifetime * (1 + done * (self.change - 1))
            parts = [self.carried(part, frame, slid) for part in (light, weighted)]
            light, weighted = (cv2.GaussianBlur(part, (0, 0), blur) if blur > 0.1 else part for part in parts)
            yield light, weighted / light

    def truth(self, frame):
        """The brightness, and the intensity-weighted lifetime."""
        light, lifetime = np.stack(list(self.layers(frame)), axis=1)
        return light.sum(axis=0), (light * lifetime).sum(axis=0) / light.sum(axis=0)

    def shot(self, frame):
        """The camera's picture, and the SPAD array's cube."""
        rng = np.random.default_rng([self.seed, frame])
        layers = np.stack(list(self.layers(frame)), axis=1)
        brightness = layers[0].sum(axis=0)
        electrons = self.camera_photons * (self.guide * brightness + 1 - self.guide)
        picture = rng.poisson(electrons) + rng.normal(OFFSET, READ_NOISE, self.shape)
        light, lifetime = layers[:, :, ::FACTOR, FACTOR * self.columns]
        if not self.mixed:
            lifetime = np.average(lifetime, axis=0, weights=light, keepdims=True)
            light = light.sum(axis=0, keepdims=True)
        cube = photon_cube(self.photons * light, lifetime, BACKGROUND * self.photons, rng)
        return picture.astype(np.float32), cube


def photon_cube(photons, lifetime, background, rng):
    """Histograms (y, x, bin) of the arrival times from layers with these mean photons and lifetimes."""
    pixels = photons[0].size
    source = np.repeat(np.arange(photons.size), rng.poisson(photons).ravel())
    stray = np.repeat(np.arange(pixels), rng.poisson(background, pixels))
    times = rng.normal(PULSE_NS, JITTER_NS, source.size) + rng.exponential(lifetime.ravel()[source])
    times = np.append(times, rng.uniform(0, PERIOD_NS, stray.size))
    places = np.append(source % pixels, stray) * BINS + np.floor(times * BINS / PERIOD_NS).astype(int) % BINS
    return np.bincount(places, minlength=pixels * BINS).reshape(*photons.shape[1:], BINS).astype(np.uint16)


class Scorer:
    """Errors in some frames of a movie, over the pixels that are not dark."""

    def __init__(self, movie, frames):
        brightness, self.truth = np.stack([movie.truth(n) for n in frames], axis=1)
        self.frames, self.lit = frames, brightness > DARK * brightness.mean()
        self.limits = self.truth[self.lit].min(), self.truth[self.lit].max()

    def rms(self, images):
        return float(np.sqrt(np.mean((images - self.truth)[self.lit] ** 2)))

    def coverage(self, images, errors):
        """The share of pixels whose 95% interval holds the truth."""
        return float(np.mean((np.abs(images - self.truth) < 1.96 * np.array(errors))[self.lit]))
