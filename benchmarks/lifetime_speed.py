"""Time of the whole fit of a 192×128×326 cube, beside flimlib and phasorpy on the same cube."""

from functools import partial

import numpy as np
from common import print_table, times_ms
from lifetime_decays import flimlib_marquardt, phasorpy_lifetime

from flimfuse.core import parallel
from flimfuse.processing.calibration import calibrate_spad
from flimfuse.processing.lifetime import METHODS, fit_lifetime
from flimfuse.simulators.faults import SpadFaults, spad_response
from flimfuse.simulators.scenes import Scene, make_scene
from flimfuse.simulators.spad import SpadArray

SHAPE = (192, 128, 326)
TIMING = {"bin_width_ns": 0.0411, "period_ns": 12.5}


def main():
    rng, response, scene = np.random.default_rng(0), spad_response(), make_scene("membranes", SHAPE[:2])
    ideal = SpadArray(SpadFaults.none(SHAPE), response, **TIMING)
    faulty = SpadArray(SpadFaults.draw(SHAPE, rng), response, **TIMING, readout_hz=2e5)

    def uniform(photons, lifetime_ns):
        return Scene(
            np.full((1, *SHAPE[:2]), photons, np.float32), np.full((1, *SHAPE[:2]), lifetime_ns, np.float32)
        )

    dye, dark = (faulty.expose(uniform(photons, 2.5), 1000, rng) for photons in (3000, 0))
    calibration = calibrate_spad(dye, dark)
    irf = ideal.expose(uniform(40, 0.005), 33, rng, background=0.1).counts.sum(axis=(0, 1))
    rows = []
    for photons in (50, 500):
        light = Scene(photons * scene.light, scene.lifetimes)
        clean, real = ideal.expose(light, 33, rng, 0.03 * photons).counts, faulty.expose(light, 33, rng)
        known = {"calibration": calibration, "exposure_ms": 33, "readouts": real.readouts}
        peer = {
            id(counts): times_ms(flimlib_marquardt(counts, 0.0411, 68, 304), repeats=1, warm_up=0)[0]
            for counts in (clean, real.counts)
        }
        phasor = np.median(times_ms(partial(phasorpy_lifetime, clean[..., :304], irf[:304]), repeats=5))
        for name, counts, options in (
            ("Measured IRF", clean, {"irf": irf}),
            ("No IRF", clean, {}),
            ("Faulty array, calibrated", real.counts, known),
            ("Faulty array, no calibration or IRF", real.counts, {}),
        ):
            job = partial(fit_lifetime, counts.astype(np.uint16), **TIMING, **options)
            ours, theirs = np.median(times_ms(job, repeats=15)), peer[id(counts)]
            threads, parallel.THREADS = parallel.THREADS, 1
            alone = np.median(times_ms(job, repeats=7))
            memory = {}
            times_ms(partial(job, memory=memory), repeats=3)  # as the first key frames do
            stream = np.median(times_ms(partial(job, memory=memory, learn=False), repeats=7))
            parallel.THREADS = threads
            rows.append([name, photons, *(f"{ms:.0f}" for ms in (ours, alone, stream, theirs, phasor))])
    ours = ["ms", "ms, one thread", "ms, one thread, in a stream"]
    print_table(["Case", "Photons a pixel", *ours, "flimlib ms", "phasorpy ms"], rows)
    jobs = [partial(fit_lifetime, clean, **TIMING, irf=irf, method=method) for method in METHODS[1:]]
    jobs.append(partial(calibrate_spad, dye, dark))
    print_table([*METHODS[1:], "calibrate_spad"], [[f"{np.median(times_ms(job, 3)):.0f} ms" for job in jobs]])


if __name__ == "__main__":
    main()
