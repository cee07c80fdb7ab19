"""Reads a transformer's layers, and applies its output head, each without running the rest."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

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

    @torch.inference_mode()
    def __init__(self, model: Any, blocks: Sequence[nn.Module], name: str, has_head: bool) -> None:
        """Refuses a model whose own logits are not those of its last block, through its head."""
        self._name, self._has_head = name, has_head
        self.model = model
        self.blocks = list(blocks)
        self.device: torch.device = model.device
        self.dtype: torch.dtype = model.dtype
        self._n_outputs: dict[nn.Module, int] = {}
        outputs: list[Tensor] = []

        def note(block: nn.Module, inputs: Any, output: Any) -> None:
            self._n_outputs[block] = 0 if isinstance(output, Tensor) else len(output)
            outputs.append(_hidden(output))

        with hooked(block.register_forward_hook(note) for block in self.blocks):
            own = self._run(torch.tensor([[5, 6, 7]], device=self.device))
        self.n_vocabulary: int = own.shape[-1]
        plain = [output.shape[:-1] for output in outputs] == [(1, len(own))] * len(self.blocks)
        if not (plain and self.agree(self._through_head(outputs[-1][0]), own)):
            raise _no_stack(name, len(self.blocks))

    def agree(self, first: Tensor, second: Tensor) -> bool:
        """Whether all rows of two results differ by no more than rounding."""
        tolerance = 1e-4 if self.dtype == torch.float32 else 2e-2
        return bool(((first - second).norm(dim=-1) <= tolerance * second.norm(dim=-1)).all())

    def _run(self, ids: Tensor) -> Tensor:
        inputs = {"decoder_input_ids": ids} if self.model.config.is_encoder_decoder else {}
        return self.model(input_ids=ids, use_cache=False, **inputs).logits.flatten(0, 1).float()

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
            keep(layer, _hidden(output))

        hooks = (
            self.blocks[layer - 1].register_forward_hook(partial(after, layer))
            if layer
            else self.blocks[0].register_forward_pre_hook(before, with_kwargs=True)
            for layer in set(layers)
        )
        with hooked(hooks), suppress(_Deep):
            self.model(**{"use_cache": False, **inputs})
        return found

    def logits(self, hidden: Tensor) -> Tensor:
        """(n_rows, n_vocabulary) float32 logits from a layer's (n_rows, n_units) activations."""
        if not self._has_head:
            raise InputError(
                f"Model {self._name} was saved without its output head, so it gives activations but no "
                "probabilities. Choose a model that predicts words."
            )
        return self._through_head(hidden)

    @torch.inference_mode()
    def _through_head(self, hidden: Tensor) -> Tensor:
        """Runs the model with its blocks skipped, so that its own final norm, head and rescaling apply."""
        column = hidden[:, None]
        for block, n_outputs in self._n_outputs.items():
            output = (column, *[None] * (n_outputs - 1)) if n_outputs else column
            block.forward = lambda *args, output=output, **kwargs: output
        try:
            return self._run(torch.zeros((len(hidden), 1), dtype=torch.long, device=self.device))
        finally:
            for block in self._n_outputs:
                del block.forward


@contextmanager
def hooked(hooks: Iterable[RemovableHandle]) -> Iterator[None]:
    """Removes the hooks when the block ends."""
    with ExitStack() as stack:
        for hook in hooks:
            stack.enter_context(hook)
        yield


def find_blocks(model: nn.Module, n_blocks: int, name: str) -> list[nn.Module]:
    """The model's stack of `n_blocks` blocks."""
    lists = [each for each in model.modules() if isinstance(each, nn.ModuleList) and len(each) == n_blocks]
    if not lists:
        raise _no_stack(name, n_blocks)
    return list(max(lists, key=lambda each: sum(weight.numel() for weight in each.parameters())))


def _hidden(output: Any) -> Tensor:
    return output if isinstance(output, Tensor) else output[0]


def _no_stack(name: str, n_blocks: int) -> InputError:
    return InputError(f"Model {name} has no plain stack of {n_blocks} blocks to read. Choose another model.")
