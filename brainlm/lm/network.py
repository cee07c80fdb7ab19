"""Reads a transformer's layers, and applies its output head, each without running the rest."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from brainlm.data.errors import InputError


class Head(Protocol):
    """Turns a model's last layer into predictions."""

    n_vocabulary: int

    @property
    def device(self) -> torch.device: ...

    def logits(self, hidden: Tensor) -> Tensor: ...


class Layered(Head, Protocol):
    """A network as the readers use it. `Network` says what the methods do."""

    @property
    def dtype(self) -> torch.dtype: ...

    def layers(
        self, layers: Collection[int], rows: Tensor | None = None, **inputs: Any
    ) -> dict[int, Tensor]: ...


class _Deep(Exception):
    """Ends a forward pass at the deepest layer that is needed."""


class Network:
    """A transformers model as layers: 0 is what enters the first block, and k is what leaves block k.

    The last layer comes before the final norm, like all others; `logits` applies that norm.
    """

    def __init__(self, model: Any, blocks: Sequence[nn.Module], headless: str | None = None) -> None:
        """`headless` is the message for whoever asks for logits, if the model has no trained head."""
        self._headless = headless
        self.model = model
        self.blocks = list(blocks)
        self.device: torch.device = model.device
        self.dtype: torch.dtype = model.dtype
        self._n_outputs: dict[nn.Module, int] = {}
        hooks = [block.register_forward_hook(self._count_outputs) for block in self.blocks]
        try:
            self.n_vocabulary: int = self._run_on_blanks(1).shape[-1]
        finally:
            for hook in hooks:
                hook.remove()

    def _count_outputs(self, block: nn.Module, inputs: Any, output: Any) -> None:
        self._n_outputs[block] = 0 if isinstance(output, Tensor) else len(output)

    @torch.inference_mode()
    def _run_on_blanks(self, n_rows: int) -> Tensor:
        blanks = torch.zeros((n_rows, 1), dtype=torch.long, device=self.device)
        inputs = {"decoder_input_ids": blanks} if self.model.config.is_encoder_decoder else {}
        return self.model(input_ids=blanks, use_cache=False, **inputs).logits.reshape(n_rows, -1)

    @torch.inference_mode()
    def layers(self, layers: Collection[int], rows: Tensor | None = None, **inputs: Any) -> dict[int, Tensor]:
        """Each layer as (n_rows, n_units), where `rows` numbers the positions of the flattened batch."""
        found: dict[int, Tensor] = {}

        def keep(layer: int, hidden: Tensor) -> None:
            flat = hidden.reshape(-1, hidden.shape[-1])
            found[layer] = flat.clone() if rows is None else flat[rows]
            if len(found) == len(set(layers)):
                raise _Deep

        def before(block: nn.Module, args: Any, kwargs: Any) -> None:
            keep(0, args[0] if args else kwargs["hidden_states"])

        def after(layer: int, block: nn.Module, args: Any, output: Any) -> None:
            keep(layer, output if isinstance(output, Tensor) else output[0])

        hooks = [
            self.blocks[layer - 1].register_forward_hook(partial(after, layer))
            if layer
            else self.blocks[0].register_forward_pre_hook(before, with_kwargs=True)
            for layer in set(layers)
        ]
        try:
            with suppress(_Deep):
                self.model(**{"use_cache": False, **inputs})
        finally:
            for hook in hooks:
                hook.remove()
        return found

    def logits(self, hidden: Tensor) -> Tensor:
        """(n_rows, n_vocabulary) float32 logits from a layer's (n_rows, n_units) activations.

        The model runs with its blocks skipped, so that its own final norm, head and rescaling all apply.
        """
        if self._headless:
            raise InputError(self._headless)
        column = hidden[:, None]
        for block, n_outputs in self._n_outputs.items():
            output = (column, *[None] * (n_outputs - 1)) if n_outputs else column
            block.forward = lambda *args, output=output, **kwargs: output
        try:
            return self._run_on_blanks(len(hidden)).float()
        finally:
            for block in self._n_outputs:
                del block.forward


def find_blocks(model: nn.Module, n_blocks: int, name: str) -> list[nn.Module]:
    """The model's stack of `n_blocks` blocks."""
    lists = [each for each in model.modules() if isinstance(each, nn.ModuleList) and len(each) == n_blocks]
    if not lists:
        raise InputError(
            f"Model {name} has no plain stack of {n_blocks} blocks to read. Choose another model."
        )
    return list(max(lists, key=lambda each: sum(weight.numel() for weight in each.parameters())))
