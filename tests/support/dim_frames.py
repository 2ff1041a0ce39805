"""Single frames of photon-by-photon cubes through ``fit_lifetime`` and then ``upsample``."""

import numpy as np
from movies import BACKGROUND, BINS, MARGIN, PERIOD_NS, Movie, Scorer, photon_cube

import flimfuse
from flimfuse.simulators.scenes import make_scene


def upsampled(picture, cube, presets):
    fit = flimfuse.fit_lifetime(cube, bin_width_ns=PERIOD_NS / BINS, period_ns=PERIOD_NS)
    return [flimfuse.upsample(picture, fit.lifetime, fit.lifetime_std, preset=name) for name in presets]


def dye_means(lifetime, photons, presets, side, factor):
    """Each preset's mean over a uniform dye."""
    rng, even = np.random.default_rng([round(10 * lifetime), photons]), np.ones((1, side, side))
    cube = photon_cube(photons * even, lifetime * even, BACKGROUND * photons, rng)
    picture = rng.poisson(200, (factor * side, factor * side))
    return np.array([out.lifetime.mean() for out in upsampled(picture, cube, presets)])


def dim_frame(kind, photons, presets, side, seed):
    """Each preset's rms error, and the coverage of its 95% intervals."""
    scene = make_scene(kind, (side + 2 * MARGIN,) * 2, seed)
    movie = Movie(scene.light, scene.lifetimes, photons, seed)
    scorer, results = Scorer(movie, [0]), upsampled(*movie.shot(0), presets)
    return [(scorer.rms(out.lifetime), scorer.coverage(out.lifetime, out.lifetime_std)) for out in results]
