"""What example-based super-resolution is measured against. Each gives a picture five times finer."""

import cv2
import numpy as np
from example_based_scenes import SIGMAS, segments
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import cKDTree
from skimage.restoration import richardson_lucy


def bicubic(image):
    return cv2.resize(np.float32(image), None, fx=5, fy=5, interpolation=cv2.INTER_CUBIC)


def deconvolved(image, blur_px):
    """Fifty rounds of scikit-image's Richardson–Lucy, above the image's lowest tenth."""
    sigma = 5 * blur_px / SIGMAS
    line = cv2.getGaussianKernel(2 * round(3 * sigma) + 1, sigma)
    fine = np.pad(bicubic(image - np.quantile(image, 0.1)).clip(1e-6), 30, "symmetric")
    return richardson_lucy(fine, np.float32(line @ line.T), 50, clip=False)[30:-30, 30:-30]


def lucy_stops(image, blur_px, floor, stops=(10, 20, 50, 100, 200, 400, 800)):
    """Richardson–Lucy from the camera's own pixels, above the quantile ``floor``, after each of ``stops``."""
    sigma = np.sqrt((5 * blur_px / SIGMAS) ** 2 - 2)
    down, across = (gaussian_filter1d(np.eye(n).repeat(5, axis=1), sigma) for n in image.shape)
    light = (image - np.quantile(np.float64(image), floor)).clip(1e-6)
    picture = np.ones(np.multiply(image.shape, 5))
    for done in range(1, max(stops) + 1):
        picture = picture * (down.T @ (25 * light / (down @ picture @ across.T + 1e-12)) @ across)
        if done in stops:
            yield done, picture


def plain_library(snr):
    """The paper's patches of straight segments, with the input's noise, in a k-d tree of 16 components."""
    fields = [segments(1000 + seed, 10, snr) for seed in range(24)]
    blurred = np.concatenate([_patches(bicubic(image), 21, 5) for image, _ in fields])
    sharp = np.concatenate([_patches(np.float32(truth[3:-3, 3:-3]), 15, 5) for _, truth in fields])
    components = np.linalg.eigh(blurred.T @ blurred)[1][:, -16:]
    return cKDTree(blurred @ components), components, sharp


def plain_examples(image, library):
    """The nearest patch at 16 shifts, without propagation. Filaments must peak at 1 on a ground of 0."""
    tree, components, sharp = library
    fine = np.pad(bicubic(image), 18, "symmetric")
    found = sharp[tree.query(_patches(fine, 21, 3) @ components, eps=0.5, workers=-1)[1]]
    count = (len(fine) - 21) // 3 + 1
    total = np.zeros_like(fine)
    for y, x in np.ndindex(15, 15):
        total[3 + y :: 3, 3 + x :: 3][:count, :count] += found[:, 15 * y + x].reshape(count, count)
    return total[18:-18, 18:-18] / 25


def _patches(image, side, step):
    return sliding_window_view(image, (side, side))[::step, ::step].reshape(-1, side * side)
