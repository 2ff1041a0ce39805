"""``flimfuse sim``."""

from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared


def sim(
    frames: Annotated[str, typer.Argument(help="Raw frames: phase fastest, then angle, then plane.")],
    out: Annotated[Path, typer.Option(help="The run to write. Its picture goes beside it.")],
    na: Annotated[float, typer.Option(help="The objective's numerical aperture.")],
    wavelength_nm: Annotated[float, typer.Option(help="Of the emission.")],
    pixel_nm: Annotated[float, typer.Option(help="A camera pixel's width on the sample.")],
    calibration: Annotated[
        Path | None, typer.Option(help="The camera's calibration, from `flimfuse calibrate`.")
    ] = None,
    gain: Annotated[str | None, typer.Option(help="ADU per electron: a number or a map.")] = None,
    offset: Annotated[str | None, typer.Option(help="In ADU: a number or a map.")] = None,
    read_noise: Annotated[str | None, typer.Option(help="In ADU rms: a number or a map.")] = None,
    read_variance: Annotated[str | None, typer.Option(help="The read noise's square, in its place.")] = None,
    patterns: Annotated[
        str | None, typer.Option(help="The patterns, on a grid twice as fine. Estimated if absent.")
    ] = None,
    angles: Annotated[int, typer.Option(help="Directions of the fringes.")] = 3,
    phases: Annotated[int | None, typer.Option(help="Phases of each angle: 3, or 5 in a volume.")] = None,
    psf: Annotated[str | None, typer.Option(help="A measured PSF, in place of the Airy disc.")] = None,
    psf_pixel_nm: Annotated[float | None, typer.Option(help="Its pixels, if not half the camera's.")] = None,
    attenuation: Annotated[
        float | None, typer.Option(help="Of the transfer function; 0 is ideal. Fitted if absent.")
    ] = None,
    background: Annotated[
        float | None, typer.Option(help="Photons in each camera pixel and frame. Estimated if absent.")
    ] = None,
    z_step_nm: Annotated[float | None, typer.Option(help="Between the planes of a volume.")] = None,
    excitation_nm: Annotated[float | None, typer.Option(help="The laser's wavelength, for a volume.")] = None,
    refractive_index: Annotated[float | None, typer.Option(help="Of the immersion, for a volume.")] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Sample the posterior, for intervals.")] = False,
    level: Annotated[float | None, typer.Option(help="The intervals' probability: 0.95.")] = None,
    max_steps: Annotated[int | None, typer.Option(help="Where sampling gives up on converging.")] = None,
    device: Annotated[str | None, typer.Option(help="cpu or cuda. By default, cuda if there is one.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seed of the random choices.")] = None,
) -> None:
    """Reconstruct structured-illumination frames with B-SIM.

    Example: flimfuse sim raw.tif --na 1.3 --wavelength-nm 660 --pixel-nm 65 --calibration cam.npz --out run
    """
    from flimfuse.core.settings import Recipe
    from flimfuse.plotting.figures import picture_path, refuse_existing_run

    refuse_existing_run(out)
    from flimfuse.runs.sim_files import sim_files

    options = {
        "na": na,
        "wavelength_nm": wavelength_nm,
        "pixel_nm": pixel_nm,
        "angles": angles,
        "phases": phases,
        "psf_pixel_nm": psf_pixel_nm,
        "attenuation": attenuation,
        "background": background,
        "z_step_nm": z_step_nm,
        "excitation_nm": excitation_nm,
        "refractive_index": refractive_index,
        "sample": sample,
        "level": level,
        "max_steps": max_steps,
        "device": device,
    }
    recipe = Recipe().changed(
        reconstruction="b-sim",
        options={name: value for name, value in options.items() if value is not None},
        files={name: path for name, path in (("patterns", patterns), ("psf", psf)) if path},
        seed=seed,
    )
    camera = {"gain": gain, "offset": offset, "read_noise": read_noise, "read_variance": read_variance}
    with shared.progress_bar() as progress:
        outcome = sim_files(frames, out, recipe, calibration, camera, progress)
    size = " x ".join(map(str, outcome.images["intensity"].shape))
    typer.echo(f"Wrote {out} ({size} pixels) and {picture_path(out)}")
    _echo_fit(outcome.quality)


def _echo_fit(quality: dict[str, float]) -> None:
    typer.echo(f"Stopped after {quality['steps']:.0f} steps, with attenuation {quality['attenuation']:.1f}")
    if unlit := quality["frames_without_fringes"]:
        typer.echo(f"{unlit:.0f} frames show no fringes, so their direction keeps the widefield's resolution")
    if turned := quality["phase_correction_deg"]:
        typer.echo(f"The supplied fringes were moved by up to {turned:.0f} degrees to fit the frames")
    if "r_hat" in quality:
        verdict = "converged" if quality["converged"] else "did NOT converge; raise --max-steps"
        typer.echo(
            f"After {quality['chain_steps']:.0f} steps (R-hat {quality['r_hat']:.2f}), the chains {verdict}"
        )
