"""The built-in features. A new one is a function and a line in `FEATURES`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from brainlm.features.lexical import log_frequency, word_length
from brainlm.features.source import Source
from brainlm.features.store import Text


@dataclass(frozen=True)
class Feature:
    """Per-word numbers.

    Attributes
    ----------
    compute : from a source, texts and, if `layered`, a layer, to (n_words,) or (n_words, n_units) for each
        text. NaN marks a word without a value.
    layered : whether it depends on the layer.
    centred : whether its mean is removed. A count of words must keep it.
    """

    compute: Callable[..., list[np.ndarray]]
    layered: bool = False
    centred: bool = True


def _embeddings(source: Source, texts: Sequence[Text]) -> list[np.ndarray]:
    store = source.store
    return [store.derived(text, "embeddings", partial(store.lm.embeddings, text)) for text in texts]


FEATURES = {
    "activations": Feature(Source.activations, layered=True),
    "embeddings": Feature(_embeddings),
    "surprisal": Feature(partial(Source.prediction, name="surprisal")),
    "entropy": Feature(partial(Source.prediction, name="entropy")),
    "word_rate": Feature(lambda source, texts: [np.ones(len(text)) for text in texts], centred=False),
    "word_length": Feature(lambda source, texts: [word_length(text) for text in texts]),
    "log_frequency": Feature(lambda source, texts: [log_frequency(text, source.language) for text in texts]),
}
CONTROLS = ("word_rate", "word_length", "log_frequency")
