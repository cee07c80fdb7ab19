"""What every family of models provides to `LanguageModel`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from brainlm.data.progress import Progress

if TYPE_CHECKING:
    from brainlm.lm.prefixes import PrefixTree

Words = Sequence[str]
Analysis = dict[str, np.ndarray]

BITS = float(1 / np.log(2))


@dataclass(frozen=True)
class Request:
    """What to compute in one reading of some texts. See `LanguageModel.analyse`."""

    layers: tuple[int, ...]
    surprisal: bool
    context: int
    boundary_correction: bool = True
    leading_space: bool = False
    pooling: str = "last"
    whole_text: bool = False
    lens: int | None = None


class Family(ABC):
    """A loaded model, built from a `Source` and the names of a device and a dtype. No text is empty.

    `LanguageModel` refuses what the family's `Kind` rules out, so a family leaves those methods as they are.
    """

    @abstractmethod
    def analyse(self, texts: Sequence[Words], request: Request, progress: Progress) -> list[Analysis]:
        """For each text, ``layer_<k>`` (n_words, n_units), and ``surprisal`` and ``entropy`` in bits."""

    @abstractmethod
    def unknown(self, words: Words) -> np.ndarray:
        """(n_words,) whether each word, or a part of it, is outside the vocabulary."""

    def embeddings(self, words: Words) -> np.ndarray:
        """(n_words, n_units) vectors that depend on the word alone."""
        raise NotImplementedError

    def log_probability(self, sentences: Sequence[str], context: int, progress: Progress) -> np.ndarray:
        """(n_sentences,) nats."""
        raise NotImplementedError

    def likely_words(self, before: Words, after: Words, n: int, context: int) -> list[tuple[str, float]]:
        """The `n` likeliest fillers of the gap, with their probabilities."""
        raise NotImplementedError

    def prefix_tree(self, layer: int, context: int) -> "PrefixTree":
        raise NotImplementedError
