"""What every family of models provides to `LanguageModel`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlm.data.progress import Progress

Words = Sequence[str]
Analysis = dict[str, np.ndarray]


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


class Family(ABC):
    """A loaded model. Its constructor takes a `Source`, a device and a dtype; its texts are never empty."""

    @abstractmethod
    def analyse(self, texts: Sequence[Words], request: Request, progress: Progress) -> list[Analysis]:
        """For each text, ``layer_<k>`` (n_words, n_units), and ``surprisal`` and ``entropy`` in bits."""

    @abstractmethod
    def embeddings(self, words: Words) -> np.ndarray:
        """(n_words, n_units) vectors that depend on the word alone."""

    @abstractmethod
    def log_probability(self, sentences: Sequence[str], context: int, progress: Progress) -> np.ndarray:
        """(n_sentences,) nats."""
