"""What features are computed from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from brainlm.data.errors import InputError, unknown_choice
from brainlm.data.transcript import Transcript
from brainlm.features.store import FeatureStore, Text


@dataclass(frozen=True)
class Source:
    """A cached language model, with the options of one analysis.

    Attributes
    ----------
    layers : all that the analysis will ask for, so that one pass of the model gives them all.
    context : the model's window in tokens, or None for its defaults.
    seed : of swapped words, shuffled orders and clusters.
    class_column : the transcripts' column of word classes, if the tagger's are not to be used.
    classes : that column for each text; see `knowing`.
    """

    store: FeatureStore
    layers: tuple[int, ...] = ()
    context: int | None = None
    language: str = "en"
    seed: int = 0
    class_column: str | None = None
    classes: Mapping[tuple[str, ...], tuple[str, ...]] = field(default_factory=dict)

    def knowing(self, transcripts: Sequence[Transcript]) -> "Source":
        """This source with the word classes of `transcripts`, if they come from a column."""
        if self.class_column is None:
            return self
        classes = {}
        for transcript in transcripts:
            if self.class_column not in transcript.columns:
                error = unknown_choice("column of word classes", self.class_column, transcript.columns)
                raise InputError(f"{transcript.source}: {error}")
            classes[tuple(transcript.words)] = tuple(map(str, transcript.columns[self.class_column]))
        return replace(self, classes=classes)

    def activations(self, texts: Sequence[Text], layer: int) -> list[np.ndarray]:
        """(n_words, n_units) for each text."""
        alongside = [f"layer_{other}" for other in self.layers]
        return self.store.values(texts, f"layer_{layer}", alongside, context=self.context)

    def prediction(self, texts: Sequence[Text], name: str) -> list[np.ndarray]:
        """(n_words,) "surprisal" or "entropy" for each text, in bits."""
        return self.store.values(texts, name, context=self.context)
