"""Bad input gets a clear error, not a picture."""

import numpy as np
import pytest

from flimfuse import FlimfuseError
from flimfuse.simulators.structured_light import StructuredLight, filaments, lines

MICROSCOPE, SPECIMEN = StructuredLight(), filaments((96, 96))
RECORDING = MICROSCOPE.record(SPECIMEN, peak=300)
FRAMES, PATTERNS = RECORDING.frames, MICROSCOPE.patterns(SPECIMEN.shape)
UNLIT = StructuredLight(depth=0).record(SPECIMEN, peak=300).frames
VOLUME = {"z_step_nm": 125, "excitation_nm": 488, "refractive_index": 1.515}


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"frames": FRAMES[:8]}, "8 frames, but 3 angles of 3 phases make 9"),
        ({"frames": FRAMES[0]}, r"must be \(frame, y, x\)"),
        ({"frames": FRAMES[:, :10]}, "at least 24 pixels"),
        ({"frames": np.broadcast_to(np.uint8(1), (9, 4096, 4096))}, "at most 67,108,864"),
        ({"frames": np.broadcast_to(np.uint8(1), (9, 2048, 2048)), "sample": True}, "Sampling is limited"),
        ({"frames": np.where(FRAMES > 600, np.nan, FRAMES)}, "NaN"),
        ({"frames": FRAMES.clip(0, 255).astype(np.uint8)}, "saturated"),
        ({"frames": FRAMES * 0 + 90}, "no light"),
        ({"offset": 160}, "offset is too high"),
        ({"wavelength_nm": 0.5}, "wavelength_nm must be in nanometres"),
        ({"pixel_nm": 0.06}, "pixel_nm must be in nanometres"),
        ({"pixel_nm": 400}, "width on the sample"),
        ({"gain": None}, "gain is not known"),
        ({"gain": 0}, "gain cannot be 0"),
        ({"read_noise": np.ones((48, 47))}, "read_noise map is 48×47"),
        ({"samples": True}, "is it sample"),
        ({"seed": -1}, "seed"),
        ({"device": "abacus"}, "not available"),
        ({"z_step_nm": 125}, "needs excitation_nm"),
        (VOLUME, r"\(z, frame, y, x\)"),
        (VOLUME | {"frames": [FRAMES] * 4, "patterns": PATTERNS}, "three-beam"),
        ({"psf": np.fft.fftshift(StructuredLight(pixel_nm=120).psf((32, 32)))}, "psf_pixel_nm"),
        ({"psf": MICROSCOPE.psf((32, 32))}, "peak near the middle"),
        ({"patterns": PATTERNS[:, ::2, ::2]}, "must be 9×96×96"),
        ({"patterns": PATTERNS - 1}, "must be intensities"),
        ({"patterns": PATTERNS * 0 + 1}, "all the same"),
        ({"patterns": np.roll(PATTERNS, 3, axis=0)}, "do not fit"),
        ({"patterns": PATTERNS[[0, 2, 1, 3, 5, 4, 6, 8, 7]]}, "do not fit"),
        ({"patterns": np.roll(PATTERNS, 3, axis=0) * np.linspace(0.8, 1.2, 96)}, "do not fit"),
        ({"patterns": np.random.default_rng(0).random(PATTERNS.shape)}, "do not fit"),
        ({"frames": UNLIT}, "cannot be found"),
        ({"frames": FRAMES * 0 + 500}, "cannot be found"),
        ({"frames": [np.roll(frame, n, axis=1) for n, frame in enumerate(UNLIT)]}, "cannot be found"),
        ({"frames": FRAMES[[0, 3, 6, 1, 4, 7, 2, 5, 8]]}, "phase fastest"),
        ({"frames": MICROSCOPE.record(lines((96, 96), (40,)), peak=300).frames}, "cannot be found"),
        ({"frames": StructuredLight(na=0.9).record(SPECIMEN, peak=300).frames}, "far more blurred"),
    ],
)
def test_refused(reconstructed, changes, words):
    with pytest.raises(FlimfuseError, match=words):
        reconstructed(MICROSCOPE, RECORDING, **changes)
