"""What features are computed from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlm.features.store import FeatureStore, Text


@dataclass(frozen=True)
class Source:
    """A cached language model, with the options of one analysis.

    Attributes
    ----------
    layers : all that the analysis will ask for, so that one pass of the model gives them all.
    context : the model's window in tokens, or None for its defaults.
    """

    store: FeatureStore
    layers: tuple[int, ...] = ()
    context: int | None = None
    language: str = "en"

    def activations(self, texts: Sequence[Text], layer: int) -> list[np.ndarray]:
        """(n_words, n_units) for each text."""
        alongside = [f"layer_{other}" for other in self.layers]
        return self.store.values(texts, f"layer_{layer}", alongside, context=self.context)

    def prediction(self, texts: Sequence[Text], name: str) -> list[np.ndarray]:
        """(n_words,) "surprisal" or "entropy" for each text, in bits."""
        return self.store.values(texts, name, context=self.context)
