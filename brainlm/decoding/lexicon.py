"""The words that a decoder can write, and what each does to the recording."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import linalg, sparse

from brainlm.data.errors import InputError
from brainlm.decoding.channel import leading_directions
from brainlm.features.store import Text

MAX_WORDS = 100_000
_TOPIC_UNITS = 256
# A word's mean response counts as much as the guess from its embedding once it was heard this often.
_PRIOR_COUNT = 2.0


@dataclass(frozen=True, eq=False)
class Lexicon:
    """A vocabulary.

    Attributes
    ----------
    heard : the training transcripts, one after another, as positions in `words`; n_words for any other word.
    fixed : (n_words, n_delays, n_directions) each word's response through the controls.
    expected : likewise, its whole response as a mean over contexts.
    topics : (n_words, n_units) embeddings, whitened over the words heard.
    """

    words: tuple[str, ...]
    heard: np.ndarray
    fixed: np.ndarray
    expected: np.ndarray
    topics: np.ndarray


def choose_words(texts: Sequence[Text], vocabulary: Sequence[str] | None) -> tuple[str, ...]:
    """The user's vocabulary, or every word of the texts."""
    words = tuple(
        sorted({word for text in texts for word in text} if vocabulary is None else set(vocabulary))
    )
    if not 2 <= len(words) <= MAX_WORDS:
        raise InputError(f"The vocabulary has {len(words):,} words. Give one of 2 to {MAX_WORDS:,}.")
    return words


def word_numbers(words: Sequence[str], text: Sequence[str]) -> np.ndarray:
    """Each word of `text` as its position in `words`, or ``len(words)``."""
    numbers = {word: number for number, word in enumerate(words)}
    return np.array([numbers.get(word, len(words)) for word in text], dtype=np.int64)


def whitened_embeddings(embeddings: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Embeddings whose covariance over running text is about the identity, which makes rare words long."""
    shares = ((counts + 0.1) / np.sum(counts + 0.1)).astype(np.float32)
    centred = embeddings - shares @ embeddings
    covariance = torch.from_numpy((centred.T * shares) @ centred)
    directions = leading_directions(covariance.matmul, len(covariance), _TOPIC_UNITS).numpy()
    values = centred @ directions
    variances = shares @ np.square(values)
    return values / np.sqrt(variances + 0.1 * np.median(variances) + 1e-12)


def mean_responses(heard: np.ndarray, responses: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """(n_words, n_values) mean of (n_heard, n_values) responses, shrunk toward a regression on `topics`."""
    n_words = len(topics)
    ones = np.ones(len(heard), dtype=np.float32)
    occurrences = sparse.csr_array((ones, (heard, np.arange(len(heard)))), shape=(n_words + 1, len(heard)))[
        :n_words
    ]
    counts, sums = occurrences.sum(axis=1)[:, None], occurrences @ responses
    design = np.column_stack([topics, np.ones(n_words)])
    weighted = design / (counts + _PRIOR_COUNT)
    gram = (weighted * counts).T @ design
    penalty = 0.05 * np.trace(gram) / len(gram) + 1e-6
    guess = design @ linalg.solve(gram + penalty * np.eye(len(gram)), weighted.T @ sums, assume_a="pos")
    return ((sums + _PRIOR_COUNT * guess) / (counts + _PRIOR_COUNT)).astype(np.float32)
