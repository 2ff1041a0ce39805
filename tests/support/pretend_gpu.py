"""A pretend GPU, so that a tensor on the wrong device fails without a real one.

Under ``pretend_gpu()`` the device ``DEVICE`` keeps its tensors in main memory, as the class ``OnGpu``.
They follow CUDA's rules: they mix with no CPU tensor but a scalar or an index, and numpy cannot read them.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = "cpu:7"
_FACTORIES = ("zeros", "ones", "empty", "full", "eye", "arange", "linspace", "tensor", "as_tensor", "randn")
_MAY_MIX = {"copy_", "to", "__set__", "_has_compatible_shallow_copy_type"}
_plain_to = torch.Tensor.to


class OnGpu(torch.Tensor):
    operations = 0

    @property
    def device(self):
        return torch.device(DEVICE)

    def cpu(self):
        return _moved(self, torch.Tensor)

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        OnGpu.operations += 1
        name, given = func.__name__, tree_leaves((args, kwargs))
        if name in ("numpy", "__array__"):
            raise TypeError("numpy cannot read a tensor on the GPU")
        if name in ("__getitem__", "__setitem__") and isinstance(args[0], OnGpu):
            given = args[2:]
        elif name in _MAY_MIX:
            given = []
        if any(torch.is_tensor(one) and not isinstance(one, OnGpu) and one.ndim for one in given):
            raise RuntimeError(f"{name} mixes tensors on the CPU and on the GPU")
        with torch._C.DisableTorchFunctionSubclass():
            return tree_map(_tagged, func(*args, **(kwargs or {})))


def _moved(tensor, kind):
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.as_subclass(kind)


def _tagged(value):
    return _moved(value, OnGpu) if torch.is_tensor(value) and not isinstance(value, OnGpu) else value


def _to(tensor, *args, **kwargs):
    device = torch._C._nn._parse_to(*args, **kwargs)[0]
    with torch._C.DisableTorchFunctionSubclass():
        made = _plain_to(tensor, *args, **kwargs)
    there = isinstance(tensor, OnGpu) if device is None else str(device) == DEVICE
    return _tagged(made) if there else _moved(made, torch.Tensor) if isinstance(made, OnGpu) else made


def _placing(make):
    def factory(*args, **kwargs):
        made = make(*args, **kwargs)
        return _tagged(made) if str(kwargs.get("device")) == DEVICE else made

    return factory


def _module_to(module, *args, **kwargs):
    for part in module.modules():
        for name, one in part._parameters.items():
            if one is not None:
                part._parameters[name] = _to(one.detach(), args[0]).requires_grad_(one.requires_grad)
        for name, one in part._buffers.items():
            part._buffers[name] = None if one is None else _to(one, args[0])
    return module


@contextmanager
def pretend_gpu():
    """Fails if nothing ran on ``DEVICE``."""
    before = OnGpu.operations
    with (
        patch.object(torch.Tensor, "to", _to),
        patch.object(torch.nn.Module, "to", _module_to),
        patch.multiple(torch, **{name: _placing(getattr(torch, name)) for name in _FACTORIES}),
    ):
        yield DEVICE
    assert OnGpu.operations > before + 10
