"""Word-level networks: an LSTM, or with no recurrent layer a next-word network that learns embeddings."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from brainlm.data.errors import InputError
from brainlm.lm.family import Words
from brainlm.lm.left_to_right import LeftToRight
from brainlm.lm.prefixes import Entry, PrefixTree
from brainlm.lm.saved import read_weights
from brainlm.lm.sources import Source
from brainlm.lm.vocabulary import Vocabulary
from brainlm.ridge.products import choose_device, linear


class WordNetwork(nn.Module):
    """Layer 0 is the embedding, a one-hot word times a matrix; layer k is the output of the k-th LSTM."""

    def __init__(self, n_vocabulary: int, n_units: int, n_layers: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.n_vocabulary = n_vocabulary
        # Small at first, so that what a rare word learns is not lost in where it started.
        self.embedding = nn.Embedding(n_vocabulary + 1, n_units)
        nn.init.normal_(self.embedding.weight, std=0.1 if n_layers else 0.01)
        self.blocks = nn.ModuleList(nn.LSTM(n_units, n_units, batch_first=True) for _ in range(n_layers))
        self.dropout = nn.Dropout(dropout)
        # The head is the embedding again, so that a word learns from what precedes it and what follows it.
        # Without an LSTM between the two, a word would predict just what predicts it.
        self.projection = nn.Identity() if n_layers else nn.Linear(n_units, n_units, bias=False)
        self.bias = nn.Parameter(torch.zeros(n_vocabulary))

    @property
    def device(self) -> torch.device:
        return self.bias.device

    @property
    def dtype(self) -> torch.dtype:
        return self.bias.dtype

    @property
    def head_weight(self) -> Tensor:
        """(n_vocabulary, n_units)."""
        return self.embedding.weight[:-1]

    def forward(self, ids: Tensor, depth: int | None = None) -> list[Tensor]:
        """Layers 0 to `depth`, each (n_rows, n_words, n_units)."""
        layers = [self.dropout(self.embedding(ids))]
        for block in list(self.blocks)[:depth]:
            layers.append(self.dropout(block(layers[-1])[0]))
        return layers

    @torch.inference_mode()
    def layers(self, layers: Collection[int], rows: Tensor | None = None, **inputs: Any) -> dict[int, Tensor]:
        found = self(inputs["input_ids"], max(layers))
        return {layer: found[layer].flatten(0, 1)[slice(None) if rows is None else rows] for layer in layers}

    @torch.inference_mode()
    def logits(self, hidden: Tensor) -> Tensor:
        return linear(self.projection(hidden), self.head_weight, self.bias).float()


class Recurrent(LeftToRight):
    """Reads in the same windows as a transformer, each from a zero state."""

    network: WordNetwork
    tokenizer: Vocabulary

    def __init__(self, source: Source, device: str | None, dtype: str) -> None:
        self.source = source
        self.tokenizer = Vocabulary(source.settings["vocabulary"])
        self.prefix = [self.tokenizer.bos]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            network = WordNetwork(len(self.tokenizer), source.settings["n_units"], source.n_layers)
        if "untrained" not in source.options:
            try:
                network.load_state_dict(
                    {name: torch.tensor(array) for name, array in read_weights(source).items()}
                )
            except RuntimeError as error:
                raise InputError(
                    f"{source.location}: its weights do not fit its settings. Train it again."
                ) from error
        self.network = network.to(choose_device(device), getattr(torch, dtype)).eval().requires_grad_(False)

    def unknown(self, words: Words) -> np.ndarray:
        return self.tokenizer.numbers(words) == 0

    def embeddings(self, words: Words) -> np.ndarray:
        return self.network.embedding.weight[self.tokenizer.numbers(words)].float().cpu().numpy()

    def prefix_tree(self, layer: int, context: int) -> PrefixTree:
        states, layers = _States(self.network), (layer, self.source.n_layers)
        return PrefixTree(self.tokenizer, self.prefix, self.network, states, self.windows(context), layers)


class _States:
    """The output and cell of every LSTM after each entry of a prefix tree, by slot."""

    def __init__(self, network: WordNetwork) -> None:
        self._network = network
        self._states: dict[int, Tensor] = {}
        self._empty = network.bias.new_zeros(len(network.blocks) + 1, 2, network.embedding.embedding_dim)
        self.n_forward_tokens = 0

    @torch.inference_mode()
    def compute(self, entries: Sequence[Entry], layers: tuple[int, int]) -> dict[int, Tensor]:
        # An entry needs its parent's state, so each step takes the entries whose parents are done.
        steps: dict[Entry | None, int] = {}
        for entry in entries:
            steps[entry] = steps.get(entry.parent, 0) + 1
        for _, group in groupby(sorted(entries, key=steps.__getitem__), steps.__getitem__):
            self._step(list(group))
        self.n_forward_tokens += len(entries)
        states = torch.stack([self._states[entry.slot] for entry in entries])
        return {layer: states[:, layer, 0] for layer in layers}

    def _step(self, entries: list[Entry]) -> None:
        parents = [entry.parent for entry in entries]
        states = torch.stack([self._states[p.slot] if p and p.parent else self._empty for p in parents])
        ids = torch.tensor([entry.token for entry in entries], device=states.device)
        states[:, 0, 0] = self._network.embedding(ids)
        for layer, block in enumerate(self._network.blocks, 1):
            before = tuple(states[None, :, layer, part].contiguous() for part in range(2))
            states[:, layer] = torch.cat(block(states[:, None, layer - 1, 0], before)[1]).transpose(0, 1)
        self._states.update(zip([entry.slot for entry in entries], states, strict=True))

    def move(self, sources: list[int], targets: list[int]) -> None:
        for source, target in zip(sources, targets, strict=True):
            self._states[target] = self._states.pop(source)
