"""Files as instruments and other programs write them."""

import json
import struct
import sys
import zipfile

import h5py
import numpy as np
import phasorpy.io
import ptufile
import pytest
import scipy.io
import tifffile
import xarray
from vendor_files import DECAYS, INTENSITY, matlab_object, write_sdt

from flimfuse import FlimfuseError, read_cube, read_image, read_irf
from flimfuse.storage.series import open_cubes, open_images

DECAY = 4 * np.exp(-((np.arange(64) - 6) % 64) / 30)
MOVIE = np.random.default_rng(0).poisson(DECAY, (3, 2, 8, 16, 64)).astype(np.uint16)  # (t, c, y, x, bin)
COUNTS, TIMING = MOVIE[0, 0], {"period_ns": 12.5, "bin_width_ns": 12.5 / 64}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def holds(source, counts, **timing):
    cube = read_cube(source, **timing)
    np.testing.assert_array_equal(cube.counts, counts)
    assert (cube.period_ns, cube.bin_width_ns) == pytest.approx((12.5, 12.5 / counts.shape[-1]))


def write_ptu(path, counts, **more):
    ptufile.imwrite(path, counts.copy(), 12.5e-9, 12.5e-9 / 64, 1e-5, **more)


def test_an_early_sdt_has_no_sync_rate(folder):
    write_sdt(folder / "a.sdt", [(DECAYS, 4 * COUNTS)], 203, incr=4, scan_x=16, scan_y=8)
    holds("a.sdt", COUNTS, period_ns=12.5)
    with pytest.raises(FlimfuseError, match="laser rate is not known"):
        read_cube("a.sdt")


def test_an_sdt_offers_only_its_decays_and_no_bin_width_without_a_gain(folder):
    write_sdt(folder / "a.sdt", [(DECAYS, COUNTS), (INTENSITY, COUNTS.sum(axis=2))], image_x=16, image_y=8)
    holds("a.sdt", COUNTS)
    write_sdt(folder / "a.sdt", [(DECAYS, COUNTS)], image_x=16, image_y=8, tac_g=0)
    with pytest.raises(FlimfuseError, match="bin width is not known"):
        read_cube("a.sdt")


def test_a_line_scan_keeps_its_pixels(folder):
    write_sdt(folder / "a.sdt", [(DECAYS, COUNTS[0])], scan_x=16)
    holds("a.sdt", COUNTS[:1])
    write_sdt(folder / "a.sdt", [(DECAYS, COUNTS[0])])
    holds("a.sdt:3", COUNTS[:1, 3:4])

    write_ptu("a.ptu", COUNTS, tags={"ImgHdr_LineFrequency": 0.001 / (16 * 0.01)})
    content = bytearray((folder / "a.ptu").read_bytes())
    for tag in (b"Measurement_SubMode", b"ImgHdr_Dimensions"):
        struct.pack_into("<q", content, content.index(tag) + 40, 2)
    (folder / "a.ptu").write_bytes(content)
    holds("a.ptu", COUNTS[1:].sum(axis=0, keepdims=True))  # ptufile skips a line that starts at time 0


@pytest.mark.parametrize("stray", [0, 1])
def test_a_ptus_detectors_keep_their_numbers(stray):
    counts = np.zeros((8, 16, 3, 64), np.uint16)
    counts[:, :, 1], counts[:, :, 2], counts[0, 0, 0, 0] = *MOVIE[0], stray
    write_ptu("a.ptu", counts)
    holds("a.ptu:1", MOVIE[0, 0])
    holds("a.ptu:2", MOVIE[0, 1])


def test_a_ptu_is_its_sum_or_its_frames():
    write_ptu("a.ptu", MOVIE[:, 0], has_frames=True, pixel_resolution=0.2)
    holds("a.ptu", MOVIE[:, 0].sum(axis=0))
    holds("a.ptu:@2", MOVIE[2, 0])
    with open_cubes("a.ptu") as cubes:
        np.testing.assert_array_equal([cube.counts for cube in cubes.frames()], MOVIE[:, 0])
    assert [moment.time_s for moment in cubes.moments] == pytest.approx(128e-5 * np.arange(3), rel=0.01)
    assert cubes.pixel_um == 0.2


@pytest.mark.parametrize("kind", ["string", "table"])
def test_a_mat_file_may_hold_objects_too(folder, kind):
    scipy.io.savemat("a.mat", {"counts": COUNTS} | TIMING)
    content = (folder / "a.mat").read_bytes()
    (folder / "a.mat").write_bytes(content[:128] + matlab_object("note", kind) + content[128:])
    holds("a.mat", COUNTS)
    with h5py.File("b.mat", "w", userblock_size=512) as file:
        file["irf"], file["note"], file["none"] = DECAY[None], np.ones((6, 1), np.uint32), h5py.Empty("f")
        file["note"].attrs["MATLAB_class"] = np.bytes_(kind)
    np.testing.assert_array_equal(read_irf("b.mat", 0.2)[0], DECAY)


@pytest.mark.parametrize("axes", ["TCHYX", "CTHYX", "TCZYX"])
def test_a_hyperstack_gives_its_frames_in_order_of_time(axes):
    pages = MOVIE.transpose(["TCYXH".index(axis) for axis in axes.replace("Z", "H")])
    said = {
        "axes": axes,
        "Channel": {"Name": ["GFP", "mCherry"]},
        "PhysicalSizeX": 250,
        "PhysicalSizeXUnit": "nm",
    }
    minutes = 2.0 * np.indices(pages.shape[:3])[axes.index("T")].ravel()
    if axes == "CTHYX":  # the bins are counted along T, so its increment says nothing
        said["Plane"] = {"DeltaT": minutes.tolist(), "DeltaTUnit": ["min"] * len(minutes)}
    said |= {"TimeIncrement": 2, "TimeIncrementUnit": "min"}
    tifffile.imwrite("a.ome.tif", pages, photometric="minisblack", metadata=said, compression="zlib")
    holds("a.ome.tif:@3", MOVIE[1, 1], **TIMING)
    holds("a.ome.tif:@c=mCherry,t=2", MOVIE[2, 1], **TIMING)
    with open_cubes("a.ome.tif", **TIMING) as cubes:
        np.testing.assert_array_equal([cube.counts for cube in cubes.frames()], np.concatenate(MOVIE))
    assert (cubes.moments[3], cubes.pixel_um) == (({"t": 1, "c": 1}, 120, "mCherry", None), 0.25)
    with open_cubes("a.ome.tif:@c=0", **TIMING) as cubes:
        assert [moment.time_s for moment in cubes.moments] == [0, 120, 240]
    for name, words in (("", "Pick one frame"), (":@6", "no frame 6"), (":@c=YFP", "GFP, mCherry")):
        with pytest.raises(FlimfuseError, match=words):
            read_cube(f"a.ome.tif{name}", **TIMING)


def test_a_planes_own_time_and_imagejs_scales_are_read():
    images = MOVIE.sum(axis=-1, dtype=np.uint16)
    planes = {"DeltaT": [50, 60, 1050, 1060, 5050, 5060], "DeltaTUnit": ["ms"] * 6}
    tifffile.imwrite("a.ome.tif", images, metadata={"axes": "TCYX", "Plane": planes})
    said = {"axes": "TCYX", "finterval": 0.5, "unit": "micron"}
    tifffile.imwrite("b.tif", images, imagej=True, resolution=(4, 4), metadata=said)
    for name, times, pixel_um in (("a.ome.tif", [0, 1, 5], None), ("b.tif", [0, 0.5, 1], 0.25)):
        with open_images(f"{name}:@c=1") as found:
            np.testing.assert_array_equal(list(found.frames()), images[:, 1])
        assert ([moment.time_s for moment in found.moments], found.pixel_um) == (
            pytest.approx(times),
            pixel_um,
        )
        np.testing.assert_array_equal(read_image(f"{name}:@t=2,c=0"), images[2, 0])


def test_numbered_files_go_by_their_numbers_and_must_agree(folder):
    short = MOVIE[1, 0] * (np.arange(64) < 60)
    for number, counts in ((8, MOVIE[0, 0]), (9, short), (11, MOVIE[2, 0]), ("irf", COUNTS)):
        write_ptu(f"cell_{number}.ptu", counts)
    with open_cubes("cell_*.ptu") as cubes:
        np.testing.assert_array_equal(
            [cube.counts for cube in cubes.frames()], [MOVIE[0, 0], short, MOVIE[2, 0]]
        )
    assert [moment.step["t"] for moment in cubes.moments] == [0, 1, 3]
    for number, rate_hz in enumerate((80e6, 40e6)):
        write_sdt(folder / f"{number}.sdt", [(DECAYS, COUNTS)], rate_hz=rate_hz, scan_x=16, scan_y=8)
    write_ptu("cell_12.ptu", COUNTS[:4])
    for source, words in (
        ("#.sdt", "another bin width or laser rate"),
        ("cell_*.ptu", "4×16×64"),
        ("*.npy", "no file"),
    ):
        with pytest.raises(FlimfuseError, match=words), open_cubes(source) as cubes:
            list(cubes.frames())


def test_flim_labs_and_picoquant_bin_state_their_timing(folder, monkeypatch):
    counts = np.repeat(MOVIE[0], 4, axis=-1)
    header = {"file_id": [73, 77, 71, 49], "channels": [False, True, True], "laser_period_ns": 12.5}
    pixels = [
        [[[b, n] for b, n in enumerate(decay) if n] for decay in c]
        for c in counts.reshape(2, -1, 256).tolist()
    ]
    (folder / "a.json").write_text(
        json.dumps({"header": header | {"image_width": 16, "image_height": 8}, "data": pixels})
    )
    holds("a.json:2", counts[1])
    (folder / "a.bin").write_bytes(
        struct.pack("<IIfIf", 16, 8, 0.2, 64, 12.5 / 64) + COUNTS.astype("<u4").tobytes()
    )
    holds("a.bin", COUNTS, period_ns=12.5)
    with pytest.raises(FlimfuseError, match="laser rate is not known"):
        read_cube("a.bin")
    monkeypatch.setitem(sys.modules, "phasorpy.io", None)
    with pytest.raises(FlimfuseError, match=r"pip install 'flimfuse\[formats\]'"):
        read_cube("a.json")


def test_simfcs_and_flimbox_state_none(folder, monkeypatch):
    counts = np.tile(COUNTS, (32, 16, 1))
    pages = np.moveaxis(counts, 2, 0)
    (folder / "a.b&h").write_bytes(pages.astype("<f4").tobytes())
    (folder / "a.b64").write_bytes(struct.pack("<i", 256) + pages.astype("<i2").tobytes())
    with zipfile.ZipFile("a.bhz", "w") as archive:
        archive.write("a.b&h")
    (folder / "a.fbd").touch()  # no library writes one, so this is what phasorpy documents that it gives
    signal = xarray.DataArray(MOVIE, dims=list("TCYXH"), attrs={"frequency": 20.0, "harmonic": 1})
    monkeypatch.setattr(phasorpy.io, "signal_from_fbd", lambda path, channel: signal)
    for name, known in (("a.b&h", counts), ("a.bhz", counts), ("a.b64", counts), ("a.fbd:1@2", MOVIE[2, 1])):
        holds(name, known, **TIMING)
        with pytest.raises(FlimfuseError, match="not known"):
            read_cube(name, bin_width_ns=0.2)


def test_imspector_states_its_bin_width_as_the_time_increment():
    schemas = "http://www.openmicroscopy.org/Schemas"
    description = f"""<?xml version="1.0"?><OME xmlns="{schemas}/OME/2008-02" xmlns:ca="{schemas}/CA/2008-02">
        <Image ID="Image:0"><Pixels DimensionOrder="XYTZC" PixelType="uint16" SizeX="16" SizeY="8" SizeT="64"
        SizeZ="1" SizeC="1" TimeIncrement="{12.5 / 64}" PhysicalSizeX="0.3"><TiffData/></Pixels>
        <ca:CustomAttributes><AxesLabels X="TCSPC x" FirstAxis="TCSPC T" FirstAxis-Unit="ns" SecondAxis=""/>
        </ca:CustomAttributes></Image></OME>"""
    make = [(271, "s", 0, "ImSpector", True)]
    tifffile.imwrite(
        "a.tif", np.moveaxis(COUNTS, 2, 0), description=description, metadata=None, extratags=make
    )
    holds("a.tif", COUNTS, period_ns=12.5)
    with pytest.raises(FlimfuseError, match="laser rate is not known"):
        read_cube("a.tif")
