import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flimfuse import FlimfuseError
from flimfuse.core.calibration import CameraCalibration
from flimfuse.core.cube import Cube
from flimfuse.registration.fusion import interleave
from flimfuse.registration.homography import aligned, from_points, register, transform
from flimfuse.registration.layout import grid_shape, pixel_places, to_pitches

SPAD = np.array([[5, 4], [8, 121], [180, 117], [186, 9], [90, 60], [40, 30.5]])
MATRIX = np.array([[0.4, 4.8, 300], [4.9, -0.5, 420], [1e-5, -2e-5, 1]])
CAMERA = transform(MATRIX, to_pitches(SPAD, "flimera", (192, 128)))


def test_flimera_columns_come_in_pairs_however_the_file_is_turned():
    assert pixel_places("flimera", (192, 128))[7, :6].tolist() == [[7, x] for x in (0, 1, 4, 5, 8, 9)]
    assert pixel_places("flimera", (128, 192))[:4, 7].tolist() == [[y, 7] for y in (0, 1, 4, 5)]
    assert to_pitches([[0, 1.5]], "flimera", (192, 128)).tolist() == [[0, 2.5]]


@pytest.mark.parametrize("count", [4, 6])
def test_points_give_back_the_transform(count):
    found = from_points(CAMERA[:count], SPAD[:count], "flimera", (192, 128))
    np.testing.assert_allclose(found.matrix, MATRIX, rtol=1e-3, atol=1e-7)
    assert grid_shape(found) == (768, 1024)
    assert found.residual_pitch is None if count == 4 else found.residual_pitch < 0.01


@pytest.mark.parametrize(
    ("camera", "spad", "words"),
    [
        (CAMERA[:3], SPAD[:3], "four or more"),
        (CAMERA[[1, 0, 2, 3]], SPAD[:4], "same order"),
        (CAMERA + np.eye(6)[:, 4:5] * 60, SPAD, "point 5"),
        (CAMERA, SPAD[:, ::-1], "swapped"),
        (np.outer(range(4), [9, 9]), np.outer(range(4), [9, 9]), "in a line"),
    ],
)
def test_wrong_points_are_refused(camera, spad, words):
    with pytest.raises(FlimfuseError, match=words):
        from_points(camera, spad, "flimera", (192, 128))


@given(st.floats(0, 6.28), st.floats(2, 12), st.sampled_from([-1, 1]))
def test_a_ramp_is_registered_to_its_closed_form(angle, scale, mirror):
    matrix = np.eye(3)
    matrix[:2] = [[np.cos(angle), -np.sin(angle) * mirror, 0], [np.sin(angle), np.cos(angle) * mirror, 0]]
    matrix[:2] = matrix[:2] * scale + [[0, 0, 150], [0, 0, 140]]
    registration = aligned((48, 64), "square", (12, 16)).changed(matrix=matrix.tolist(), aligned=False)
    y, x = np.moveaxis(transform(matrix, np.moveaxis(np.indices((48, 64)), 0, -1) / 4), -1, 0)
    image = register(np.add.outer(3 * np.arange(300), np.arange(280)).astype(np.uint16), registration)
    inside = (y > 6) & (y < 293) & (x > 6) & (x < 273)
    np.testing.assert_allclose(image[inside], (3 * y + x)[inside], atol=0.1)
    assert np.isnan(image[(y < -1) | (y > 300) | (x < -1) | (x > 280)]).all()


def test_each_camera_pixel_s_offset_and_gain_are_taken_out():
    rng, shape = np.random.default_rng(0), (1500, 1700)
    camera = CameraCalibration(
        offset=rng.uniform(50, 900, shape), gain=rng.uniform(1, 3, shape), read_noise=np.ones(shape)
    )
    registration = from_points(CAMERA, SPAD, "flimera", (192, 128))
    for factor, electrons in ((4, 400), (4, 7), (1, 400)):
        frame = (camera.offset + camera.gain * electrons).astype(np.float32)
        image = register(frame, registration.changed(factor=(factor, factor)), camera)
        assert np.isfinite(image).mean() > 0.9
        np.testing.assert_allclose(image[np.isfinite(image)], electrons, rtol=1e-3)


def test_two_shots_fuse_without_stripes_from_bleaching():
    rng = np.random.default_rng(0)
    ramp = 1 + np.arange(256) / 256
    columns = np.arange(128) // 2 * 4 + np.arange(128) % 2
    shots = [
        rng.poisson(light * ramp[columns + shift, None], (192, 128, 326))
        for light, shift in ((1, 0), (0.9, 2))
    ]
    fused = interleave([Cube(counts, 0.04, 12.5) for counts in shots], [(0, 0), (0, 2)], "flimera").counts
    assert fused.shape == (192, 256, 326)
    np.testing.assert_allclose(fused.mean(axis=(0, 2)), 0.9 * ramp, rtol=0.02)
    np.testing.assert_array_equal(fused[:, columns + 2], shots[1])
