"""Runs a loaded network's own layers on faster kernels. The function that it computes stays the same."""

from functools import partial

import torch
from torch import nn

from brainlm.ridge.products import linear

_TANH_GELUS = ("NewGELUActivation", "FastGELUActivation")


def accelerate(model: nn.Module) -> None:
    """Sends every linear layer through `linear`, and computes GELU in one step where it takes eight."""
    for module in model.modules():
        kind = type(module).__name__
        if type(module) is nn.Linear:
            module.forward = partial(linear, weight=module.weight, bias=module.bias)
        elif kind == "Conv1D":
            module.forward = partial(linear, weight=module.weight.T, bias=module.bias)
        elif kind in _TANH_GELUS:
            module.forward = partial(torch.nn.functional.gelu, approximate="tanh")
