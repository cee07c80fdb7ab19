"""Surprisal at two levels: that of a word's class or cluster, and that of the word within it."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from brainlm.features.source import Source
from brainlm.features.store import Text
from brainlm.features.word_classes import broad_class, lexicon_version, usual_tag

N_CLUSTERS = 100
# Tokens that spell none of this many common words, such as parts of words, form one class together.
_N_WORDS = 30_000


def class_surprisal(source: Source, texts: Sequence[Text]) -> list[np.ndarray]:
    """Bits of each word's part of speech, which is the usual one of its first token."""

    def classify(words: list[str]) -> np.ndarray:
        names = [broad_class(word, usual_tag(word, source.language), source.language) for word in words]
        return np.unique(names, return_inverse=True)[1]

    return _upper_level(source, texts, classify, {"classes": "parts of speech"})


def cluster_surprisal(
    source: Source, texts: Sequence[Text], n_clusters: int = N_CLUSTERS
) -> list[np.ndarray]:
    """Bits of each word's cluster, by k-means on the directions of the model's own word embeddings."""

    def classify(words: list[str]) -> np.ndarray:
        from sklearn.cluster import KMeans
        from sklearn.preprocessing import normalize

        vectors = source.store.lm.embeddings(words)
        means = KMeans(min(n_clusters, len(words)), n_init=1, max_iter=30, random_state=source.seed)
        return means.fit_predict(normalize(vectors - vectors.mean(axis=0)))

    return _upper_level(source, texts, classify, {"clusters": n_clusters, "seed": source.seed})


def within(upper: Callable[..., list[np.ndarray]]) -> Callable[..., list[np.ndarray]]:
    """The feature that is the rest of a word's surprisal, once that of `upper` is known."""

    def compute(source: Source, texts: Sequence[Text], *arguments: int) -> list[np.ndarray]:
        parts = upper(source, texts, *arguments)
        return [
            whole - part for whole, part in zip(source.prediction(texts, "surprisal"), parts, strict=True)
        ]

    return compute


def _upper_level(
    source: Source, texts: Sequence[Text], classify: Callable[[list[str]], np.ndarray], key: dict[str, object]
) -> list[np.ndarray]:
    store, key = source.store, {**key, "lexicon": lexicon_version(source.language)}

    def token_classes() -> np.ndarray:
        from wordfreq import top_n_list

        tokens = [token.lower() for token in store.lm.inside().vocabulary()]
        words = sorted(set(tokens) & set(top_n_list(source.language, _N_WORDS)))
        classes = dict(zip(words, classify(words) + 1, strict=True)) if words else {}
        return np.array([classes.get(token, 0) for token in tokens])

    def compute(missing: list[int]) -> Iterator[dict[str, np.ndarray]]:
        classes = store.derived((), "token_classes", token_classes, **key)
        for bits in store.lm.class_surprisal([texts[k] for k in missing], classes, source.context):
            yield {"class_surprisal": bits}

    keys = [{**key, "context": source.context}] * len(texts)
    return store.derived_together(texts, "class_surprisal", compute, keys)
