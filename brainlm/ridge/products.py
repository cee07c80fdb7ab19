"""Matrix products at the processor's full speed, the choice of device, and work within its memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor

from brainlm.data.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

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


@cache
def has_onednn(dtype: torch.dtype) -> bool:
    """Whether torch's private oneDNN operators exist here, and still compute what we take them to."""
    weight = (torch.arange(6, device="cpu").reshape(2, 3) / 4 - 0.5).to(dtype)
    product = torch.nn.functional.linear(weight, weight, weight[0, :2])
    try:
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, 64)
        plain = torch.ops.mkldnn._linear_pointwise(weight, weight, weight[0, :2], "none", [], "")
        fused = torch.ops.mkldnn._linear_pointwise(weight, packed, weight[0, :2], "gelu", [], "tanh")
    except (AttributeError, RuntimeError):
        return False
    gelu = torch.nn.functional.gelu(product, approximate="tanh")
    return plain.equal(product) and fused.allclose(gelu, rtol=0, atol=8 * torch.finfo(dtype).eps)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``inputs @ weight.T + bias`` for inputs (..., k) and weight (n, k), without gradients.

    torch sends float32 products on a CPU to MKL, which runs at half speed on AMD processors. oneDNN does not.
    """
    if (
        inputs.is_cpu
        and inputs.dtype == torch.float32
        and inputs.numel() * len(weight) >= _SMALL
        and has_onednn(inputs.dtype)
    ):
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return torch.nn.functional.linear(inputs, weight, bias)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right`` for (m, k) and (k, n)."""
    # oneDNN copies a transposed left operand, but not a right one.
    if not left.is_contiguous() and left.T.is_contiguous() and left.numel() > 2 * right.numel():
        return linear(right.T.contiguous(), left).T.contiguous()
    # It is very slow on any other strides.
    if not (right.is_contiguous() or right.T.is_contiguous()):
        right = right.contiguous()
    return linear(left, right.T)


def batched_matmul(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right`` for (n_batches, m, k) and (n_batches, k, n)."""
    if left[0].numel() * right.shape[2] < 8 * _SMALL or not left.is_cpu or left.dtype != torch.float32:
        return left @ right
    return torch.stack([matmul(one, other) for one, other in zip(left, right, strict=True)])


def lower_gram(rows: Tensor, added_to: Tensor | None = None) -> Tensor:
    """``rows @ rows.T`` for (m, k), of which only the lower triangle is complete: half the work."""
    gram = rows.new_zeros(len(rows), len(rows)) if added_to is None else added_to
    for chunk in rows.split(1024, dim=1):
        chunk = chunk.contiguous()
        for first in range(0, len(rows), 512):
            last = first + 512
            gram[first:last, :last] += linear(chunk[first:last], chunk[:last])
    return gram


def within_memory(work: Callable[[Sequence[T]], R], batch: Sequence[T]) -> Iterator[R]:
    """The results of `work` on the batch, which is halved for as long as the device runs out of memory."""
    try:
        results = [work(batch)]
    except torch.OutOfMemoryError as error:
        if len(batch) == 1:
            raise InputError(
                "The device ran out of memory on the smallest batch. Use --device cpu or, for the language "
                "model, a shorter --context or --dtype bfloat16."
            ) from error
        results = []
    if results:
        yield results[0]
        return
    # Outside the handler, whose traceback keeps the failed batch's tensors alive.
    torch.cuda.empty_cache()
    middle = len(batch) // 2
    yield from within_memory(work, batch[:middle])
    yield from within_memory(work, batch[middle:])
