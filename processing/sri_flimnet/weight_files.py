"""Where an SRI-Net's weights come from."""

from importlib.resources import files
from pathlib import Path

from flimfuse.core.errors import FlimfuseError

FACTORS = (2, 3, 4)
MAX_WEIGHT_BYTES = 2**28
Weights = str | Path | bytes


def weight_bytes(weights: Weights | None, factor: int) -> bytes:
    """The contents of a user's file, or else of the one that is shipped for ``factor``."""
    if weights is None:
        return (files(__package__) / "weights" / f"x{factor}.safetensors").read_bytes()
    if isinstance(weights, bytes):
        return weights
    try:
        if Path(weights).stat().st_size > MAX_WEIGHT_BYTES:
            raise FlimfuseError(
                f"{weights} is larger than the {MAX_WEIGHT_BYTES >> 20} MB allowed for weights."
            )
        return Path(weights).read_bytes()
    except OSError as error:
        raise FlimfuseError(f"Cannot read {weights}: {error.strerror}.") from error
