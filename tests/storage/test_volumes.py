import json
import shutil

import numpy as np
import pytest
import tifffile
import zarr
from one_detector_runs import store_run

from flimfuse import FlimfuseError, read_cube, read_image
from flimfuse.core.cube import Cube
from flimfuse.core.job import Outcome
from flimfuse.core.recipe import Recipe
from flimfuse.registration.homography import own_grid
from flimfuse.runs.raw import Raw
from flimfuse.storage.formats import zarr_files
from flimfuse.storage.readers import open_volume, read_frames, read_image_or_cube
from flimfuse.storage.run.journal import JOURNAL

STACK = np.random.default_rng(0).integers(1, 60_000, (7, 18, 21), np.uint16)


def tiff(**options):
    return lambda path: tifffile.imwrite(path, STACK, **options)


def pages(path):
    for page in STACK:
        tifffile.imwrite(path, page, append=True)


def plain(dtype="u2", **options):
    return lambda path: zarr.create_array(path, data=STACK.astype(dtype), **options)


def ome(version):
    def save(path):
        image = {"multiscales": [{"datasets": [{"path": "s0"}, {"path": "s1"}]}]}
        attributes = image if version == 2 else {"ome": image}
        group = zarr.create_group(path, zarr_format=version, attributes=attributes)
        group.create_array("s0", data=STACK[None, None], chunks=(1, 1, 2, 8, 8))
        group.create_array("s1", data=STACK[None, None, :, ::2, ::2])

    return save


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.tif", tiff()),
        ("a.tif", tiff(compression="zlib", bigtiff=True, tile=(16, 16))),
        ("a.tif", tiff(imagej=True, byteorder=">")),
        ("a.tif", tiff(imagej=True, truncate=True, byteorder=">")),
        ("a.ome.tif", tiff(metadata={"axes": "ZYX"})),
        ("a.tif", pages),
        ("a.zarr", plain(">u2", zarr_format=2, chunks=(3, 5, 8), order="F")),
        ("a.zarr", plain(chunks=(2, 4, 7), shards=(4, 8, 21))),
        ("no-suffix", plain(chunks=(7, 18, 1))),
        ("a.ome.zarr", ome(2)),
        ("a.ome.zarr", ome(3)),
        ("a.npy", lambda path: np.save(path, np.asfortranarray(STACK[:, None]))),
        ("a.npz", lambda path: np.savez(path, STACK)),
    ],
)
def test_every_container_gives_the_same_slices(tmp_path, monkeypatch, name, save):
    save(tmp_path / name)
    np.testing.assert_array_equal(read_frames(tmp_path / name), STACK)
    np.testing.assert_array_equal(read_image(f"{tmp_path / name}:@5"), STACK[5])
    with open_volume(tmp_path / name) as volume:
        assert (volume.shape, volume.dtype) == (STACK.shape, np.uint16)
        np.testing.assert_array_equal(list(volume), STACK)
        monkeypatch.setattr(zarr_files, "SLAB_BYTES", 100)
        np.testing.assert_array_equal(list(volume), STACK)


@pytest.mark.parametrize("limit", [100, 2**28])
def test_a_chunk_is_read_once_and_only_when_it_is_reached(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(zarr_files, "SLAB_BYTES", limit)
    plain(chunks=(4, 8, 8))(tmp_path / "a.zarr")
    with open_volume(tmp_path / "a.zarr") as volume:
        slices = iter(volume)
        first = next(slices)
        shutil.rmtree(tmp_path / "a.zarr/c/0")
        (tmp_path / "a.zarr/c/1/0/0").write_bytes(b"damaged")
        np.testing.assert_array_equal([first, *(next(slices) for _ in range(3))], STACK[:4])
        with pytest.raises(FlimfuseError, match=r"a\.zarr is damaged"):
            next(slices)


def test_groups_and_bad_sources(tmp_path):
    group = zarr.create_group(tmp_path / "g.zarr")
    group.create_array("views/top", data=STACK[0])
    group.create_array("views/bottom", data=STACK[1])
    group.create_array("huge", shape=(2, 9000, 9000), dtype="u1")
    np.testing.assert_array_equal(read_image(f"{tmp_path}/g.zarr:views/bottom"), STACK[1])
    with open_volume(f"{tmp_path}/g.zarr:views/top") as volume:
        np.testing.assert_array_equal(list(volume), STACK[:1])
    tiff(imagej=True, truncate=True)(tmp_path / "cut.tif")
    (tmp_path / "cut.tif").write_bytes((tmp_path / "cut.tif").read_bytes()[:600])
    for source, words in [
        ("g.zarr", "more than one image"),
        ("g.zarr:huge", "the limit is"),
        ("g.zarr:huge@2", "no slice 2"),
        ("", "not a Zarr folder"),
        ("cut.tif", "cut short"),
    ]:
        with pytest.raises(FlimfuseError, match=words), open_volume(f"{tmp_path}/{source}") as volume:
            list(volume)


def stored(path, raws):
    images = [{"intensity": image.astype("f4"), "other": -image.astype("f4")} for image in STACK]
    frames = zip(raws, map(Outcome, images), strict=False)
    store_run(path, frames, own_grid(STACK.shape[1:], 1, None), Recipe())


def test_a_run_gives_what_its_journal_has_committed(tmp_path):
    run = tmp_path / "run"
    stored(run, [Raw(STACK[:2]), Raw(STACK[2:4])])
    np.testing.assert_array_equal(read_frames(run), STACK[:2])
    np.testing.assert_array_equal(read_frames(f"{run}:camera"), STACK[:4])
    np.testing.assert_array_equal(read_image(f"{run}:other@1"), -STACK[1].astype(float))
    with pytest.raises(FlimfuseError, match="intensity@0"):
        read_image(run)
    lines = (run / JOURNAL).read_text().splitlines(keepends=True)
    assert json.loads(lines[-2])["record"]["kind"] == "result"
    (run / JOURNAL).write_text("".join(lines[:-2]))
    np.testing.assert_array_equal(read_image(run), STACK[0])
    (run / "intensity/0/c.0.0.0").unlink()
    with pytest.raises(FlimfuseError, match="is missing"):
        read_image(run)


def test_a_run_gives_its_cube_with_the_timing(tmp_path):
    stored(tmp_path / "run", [Raw(spad=Cube(STACK, 0.25, 12.5, gate_ns=2.0))])
    for cube in (read_cube(tmp_path / "run"), read_image_or_cube(tmp_path / "run", None, None)):
        np.testing.assert_array_equal(cube.counts, STACK)
        assert (cube.bin_width_ns, cube.period_ns, cube.gate_ns) == (0.25, 12.5, 2.0)
