import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.evaluation import score
from flimfuse.processing.sisifus import paper, paper_network, upsample
from flimfuse.processing.sisifus.paper_retrieval import retrieve
from flimfuse.processing.sisifus.samples import checked_samples


def load(data_file, name):
    data = np.load(data_file(f"sisifus/{name}.npz"))
    k = int(data["factor"])
    return data, checked_samples(data["reference"].shape, data["reference"][::k, ::k])


@pytest.mark.parametrize("name", ["convallaria", "skov3_scanned", "skov3_widefield"])
def test_retrieval_from_the_authors_priors_gives_their_image(data_file, name):
    data, samples = load(data_file, name)
    priors = data["local_prior"], np.pad(data["global_prior"], 6, constant_values=np.nan)
    found = retrieve(paper.in_blocks(samples), samples.points.astype(int), samples.measured, *priors, 0.5)
    assert np.sqrt(np.mean((found - data["published"]) ** 2)) < 0.001


def test_the_local_prior_is_the_authors_where_no_intensities_tie(data_file):
    data, samples = load(data_file, "skov3_widefield")
    np.testing.assert_allclose(paper.local_prior(data["intensity"], samples), data["local_prior"], atol=1e-6)


def test_the_whole_preset_scores_as_published(data_file):
    data, samples = load(data_file, "convallaria")
    out = upsample(data["intensity"], samples.image(), preset="paper")
    found, published = (
        score(x, data["reference"], data["limits"]) for x in (out.lifetime, data["published"])
    )
    assert found.psnr > published.psnr - 0.25
    assert found.ssim > published.ssim - 0.02


def test_retrieval_agrees_with_admm_on_explicit_matrices():
    rng = np.random.default_rng(0)
    start, local, learnt = rng.uniform(1, 3, (3, 6, 7))
    learnt[0] = np.nan
    pixels, values = np.array([[0, 0], [3, 4]]), np.array([2.0, 1.0])
    pick = np.eye(42)[[0, 25]]
    steps = [np.roll(np.eye(n), 1, axis=1) - np.eye(n) for n in (6, 7)]
    d = np.vstack([np.kron(steps[0], np.eye(7)), np.kron(np.eye(6), steps[1])])
    system = sparse.csc_array(pick.T @ pick + np.diag(0.1 + 0.5 * np.isfinite(learnt).ravel()) + 2 * d.T @ d)
    data = pick.T @ values + (0.1 * local + 0.5 * np.nan_to_num(learnt)).ravel()
    z = u = np.zeros(84)
    for _ in range(20):
        x = spsolve(system, data + 2 * d.T @ (z - u))
        z = np.sign(d @ x + u) * np.maximum(abs(d @ x + u) - 0.0005, 0)
        u = u + d @ x - z
    np.testing.assert_allclose(retrieve(start, pixels, values, local, learnt, 0.5).ravel(), x, atol=1e-6)


def test_equal_intensities_are_averaged_and_the_ends_are_flat():
    intensity = np.array([[1.0, 0.0, 1.0, 2.0, 3.0, 9.0]])
    samples = checked_samples((1, 6), [[1.0, 3.0, 4.0]])
    np.testing.assert_allclose(paper.local_prior(intensity, samples), [[2, 2, 2, 3, 4, 4]])


@pytest.mark.parametrize("shear", [0, 0.02])
def test_paired_columns_with_dead_pixels(observe, paired_columns, monkeypatch, shear):
    monkeypatch.setattr(paper_network, "STEPS", 40)
    positions = paired_columns((48, 64)) @ np.array([[1, 0], [shear, 1]])
    seen = observe(shape=(48, 64), positions=positions, photons=3000)
    seen.lifetime[np.random.default_rng(0).random(seen.lifetime.shape) < 0.11] = np.nan
    out, again = (upsample(seen.intensity, seen.lifetime, None, positions, "paper") for _ in range(2))
    assert seen.rms(out.lifetime) < seen.rms(np.nanmean(seen.lifetime))
    assert np.isnan([*out.lifetime_std.flat, out.held_out_error, out.interpolation_error]).all()
    np.testing.assert_array_equal(out.lifetime, again.lifetime)


def test_an_image_smaller_than_a_patch_has_no_global_prior():
    np.testing.assert_allclose(upsample(np.ones((8, 8)), np.full((2, 2), 2.0), preset="paper").lifetime, 2)


def test_a_list_of_points_is_refused():
    with pytest.raises(FlimfuseError, match="map"):
        upsample(np.ones((8, 8)), [1.0, 2.0], positions=[[1, 1], [5, 5]], preset="paper")
