"""SRI-Net, a residual dense network (Zhang et al., 2018), and the file that holds its weights."""

import json
from itertools import cycle, islice

import safetensors.torch
import torch
from torch import nn
from torch.nn import functional

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.options.training import Design
from flimfuse.processing.sri_flimnet.features import CHANNELS

VALUE, LOG_ERROR, LOG_PHOTONS = range(3)
"""The network's outputs. The first two are in units of the local contrast."""


class _Block(nn.Module):
    """Convolutions that each see all those before them, fused and added to the block's input."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv2d(design.width + n * design.growth, design.growth, 3, padding=step, dilation=step)
            for n, step in enumerate(islice(cycle(design.dilations), design.layers))
        )
        self.fuse = nn.Conv2d(design.width + design.layers * design.growth, design.width, 1)

    def forward(self, given: torch.Tensor) -> torch.Tensor:
        seen = given
        for layer in self.layers:
            seen = torch.cat([seen, layer(seen).relu_()], dim=1)
        return given + self.fuse(seen)


class SriNet(nn.Module):
    """From (image, CHANNELS, y, x) to (image, 3, factor × y, factor × x)."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design, width = design, design.width
        self.first = nn.Conv2d(CHANNELS, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        self.blocks = nn.ModuleList(_Block(design) for _ in range(design.blocks))
        self.fuse = nn.Conv2d(design.blocks * width, width, 1)
        self.mix = nn.Conv2d(width, width, 3, padding=1)
        self.head = nn.Conv2d(width, 3 * design.factor**2, 3, padding=1)

    @property
    def reach(self) -> int:
        """How many coarse pixels away an input can still change an output."""
        return sum(int(layer.padding[0]) for layer in self.modules() if isinstance(layer, nn.Conv2d))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        shallow = self.first(inputs.contiguous(memory_format=torch.channels_last))
        stages = [self.second(shallow)]
        for block in self.blocks:
            stages.append(block(stages[-1]))
        deep = shallow + self.mix(self.fuse(torch.cat(stages[1:], dim=1)))
        return functional.pixel_shuffle(self.head(deep), self.design.factor)


def to_bytes(network: SriNet, training: dict[str, object]) -> bytes:
    """A safetensors file in half precision, which also says how the network is built and was trained."""
    weights = {name: value.cpu().half().contiguous() for name, value in network.state_dict().items()}
    about = {"design": network.design.model_dump(), "training": training}
    return safetensors.torch.save(weights, {"sri_net": json.dumps(about)})


def from_bytes(data: bytes) -> SriNet:
    """The network in a file from ``to_bytes``."""
    try:
        weights = safetensors.torch.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        with torch.device("meta"):
            network = SriNet(Design(**json.loads(header["__metadata__"]["sri_net"])["design"]))
        network.load_state_dict({name: value.float() for name, value in weights.items()}, assign=True)
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise FlimfuseError("The weights are not a file that `flimfuse train-sri-net` wrote.") from error
    if not all(value.isfinite().all() for value in weights.values()):
        raise FlimfuseError("The weights hold NaN or infinite values.")
    return network
