"""What the lifetime benchmarks share: decays in closed form, their Cramér–Rao bound, and the two peers."""

import numpy as np
from scipy.stats import exponnorm, norm

PERIOD_NS, PULSE_NS, SIGMA_NS = 12.5, 1.5, 0.1


def gaussian_irf(edges_ns):
    return np.diff(norm.cdf(edges_ns, PULSE_NS, SIGMA_NS))


def decay(lifetime_ns, edges_ns):
    """Bin shares of an exponential after a Gaussian pulse, summed over 40 earlier pulses."""
    times = edges_ns + PERIOD_NS * np.arange(-1, 40)[:, None]
    return np.maximum(
        -np.diff(exponnorm.sf(times, lifetime_ns / SIGMA_NS, PULSE_NS, SIGMA_NS)).sum(axis=0), 0
    )


def cramer_rao(lifetime_ns, photons, background, edges_ns):
    """The least spread of a lifetime when the amplitude is unknown and the background per bin is known."""
    shape = decay(lifetime_ns, edges_ns)
    slope = (decay(1.001 * lifetime_ns, edges_ns) - decay(0.999 * lifetime_ns, edges_ns)) / (
        0.002 * lifetime_ns
    )
    slopes = np.array([shape, photons * slope])
    return np.sqrt(np.linalg.inv(slopes / (photons * shape + background + 1e-12) @ slopes.T)[1, 1])


def flimlib_marquardt(counts, bin_width_ns, start, stop, lifetime_ns=None):
    """A call that gives the lifetimes of flimlib's Marquardt fit of the tail, optional outputs off.

    It starts from flimlib's triple integral, found beforehand. Given a lifetime, it starts from that and
    uses its Poisson likelihood: flimlib at its most accurate.
    """
    import flimlib

    counts = counts[..., start:stop].astype(np.float32)  # flimlib counts time from the first bin it is given
    options = {"compute_fitted": False, "compute_residuals": False}
    first = flimlib.GCI_triple_integral_fitting_engine(bin_width_ns, counts, **options)
    guess = np.stack([first.Z, first.A, first.tau], axis=-1)
    if lifetime_ns is not None:
        options["noise_type"] = "NOISE_MLE"
        guess[..., 0], guess[..., 2] = 0.1, lifetime_ns
        guess[..., 1] = counts.sum(axis=-1) * bin_width_ns / lifetime_ns
    options |= dict.fromkeys(("compute_chisq", "compute_covar", "compute_alpha", "compute_erraxes"), False)
    return lambda: flimlib.GCI_marquardt_fitting_engine(bin_width_ns, counts, guess.copy(), **options).param[
        ..., 2
    ]


def phasorpy_lifetime(counts, irf):
    """phasorpy's phase lifetime, calibrated on the IRF. The bins must span one period."""
    from phasorpy.lifetime import phasor_to_apparent_lifetime
    from phasorpy.phasor import phasor_divide, phasor_from_signal

    _, real, imag = phasor_from_signal(counts, axis=-1)
    real, imag = phasor_divide(real, imag, *phasor_from_signal(irf, axis=-1)[1:])
    return phasor_to_apparent_lifetime(real, imag, 1000 / PERIOD_NS)[0]
