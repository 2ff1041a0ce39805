"""τ-Net: the amplitude-weighted lifetime of a histogram, from a small network."""

import numpy as np

from flimfuse.core.progress import Progress
from flimfuse.processing.lifetime.instrument import LATER
from flimfuse.processing.lifetime.linear import Signal
from flimfuse.processing.lifetime.result import Estimates
from flimfuse.processing.lifetime.single import SingleFit
from flimfuse.processing.sri_flimnet.tau_cache import trained
from flimfuse.processing.sri_flimnet.tau_setup import TauSetup, network_inputs, transfer

_EVERY = 8  # of the setup's lifetimes, to match the real instrument on


def network_lifetime(single: SingleFit, progress: Progress) -> Estimates:
    """The lifetime by the network for this instrument, which is trained if need be.

    Its error adds what an uncertain background and delay cost one exponential. A decay too fast or too slow
    for what the network has learnt keeps the fit of one exponential.
    """
    pixels, instrument = single.pixels, single.pixels.instrument
    setup = TauSetup.near(instrument)
    arrays = trained(setup, progress)
    shares = instrument.binning.shares(setup.lifetimes_ns[::_EVERY], instrument.response) * instrument.cover
    weights = transfer(shares, arrays["moments"][::_EVERY]).astype(np.float32)

    # The fitted exponential stands in for the time that a pixel's clock hid, and undoes its delay.
    hidden = (instrument.cover - pixels.cover) * instrument.decays_at(single.rows)[0]
    late = pixels.cover * instrument.table[np.rint(single.rows).astype(np.intp), LATER]
    hidden -= (single.delays_ns - pixels.delays_ns)[:, None] * late
    signal = Signal(single).counts + single.photons[:, None] * hidden
    layer = network_inputs(signal @ weights, single.photons, pixels.steady)
    *inner, last = [(arrays[f"weight{n}"], arrays[f"bias{n}"]) for n in range(len(arrays) // 2)]
    for weight, bias in inner:
        layer = layer @ weight
        np.maximum(np.add(layer, bias, out=layer), np.float32(0), out=layer)
    lifetime, error = np.exp(np.clip(layer @ last[0] + last[1], -30, 30)).T

    plain, (shortest, longest) = instrument.lifetime_at(single.rows), setup.lifetimes_ns[[0, -1]]
    error = lifetime * np.sqrt(error**2 + single.extra_variance / plain**2)
    learnt = (1.5 * shortest < plain) & (plain < longest / 2)
    value, std = (
        np.where(learnt, *pair) for pair in zip((lifetime, error), single.lifetime[:2], strict=True)
    )
    return {"lifetime": (value, std, np.minimum(single.shared_std, std))}
