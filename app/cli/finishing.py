"""How every command that makes a run ends: with its picture, what was written, its quality and caveat."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from flimfuse.cli import shared

if TYPE_CHECKING:
    from flimfuse.storage.run.reader import Run

_POOR_SHARE = 0.9
"""A sharpened image should explain at least this share of the variance that is not noise."""
_POOR_MISFIT = 0.05
"""Beyond this rms misfit, over and above the noise, the fitted model does not describe the pooled decay."""


def make_run(out: Path, make: Callable[..., "Run"], *arguments: Any) -> "Run":
    """Finish ``make(out, *arguments, progress=)``, which must overwrite neither a run nor its picture."""
    from flimfuse.plotting.beside import refuse_existing_run

    refuse_existing_run(out := out.expanduser())
    with shared.progress_bar() as progress:
        run = make(out, *arguments, progress=progress)
    finish(run)
    return run


def finish(run: "Run") -> None:
    from flimfuse.plotting.beside import save_run_picture

    results = run.result_sets[-1]
    size = " x ".join(map(str, (len(run), *results.shape) if len(run) > 1 else results.shape))
    preset = f", preset {results.recipe.preset}" if results.recipe.reconstruction == "sisifus" else ""
    typer.echo(f"Wrote {run.path} ({size} pixels{preset}) and {save_run_picture(run)}")
    echo_quality([frame.quality for frame in run])
    if results.caveat:
        typer.echo(results.caveat)


def echo_quality(frames: Sequence[Mapping[str, float]]) -> None:
    """What the frames' figures say. Of several, each figure is the median."""
    figures: dict[str, list[float]] = {}
    for name, value in (item for frame in frames for item in frame.items()):
        if math.isfinite(value):
            figures.setdefault(name, []).append(value)
    medians = {name: statistics.median(values) for name, values in figures.items()}
    for line in (*_remarks(medians), *_warnings(figures, len(frames))):
        print(line, flush=True)  # print keeps clear of a progress bar


def _warnings(figures: dict[str, list[float]], frames: int) -> Iterator[str]:
    def where(count: int) -> str:
        return f" in {count} of {frames} frames" if frames > 1 else ""

    if poor := sum(misfit > _POOR_MISFIT for misfit in figures.get("fit_misfit", [])):
        yield f"The model fits poorly{where(poor)}. Check the timing and the IRF, or try --method global."
    if unmatched := figures.get("drift_matched", []).count(0):
        yield (
            f"The drift between the detectors could not be matched{where(unmatched)}. "
            "If the sample has structure, check the registration."
        )


def _remarks(quality: dict[str, float]) -> Iterator[str]:
    if {"fit_chi_square", "fit_misfit"} <= quality.keys():
        yield (
            f"Fit of the pooled decay: reduced chi-square {quality['fit_chi_square']:.2f}, "
            f"misfit beyond noise {quality['fit_misfit']:.1%}"
        )
    if {"held_out_error", "interpolation_error"} <= quality.keys():
        yield (
            f"Held-out error: {quality['held_out_error']:.3f} ns, "
            f"against {quality['interpolation_error']:.3f} ns for plain interpolation (both include noise)"
        )
    if "explained" in quality:
        yield (
            f"Blurred again by {quality['blur_fwhm_nm']:.0f} nm, what the examples draw explains "
            f"{quality['explained']:.1%} of the input's variance; {quality['explainable']:.1%} of that "
            "variance is not noise."
        )
        if quality["explained"] < _POOR_SHARE * quality["explainable"]:
            yield "That is a poor fit: the library does not hold this kind of structure."
    if "attenuation" in quality:
        yield f"Stopped after {quality['steps']:.0f} steps, with attenuation {quality['attenuation']:.1f}"
    if unlit := quality.get("frames_without_fringes"):
        yield f"{unlit:.0f} frames show no fringes, so their direction keeps the widefield's resolution"
    if turned := quality.get("phase_correction_deg"):
        yield f"The supplied fringes were moved by up to {turned:.0f} degrees to fit the frames"
    if "chain_steps" in quality:
        verdict = "converged" if quality["converged"] else "did NOT converge; raise --max-steps"
        r_hat = quality.get("r_hat", math.nan)
        yield f"After {quality['chain_steps']:.0f} steps (R-hat {r_hat:.2f}), the chains {verdict}"
