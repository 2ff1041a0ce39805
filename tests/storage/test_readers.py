import errno
from unittest.mock import Mock

import h5py
import numpy as np
import ptufile
import pytest
import scipy.io
import tifffile
from eztime import write_histogram, write_stream

from flimfuse import FlimfuseError, read_cube, read_image

DECAY = 40 * np.exp(-((np.arange(50) - 6) % 50) / 9)
COUNTS = np.random.default_rng(0).poisson(DECAY, (7, 9, 50)).astype(np.uint16)


def save_mat73(path, counts):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["cube"] = counts.T.astype(float)


def save_pages(path, counts):
    for page in np.moveaxis(counts, 2, 0):
        tifffile.imwrite(path, page, append=True)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", np.save),
        ("a.npy", lambda path, counts: np.save(path, np.asfortranarray(counts[None].astype(">f8")))),
        ("a.npz", lambda path, counts: np.savez(path, cube=counts, image=counts[..., 0], note="text")),
        (
            "a.MAT",
            lambda path, counts: scipy.io.savemat(
                path, {"cube": counts * 1.0, "who": "text"}, appendmat=False
            ),
        ),
        ("a.mat", save_mat73),
        ("a.tif", tifffile.imwrite),
        ("a.tif", lambda path, counts: tifffile.imwrite(path, np.moveaxis(counts, 2, 0), imagej=True)),
        ("a.tiff", save_pages),
        ("a.h5", write_histogram),
        ("a.ds3d", lambda path, counts: write_histogram(path, counts, "3f2a9c1e-0b7d")),
    ],
)
def test_every_container_gives_the_same_cube(tmp_path, name, save):
    save(tmp_path / name, COUNTS)
    cube = read_cube(tmp_path / name, 12.5, 0.25)
    np.testing.assert_array_equal(cube.counts, COUNTS)
    assert (cube.bin_width_ns, cube.period_ns, cube.times_ns[2]) == (0.25, 12.5, 0.5)
    path = tmp_path / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(FlimfuseError, match=name):
        read_cube(path, 12.5, 0.25)


def test_one_of_several_arrays_must_be_named(tmp_path):
    np.savez(tmp_path / "a.npz", red=COUNTS[..., 0], Green=COUNTS[..., 7])
    with pytest.raises(FlimfuseError, match=r"red \(7×9\), Green \(7×9\).*a\.npz:red"):
        read_image(tmp_path / "a.npz")
    np.testing.assert_array_equal(read_image(f"{tmp_path}/a.npz:green"), COUNTS[..., 7])
    with pytest.raises(FlimfuseError, match="no image named 'blue'"):
        read_image(tmp_path / "a.npz", variable="blue")


def test_an_ambiguous_axis_order_is_asked_about(tmp_path):
    np.save(tmp_path / "first.npy", np.moveaxis(COUNTS, 2, 0))
    tifffile.imwrite(tmp_path / "flat.tif", np.ones((20, 20, 20), np.uint8))
    for name in ("first.npy", "flat.tif"):
        with pytest.raises(FlimfuseError, match="which axis"):
            read_cube(tmp_path / name, 12.5, 0.25)
    np.testing.assert_array_equal(read_cube(tmp_path / "first.npy", 12.5, 0.25, axes="hyx").counts, COUNTS)


@pytest.mark.parametrize(
    ("counts", "timing", "words"),
    [
        (COUNTS - 1.0, (12.5, 0.25), "negative counts"),
        (COUNTS / 3, (12.5, 0.25), "fractional"),
        (COUNTS * np.nan, (12.5, 0.25), "NaN"),
        (COUNTS, (None, 0.25), "laser rate is not known"),
        (COUNTS, (12.5, None), "bin width is not known"),
        (COUNTS, (12.5, 41.1), "nanoseconds"),
        (np.zeros((0, 4, 4)), (12.5, 0.25), "no cube"),
        (np.full((2, 2, 2), None), (12.5, 0.25), "damaged"),
    ],
)
def test_a_bad_cube_is_refused(tmp_path, counts, timing, words):
    np.save(tmp_path / "a.npy", counts)
    with pytest.raises(FlimfuseError, match=words):
        read_cube(tmp_path / "a.npy", *timing)


def test_a_flimera_stream_is_decoded(tmp_path):
    photons = [(191, 126, 4094), (0, 1, 3548)] + [(5, 7, 3600)] * 300
    whole = read_cube(write_stream(tmp_path / "a.h5", photons), 20.0)
    assert whole.counts.shape == (192, 128, 4096)
    assert (whole.counts[191, 126, 4094], whole.counts[5, 7, 3600], whole.counts.sum()) == (1, 300, 302)
    assert (whole.bin_width_ns, whole.readouts, whole.exposure_ms) == pytest.approx((0.0411, 3, 0.2))
    bounded = write_stream(tmp_path / "b.h5", photons, BinRangeLowerBounds=3548, BinRangeUpperBounds=4094)
    np.testing.assert_array_equal(read_cube(bounded, 20.0).counts, whole.counts[..., 3548:4095])
    with pytest.raises(FlimfuseError, match="laser rate"):
        read_cube(bounded)


def test_ptu_channels_frames_and_a_stray_photon(tmp_path):
    data = np.zeros((2, 7, 9, 2, 400), np.uint16)
    data[..., 1, :50], data[0, 0, 0, 0, 3], data[0, 3, 3, 1, 399] = COUNTS, 1, 1
    ptufile.imwrite(tmp_path / "a.ptu", data[..., :50].copy(), 12.5e-9, 0.25e-9)
    with pytest.raises(FlimfuseError, match="more than one cube"):
        read_cube(tmp_path / "a.ptu")
    np.testing.assert_array_equal(read_cube(tmp_path / "a.ptu", variable="1").counts, 2 * COUNTS)
    ptufile.imwrite(tmp_path / "a.ptu", data, 100e-9, 0.25e-9)
    raw = (tmp_path / "a.ptu").read_bytes()
    (tmp_path / "a.ptu").write_bytes(raw.replace(np.float64(100e-9).tobytes(), np.float64(12.5e-9).tobytes()))
    cube = read_cube(tmp_path / "a.ptu", variable="1")
    np.testing.assert_array_equal(cube.counts.sum(axis=(0, 1))[:50], 2 * COUNTS.sum(axis=(0, 1)))
    assert cube.counts.shape[2] < 53
    assert (cube.bin_width_ns, cube.period_ns) == pytest.approx((0.25, 12.5))
    (tmp_path / "a.ptu").write_bytes(raw[:-4000])
    with pytest.raises(FlimfuseError, match="cut short"):
        read_cube(tmp_path / "a.ptu", variable="1")


def test_real_files_bring_their_timing_unless_it_is_nonsense(data_file, tmp_path):
    cell, irf, nut = (
        read_cube(data_file(f"tcspc/{name}")) for name in ("vf21_0mV.sdt", "vf21_irf.sdt", "hazelnut.ptu")
    )
    assert (cell.counts.shape, irf.counts.shape, nut.counts.shape) == (
        (64, 64, 256),
        (1, 1, 256),
        (256, 256, 134),
    )
    assert (1000 / cell.period_ns, 1000 / nut.period_ns) == pytest.approx((80.5, 78.02), abs=0.01)
    with pytest.raises(FlimfuseError, match="laser rate is not known"):
        read_cube(data_file("tcspc/beads.sdt"))
    (tmp_path / "cut.sdt").write_bytes(data_file("tcspc/vf21_0mV.sdt").read_bytes()[:100_000])
    with pytest.raises(FlimfuseError, match="cut short"):
        read_cube(tmp_path / "cut.sdt")


def test_the_real_pair_reads_from_a_tiff_in_either_order(data_file, tmp_path):
    counts = read_cube(data_file("spad_cmos_pair/spad.mat"), 12.5, 0.047).counts
    for stack in (counts, np.moveaxis(counts, 2, 0)):
        tifffile.imwrite(tmp_path / "a.tif", stack)
        np.testing.assert_array_equal(read_cube(tmp_path / "a.tif", 12.5, 0.047).counts, counts)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError("Unable to allocate 9 GiB"), "not enough memory"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left"),
        (NotImplementedError("this compression"), "may be sound"),
    ],
)
def test_a_sound_file_is_not_called_damaged_for_another_cause(tmp_path, monkeypatch, error, words):
    np.save(tmp_path / "a.npy", np.ones((8, 8)))
    monkeypatch.setattr(np, "load", Mock(side_effect=error))
    with pytest.raises(FlimfuseError, match=words) as refusal:
        read_image(tmp_path / "a.npy")
    assert "damaged" not in str(refusal.value).replace(str(tmp_path), "")


def test_nor_for_the_readers_own_mistake(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.ones((8, 8)))
    monkeypatch.setattr(np, "load", lambda path: np.rec.array([(1, 2)]).StopInfo)  # which numpy raises
    with pytest.raises(FlimfuseError, match="may be sound"):
        read_image(tmp_path / "a.npy")
    np.savez(tmp_path / "a.npz", image=np.ones((8, 8)), period_ns=np.zeros(0))
    with pytest.raises(FlimfuseError, match="may be sound"):
        read_image(tmp_path / "a.npz")
