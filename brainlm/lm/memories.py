"""The ways in which a prefix tree runs a transformer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from brainlm.lm import batches
from brainlm.lm.network import Network
from brainlm.lm.prefixes import Entry


class _Slots(DynamicCache):
    """Keys and values as (n_heads, capacity, n_units) per block. New tokens are written from slot `first`."""

    def __init__(self) -> None:
        super().__init__()
        self.first = 0
        self.stores: dict[tuple[int, int], Tensor] = {}

    def update(self, keys: Tensor, values: Tensor, layer_idx: int, *args: object, **kwargs: object) -> tuple:
        return self._write((layer_idx, 0), keys[0]), self._write((layer_idx, 1), values[0])

    def _write(self, name: tuple[int, int], new: Tensor) -> Tensor:
        stop = self.first + new.shape[1]
        store = self.stores.get(name, new[:, :0])
        if stop > store.shape[1]:
            larger = new.new_empty(len(new), 2 * stop, new.shape[2])
            larger[:, : self.first] = store[:, : self.first]
            store = self.stores[name] = larger
        store[:, self.first : stop] = new
        return store[None, :, :stop]


class KeyValuePool:
    """One pool of keys and values for all hypotheses, in which a mask shows each token its ancestors."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._slots = _Slots()
        self.n_forward_tokens = 0

    def compute(self, entries: Sequence[Entry], layers: tuple[int, int]) -> dict[int, Tensor]:
        network, first = self._network, entries[0].slot
        visible = np.zeros((len(entries), first + len(entries)), dtype=bool)
        seen_by: dict[Entry | None, np.ndarray] = {}
        for row, entry in zip(visible, entries, strict=True):
            if entry.parent in seen_by:
                row[:] = seen_by[entry.parent]
            else:
                row[[each.slot for each in entry.path()]] = True
            row[entry.slot] = True
            seen_by[entry] = row
        self._slots.first = first
        self.n_forward_tokens += len(entries)
        return network.layers(
            layers,
            input_ids=torch.tensor([[entry.token for entry in entries]], device=network.device),
            position_ids=torch.tensor([[entry.position for entry in entries]], device=network.device),
            attention_mask=batches.additive(visible[None, None], network.device, network.dtype),
            cache=self._slots,
            use_cache=True,
        )

    @torch.inference_mode()
    def move(self, sources: list[int], targets: list[int]) -> None:
        if sources:
            origin, target = torch.tensor([sources, targets], device=self._network.device)
            for store in self._slots.stores.values():
                store.index_copy_(1, target, store.index_select(1, origin))


class Rereading:
    """Reads each window afresh: slow, but right for models that cannot be given positions and a mask."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.n_forward_tokens = 0

    def compute(self, entries: Sequence[Entry], layers: tuple[int, int]) -> dict[int, Tensor]:
        parents = {entry.parent for entry in entries}
        paths = [entry.path() for entry in entries if entry not in parents]
        layout = batches.padded([[entry.token for entry in path] for path in paths], self._network.device)
        row_of = dict(
            zip([entry for path in paths for entry in path], np.concatenate(layout.rows), strict=True)
        )
        self.n_forward_tokens += sum(map(len, paths))
        return self._network.layers(
            layers, torch.tensor([row_of[entry] for entry in entries]), **layout.inputs
        )

    def move(self, sources: list[int], targets: list[int]) -> None:
        """Nothing is kept."""
