"""τ-Net: the amplitude-weighted lifetime of a histogram, from a small network."""

import numpy as np

from flimfuse.core.progress import Progress
from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.double import with_own_background
from flimfuse.processing.lifetime.instrument import AFTERPULSING, SPREAD, Instrument
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.pooled_pair import fit_pair
from flimfuse.processing.lifetime.result import Maps
from flimfuse.processing.lifetime.single import SingleFit, maximum_likelihood
from flimfuse.processing.lifetime.tables import LOG_STEP, SHIFT
from flimfuse.processing.sri_flimnet.tau_cache import trained
from flimfuse.processing.sri_flimnet.tau_setup import TauSetup, network_inputs, transfer

_EVERY = 8  # of the setup's lifetimes, to match the real instrument on


class TauNet:
    """The network for an instrument: trained if need be, and matched to its exact response and bins."""

    def __init__(self, single: SingleFit, align_irf: bool, progress: Progress) -> None:
        instrument = single.instrument
        setup = TauSetup.near(instrument)
        arrays = trained(setup, progress)
        self._layers = [(arrays[f"weight{n}"], arrays[f"bias{n}"]) for n in range(len(arrays) // 2)]
        self.response, self._extra_background = instrument.response, 0.0
        if instrument.values[SPREAD] and instrument.values[AFTERPULSING]:
            # In a mixture, one exponential can take a slow component for background that follows the light.
            found = single.found[single.usable]
            pair = with_own_background(instrument, found, fit_pair(instrument, found, align_irf, None))
            self.response, self._extra_background = pair.response, pair.extra_background
        shares = instrument.layout.shares(setup.lifetimes_ns[::_EVERY], self.response)[:, 0]
        self._weights = transfer(shares, arrays["moments"][::_EVERY]).astype(np.float32)
        self._range = setup.lifetimes_ns[[0, -1]] * [1.5, 0.5]

    def maps(self, instrument: Instrument, found: Pixels) -> Maps:
        """The lifetime, and an error that adds what an uncertain background and delay cost one exponential.

        A decay too fast or too slow for what the network has learnt keeps the fit of one exponential.
        """
        fits, flat = found.fits, instrument.layout.flat
        extra = self._extra_background * found.terms[:, AFTERPULSING] * ~found.hot
        background = np.maximum(fits[:, scoring.BACKGROUND] + extra, 0)
        signal = found.counts - found.cover * background.astype(np.float32)[:, None] * flat
        photons = signal.sum(axis=1)
        if not instrument.layout.exact:
            # The fitted exponential stands in for the time that a pixel's clock hid, and undoes its delay.
            rows, table = fits[:, scoring.ROW], instrument.table
            late = fits[:, scoring.DELAY, None] * table.planes[np.rint(rows).astype(np.intp), SHIFT]
            hidden = (1 - found.cover) * table.at(rows)[0] - found.cover * late
            signal = signal + fits[:, scoring.AMPLITUDE, None] * hidden
        layer = network_inputs(signal @ self._weights, photons, background * flat.sum())
        for weight, bias in self._layers[:-1]:
            layer = layer @ weight
            np.maximum(np.add(layer, bias, out=layer), np.float32(0), out=layer)
        lifetime, error = np.exp(np.clip(layer @ self._layers[-1][0] + self._layers[-1][1], -30, 30)).T
        shared = np.maximum(found.row_variance(instrument) - fits[:, scoring.SHOT_VARIANCE], 0)
        error = lifetime * np.sqrt(error**2 + LOG_STEP**2 * np.minimum(shared, 1e4))
        plain, plain_error = maximum_likelihood(instrument, found)["lifetime"]
        learnt = (self._range[0] < plain) & (plain < self._range[1])
        return {"lifetime": (np.where(learnt, lifetime, plain), np.where(learnt, error, plain_error))}
