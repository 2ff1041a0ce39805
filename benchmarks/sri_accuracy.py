"""SRI-FLIMnet's accuracy. Name the parts to run: tau, real_tau, cells, real, real_tau_net, methods."""

import sys
from collections import defaultdict
from itertools import chain

import cv2
import numpy as np
import tifffile
from common import DATA, print_table
from scipy.io import loadmat
from scipy.ndimage import distance_transform_edt
from skimage.metrics import structural_similarity

import flimfuse
from flimfuse.core.cube import Cube
from flimfuse.processing.calibration import calibrate_spad
from flimfuse.simulators import semi_synthetic as paper
from flimfuse.simulators.scenes import make_scene

TIMING = {"bin_width_ns": paper.BIN_WIDTH_NS, "period_ns": paper.PERIOD_NS}
LEAST_PHOTONS = 100
DWELLS = {"Binned": False, "Same dwell": True}


def tau():
    rows = []
    for photons in [(100, 1000), (1000, 3000), (6400, 10_000)]:
        counts, truth = paper.random_decays(100_000, photons, seed=2027)
        known, estimated, plain = (
            flimfuse.fit_lifetime(counts, **TIMING, irf=irf, method=method)
            for irf, method in [(paper.paper_irf(), "tau-net"), (None, "tau-net"), (paper.paper_irf(), "mle")]
        )
        covered = np.mean(abs(known.lifetime - truth) < 1.96 * known.lifetime_std)
        errors = [f"{np.nanmedian(abs(fit.lifetime - truth)):.3f}" for fit in (known, estimated, plain)]
        rows.append(["{:,}–{:,}".format(*photons), *errors, f"{covered:.0%}"])
    print_table(["Photons", "τ-Net", "τ-Net, IRF estimated", "`mle`", "Coverage"], rows)


def real_tau():
    """Beside the other fits, on a FLIMera's uniform dye and on a cell with a measured IRF."""
    counts = np.ascontiguousarray(loadmat(DATA / "flimera/coumarin.mat")["data_cube"][..., 3500:])
    dye, timing = Cube(counts, 0.0411, 20.0), 1000 / 80.5
    cell, irf = (flimfuse.read_cube(DATA / f"tcspc/vf21_{name}.sdt", timing) for name in ("0mV", "irf"))
    rows = []
    for name, cube, other, options in [
        ("Coumarin, FLIMera", dye, "mle", {}),
        ("The same, calibrated", dye, "mle", {"calibration": calibrate_spad(dye)}),
        ("vf21 at 0 mV", cell, "global", {"irf": irf.counts.sum(axis=(0, 1))}),
    ]:
        options |= {"bin_width_ns": cube.bin_width_ns, "period_ns": cube.period_ns}
        ours, theirs = (flimfuse.fit_lifetime(cube.counts, method=m, **options) for m in ("tau-net", other))
        lit, value = ours.photons > LEAST_PHOTONS, theirs.maps.get("amplitude_lifetime", [theirs.lifetime])[0]
        spreads = (f"{image[lit].mean():.2f} ± {image[lit].std():.2f}" for image in (ours.lifetime, value))
        rows.append(
            [name, next(spreads), f"{ours.lifetime_std[lit].mean():.2f}", f"{next(spreads)} (`{other}`)"]
        )
    print_table(["Cube", "τ-Net", "Its stated error", "Another fit"], rows)


def cell_images():
    """Each source's name and (channel, y, x) image."""
    folder = DATA / "cells"
    for field in ("800_A6_1", "89_B5_1"):
        files = (folder / "hpa" / f"{field}_{colour}.jpg" for colour in ("blue", "red", "yellow", "green"))
        yield "Human Protein Atlas", np.array([cv2.imread(str(file)).max(axis=2) for file in files])
    yield "Moffat et al.", np.array([tifffile.imread(folder / "human_cc0" / f"d{n}.tif") for n in range(3)])
    for name in ("cell_0", "cell_3"):
        yield "ProtiCelli", np.moveaxis(tifffile.imread(folder / "proticelli" / f"{name}.tiff"), -1, 0) + 1


def scenes(all_stains_only=False):
    """Each whole field and its middle at 256 × 256, with its first 1, 2, ... stains at random lifetimes."""
    seed = 0
    for source, image in cell_images():
        side = image.shape[1]
        for view in (image, image[:, side // 4 : -side // 4, side // 4 : -side // 4]):
            view = [cv2.resize(np.float32(stain), (256, 256), interpolation=cv2.INTER_AREA) for stain in view]
            for stains in range(1, len(view) + 1):
                seed += 1
                if stains == len(view) or not all_stains_only:
                    yield source, *paper.cell_cube(view[:stains], seed=seed)


def bicubic(image, factor):
    """Gaps first take their nearest value."""
    nearest = distance_transform_edt(np.isnan(image), return_distances=False, return_indices=True)
    return cv2.resize(np.float32(image[*nearest]), None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)


def enlarged(counts, factor, same_dwell=False, **options):
    fit = flimfuse.fit_lifetime(
        paper.bin_cube(counts, factor, same_dwell=same_dwell), method="tau-net", **options
    )
    return fit, flimfuse.enlarge_lifetime(
        fit.lifetime, factor, lifetime_std=fit.lifetime_std, photons=fit.photons
    )


def scores(image, truth, where, span=5.5):
    """The mean absolute error and the SSIM."""
    image, truth = (np.nan_to_num(np.float64(part)) for part in (image, truth))
    similarity = structural_similarity(image, truth, data_range=span, full=True)[1]
    return abs(image - truth)[where].mean(), similarity[where].mean()


def against(plain, ours):
    return [
        f"{plain[0]:.3f} / {plain[1]:.3f}",
        f"{ours[0]:.3f} / {ours[1]:.3f}",
        f"{1 - ours[0] / plain[0]:.0%}",
    ]


def cells():
    whole, lit_only = defaultdict(list), defaultdict(list)
    for _, counts, full_truth in scenes():
        for factor in (4, 3, 2):
            crop = np.s_[: 256 // factor * factor, : 256 // factor * factor]
            lit = counts[crop].sum(axis=2) >= LEAST_PHOTONS
            truth, everywhere = full_truth[crop], np.ones_like(lit)
            for dwell, same in DWELLS.items():
                fit, out = enlarged(counts, factor, same, **TIMING, irf=paper.paper_irf())
                per_pixel, smooth = 1 if same else factor**2, bicubic(fit.lifetime, factor)
                images = [
                    bicubic(np.where(fit.photons >= LEAST_PHOTONS * per_pixel, fit.lifetime, 0), factor),
                    out.lifetime * (out.photons * factor**2 >= LEAST_PHOTONS * per_pixel),
                    smooth * (bicubic(fit.photons, factor) >= LEAST_PHOTONS * per_pixel),
                ]
                whole[factor, dwell].append([scores(image, truth * lit, everywhere) for image in images])
                miss = abs(out.lifetime - truth)[lit]
                lit_only[factor, dwell].append(
                    [
                        *(scores(image * lit, truth * lit, lit) for image in (smooth, out.lifetime)),
                        [np.mean(miss < 1.96 * out.lifetime_std[lit])] * 2,
                    ]
                )
    header = ["Factor", "Photons", "Bicubic", "SRI-Net", "Less error"]
    means = {key: np.mean(rows, axis=0) for key, rows in whole.items()}
    rows = [[*key, *against(*row[:2]), *against(row[2], row[1])[::2]] for key, row in means.items()]
    print_table([*header, "Bicubic, then masked", "Less error"], rows)
    means = {key: np.mean(rows, axis=0) for key, rows in lit_only.items()}
    print_table(
        [*header, "Coverage"], [[*key, *against(*row[:2]), f"{row[2, 0]:.0%}"] for key, row in means.items()]
    )


def halves(counts, rng):
    """Each photon goes to one of two cubes at random, which makes their noise independent."""
    first, lit = np.zeros_like(counts), np.flatnonzero(counts)
    first.flat[lit] = rng.binomial(counts.flat[lit], 0.5)
    return first, counts - first


def weighted_interpolation(fit, factor):
    """Bilinear interpolation of the photon sums, divided by that of the photons."""
    sums, photons = (
        cv2.resize(np.nan_to_num(part), None, fx=factor, fy=factor)
        for part in (fit.photons * fit.lifetime, fit.photons)
    )
    return sums / np.maximum(photons, 1e-9)


def held_out_errors(cube, method, splits):
    """The rms errors of bicubic, weighted interpolation and SRI-Net, above the reference's own noise.

    Half the photons are binned 4× and enlarged to p. The other two quarters are fitted at full resolution, to
    r and s. Their noise is independent, so the mean of (p − r)(p − s) holds none of it. Pixels count by their
    photons, if the first half has at least ten there.
    """
    options = {"bin_width_ns": cube.bin_width_ns, "period_ns": cube.period_ns, "method": method}
    rng, squares = np.random.default_rng(1), []
    for _ in range(splits):
        given, kept = halves(np.ascontiguousarray(cube.counts), rng)
        binned, photons = paper.bin_cube(given, 4), given.sum(axis=2)
        fit = flimfuse.fit_lifetime(binned, **options)
        ours = flimfuse.enlarge_lifetime(binned, 4, **options).lifetime
        maps = np.array([bicubic(fit.lifetime, 4), weighted_interpolation(fit, 4), ours])
        r, s = (flimfuse.fit_lifetime(part, **options).lifetime for part in halves(kept, rng))
        products = (maps - r) * (maps - s)
        lit = (photons >= 10) & np.isfinite(products).all(axis=0)
        squares.append(np.average(products[:, lit], axis=1, weights=photons[lit]))
    return np.sqrt(np.mean(squares, axis=0).clip(0))


def real(method="mle"):
    rows = []
    for name in ("beads.sdt", "hazelnut.ptu", "vf21_0mV.sdt", "vf21_minus80mV.sdt"):
        cube = flimfuse.read_cube(DATA / "tcspc" / name, 12.5 if name == "beads.sdt" else None)
        errors = held_out_errors(cube, method, splits=10 if len(cube.counts) > 64 else 20)
        rows.append([name, *(f"{error:.3f}" for error in errors), f"{1 - errors[2] / errors[0]:.0%}"])
    print_table([f"Cube, by {method}", "Bicubic", "Photon-weighted", "SRI-Net", "Below bicubic"], rows)


def real_tau_net():
    real("tau-net")


def drawn_scenes():
    """The simulator's scenes, in which brightness and lifetime share their edges."""
    for kind in ("membranes", "beads"):
        scene = make_scene(kind, (256, 256), seed=1)
        yield f"Drawn {kind}", *paper.cell_cube(scene.light, scene.lifetimes.mean(axis=(1, 2)))


def methods():
    """SiSIFUS also gets the fine photon image, as a camera would give it."""
    errors = defaultdict(list)
    centres = np.moveaxis(np.mgrid[:64, :64], 0, -1) * 4 + 1.5
    for source, counts, truth in chain(scenes(all_stains_only=True), drawn_scenes()):
        guide = counts.sum(axis=2)
        for dwell, same in DWELLS.items():
            fit, out = enlarged(counts, 4, same, **TIMING, irf=paper.paper_irf())
            guided = (
                flimfuse.upsample(guide, fit.lifetime, fit.lifetime_std, centres, preset).lifetime
                for preset in ("live", "best")
            )
            images = [bicubic(fit.lifetime, 4), out.lifetime, *guided]
            errors[dwell, source].append(
                [scores(image, truth, guide >= LEAST_PHOTONS)[0] for image in images]
            )
    rows = [[*key, *(f"{error:.3f}" for error in np.mean(errors[key], axis=0))] for key in sorted(errors)]
    print_table(["Photons", "Scene", "Bicubic", "SRI-Net", "SiSIFUS `live`", "SiSIFUS `best`"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tau, real_tau, cells, real, real_tau_net, methods)}
    for name in sys.argv[1:] or parts:
        parts[name]()
