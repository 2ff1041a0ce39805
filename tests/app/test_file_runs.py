"""Series, cubes without a camera, sums and reference dyes, from the command line."""

import csv
from pathlib import Path

import numpy as np
import ptufile
import pytest
import tifffile
from manual_inputs import LIFETIME, LIGHT, cube
from typer.testing import CliRunner

import flimfuse
from flimfuse.cli import app

TIMING = "--bin-width-ns 0.047 --period-ns 12.5"
CUBES = np.random.default_rng(0).binomial(cube().counts, 0.3, (4, *cube().counts.shape)).astype(np.uint16)


def invoke(line, *more):
    result = CliRunner().invoke(app, [*line.split(), *map(str, more)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("cubes.npy", CUBES)


def test_a_ptu_alone_is_a_run_of_its_frames_and_with_one_image_their_sum():
    ptufile.imwrite("a.ptu", CUBES, 12.5e-9, 0.047e-9, 1e-4, has_frames=True, pixel_resolution=0.4)
    invoke("upsample a.ptu --preset live --out alone")
    run = flimfuse.open_run("alone")
    assert [frame.time_s for frame in run] == pytest.approx(0.0576 * np.arange(4), rel=0.01)
    np.testing.assert_array_equal(run[1].intensity, CUBES[1].sum(axis=-1))
    assert run.outcome(run.frames[3], run.results).pooled == (0, 1, 2)
    assert np.nanmedian(run[3].lifetime / LIFETIME[::4, ::4]) == pytest.approx(1, abs=0.05)
    assert flimfuse.verify_run("alone").corrupt == 0

    np.save("image.npy", LIGHT)
    invoke("upsample image.npy a.ptu --preset live --out pair")
    (only,) = pair = flimfuse.open_run("pair")
    np.testing.assert_array_equal(only.cube.counts, CUBES.sum(axis=0))
    assert [one.results.registrations[0].pixel_um for one in (run, pair)] == [0.4, 0.1]


def test_channels_keep_their_names_and_are_pooled_apart():
    said = {"Channel": {"Name": ["GFP", "RFP"]}, "TimeIncrement": 3, "PhysicalSizeX": 0.11}
    images = np.float32([[LIGHT, LIGHT + 1], [LIGHT + 2, LIGHT + 3]])
    tifffile.imwrite("images.ome.tif", images.swapaxes(0, 1), metadata=said | {"axes": "CTYX"})
    pages = np.moveaxis(CUBES.reshape(2, 2, *CUBES.shape[1:]), -1, 2)
    tifffile.imwrite("cubes.ome.tif", pages, photometric="minisblack", metadata={"axes": "TCHYX"})
    invoke(f"upsample images.ome.tif cubes.ome.tif {TIMING} --preset live --out run")
    run = flimfuse.open_run("run")
    assert [(frame.time_s, frame.channel) for frame in run] == [
        (0, "GFP"),
        (0, "RFP"),
        (3, "GFP"),
        (3, "RFP"),
    ]
    np.testing.assert_array_equal(run[1].camera, images[0, 1])
    assert run.outcome(run.frames[3], run.results).pooled == (1,)
    assert run.results.registrations[0].pixel_um == pytest.approx(0.11)


def test_a_z_stack_is_exported_with_the_scales_that_it_came_with():
    said = {"axes": "TZHYX", "TimeIncrement": 2, "PhysicalSizeX": 0.3, "PhysicalSizeZ": 1.5}
    pages = np.moveaxis(CUBES.reshape(2, 2, *CUBES.shape[1:]), -1, 2)
    tifffile.imwrite("cubes.ome.tif", pages, photometric="minisblack", metadata=said)
    invoke(f"upsample cubes.ome.tif {TIMING} --preset live --out run")
    invoke("export run --out run.ome.tif")
    with tifffile.TiffFile("run.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert (pixels["SizeT"], pixels["SizeZ"]) == (2, 2)
    assert all(pixels[name] == pytest.approx(value) for name, value in said.items() if name != "axes")


def test_numbered_files_pair_up_by_their_numbers():
    for number, counts in zip((1, 2, 4), CUBES, strict=False):
        np.save(f"spad{number}.npy", counts)
        np.save(f"cmos{number:03}.npy", LIGHT)
    line = f"upsample cmos*.npy spad*.npy {TIMING} --interval-s 2 --preset live --out"
    invoke(line, "run")
    assert [frame.time_s for frame in flimfuse.open_run("run")] == [0, 2, 6]
    Path("cmos002.npy").rename("cmos003.npy")
    with pytest.raises(flimfuse.FlimfuseError, match="do not pair up"):
        invoke(line, "other")


def test_frames_are_summed_alike_from_files_and_from_a_run():
    line = f"upsample cubes.npy {TIMING} --interval-s 1 --binning 2 --preset live --out"
    invoke(line, "each")
    invoke(line, "sums", "--sum-frames", 3)
    for _ in range(2):
        assert "all 2 frames" in invoke("process each --sum-frames 3 --preset live --out folder")
    binned = CUBES.reshape(4, 12, 2, 12, 2, -1).sum(axis=(2, 4))
    for run in map(flimfuse.open_run, ("sums", "folder/each")):
        np.testing.assert_array_equal(
            [frame.cube.counts for frame in run], [binned[:3].sum(axis=0), binned[3]]
        )
        np.testing.assert_allclose(run[0].intensity, binned[:3].sum(axis=-1).mean(axis=0), rtol=1e-5)
        assert [frame.time_s for frame in run] == [1, 3]


def test_a_folder_of_cubes_needs_no_images():
    Path("data").mkdir()
    np.save("data/a.npy", CUBES[0])
    assert "all 1 frames" in invoke(f"process data --spad *.npy {TIMING} --preset live --out runs")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("upsample cubes.npy --out run", "--interval-s"),
        ("upsample cubes.npy:@0 --binning 24 --out run", "A point or a line"),
        ("upsample cubes.npy:@0 --registration auto --out run", "needs the camera's image"),
        ("upsample image.npy cubes.npy:@0 --binning 2 --out run", "without an image"),
        ("upsample image.npy cubes.npy --out run", "Pick one frame.*as many images"),
        ("fit cubes.npy:@0 --dye-lifetime-ns 4", "as --irf"),
        ("fit cubes.npy:@0 --irf cubes.npy:@1 --dye-lifetime-ns 9", "far from the 9 ns"),
        ("fit cubes.npy:@0 --mask image.npy", "mask is 96×96, but the cube has 24×24"),
        ("fit cubes.npy:@0 --out run.ome.zarr", "makes a run"),
    ],
)
def test_what_cannot_be_done_is_refused(line, words):
    np.save("image.npy", LIGHT)
    with pytest.raises(flimfuse.FlimfuseError, match=words):
        invoke(f"{line} {TIMING}")
    assert not Path("run").exists()


def through_a_slow_detector(lifetime_ns, photons, seed):
    """Photon by photon. A third of them are delayed by a tail that the decay's rise does not show."""
    rng = np.random.default_rng(seed)
    times = rng.normal(1.5, 0.08, photons) + rng.exponential(lifetime_ns, photons)
    times += rng.exponential(0.4, photons) * (rng.random(photons) < 1 / 3)
    return np.histogram(times % 12.5, 250, (0, 12.5))[0]


@pytest.mark.parametrize("dye_ns", [1.0, 4.1])
def test_a_reference_dye_stands_in_for_the_irf(dye_ns):
    np.savetxt("dye.txt", through_a_slow_detector(dye_ns, 2_000_000, 0), "%d")
    np.save("cell.npy", [[through_a_slow_detector(0.6, 3000, 8 * y + x) for x in range(8)] for y in range(8)])
    said = invoke(
        f"fit cell.npy --bin-width-ns 0.05 --period-ns 12.5 --irf dye.txt --dye-lifetime-ns {dye_ns}"
    )
    assert float(said.split("mean ")[1].split(",")[0]) == pytest.approx(0.6, rel=0.04)


def test_the_fits_summary_is_of_the_lit_pixels():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.02, (24, 24, 250)) + rng.poisson(
        through_a_slow_detector(5, 10**5, 0) / 1e4, (24, 24, 250)
    )
    counts[:6, :6] += rng.poisson(through_a_slow_detector(1.5, 10**6, 1) / 200, (6, 6, 250))
    np.save("cell.npy", counts)
    said = invoke("fit cell.npy --bin-width-ns 0.05 --period-ns 12.5")
    assert float(said.split("median ")[1].split(",")[0]) == pytest.approx(1.6, abs=0.15)


def test_what_lies_outside_a_mask_has_no_say():
    inside = np.indices((24, 24)).sum(axis=0) < 24
    np.save("mask.npy", inside)
    np.save("cell.npy", CUBES[0] + ~inside[..., None] * np.random.default_rng(0).poisson(9, CUBES[0].shape))
    invoke(f"fit cell.npy {TIMING} --mask mask.npy --out masked.npz")
    whole = flimfuse.fit_lifetime(CUBES[0], bin_width_ns=0.047, period_ns=12.5)
    masked = np.load("masked.npz")
    assert np.isnan(masked["lifetime"][~inside]).all()
    means = [
        np.average(one[inside], weights=whole.photons[inside]) for one in (masked["lifetime"], whole.lifetime)
    ]
    assert means[0] == pytest.approx(means[1], rel=0.02)
    invoke(f"fit cell.npy {TIMING} --mask mask.npy --binning 2 --out binned.npz")
    assert np.load("binned.npz")["photons"].sum() == pytest.approx(CUBES[0][inside].sum(), rel=0.02)


def test_the_fitted_curve_leaves_only_noise():
    invoke(f"fit cubes.npy:@0 {TIMING} --decay decay.csv")
    table = np.genfromtxt("decay.csv", delimiter=",", names=True)
    assert 0.97 < table["counts"].sum() / CUBES[0].sum() <= 1, "the window's edges are left out"
    assert table["fitted"].sum() == pytest.approx(table["counts"].sum(), rel=0.01)
    assert 0.5 < np.sqrt(np.mean(table["residual"] ** 2)) < 1.5


@pytest.mark.parametrize(("name", "published_ns"), [("minus80mV", 1.675), ("0mV", 1.979)])
def test_the_voltage_dye_has_its_published_lifetimes_in_a_region_table(data_file, name, published_ns):
    files = data_file(f"tcspc/vf21_{name}.sdt"), "--irf", data_file("tcspc/vf21_irf.sdt")
    invoke("upsample --method global --map amplitude_lifetime --preset live --out run", *files)
    invoke("export run --out regions.csv")
    (row,) = csv.DictReader(Path("regions.csv").read_text("utf-8-sig").splitlines())
    assert float(row["amplitude_lifetime_ns"]) == pytest.approx(published_ns, rel=0.03)


def test_the_hazelnut_opens_as_five_frames(data_file):
    invoke("upsample --binning 4 --preset live --out run", data_file("tcspc/hazelnut.ptu"))
    run = flimfuse.open_run("run")
    assert [frame.time_s for frame in run] == pytest.approx(0.41495 * np.arange(5), rel=1e-3)
    assert sum(int(frame.cube.counts.sum()) for frame in run) == 726_942
    assert run.results.registrations[0].pixel_um == pytest.approx(4 * 0.14633, rel=1e-3)
