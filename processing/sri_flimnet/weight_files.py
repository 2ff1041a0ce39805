"""The size of an SRI-Net, and where its weights come from."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.core.settings import Seed

FACTORS = (2, 3, 4)
MAX_WEIGHT_BYTES = 2**28
Weights = str | Path | bytes


class Design(Model):
    """``blocks`` of ``width`` channels, each of whose ``layers`` adds ``growth``, with ``dilations`` in turn.

    The paper has 8 blocks of 8 layers, a width and growth of 64, and the dilations 1, 2, 5 and 9.
    """

    factor: Literal[2, 3, 4]
    blocks: int = Field(3, ge=1, le=16)
    layers: int = Field(3, ge=1, le=8)
    width: int = Field(48, ge=4, le=96)
    growth: int = Field(32, ge=4, le=96)
    dilations: tuple[Annotated[int, Field(ge=1, le=16)], ...] = Field((1,), min_length=1)


class Training(Model):
    """``steps`` of ``batch`` patches each, at a ``rate`` that falls to zero."""

    steps: int = Field(7000, ge=1, le=10**8)
    batch: int = Field(8, ge=1, le=1024)
    rate: float = Field(0.02, gt=0, le=1)
    seed: Seed = 0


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
