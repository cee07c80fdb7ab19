"""Matrix products at the processor's full speed, and the choice of device."""

import torch
from torch import Tensor

from brainlm.data.errors import InputError

# Below this many multiplications, handing the operands to oneDNN costs more than it saves.
_SMALL = 2**22


def choose_device(device: str | None) -> torch.device:
    """The named device; without a name, CUDA where there is one."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Device {device!r} cannot be used here ({error}). Pass --device cpu.") from error
    return chosen


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``inputs @ weight.T + bias`` for inputs (..., k) and weight (n, k), without gradients.

    torch sends float32 products on a CPU to MKL, which runs at half speed on AMD processors. oneDNN does not.
    """
    if (
        inputs.is_cpu
        and inputs.dtype == torch.float32
        and inputs.numel() * len(weight) >= _SMALL
        and torch.backends.mkldnn.is_available()
    ):
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return torch.nn.functional.linear(inputs, weight, bias)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right`` for (m, k) and (k, n)."""
    # oneDNN is fast on a matrix or its transpose, and very slow on any other strides.
    if not (right.is_contiguous() or right.T.is_contiguous()):
        right = right.contiguous()
    return linear(left, right.T)
