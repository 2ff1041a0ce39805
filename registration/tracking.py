"""Where a frame's samples were really taken: drift between the detectors, and moves between shots."""

from dataclasses import dataclass

import cv2
import numpy as np

from flimfuse.core.geometry import Registration
from flimfuse.core.job import Pair
from flimfuse.core.stream import Memory
from flimfuse.core.threads import one_blas_thread
from flimfuse.registration.homography import shifted, warp
from flimfuse.registration.layout import sample_positions
from flimfuse.registration.matching import STENCIL, correlation, refine, sample, usable

REACH_PITCHES = 6
_LEAST_PITCHES = 0.05
_FEWEST, _TRACKED = 100, 3000


@dataclass(frozen=True, eq=False)
class Placement:
    """The guide image, the positions on it of all shots' samples with their rows stacked, and what was
    measured.
    """

    guide: np.ndarray
    positions: np.ndarray
    measured: dict[str, float]


def place_samples(
    pairs: list[Pair],
    brightness: list[np.ndarray | None],
    registration: Registration,
    track_drift: bool,
    memory: Memory,
) -> Placement:
    """Put every shot's samples on the first shot's picture.

    ``brightness`` is each shot's photon image, NaN where a pixel is dead. Matching it to the camera's picture
    gives the drift, or a shifter's real move. The grid stays with the SPAD array, so it is the picture that
    is moved. Matching the pictures to each other gives a stage's real move, and the specimen's own motion.
    """
    base, pitch = sample_positions(registration), np.array(registration.factor, float)
    guide = pairs[0].intensity
    measured: dict[str, float] = {}
    placed: list[np.ndarray] = []
    views = []
    for shot, (pair, photons) in enumerate(zip(pairs, brightness, strict=True)):
        positions = base if pair.camera_moved else base + pitch * pair.shift
        tracked = photons is not None and (shot > 0 or (track_drift and not registration.aligned))
        offset = (
            _drift(photons, positions, pair.intensity, pitch, {} if shot else memory)
            if photons is not None and tracked
            else np.zeros(2)
        )
        if shot == 0 and offset.any():
            guide = warp(guide, shifted(offset), guide.shape)
        elif shot > 0:
            expected = pitch * np.subtract(pair.shift, pairs[0].shift) * pair.camera_moved
            shift, flow = _motion(pair.intensity, guide, expected, pitch)
            positions = positions + offset
            if flow is None:
                views.append(warp(pair.intensity, shifted(-shift), guide.shape))
            else:
                y, x = np.moveaxis(
                    np.clip(np.rint(positions), 0, np.subtract(guide.shape, 1)).astype(int), -1, 0
                )
                positions += flow[y, x]
            positions += shift
            offset = np.median((positions - placed[0]).reshape(-1, 2), axis=0)
        if tracked:
            name = f"shot{shot}" if shot else "drift"
            measured |= {
                f"{name}_{axis}_pitch": float(value) for axis, value in zip("yx", offset / pitch, strict=True)
            }
        placed.append(positions)
    return Placement(_averaged(guide, views), np.concatenate(placed), measured)


def _drift(
    photons: np.ndarray, positions: np.ndarray, image: np.ndarray, pitch: np.ndarray, memory: Memory
) -> np.ndarray:
    """The offset in ``memory`` while the samples agree with the image there as they did; else a new one."""
    values, points = usable(photons, positions, _TRACKED)
    if memory:
        (score, *peak), (score_then, *peak_then) = (
            _peak(values, points + memory["offset"], image, pitch),
            memory["peak"],
        )
        if score > score_then - 0.03 and np.hypot(*np.subtract(peak, peak_then)) < _LEAST_PITCHES:
            return memory["offset"]
    offset = find_offset(values, points, image, pitch)
    memory |= {"offset": offset, "peak": _peak(values, points + offset, image, pitch)}
    return offset


def _peak(values: np.ndarray, points: np.ndarray, image: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """The samples' correlation with the image, and the (y, x) in pitches at which a parabola puts its top."""
    if len(values) < _FEWEST:
        return np.full(3, np.nan)
    scores = correlation(np.sqrt(values), sample(image, points + STENCIL * pitch / 2))
    after, before = scores[1::2], scores[2::2]
    return np.append(scores[0], (after - before) / (4 * np.maximum(2 * scores[0] - after - before, 1e-6)))


@one_blas_thread()
def find_offset(values: np.ndarray, points: np.ndarray, image: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """The shift (y, x) in pixels that makes samples agree with an image.

    Zero unless the evidence is clear.
    """
    values, points = usable(values, points, _TRACKED)
    if len(values) < _FEWEST:
        return np.zeros(2)
    trials = np.mgrid[-REACH_PITCHES : REACH_PITCHES + 1, -REACH_PITCHES : REACH_PITCHES + 1].reshape(2, -1).T
    few, near = usable(values, points.astype(np.float32), 400)
    few = np.minimum(few, np.quantile(few, 0.99))
    scores = correlation(few, sample(image, near + (trials * pitch).astype(np.float32)[:, None]))
    best = np.argmax(scores - 0.01 * np.hypot(*trials.T))  # along a stripe, stay put
    if scores[best] < 0.3:
        return np.zeros(2)
    if not trials[best].any():  # the usual case, settled without smoothing the whole image
        nudge = refine(values, points, image, freedoms=2, steps=1).matrix[:2, 2]
        if np.hypot(*nudge / pitch) < _LEAST_PITCHES / 3:
            return np.zeros(2)
    image = cv2.GaussianBlur(image, (5, 5), 0.3 * pitch.min())  # noisy slopes stall the fit
    match = refine(values, points + trials[best] * pitch, image, freedoms=2, steps=6)
    offset, reach = trials[best] * pitch + match.matrix[:2, 2], np.hypot(*match.matrix[:2, 2] / pitch)
    clear = np.hypot(*offset) > max(4 * match.error_px, _LEAST_PITCHES * pitch.min())
    return offset if clear and reach < 1.5 else np.zeros(2)


def _averaged(guide: np.ndarray, views: list[np.ndarray]) -> np.ndarray:
    """The guide with less noise, from other views of a still specimen, each scaled to its brightness."""
    for count, view in enumerate(views, 2):
        both = np.isfinite(guide + view)
        if (light := view[both].sum(dtype=float)) > 0:
            gain = np.float32(guide[both].sum(dtype=float) / light)
            guide = np.where(both, guide + (gain * view - guide) / np.float32(count), guide)
    return guide


def _motion(
    image: np.ndarray, guide: np.ndarray, expected: np.ndarray, pitch: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The shift that takes one picture to the guide and, if the specimen changed shape, each pixel's flow on
    top.
    """
    lattice = np.moveaxis(np.mgrid[: image.shape[0] : 3, : image.shape[1] : 3], 0, -1)
    shift = expected + find_offset(image[::3, ::3], lattice + expected, guide, pitch)
    if min(image.shape) < 32:
        return shift, None
    moved_back = warp(guide, shifted(shift), guide.shape)
    shared = np.isfinite(image) & np.isfinite(moved_back)
    if not shared.any():
        return shift, None
    first, second = _levelled(image, shared), _levelled(moved_back, shared)
    second[~shared] = first[~shared]
    optical_flow = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_FAST)
    optical_flow.setFinestScale(1)
    flow = optical_flow.calc(first, second, None)[..., ::-1]  # type: ignore[call-overload]
    soft, other = (cv2.GaussianBlur(part.astype(np.float32), (0, 0), 1.5) for part in (first, second))
    before, after = (
        np.nanmean((sample(other, at) - soft[::3, ::3]) ** 2) for at in (lattice, lattice + flow[::3, ::3])
    )
    return shift, flow if after < 0.5 * before else None  # otherwise it would only follow the noise


def _levelled(image: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """As 8 bits between its own dark and bright levels, which takes out bleaching."""
    low, high = np.quantile(image[shared][::7], [0.01, 0.999])
    return (
        255 * np.sqrt(np.clip((np.nan_to_num(image, nan=low) - low) / (high - low + 1e-20), 0, 1))
    ).astype(np.uint8)
