import numpy as np
import pytest
from scipy.io import loadmat
from scipy.ndimage import median_filter
from sdtfile import SdtFile

from flimfuse import read_cube
from flimfuse.processing.lifetime import fit_lifetime


def read_sdt(path):
    with SdtFile(path) as file:
        return np.array(file.data[0]), 1e9 * float(file.times[0][1])


@pytest.mark.parametrize(("name", "published"), [("minus80mV", 1.675), ("0mV", 1.979)])
def test_voltage_dye_matches_its_authors(data_file, name, published):
    counts, step = read_sdt(data_file(f"tcspc/vf21_{name}.sdt"))
    options = {
        "bin_width_ns": step,
        "period_ns": 1000 / 80.5,
        "irf": read_sdt(data_file("tcspc/vf21_irf.sdt"))[0],
    }
    pooled = fit_lifetime(counts.sum(axis=(0, 1)), method="biexp", **options)
    image = fit_lifetime(counts, method="global", **options)
    mean = np.nansum(image.maps["amplitude_lifetime"][0] * image.photons) / image.photons.sum()
    assert [pooled.maps["amplitude_lifetime"][0], mean] == pytest.approx([published] * 2, rel=0.05)


def test_beads_in_a_short_window_agree_with_and_without_their_irf(data_file):
    counts, step = read_sdt(data_file("tcspc/beads.sdt"))
    bright = counts.sum(axis=-1) > 1000
    for irf in (np.loadtxt(data_file("tcspc/beads_irf.csv"))[:, 1], None):
        fit = fit_lifetime(counts, bin_width_ns=step, period_ns=12.5, irf=irf)
        assert np.median(fit.lifetime[bright]) == pytest.approx(2.1, rel=0.1)


def test_an_uncalibrated_array_shows_no_hot_spots(data_file):
    counts = loadmat(data_file("spad_cmos_pair/spad.mat"))["Spad"]
    fit = fit_lifetime(counts, bin_width_ns=0.047, period_ns=12.5)
    totals = counts.sum(axis=-1)
    flat = (totals > 150) & (counts[..., 22:70].sum(axis=-1) < 0.3 * totals)  # steady light would give 0.24
    assert flat.sum() > 50
    assert not np.any(fit.lifetime[flat] > 4)
    bright = fit.lifetime[fit.photons > 300]
    assert len(bright) > 500
    # The dimmest third's background is no less than its light before the pulse, whatever a reflection adds.
    around = median_filter(totals, 7)
    dim = (around < np.quantile(around[fit.photons > 0], 1 / 3)) & (fit.photons > 0)
    before, late = (counts[dim][:, bins].mean() * 12.5 / 0.047 for bins in (np.s_[:8], np.s_[-20:]))
    assert before < fit.background[dim].mean() < late


def real_cube(data_file, name):
    if name == "coumarin":
        counts = np.ascontiguousarray(loadmat(data_file("flimera/coumarin.mat"))["data_cube"][..., 3500:])
        return counts, {"bin_width_ns": 0.0411, "period_ns": 20.0}
    if name == "array":  # whose reflection can pass for a slow decay, in place of the background
        return loadmat(data_file("spad_cmos_pair/spad.mat"))["Spad"], {
            "bin_width_ns": 0.047,
            "period_ns": 12.5,
        }
    if name == "hazelnut":
        cube = read_cube(data_file("tcspc/hazelnut.ptu"))
        return cube.counts, {"bin_width_ns": cube.bin_width_ns, "period_ns": cube.period_ns}
    counts, step = read_sdt(data_file(f"tcspc/{name}.sdt"))
    if name == "beads":
        irf, period = np.loadtxt(data_file("tcspc/beads_irf.csv"))[:, 1], 12.5
    else:
        irf, period = read_sdt(data_file("tcspc/vf21_irf.sdt"))[0], 1000 / 80.5
    return counts, {"bin_width_ns": step, "period_ns": period, "irf": irf}


@pytest.mark.parametrize("name", ["coumarin", "vf21_minus80mV", "vf21_0mV", "beads", "hazelnut", "array"])
def test_a_real_cube_thinned_to_five_photons_keeps_its_lifetime(data_file, name):
    counts, options = real_cube(data_file, name)
    rng, share = np.random.default_rng(0), 5 * np.count_nonzero(counts.any(axis=-1)) / counts.sum()

    def mean(share):
        thinned = np.zeros_like(counts)
        thinned[counts > 0] = rng.binomial(counts[counts > 0], share)
        fit = fit_lifetime(thinned, **options)
        # The hazelnut's many lifetimes put one exponential 2% below their mean, and blur its background.
        values = fit.mean_lifetime[0] if name == "hazelnut" else fit.lifetime
        return np.nansum(values * fit.photons) / fit.photons.sum()

    faint = np.mean([mean(share) for _ in range(6 if name in ("hazelnut", "array") else 1)])
    assert faint == pytest.approx(mean(1), rel=0.03)
