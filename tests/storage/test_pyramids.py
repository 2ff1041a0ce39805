import json

import numpy as np
import pytest
import zarr
from rigs import recorded

import flimfuse
from flimfuse.storage.run import pyramids
from flimfuse.storage.run.pyramids import add_pyramids, halved
from flimfuse.storage.run.writer import RunWriter


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Its results are 432 × 576, which takes two halvings."""
    monkeypatch.setattr(pyramids, "LARGEST_PLAIN_SIDE", 500)
    return flimfuse.process_run(
        recorded(tmp_path, {"frames": 2}, "run.ome.zarr", registration__factor=9).path, "live"
    )


def block_means(image, size):
    return image.reshape(len(image) // size, size, -1, size).mean(axis=(1, 3))


def test_ome_zarr_reads_the_levels_scales_and_display_range(run):
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader
    from yaozarrs import validate_zarr_store

    node = next(Reader(parse_url(run.path / "lifetime"))())
    assert [level.shape for level in node.data] == [(2, 432, 576), (2, 216, 288), (2, 108, 144)]
    for number, (level, placing) in enumerate(
        zip(node.data, node.metadata["coordinateTransformations"], strict=True)
    ):
        np.testing.assert_allclose(level[1], block_means(run[1].lifetime, 2**number), rtol=1e-5)
        assert placing[0]["scale"] == pytest.approx([0.05, *2 * [0.42 / 9 * 2**number]])
    assert placing[1]["translation"] == pytest.approx([0, *2 * [1.5 * 0.42 / 9]])
    assert [axis["unit"] for axis in node.metadata["axes"]] == ["second", "micrometer", "micrometer"]
    ((low, high),) = node.metadata["contrast_limits"]
    assert 0.95 < np.mean((low <= run[0].lifetime) & (run[0].lifetime <= high)) < 1
    validate_zarr_store(run.path / "lifetime")


def test_a_second_call_writes_only_what_a_crash_left_out(run):
    group = run.path / "lifetime"
    described, kept = json.loads((group / "zarr.json").read_text()), group / "1/c.0.0.0"
    written = kept.stat().st_mtime_ns
    (group / "2/c.1.0.0").unlink()
    add_pyramids(run.path)
    assert (json.loads((group / "zarr.json").read_text()), kept.stat().st_mtime_ns) == (described, written)
    np.testing.assert_allclose(zarr.open(group / "2")[1], block_means(run[1].lifetime, 4), rtol=1e-5)
    with RunWriter(run.path), pytest.raises(flimfuse.FlimfuseError, match="being written"):
        add_pyramids(run.path)


def test_each_set_of_results_keeps_its_own_levels(run):
    before = run[0].lifetime
    after = flimfuse.process_run(run.path, "live", method="com")[0].lifetime
    assert not np.allclose(before, after, atol=0.01)
    for group, image in (("earlier/0-live/lifetime", before), ("lifetime", after)):
        np.testing.assert_allclose(zarr.open(run.path / group / "1")[0], block_means(image, 2), rtol=1e-5)
    assert flimfuse.verify_run(run.path).corrupt == 0


def test_halving_skips_what_is_unknown():
    image = np.array([[1, 3, 5], [np.nan, 8, np.nan], [np.nan, np.nan, 7]], np.float32)
    np.testing.assert_array_equal(halved(image), [[4, 5], [np.nan, 7]])
