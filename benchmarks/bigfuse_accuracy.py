"""BigFUSE against the true boundary and two other fusions: ``bigfuse_accuracy.py [slices volumes real]``."""

import sys

import numpy as np
import tifffile
from bigfuse_cases import LAWS, cases, content_fusion, cut, rms, wavelet_fusion
from common import DATA, print_table

from flimfuse import fuse_views


def by_slice(fusion, views, **options):
    top, bottom = (view.reshape(-1, *view.shape[-2:]) for view in (views.top, views.bottom))
    return np.reshape([fusion(*pair, **options) for pair in zip(top, bottom, strict=True)], views.top.shape)


def figures(views):
    """Errors as multiples of the true boundary's. Each peer gets the best of its settings for this case."""
    result, floor = fuse_views(views.top, views.bottom), rms(cut(views, views.boundary) - views.truth)
    wavelet = min(rms(by_slice(wavelet_fusion, views, levels=n) - views.truth) for n in (3, 5))
    content = min(rms(by_slice(content_fusion, views, sigma=s) - views.truth) for s in (2, 8, 20))
    kept = (result.fused != cut(views, views.boundary))[views.ghosts]
    found = fuse_views(np.swapaxes(views.bottom, -1, -2), np.swapaxes(views.top, -1, -2)).lit_from == "right"
    errors = np.array([rms(result.fused - views.truth), wavelet, content]) / floor
    return *errors, kept.sum(), kept.size, result.lit_from == "top", found


def table(name, count, shape, seed):
    found = {law: [] for law in LAWS}
    for law, _, _, views in cases(count, shape, seed):
        found[law].append(figures(views))
    rows = []
    for law, results in found.items():
        ours, wavelet, content, kept, ghosts, upright, turned = np.transpose(results)
        rows.append(
            [
                law,
                f"{np.median(ours):.3f}, worst {ours.max():.2f}",
                f"{(ours <= 1.1).sum()} of {len(ours)}",
                f"{np.median(wavelet):.1f}",
                f"{np.median(content):.1f}",
                (ours < np.minimum(wavelet, content)).sum(),
                f"{kept.sum() / ghosts.sum():.2%}",
                f"{upright.sum():.0f}, {turned.sum():.0f}",
            ]
        )
    header = ["BigFUSE", "Within 10%", "Wavelet", "Content", "Beats both", "Ghost pixels kept", "Side found"]
    print_table([name, *header], rows)


def real():
    names = ("top", "bottom", "authors_result")
    top, bottom, authors = (tifffile.imread(DATA / f"dual_view/mip_{name}.tif") for name in names)
    fusions = {
        "BigFUSE": fuse_views(top, bottom).fused,
        "Wavelet": wavelet_fusion(top, bottom),
        "Content": content_fusion(top, bottom),
        "Mean": top / 2 + bottom / 2,
    }
    rows = [[name, f"{np.corrcoef(f.ravel(), authors.ravel())[0, 1]:.3f}"] for name, f in fusions.items()]
    print_table(["Real projections", "Correlation with the authors' result"], rows)


if __name__ == "__main__":
    parts = {
        "slices": lambda: table("Slices", 200, (256, 256), 200),
        "volumes": lambda: table("Volumes", 120, (12, 160, 192), 201),
        "real": real,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
