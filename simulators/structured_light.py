"""A structured-illumination microscope, and specimens to test it with.

It multiplies each pattern into the specimen and blurs with the pupil's own transform, in double precision.
None of that is shared with the reconstruction's model.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from flimfuse.simulators.camera import CameraSensor


@dataclass(frozen=True)
class StructuredLight:
    """Specimens are (y, x), or (z, y, x) with ``z_step_nm``, on pixels half as wide as the camera's.

    ``carrier`` is the finest fringes' frequency over the objective's cut-off. A volume is lit by three beams,
    and needs five ``phases_deg``. ``aberration`` is spherical, in radians rms.
    """

    na: float = 1.49
    wavelength_nm: float = 500.0
    pixel_nm: float = 60.0
    carrier: float = 0.9
    depth: float = 1.0
    angles_deg: tuple[float, ...] = (31.235, 91.235, 151.235)
    phases_deg: tuple[float, ...] = (0.0, 120.0, 240.0)
    aberration: float = 0.0
    z_step_nm: float | None = None
    excitation_nm: float = 488.0
    refractive_index: float = 1.515

    @property
    def optics(self) -> dict[str, float]:
        """The keywords that describe it to ``reconstruct_sim``."""
        axial = ("z_step_nm", "excitation_nm", "refractive_index") if self.z_step_nm else ()
        return {name: getattr(self, name) for name in ("na", "wavelength_nm", "pixel_nm", *axial)}

    def patterns(self, shape: tuple[int, ...], z_nm: float = 0.0, margin: int = 0) -> np.ndarray:
        """(frame, y, x), phase fastest, at ``z_nm`` from the focus and ``margin`` pixels past each edge."""
        y, x = np.ogrid[-margin : shape[-2] + margin, -margin : shape[-1] + margin]
        side = self.carrier * self.na / self.wavelength_nm  # each side beam's frequency, per nm
        beam, patterns = self.refractive_index / self.excitation_nm, []
        for angle in np.radians(self.angles_deg):
            along = np.pi * side * self.pixel_nm * (y * np.sin(angle) + x * np.cos(angle))
            for phase in np.radians(self.phases_deg):
                if self.z_step_nm:
                    centre = np.exp(2j * np.pi * z_nm * (beam - np.sqrt(beam**2 - side**2)))
                    full = np.abs(centre + 2 * np.cos(along + phase)) ** 2 / 3
                else:
                    full = 2 * np.cos(along + phase / 2) ** 2
                patterns.append(1 + self.depth * (full - 1))
        return np.array(patterns)

    def psf(self, shape: tuple[int, ...], z_nm: float = 0.0) -> np.ndarray:
        """The (y, x) image of a point at index 0, which sums to 1."""
        fy, fx = (fft.fftfreq(n, self.pixel_nm / 2) * self.wavelength_nm for n in shape)
        p2 = (fy[:, None] ** 2 + fx**2) / self.na**2
        rim = np.clip((1 - np.sqrt(p2)) * self.na / max(fy[1], fx[1]) + 0.5, 0, 1)
        path = np.sqrt(self.refractive_index**2 - self.na**2 * p2.clip(0, 1)) * z_nm / self.wavelength_nm
        phase = 2 * np.pi * path + self.aberration * np.sqrt(5) * (6 * p2**2 - 6 * p2 + 1)
        image = np.abs(fft.ifft2(rim * np.exp(1j * phase))) ** 2 / rim.mean()
        return image + (1 - image.sum()) / image.size  # the far tails, which the soft rim cuts off

    def light(self, specimen: np.ndarray, margin: int = 48) -> np.ndarray:
        """Mean photons as (frame, y, x) or (z, frame, y, x). The specimen is mirrored past its sides."""
        planes = np.pad(specimen.reshape(-1, *specimen.shape[-2:]), [(0,), (margin,), (margin,)], "symmetric")
        count, shape = len(planes), planes.shape[1:]
        spectra = np.zeros(
            (count, len(self.angles_deg) * len(self.phases_deg), shape[0], shape[1] // 2 + 1), complex
        )
        for apart in range(1 - count, count):
            z_nm = apart * (self.z_step_nm or 0)
            patterns, transfer = self.patterns(specimen.shape, z_nm, margin), fft.rfft2(self.psf(shape, z_nm))
            for focus in range(max(0, -apart), min(count, count - apart)):
                if planes[focus + apart].any():
                    spectra[focus] += fft.rfft2(patterns * planes[focus + apart]) * transfer
        fine = fft.irfft2(spectra, shape)[..., margin:-margin, margin:-margin]
        frames = sum(fine[..., y::2, x::2] for y, x in np.ndindex(2, 2))
        return np.maximum(frames if self.z_step_nm else np.squeeze(frames, 0), 0)

    def record(
        self, specimen: np.ndarray, *, peak: float, background: float = 0.0, seed: int = 0
    ) -> "Recording":
        """Frames in which the specimen gives at most ``peak`` photons a pixel, over the ``background``."""
        rng, light = np.random.default_rng(seed), self.light(specimen)
        sensor, scale = CameraSensor.draw(light.shape[-2:], rng), peak / light.max()
        return Recording(sensor.expose(light * scale + background, rng), specimen * scale, sensor)


@dataclass(frozen=True, eq=False)
class Recording:
    """Raw ``frames``, and the ``truth`` in photons per fine pixel and frame."""

    frames: np.ndarray
    truth: np.ndarray
    sensor: CameraSensor


def lines(shape: tuple[int, int], columns: tuple[int, ...]) -> np.ndarray:
    """Vertical lines, one pixel wide."""
    specimen = np.zeros(shape)
    specimen[:, columns] = 1
    return specimen


def filaments(shape: tuple[int, int], seed: int = 0) -> np.ndarray:
    """Thin curves that cross, of unequal brightness."""
    rng, specimen = np.random.default_rng(seed), np.zeros(shape)
    for _ in range(max(3, specimen.size // 2000)):
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.02, 600))
        path = rng.uniform(0, shape) + 0.25 * np.cumsum([np.sin(heading), np.cos(heading)], axis=1).T
        np.add.at(specimen, tuple((path.astype(int) % shape).T), rng.uniform(0.3, 1))
    return ndimage.gaussian_filter(specimen, 0.7)


def shells(shape: tuple[int, int, int], voxel_nm: tuple[float, float, float], seed: int = 0) -> np.ndarray:
    """Hollow spheres, 500 to 900 nm across, around the middle plane."""
    rng, specimen = np.random.default_rng(seed), np.zeros(shape)
    places, size = np.moveaxis(np.indices(shape), 0, -1) * voxel_nm, np.multiply(shape, voxel_nm)
    for _ in range(max(2, round(size[1] * size[2] / 2e6))):
        centre = size * rng.uniform((0.42, 0.15, 0.15), (0.52, 0.85, 0.85))
        specimen += np.exp(
            -0.5 * ((np.linalg.norm(places - centre, axis=-1) - rng.uniform(250, 450)) / 40) ** 2
        )
    return np.where(specimen > 1e-3, specimen, 0)


def dip(image: np.ndarray, left: int, right: int) -> float:
    """How far the mean profile falls between two vertical lines, as a share of the lower peak."""
    profile = image.mean(axis=0)
    peak = min(profile[column - 1 : column + 2].max() for column in (left, right))
    return float(1 - profile[left + 1 : right].min() / peak)
