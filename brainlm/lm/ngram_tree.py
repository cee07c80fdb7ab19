"""An n-gram model behind a prefix tree. Its "last layer" is the history itself, and it has no other."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from brainlm.lm.ngram import KneserNey
from brainlm.lm.prefixes import Entry, PrefixTree
from brainlm.lm.vocabulary import Vocabulary
from brainlm.lm.windows import ACTIVATION_CONTEXT, Windows

_NO_UNITS, _HISTORY = range(2)


class _Histories:
    device = torch.device("cpu")

    def __init__(self, model: KneserNey, length: int) -> None:
        self._model, self._length = model, length
        self.n_vocabulary = model.n_vocabulary
        self.n_forward_tokens = 0

    def compute(self, entries: Sequence[Entry], layers: tuple[int, int]) -> dict[int, Tensor]:
        self.n_forward_tokens += len(entries)
        bos = [self.n_vocabulary] * self._length
        rows = [([each.token for each in reversed(entry.path())] + bos)[: self._length] for entry in entries]
        return {_NO_UNITS: torch.empty(len(entries), 0), _HISTORY: torch.tensor(rows, dtype=torch.long)}

    def move(self, sources: list[int], targets: list[int]) -> None:
        """Nothing is kept."""

    def logits(self, hidden: Tensor) -> Tensor:
        return torch.as_tensor(np.log(self._model.probabilities(hidden.numpy())), dtype=torch.float32)


def ngram_tree(model: KneserNey, vocabulary: Vocabulary, context: int) -> PrefixTree:
    """Its windows overlap by more than any history, so they only bound the memory."""
    histories, windows = _Histories(model, min(model.order, context) - 1), Windows.of(ACTIVATION_CONTEXT)
    return PrefixTree(vocabulary, [vocabulary.bos], histories, histories, windows, (_NO_UNITS, _HISTORY))
