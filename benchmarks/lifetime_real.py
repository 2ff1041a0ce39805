"""The fit and the calibration on real data: a FLIMera's uniform dye, and two cells with a voltage dye."""

import numpy as np
from common import DATA, print_table
from scipy.io import loadmat

from flimfuse.core.cube import Cube
from flimfuse.processing.calibration import calibrate_spad
from flimfuse.processing.lifetime import fit_lifetime
from flimfuse.storage.readers import read_cube


def coumarin():
    timing = {"bin_width_ns": 0.0411, "period_ns": 20.0}
    counts = np.ascontiguousarray(loadmat(DATA / "flimera/coumarin.mat")["data_cube"][..., 3500:])
    lags = loadmat(DATA / "flimera/lag_maps.mat")["lag_map4"].reshape(counts.shape[:2], order="F")
    whole = calibrate_spad(Cube(counts, **timing))
    match = np.corrcoef(whole.skew_ns[~whole.dead], lags[~whole.dead])[0, 1]
    print(f"Skew: {1000 * whole.skew_ns[~whole.dead].std():.0f} ps rms; r = {match:.3f} with the authors'\n")
    half = np.random.default_rng(0).binomial(counts, 0.5).astype(np.uint8)
    rows = []
    for name, calibration in (
        ("Calibrated on the other half", calibrate_spad(Cube(half, **timing))),
        ("No calibration", None),
    ):
        fit = fit_lifetime(counts - half, **timing, calibration=calibration)
        lit = fit.photons > 100
        mean, spread = fit.lifetime[lit].mean(), fit.lifetime[lit].std()
        shot = mean * np.sqrt(np.mean(1 / fit.photons[lit]))
        bands = [np.nanmean(band) for band in np.array_split(np.where(lit, fit.lifetime, np.nan), 8)]
        stated = np.sqrt(np.mean(fit.lifetime_std[lit] ** 2))
        rows.append(
            [name, f"{mean:.3f}", f"{np.ptp(bands):.3f}", f"{spread / shot:.2f}", f"{spread / stated:.2f}"]
        )
    print_table(
        ["Coumarin", "Mean, ns", "Range of 8 bands of rows, ns", "Spread / (τ/√N)", "Spread / stated"], rows
    )


def voltage_dye():
    irf = read_cube(DATA / "tcspc/vf21_irf.sdt", 1000 / 80.5).counts.sum(axis=(0, 1))
    rows = []
    for name, published in (("minus80mV", 1.675), ("0mV", 1.979)):
        cube = read_cube(DATA / f"tcspc/vf21_{name}.sdt", 1000 / 80.5)
        options = {"bin_width_ns": cube.bin_width_ns, "period_ns": cube.period_ns, "irf": irf}
        pooled = fit_lifetime(cube.counts.sum(axis=(0, 1)), method="biexp", **options).maps[
            "amplitude_lifetime"
        ][0]
        image = fit_lifetime(cube.counts, method="global", **options)
        mean = np.nansum(image.maps["amplitude_lifetime"][0] * image.photons) / image.photons.sum()
        rows.append([name, published, *(f"{ns:.3f} ({ns / published - 1:+.1%})" for ns in (pooled, mean))])
    print_table(["vf21 cell", "Authors, ns", "Pooled `biexp`", "Photon-weighted mean of `global`"], rows)


if __name__ == "__main__":
    coumarin()
    voltage_dye()
