import errno
import os
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from flimfuse import FlimfuseError
from flimfuse.storage import disk
from flimfuse.storage.run import chunks
from flimfuse.storage.run.arrays import Array
from flimfuse.storage.run.metadata import write_nodes


def read_back(path, image, dtype):
    """By flimfuse and by plain zarr, which must agree."""
    array = Array.series(path, image.shape, dtype)
    write_nodes([(path, array.metadata(3))])
    array.write(2, image[None])
    ours, plain = array.read(2)[0], zarr.open(path, mode="r")[2]
    np.testing.assert_array_equal(np.moveaxis(plain, 0, -1) if image.ndim == 3 else plain, ours)
    assert ours.dtype == plain.dtype == dtype
    return ours


@given(
    st.lists(st.integers(1, 70), min_size=2, max_size=3),
    st.sampled_from(["uint8", "uint16", "uint32", "float32"]),
    st.booleans(),
)
def test_a_chunk_reads_back(tmp_path_factory, shape, dtype, mirrored):
    path, image = tmp_path_factory.mktemp("series"), np.random.default_rng(0).integers(0, 9, shape, np.uint8)
    image = image[:, ::-1] if mirrored else image
    np.testing.assert_array_equal(read_back(path, image, dtype), image)


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
@pytest.mark.parametrize("shape", [(32, 32, 256), (64, 64, 128), (33, 31, 327), (48, 64, 326)])
@pytest.mark.parametrize(
    "counts", ["dark", "sparse", "noise", "some noise", "one over 255", "the last over 255"]
)
def test_counts_compressed_as_8_bits_keep_their_type_and_never_wrap(tmp_path, shape, dtype, counts):
    rng = np.random.default_rng(0)
    cube = rng.poisson(0.5 * (counts != "dark"), shape).astype(dtype)
    if "noise" in counts:
        noisy = cube[: shape[0] // 4] if "some" in counts else cube
        noisy[:] = rng.integers(0, 256, noisy.shape)
    if counts == "one over 255":
        cube[1, 2, 3] = 256
    if counts == "the last over 255":
        cube[-1, -1, -1] = 256
    np.testing.assert_array_equal(read_back(tmp_path, cube, dtype), cube)
    narrow = Array.series(tmp_path, shape, dtype).read(2, narrow=True)[0]
    np.testing.assert_array_equal(narrow, cube)
    if counts in ("dark", "sparse", "some noise"):
        assert narrow.dtype == np.uint8
        assert chunks._from_8_bits(cube.astype(np.uint8).ravel(), cube.dtype)


def test_a_chunk_beyond_the_limit_of_blosc_is_refused():
    with pytest.raises(FlimfuseError, match="under 2"):
        chunks.encode(np.broadcast_to(np.uint8(1), (1, 1024, 1024, 1024)), np.dtype("uint16"))


@pytest.mark.skipif(not hasattr(os, "O_DIRECT"), reason="this system has no direct writes")
def test_a_file_system_without_direct_access_is_written_and_read_plainly(tmp_path, monkeypatch):
    def refusing(path, flags, *rest, usual=os.open):
        if flags & os.O_DIRECT:
            raise OSError(errno.EINVAL, "Invalid argument")
        return usual(path, flags, *rest)

    monkeypatch.setattr(os, "open", refusing)
    disk.write_file(tmp_path / "a", bytes(2**17), b"end")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [bytes(2**17) + b"end"]
    assert disk.read_file(tmp_path / "a").tobytes() == bytes(2**17) + b"end"


def test_a_rename_is_tried_again_while_another_program_holds_the_file(tmp_path, monkeypatch):
    refusals = [PermissionError(errno.EACCES, "Access is denied")] * 2

    def held(source, target, usual=Path.replace):
        if refusals:
            raise refusals.pop()
        return usual(source, target)

    monkeypatch.setattr(Path, "replace", held)
    disk.write_file(tmp_path / "a", b"new")
    assert (tmp_path / "a").read_bytes() == b"new"
