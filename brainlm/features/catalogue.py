"""The built-in features. A new one is a function and a line in `_BUILT_IN`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from brainlm.data.errors import InputError
from brainlm.features import hierarchy, internals, rewriting
from brainlm.features.lexical import log_frequency, word_length
from brainlm.features.source import Source
from brainlm.features.store import Text
from brainlm.features.word_classes import require_tagger


@dataclass(frozen=True)
class Feature:
    """Per-word numbers.

    Attributes
    ----------
    compute : from a source, texts and, if `layered`, a layer, to (n_words,) or (n_words, n_units) for each
        text. NaN marks a word without a value.
    layered : whether it depends on the layer.
    centred : whether its mean is removed. A count of words must keep it.
    number : what the number in ``name:number`` stands for, if it takes one. It is passed to `compute` last.
    least : the lowest such number.
    optional : whether the name may also stand without it.
    check : takes a source and the number, and refuses what cannot work, without running the model.
    """

    compute: Callable[..., list[np.ndarray]]
    layered: bool = False
    centred: bool = True
    number: str | None = None
    least: int = 1
    optional: bool = False
    check: Callable[..., object] = lambda source, *number: None


class Catalogue(Mapping[str, Feature]):
    """Features by name. One that takes a number is also found as ``name:number``."""

    def __init__(self, features: dict[str, Feature]) -> None:
        self._features = features

    def __getitem__(self, name: str) -> Feature:
        family, colon, given = name.partition(":")
        feature = self._features[family]
        if not colon and (feature.number is None or feature.optional):
            return feature
        # Users' own columns may be called "context" or "head".
        if not colon or feature.number is None:
            raise KeyError(name)
        if not given.isdecimal() or int(given) < feature.least:
            raise InputError(
                f"{name!r}: write {family}:N, where N is {feature.number}, from {feature.least}."
            )
        return replace(
            feature,
            compute=lambda *arguments: feature.compute(*arguments, int(given)),
            check=lambda source: feature.check(source, int(given)),
        )

    def __iter__(self) -> Iterator[str]:
        for name, feature in self._features.items():
            yield name if feature.number is None or feature.optional else f"{name}:{feature.least}"

    def __len__(self) -> int:
        return len(self._features)


def _embeddings(source: Source, texts: Sequence[Text]) -> list[np.ndarray]:
    store = source.store
    return [store.derived(text, "embeddings", partial(store.lm.embeddings, text)) for text in texts]


def _check_embeddings(source: Source) -> None:
    source.store.lm.check_layers([0])


def _check_surprisal(source: Source) -> None:
    source.store.lm.require_surprisal()


def _check_classes(source: Source) -> None:
    if source.class_column is None:
        require_tagger(source.language)


def _check_network(source: Source, *number: int) -> None:
    source.store.lm.require_network()


def _check_parts_of_speech(source: Source) -> None:
    _check_network(source)
    require_tagger(source.language)


def _check_lens(source: Source, layer: int) -> None:
    _check_network(source)
    source.store.lm.check_layers([layer])


def _check_context(source: Source, context: int) -> None:
    source.store.lm.check_context(context)


_by_cluster = partial(Feature, number="the number of clusters", least=2, optional=True, check=_check_network)
_BUILT_IN = {
    "activations": Feature(Source.activations, layered=True),
    "embeddings": Feature(_embeddings, check=_check_embeddings),
    "surprisal": Feature(partial(Source.prediction, name="surprisal"), check=_check_surprisal),
    "entropy": Feature(partial(Source.prediction, name="entropy"), check=_check_surprisal),
    "syntax": Feature(rewriting.syntax, layered=True, check=_check_classes),
    "semantics": Feature(rewriting.semantics, layered=True, check=_check_classes),
    "shuffled": Feature(rewriting.shuffled, layered=True, number="a number of words", least=2, optional=True),
    "class_surprisal": Feature(hierarchy.class_surprisal, check=_check_parts_of_speech),
    "lexical_surprisal": Feature(hierarchy.within(hierarchy.class_surprisal), check=_check_parts_of_speech),
    "cluster_surprisal": _by_cluster(hierarchy.cluster_surprisal),
    "within_cluster_surprisal": _by_cluster(hierarchy.within(hierarchy.cluster_surprisal)),
    "forecast": Feature(internals.forecast, layered=True, number="the number of words ahead"),
    "context": Feature(internals.limited, layered=True, number="the window", least=2, check=_check_context),
    "lens": Feature(internals.lens, number="a layer", least=0, check=_check_lens),
    "attention_entropy": Feature(
        partial(internals.attention, name="attention_entropy"), check=_check_network
    ),
    "attention_distance": Feature(
        partial(internals.attention, name="attention_distance"), check=_check_network
    ),
    "heads": Feature(internals.heads, layered=True, check=_check_network),
    "head": Feature(internals.heads, layered=True, number="a head's number", check=_check_network),
    "word_rate": Feature(lambda source, texts: [np.ones(len(text)) for text in texts], centred=False),
    "word_length": Feature(lambda source, texts: [word_length(text) for text in texts]),
    "log_frequency": Feature(lambda source, texts: [log_frequency(text, source.language) for text in texts]),
}
FEATURES = Catalogue(_BUILT_IN)
CONTROLS = ("word_rate", "word_length", "log_frequency")
