from dataclasses import replace
from itertools import count

import cv2
import numpy as np
import pytest
import tifffile
from cultures import camera, culture, identities, share_kept
from skimage.measure import regionprops

from flimfuse.processing.analysis.cells.carrying import Carrier
from flimfuse.processing.analysis.cells.growing import are_nuclei, grow_cells
from flimfuse.processing.analysis.cells.membranes import find_walled_cells
from flimfuse.processing.analysis.cells.segmentation import find_cells
from flimfuse.processing.analysis.cells.shapes import Shapes, label_sums
from flimfuse.processing.analysis.cells.size import cell_diameter, judged
from flimfuse.processing.analysis.cells.tracking import Tracker


def discs(places, radius=12, shape=(96, 160), seed=0):
    y, x = np.indices(shape)
    light = np.max([np.hypot(y - cy, x - cx) < radius for cy, cx in places], axis=0)
    return np.random.default_rng(seed).poisson(20 + 200 * light).astype(np.float32)


def followed(images, diameter=24):
    tracker, labels, parents = Tracker(min(diameter, 24), count(1)), [], {}
    for image in images:
        found = find_cells(image, diameter)
        own, tracks = tracker.follow(found.labels, found.light, mend=True)
        labels.append(
            np.take([0, *(t.number for t in tracks)], replace(found, labels=own).enlarged(image.shape))
        )
        parents |= {track.number: track.parent for track in tracks}
    return labels, parents


def test_shapes_agree_with_scikit_image():
    rng = np.random.default_rng(0)
    labels, values = rng.integers(0, 6, (9, 7)).repeat(3, axis=1), rng.random((9, 21))
    shapes, peers = Shapes.of(labels), regionprops(labels, values)
    np.testing.assert_allclose(shapes.centre, [peer.centroid for peer in peers])
    np.testing.assert_allclose(shapes.spread, [np.cov(p.coords.T, ddof=0) + np.eye(2) / 12 for p in peers])
    np.testing.assert_allclose(label_sums(labels, values, 5), [p.intensity_mean * p.area for p in peers])
    union, joined = shapes.unions(np.array([0]), np.array([3])), Shapes.of(np.isin(labels, (1, 4)) * 1)
    np.testing.assert_allclose(union.spread, joined.spread)


@pytest.mark.parametrize("radius", [6, 15, 40])
def test_touching_cells_are_found_at_any_size(radius):
    (picture,) = culture(1, (14 * radius, 16 * radius), 20, radius, dividing=0, seed=radius)
    image = camera(picture, np.random.default_rng(0)).astype(np.float32)
    image[:, :2] = np.nan
    diameter = cell_diameter(image)
    assert diameter == pytest.approx(2 * radius, rel=0.2)
    labels = find_cells(image, diameter).enlarged(image.shape)
    pairs = [(picture.labels == cell, labels == n) for cell, (n,) in identities([picture], [labels]).items()]
    assert np.mean([(a & b).sum() / (a | b).sum() > 0.7 for a, b in pairs]) >= 0.9


@pytest.mark.parametrize("level", [np.nan, 0, 300])
def test_a_blank_picture_has_no_cells(level):
    noise = np.random.default_rng(0).normal(0, np.sqrt(level), (200, 200))
    assert judged((level + noise).astype(np.float32)) is None


def test_cells_that_show_only_their_membranes_are_found_by_those_and_keep_their_numbers():
    rng, (y, x) = np.random.default_rng(0), np.indices((160, 192))
    seeds = 32 * np.argwhere(np.ones((5, 6))) + 16 + rng.uniform(-8, 8, (30, 2))
    tracker, numbers = Tracker(24, count(1)), []
    for frame in range(4):
        apart = np.hypot(y - seeds[:, :1, None], x - frame - seeds[:, 1:, None])
        truth, gap = apart.argmin(axis=0), np.diff(np.sort(apart, axis=0)[:2], axis=0)[0]
        image = rng.poisson(15 + 100 * np.exp(-((gap / 3) ** 2))).astype(np.float32)
        if not frame:
            _, diameter, membranes = judged(image)
            assert (diameter, membranes) == (pytest.approx(36, rel=0.15), True)
        found = find_walled_cells(image, diameter)
        own, tracks = tracker.follow(found.labels, found.light, mend=True)
        labels = np.take([0, *(t.number for t in tracks)], replace(found, labels=own).enlarged(image.shape))
        numbers.append([np.bincount(labels[truth == cell]).argmax() for cell in range(30)])
        assert np.mean(np.take(numbers[0], truth) == labels) > 0.93
    assert len(set(numbers[0])) == 30


def test_only_a_nucleus_in_every_cell_is_taken_for_nuclei():
    places = np.array([(24, 30), (24, 80), (24, 130), (70, 30), (70, 80), (70, 130)])
    cells = judged(picture := discs(places, 20))
    specks = np.concatenate([places + step for step in ((-11, 0), (11, 0), (0, -11), (0, 11))])
    markers = discs(places, 9), discs(places[:3], 9), discs(places, 19), discs(specks, 5)
    found = [are_nuclei(marker, judged(marker, membranes=False), picture, cells) for marker in markers]
    assert found == [True, False, False, False]


def test_real_nuclei_are_counted_and_their_cells_grown(data_file):
    """The picture shows 11 cells, two of which have a nucleus with lobes that count by themselves."""
    nuclei, bodies = (
        cv2.imread(str(data_file(f"cells/hpa/89_B5_1_{colour}.jpg"))).max(axis=-1)
        for colour in ("blue", "green")
    )
    found = find_cells(nuclei, diameter := cell_diameter(nuclei))
    assert 11 <= found.labels.max() <= 14
    assert are_nuclei(nuclei, judged(nuclei, diameter), bodies, judged(bodies, 400))
    cells = grow_cells(found.labels, bodies, diameter).enlarged(bodies.shape)
    assert bodies[cells > 0].sum() > 0.95 * bodies.sum()
    assert (cells > 0).mean() < 0.5
    mitotic = tifffile.imread(data_file("cells/human_cc0/d1.tif"))
    assert 19 <= find_cells(mitotic, cell_diameter(mitotic)).labels.max() <= 25


def test_cells_keep_their_numbers_in_a_crowd_and_daughters_name_their_mothers():
    pictures, rng = list(culture(30, count=30, seed=11)), np.random.default_rng(0)
    labels, parents = followed([camera(picture, rng) for picture in pictures], 30)
    assert share_kept(pictures, labels) >= 0.9
    numbers = identities(pictures, labels)
    mothers = [cell - 2000 for cell, course in numbers.items() if 2000 < cell < 3000 and len(course) > 4]
    named = [numbers[m][-1] in (parents[numbers[m + side][-1]] for side in (2000, 4000)) for m in mothers]
    assert len(named) >= 4
    assert np.mean(named) >= 0.8


def test_cells_that_press_together_without_a_neck_part_as_they_came():
    gaps = [*range(36, 14, -3), *[15] * 12, *range(15, 38, 3)]
    labels, parents = followed([discs([(48, 80 - gap / 2), (48, 80 + gap / 2)], seed=gap) for gap in gaps])
    assert [(own[48, 70], own[48, 90]) for own in labels] == [(1, 2)] * len(gaps)
    assert parents == {1: 0, 2: 0}


def test_cells_outlast_a_dark_frame_and_a_jump_of_the_stage():
    places = np.random.default_rng(1).uniform(-6, 6, (20, 2)) + 40 + 42 * np.argwhere(np.ones((4, 5)))
    before, after = (discs(places + shift, shape=(240, 280)) for shift in ((0, 0), (14, 22)))
    labels, parents = followed([before, np.zeros_like(before), before, after])
    y, x = np.rint(places).astype(int).T
    assert len(parents) == 20
    np.testing.assert_array_equal(labels[3][y + 14, x + 22], labels[0][y, x])


@pytest.mark.parametrize("noise", [0, 10])
def test_given_outlines_stay_where_nothing_moves_however_even_the_picture(noise):
    rng, first = np.random.default_rng(0), np.zeros((96, 160), np.int32)
    first[10:40, 10:50], first[50:80, 70:110], first[20:30, 120:130], first[60:66, 82:96] = 1, 2, 3, 4
    images = (100.3 + 50 * (first == 2) + rng.normal(0, noise, (20, *first.shape))).astype(np.float32)
    carrier = Carrier(first, images[0])
    np.testing.assert_array_equal([carrier.follow(image) for image in images][-1], first)


def test_given_outlines_stay_on_still_cells_and_go_with_moving_ones():
    images = [discs([(30, 30), (66, 30 + 2.3 * n)], seed=n) for n in range(40)]
    first = np.zeros((96, 160), np.int32)
    first[20:41, 20:41], first[56:77, 20:41] = 1, 2
    first[5:15, 100:150] = 3  # on the background, which has nothing to follow
    carrier = Carrier(first, images[0])
    last = [carrier.follow(image) for image in images][-1]
    np.testing.assert_array_equal(last == 1, first == 1)
    np.testing.assert_allclose(Shapes.of(last).centre[2], Shapes.of(first).centre[2], atol=2)
    np.testing.assert_allclose(Shapes.of(last).centre[1], (66, 30 + 2.3 * 39), atol=1)
