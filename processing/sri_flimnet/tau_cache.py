"""Trained τ-Nets, kept in the user's cache folder."""

import logging
import os
from pathlib import Path

import numpy as np
import safetensors.numpy
from platformdirs import user_cache_dir

from flimfuse.core.progress import Progress
from flimfuse.processing.sri_flimnet.tau_setup import TauSetup
from flimfuse.storage.disk import write_file

STEPS = 4000
_VERSION = 1  # to be raised with any change to the setup, the inputs or the training
_loaded: dict[Path, dict[str, np.ndarray]] = {}


def trained(setup: TauSetup, progress: Progress) -> dict[str, np.ndarray]:
    """The layers for ``setup``, with the ``moments`` that its lifetimes give. Only training imports torch."""
    numbers = setup.period_ns, setup.bin_width_ns, setup.sigma_ns, setup.late_ns, setup.span_ns
    name = "-".join(f"{number:g}" for number in (_VERSION, STEPS, *numbers))
    folder = os.environ.get("FLIMFUSE_CACHE") or user_cache_dir("flimfuse", appauthor=False, opinion=False)
    path = Path(folder, f"tau-net-{name}.safetensors")
    if path not in _loaded:
        try:
            _loaded[path] = safetensors.numpy.load(path.read_bytes())
        except (OSError, safetensors.SafetensorError):
            _loaded[path] = _train(setup, path, progress)
    return _loaded[path]


def _train(setup: TauSetup, path: Path, progress: Progress) -> dict[str, np.ndarray]:
    from flimfuse.processing.sri_flimnet.tau_training import train_tau_net

    arrays = train_tau_net(setup, STEPS, progress)
    arrays["moments"] = setup.shares(setup.lifetimes_ns) @ setup.moments
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, safetensors.numpy.save(arrays))
    except OSError:
        logging.getLogger(__name__).warning(
            "τ-Net cannot be kept in %s, so it will be trained again. Set FLIMFUSE_CACHE.", path.parent
        )
    return arrays
