"""What users say about their files, beyond what the files say themselves."""

from pathlib import Path
from typing import Annotated, Literal

from flimfuse.core.limits import MAX_FPS
from flimfuse.core.model import AnyCase, Model, Positive, option


class CubeTiming(Model):
    """Each is the keyword of ``read_cube`` that has its name."""

    bin_width_ns: float | None = option(None, "Width of the cube's time bins, if its file does not say.")
    period_ns: float | None = option(None, "Between laser pulses (12.5 at 80 MHz), if the file does not say.")
    gate_ns: float | None = option(None, "A gated sensor's gate width. The gates' step is the bin width.")
    axes: str | None = option(None, "Order of the cube's axes, with h for the bins: yxh or hyx.")


class SpadDescription(CubeTiming):
    """All that goes with a cube, or with a lifetime map in its place."""

    irf: str | None = option(None, "Instrument response, as text or an array file. Estimated if absent.")
    irf_bin_width_ns: float | None = option(None, "Width of the response's bins, if not the cube's.")
    dye_lifetime_ns: Positive | None = option(None, "If --irf is the decay of a reference dye, its lifetime.")
    binning: int = option(1, "Add up blocks of this many pixels a side, for a cube without an image.", ge=1)
    calibration: Path | None = option(None, "The SPAD array's calibration, from `flimfuse calibrate`.")
    lifetime_std: str | None = option(None, "Standard errors of a lifetime map.")


class PairGeometry(Model):
    """How a camera's image and a cube lie on each other."""

    registration: str | None = option(
        None, "'auto', 'aligned', a list of point pairs or a registration.json."
    )
    check_points: bool = option(True, "Check picked points against the image and the cube.")
    layout: Annotated[Literal["flimera", "square"], AnyCase] | None = option(
        None, "The SPAD array's layout: flimera or square."
    )
    factor: int = option(4, "Output pixels to a SPAD pitch, when registering.", ge=1, le=32)
    pitch_um: float | None = option(None, "The SPAD pitch on the sample.", ge=1e-6)


class FrameTiming(Model):
    """When a stack's frames were taken, and which are added up."""

    interval_s: float | None = option(
        None, "The time between a stack's frames, if its file does not say.", ge=1 / MAX_FPS
    )
    sum_frames: int | None = option(None, "Add up this many frames in a row into each one.", ge=1)
