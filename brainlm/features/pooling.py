"""From the words of a trial's text to one row of a design."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from brainlm.data.run import Run
from brainlm.features.catalogue import FEATURES
from brainlm.features.design import Designer, own_values
from brainlm.features.source import Source

Pooling = Literal["mean", "last"]
POOLINGS: tuple[Pooling, ...] = ("mean", "last")

_FINAL_STOP = re.compile(r"""(?<=\w)(?=[.!?…][.!?…"'”’)]*$)""")


@dataclass(frozen=True)
class TrialDesigner(Designer):
    """Builds designs with a row per trial. Each text is read on its own, and nothing is delayed.

    Attributes
    ----------
    pooling : how a text's vectors become one. Single numbers are always averaged, and word rate is summed.
    """

    pooling: Pooling = "mean"

    @classmethod
    def of(cls, source: Source, pooling: Pooling) -> "TrialDesigner":
        return cls(source, 1.0, None, pooling)

    @property
    def _options(self) -> dict[str, Any]:
        """A whole text is shown before its response is taken, so a bidirectional model may see all of it."""
        return {"context": self.source.context, "whole_text": self.source.store.lm.bidirectional}

    def run_values(self, name: str, runs: Sequence[Run], layer: int | None) -> list[np.ndarray]:
        """(n_trials, n_units) for each run. NaN for a trial without a text."""
        values = []
        for run in runs:
            assert run.trials is not None
            own = own_values(name, run.trials.columns, run.regressors, run.trials.source)
            values.append(self.text_values(name, run.trials.texts, layer) if own is None else own[:, None])
        return values

    def run_columns(self, name: str, run: Run, values: np.ndarray) -> np.ndarray:
        return values.astype(np.float32)

    def text_values(self, name: str, texts: Sequence[str], layer: int | None) -> np.ndarray:
        """(n_texts, n_units) of a built-in feature."""
        # Sorted, so that subjects who saw the same texts in another order share an entry of the cache.
        distinct = sorted(set(texts) - {""})
        if name == "activations":
            assert layer is not None
            pooled = self._activations(distinct, layer)[POOLINGS.index(self.pooling)]
        else:
            feature, words = FEATURES[name], [text_words(text, FEATURES[name].layered) for text in distinct]
            if name in ("surprisal", "entropy"):
                by_word = self.source.store.values(words, name, **self._options)
            else:
                by_word = feature.compute(self.source, words, *([layer] if feature.layered else []))
            pooled = np.array([pool(each, self.pooling, feature.centred) for each in by_word])
        rows = {text: row for row, text in enumerate(distinct)}
        return np.vstack([pooled, np.full_like(pooled[:1], np.nan)])[[rows.get(text, -1) for text in texts]]

    def read(self, texts: Sequence[str], layers: Iterable[int]) -> Iterable[dict[str, np.ndarray]]:
        """Each text's activations by word, past the cache."""
        store, words = self.source.store, [text_words(text, True) for text in texts]
        return store.lm.analyse(words, layers=layers, progress=store.progress, **self._options)

    def _activations(self, texts: Sequence[str], layer: int) -> np.ndarray:
        """(n_poolings, n_texts, n_units). The cache gets a file per layer, not one per layer and text."""
        source, layers = self.source, sorted({layer, *self.source.layers})

        def compute(missing: list[int]) -> Iterator[dict[str, np.ndarray]]:
            pooled: dict[str, np.ndarray] = {}
            for row, output in enumerate(self.read(texts, layers)):
                for name, values in output.items():
                    if not row:
                        pooled[name] = np.empty((len(POOLINGS), len(texts), values.shape[1]), np.float32)
                    pooled[name][:, row] = [pool(values, way) for way in POOLINGS]
            yield {f"text_{name}": values for name, values in pooled.items()}

        return source.store.derived_together([texts], f"text_layer_{layer}", compute, [self._options])[0]


def text_words(text: str, layered: bool) -> tuple[str, ...]:
    """A text's words. For activations a final stop stands alone: a word's activation is its last token's, so
    the stop would otherwise hide the word before it."""
    return tuple((_FINAL_STOP.sub(" ", text) if layered else text).split())


def pool(values: np.ndarray, pooling: Pooling, averaged: bool = True) -> np.ndarray:
    """(n_units,) float32 from (n_words,) or (n_words, n_units) values, over the words that have them."""
    values = values.reshape(len(values), -1)
    known = values[np.isfinite(values).all(axis=1)]
    if not len(known):
        return np.full(values.shape[1], np.nan, dtype=np.float32)
    if pooling == "last" and values.shape[1] > 1:
        return known[-1].astype(np.float32)
    return (known.mean(axis=0) if averaged else known.sum(axis=0)).astype(np.float32)
