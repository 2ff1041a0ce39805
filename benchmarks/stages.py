"""Each stage of a full-size pair (2048×2048 and 192×128×326, to 768×1024), beside plain baselines.

python benchmarks/stages.py [--photons 150]
"""

import argparse
import time
from itertools import islice

import cv2
import numpy as np
from common import print_table, times_ms

from flimfuse.core.recipe import Recipe
from flimfuse.processing import pipeline
from flimfuse.processing.runtime.worker import set_up_process
from flimfuse.registration.homography import register
from flimfuse.rig.bench import simulated_jobs, stream_of


def guided_filter(guide, rough, radius=4, softness=0.02):
    """He's guided filter from OpenCV's box filters, the usual way to upsample along a guide."""
    guide = guide / guide.mean()

    def mean(image):
        return cv2.blur(image, (2 * radius + 1,) * 2)

    slope = (mean(guide * rough) - mean(guide) * mean(rough)) / (mean(guide**2) - mean(guide) ** 2 + softness)
    return mean(slope) * guide + mean(mean(rough) - slope * mean(guide))


def timed(name, work, repeats=40):
    work()
    before = time.process_time()
    times = times_ms(work, repeats, warm_up=0)
    return [name, f"{np.median(times):.1f}", f"{1000 * (time.process_time() - before) / repeats:.1f}"]


def main(photons):
    rig, jobs = simulated_jobs("full", photons)
    recipe, frame = Recipe(), rig.frame(0, 0.0, 1000 / 30)
    set_up_process()
    stream = [*islice(stream_of(jobs, recipe), 64)][35:]  # whose windows are full
    key = next(first for first, _ in stream if first.learn)
    first, follower = next(both for both in stream if both[1].anchor is not None)
    anchor = next(second for _, second in stream if second.anchor is None)
    job, pair = jobs[0], jobs[0].pairs[0]
    samples = pipeline.own_samples(job, recipe)
    stages = {
        "Register": lambda: register(frame, job.registration, job.calibrations.camera),
        "Measure": lambda: pipeline.measure(first, recipe),
        "Of which the fit": lambda: pipeline.fit_cube(
            pair.spad, job.calibrations, recipe, memory=dict(first.memory["fit"]), learn=False
        ),
        "Measure a key frame": lambda: pipeline.measure(key, recipe),
        "Reconstruct from 31 frames": lambda: pipeline.reconstruct(anchor, recipe),
        "Carry an anchor's images to a follower": lambda: pipeline.reconstruct(follower, recipe),
        "Reconstruct from one": lambda: pipeline.upsample_samples(samples, recipe),
    }
    print_table(["Stage", "Wall (ms)", "Processor (ms)"], [timed(*stage) for stage in stages.items()])

    truth, rough = rig.truth(job.registration, 0.0).lifetime, samples.interpolated()
    settings = [(radius, softness) for radius in (2, 3, 4, 6, 8, 12) for softness in (0.003, 0.03, 0.3)]
    best = min(settings, key=lambda s: np.mean((guided_filter(pair.intensity, rough, *s) - truth) ** 2))
    methods = {
        "live": lambda: pipeline.upsample_samples(samples, recipe).images["lifetime"],
        "Bilinear": samples.interpolated,
        "OpenCV guided filter, tuned on the truth, after bilinear": lambda: guided_filter(
            pair.intensity, rough, *best
        ),
    }
    rows = [
        [*timed(name, work, 5)[:2], f"{np.sqrt(np.mean((work() - truth) ** 2)):.3f}"]
        for name, work in methods.items()
    ]
    print_table(["Upsampling", "Wall (ms)", "Rms error (ns)"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photons", type=float, default=150)
    main(parser.parse_args().photons)
