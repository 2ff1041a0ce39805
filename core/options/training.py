"""The size of an SRI-Net, and how it is trained."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from flimfuse.core.model import Model, Seed, option


def _between_commas(values: Any) -> Any:
    return ",".join(map(str, values)).split(",") if isinstance(values, list) else values


class Design(Model):
    factor: Literal[2, 3, 4]
    blocks: int = option(3, "Dense blocks; the paper has 8.", ge=1, le=16)
    layers: int = option(3, "Layers in a block; the paper has 8.", ge=1, le=8)
    width: int = option(48, "Channels into a block; the paper has 64.", ge=4, le=96)
    growth: int = option(32, "Channels that a layer adds; the paper has 64.", ge=4, le=96)
    dilations: Annotated[tuple[Annotated[int, Field(ge=1, le=16)], ...], BeforeValidator(_between_commas)] = (
        option((1,), "Of the layers in turn: 1, or the paper's 1,2,5,9.", min_length=1)
    )


class Training(Model):
    steps: int = option(7000, "Batches to train on.", ge=1, le=10**8)
    batch: int = option(8, "Patches in a batch.", ge=1, le=1024)
    rate: float = option(0.02, "Learning rate, which falls to zero; 0.008 with --start.", gt=0, le=1)
    seed: Seed = option(0, "Seed of the scenes and the first weights.")
