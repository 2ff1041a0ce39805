import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from flimfuse.cli import app
from flimfuse.core.errors import FlimfuseError
from flimfuse.simulators.scenes import make_scene


def run(*arguments):
    result = CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    rows = [line.split() for line in result.stdout.splitlines()]
    return {row[0]: [float(cell) for cell in row[1:]] for row in rows if len(row) == 4}


@pytest.fixture
def scan(tmp_path):
    scene, rng = make_scene("membranes", (96, 96), 1), np.random.default_rng(0)
    decays = np.exp(-0.2 * ((np.arange(64) - 6) % 64) / scene.lifetime[..., None])
    cube = rng.poisson(1500 * scene.brightness[..., None] * decays / decays.sum(axis=-1, keepdims=True))
    path = tmp_path / "scan.npz"
    np.savez(path, light=scene.brightness, tau=scene.lifetime, cube=cube, small=np.ones((12, 12)))
    return path


def test_scores_are_printed_and_the_figure_is_written(scan, tmp_path):
    figure = tmp_path / "figures" / "comparison.png"
    scores = run(f"{scan}:light", f"{scan}:tau", "--factor", 4, "--limits", 1, 5, "--out", figure)
    assert list(scores) == ["bilinear", "best"]
    psnr, ssim, rms = scores["best"]
    assert psnr == pytest.approx(20 * np.log10(4 / rms), abs=0.02)
    assert psnr > scores["bilinear"][0] + 3
    assert ssim > scores["bilinear"][1]
    assert cv2.imread(str(figure)).std() > 20


def test_a_cube_is_fitted_first(scan):
    timing = ("--bin-width-ns", 0.2, "--period-ns", 12.8)
    scores = run(f"{scan}:light", f"{scan}:cube", "--factor", 4, "--preset", "live", *timing)
    assert scores["live"][2] < 0.85 * scores["bilinear"][2]


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        ("small", (), "full resolution"),
        ("tau", ("--factor", 1), "factor"),
        ("tau", ("--preset", "bset"), "no preset"),
        ("tau", ("--limits", 3, 1), "lower first"),
        ("cube", (), "bin width"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(scan, tmp_path, array, options, message):
    with pytest.raises(FlimfuseError, match=message):
        run(f"{scan}:light", f"{scan}:{array}", "--out", tmp_path / "figure.png", *options)
    assert not (tmp_path / "figure.png").exists()


def test_an_existing_figure_is_kept(scan, tmp_path):
    (tmp_path / "figure.png").write_text("mine")
    with pytest.raises(FlimfuseError, match="already exists"):
        run(f"{scan}:light", f"{scan}:tau", "--out", tmp_path / "figure.png")
    assert (tmp_path / "figure.png").read_text() == "mine"
