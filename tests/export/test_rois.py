import json

import numpy as np
import pytest
from cell_trials import read_table
from rigs import recorded
from roifile import ROI_TYPE, ImagejRoi, roiwrite

import flimfuse
from flimfuse.processing.analysis.regions import read_regions

BOX = ImagejRoi(roitype=ROI_TYPE.RECT, name="µ box", left=4, top=2, right=14, bottom=7)


def test_imagejs_rois_cover_imagejs_pixels(tmp_path):
    loops = [[0, a, a, 1, b, a, 1, b, b, 1, a, b, 4] for a, b in ((2, 12), (5, 8), (14, 17))]
    path = np.concatenate(loops).astype(np.float32)
    ring = ImagejRoi(roitype=ROI_TYPE.RECT, name="ring", multi_coordinates=path, shape_roi_size=len(path))
    oval = ImagejRoi(roitype=ROI_TYPE.OVAL, name="oval", left=0, top=0, right=20, bottom=10)
    roiwrite(
        tmp_path / "RoiSet.zip", [BOX, ring, oval, ImagejRoi.frompoints([[1, 3], [9, 3], [9, 5], [1, 5]])]
    )
    regions, expected = read_regions(tmp_path / "RoiSet.zip"), np.zeros((4, 20, 20), bool)
    y, x = np.indices((20, 20)) + 0.5
    expected[0, 2:7, 4:14] = expected[1, 2:12, 2:12] = expected[1, 14:17, 14:17] = expected[3, 3:5, 1:9] = (
        True
    )
    expected[1, 5:8, 5:8], expected[2] = False, np.hypot(y / 5 - 1, x / 10 - 1) < 1
    assert regions[0].name == "µ box"
    np.testing.assert_array_equal([region.mask((20, 20)) for region in regions], expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(ImagejRoi(roitype=ROI_TYPE.LINE).tobytes(), "no area"), (BOX.tobytes()[:30], "cannot be read as")],
    ids=["line", "cut short"],
)
def test_what_is_no_area_is_refused(tmp_path, content, cause):
    (tmp_path / "a.roi").write_bytes(content)
    with pytest.raises(flimfuse.FlimfuseError, match=cause):
        read_regions(tmp_path / "a.roi")


def test_regions_belong_to_their_position_or_to_all(tmp_path):
    run = recorded(tmp_path, {"sequence": {"stage_positions": [(0, 0, 0), (9, 0, 0)]}}).path
    flimfuse.process_run(run, "live")
    corners = [[10, 10], [10, 90], [70, 50]]
    regions = [{"name": "all", "corners": corners}, {"name": "second", "corners": corners, "position": 1}]
    (run / "regions.json").write_text(json.dumps({"regions": regions}))
    flimfuse.export_run(run, tmp_path / "drawn.csv")
    rows = read_table(tmp_path / "drawn.csv")
    assert [(row["position"], row["region"]) for row in rows] == [("0", "all"), ("1", "all"), ("1", "second")]
    assert rows[1] | {"region": "second"} == rows[2]
    BOX.tofile(tmp_path / "box.roi")
    flimfuse.export_run(run, tmp_path / "box.csv", regions=tmp_path / "box.roi", regions_at=0)
    assert [(row["position"], row["pixels"]) for row in read_table(tmp_path / "box.csv")] == [("0", "50")]
    with pytest.raises(flimfuse.FlimfuseError, match="other positions"):
        flimfuse.export_run(run, tmp_path / "none.csv", regions_at=1, frame=0)
