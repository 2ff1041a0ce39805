import errno
import os

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from flimfuse.storage.run.chunks import ChunkWriter
from flimfuse.storage.run.records import Stream
from flimfuse.storage.run.series import Series


def written(path, image, dtype):
    series = Series.create(path, Stream(shape=image.shape, dtype=dtype), None)
    series.make_room(2)
    ChunkWriter(1).start(path / "0", 2, image, series.dtype).result()
    return series


@given(
    st.lists(st.integers(1, 70), min_size=2, max_size=3),
    st.sampled_from(["uint8", "uint16", "uint32", "float32"]),
    st.booleans(),
)
def test_tensorstore_and_zarr_both_read_a_chunk_back(tmp_path_factory, shape, dtype, mirrored):
    path, image = tmp_path_factory.mktemp("series"), np.random.default_rng(0).integers(0, 9, shape, np.uint8)
    image = image[:, ::-1] if mirrored else image
    np.testing.assert_array_equal(written(path, image, dtype).read(2), image)
    plain = zarr.open(path / "0", mode="r")[2]
    np.testing.assert_array_equal(np.moveaxis(plain, 0, -1) if image.ndim == 3 else plain, image)


@pytest.mark.skipif(not hasattr(os, "O_DIRECT"), reason="this system has no direct writes")
def test_a_file_system_without_direct_writes_is_written_to_plainly(tmp_path, monkeypatch):
    def refusing(path, flags, *rest, usual=os.open):
        if flags & os.O_DIRECT:
            raise OSError(errno.EINVAL, "Invalid argument")
        return usual(path, flags, *rest)

    monkeypatch.setattr(os, "open", refusing)
    np.testing.assert_array_equal(written(tmp_path, np.eye(5), "float32").read(2), np.eye(5))
