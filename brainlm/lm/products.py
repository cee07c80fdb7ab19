"""Runs a loaded network's own layers on faster kernels. The function that it computes stays the same."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from brainlm.ridge.products import has_onednn, linear

_GELUS = {
    "GELUActivation": "none",
    "GELUTanh": "tanh",
    "NewGELUActivation": "tanh",
    "FastGELUActivation": "tanh",
}
# Modules in which a linear layer's output goes straight to an activation function, and nowhere else.
_FUSABLE = {
    "GPT2MLP": ("c_fc", "act"),
    "GPTNeoXMLP": ("dense_h_to_4h", "act"),
    "BertIntermediate": ("dense", "intermediate_act_fn"),
    "RobertaIntermediate": ("dense", "intermediate_act_fn"),
}
# Packing keeps a second copy of the weights, which larger models may have no room for.
_MOST_BYTES_PACKED = 3 * 2**30


class _PackedLinear:
    """A linear layer whose weight is put in oneDNN's own layout once, on first use, not on every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight, bias
        self.gelu: str | None = None

    @cached_property
    def _packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.contiguous(), 64)

    def __call__(self, inputs: Tensor) -> Tensor:
        after = "gelu" if self.gelu else "none"
        return torch.ops.mkldnn._linear_pointwise(inputs, self._packed, self.bias, after, [], self.gelu or "")


def _linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    return partial(linear, weight=weight, bias=bias)


def accelerate(model: Any) -> None:
    """Sends every linear layer through oneDNN where that is faster, and computes GELU in one step."""
    product, head = _PackedLinear if _packs(model) else _linear, model.get_output_embeddings()
    for module in model.modules():
        kind = type(module).__name__
        if type(module) is nn.Linear or kind == "Conv1D":
            weight, bias = module.get_parameter("weight"), getattr(module, "bias", None)
            matrix = weight.T if kind == "Conv1D" else weight
            if module is head and weight.dtype != torch.float32:
                # Logits are large and differ little, so rounding them would move surprisal most of all.
                exact = product(matrix.float(), None if bias is None else bias.float())
                module.forward = lambda inputs, exact=exact: exact(inputs.float())
            else:
                module.forward = product(matrix, bias)
        elif kind in _GELUS:
            module.forward = partial(nn.functional.gelu, approximate=_GELUS[kind])
    for module in model.modules():
        if names := _FUSABLE.get(type(module).__name__):
            first, activation = (getattr(module, name) for name in names)
            if isinstance(first.forward, _PackedLinear) and type(activation).__name__ in _GELUS:
                first.forward.gelu = _GELUS[type(activation).__name__]
                activation.forward = lambda values: values


def _packs(model: nn.Module) -> bool:
    weights = list(model.parameters())
    return (
        weights[0].is_cpu
        and has_onednn(weights[0].dtype)
        and sum(weight.nbytes for weight in weights) <= _MOST_BYTES_PACKED
    )
