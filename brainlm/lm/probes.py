"""Checks of a model itself, against human judgements."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.lm.model import LanguageModel

# Log-probabilities this close, in nats, differ by rounding alone.
_TIE = 1e-4


@dataclass(frozen=True, eq=False)
class MinimalPairs:
    """`pairs` has both sentences, their log-probabilities in nats, and `correct`: 1, 0, or 0.5 for a tie."""

    pairs: pd.DataFrame

    @property
    def accuracy(self) -> float:
        return float(self.pairs["correct"].mean())


@dataclass(frozen=True, eq=False)
class WordSimilarity:
    """`pairs` has the two words, their `rating` and their `cosine`, which is NaN if either word is unknown.

    `spearman_r` is over the known pairs. It is 0 for a model that finds them all equally similar.
    """

    pairs: pd.DataFrame
    n_known: int
    spearman_r: float


def minimal_pairs(
    lm: LanguageModel, good: Sequence[str], bad: Sequence[str], progress: Progress = silent
) -> MinimalPairs:
    """How often the model gives the acceptable sentence the higher probability."""
    if len(good) != len(bad) or not len(good):
        raise InputError(f"Expected pairs, got {len(good)} acceptable and {len(bad)} unacceptable sentences.")
    first, second = lm.log_probability([*good, *bad], progress).reshape(2, -1)
    pairs = {
        "sentence_good": list(good),
        "sentence_bad": list(bad),
        "log_probability_good": first,
        "log_probability_bad": second,
        "correct": np.where(np.abs(first - second) < _TIE, 0.5, first > second),
    }
    return MinimalPairs(pd.DataFrame(pairs))


def word_similarity(
    lm: LanguageModel, first: Sequence[str], second: Sequence[str], ratings: Sequence[float] | np.ndarray
) -> WordSimilarity:
    """How well the cosine of two words' context-free embeddings ranks the pairs as people do.

    A word paired with itself is left out: it says nothing of meaning, and would let one-hot words score.
    """
    if not len(first) == len(second) == len(ratings):
        raise InputError(
            f"Expected a rating per pair, got {len(first)} and {len(second)} words and {len(ratings)}."
        )
    words = [*first, *second]
    one, other = np.split(lm.embeddings(words).astype(float), 2)
    lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    different = np.array(
        [a.casefold() != b.casefold() for a, b in zip(first, second, strict=True)], dtype=bool
    )
    known = ~lm.unknown(words).reshape(2, -1).any(0) & (lengths > 0) & different & np.isfinite(ratings)
    if known.sum() < 3:
        raise InputError(
            f"{lm.name} knows both words of only {known.sum()} rated pairs. It takes at least 3."
        )
    cosine = np.divide((one * other).sum(1), lengths, out=np.full(len(lengths), np.nan), where=known)
    pairs = pd.DataFrame(
        {"first": list(first), "second": list(second), "rating": list(ratings), "cosine": cosine}
    )
    ranks = pairs.loc[known, ["rating", "cosine"]].rank()
    varies = (ranks.nunique() > 1).all()
    return WordSimilarity(
        pairs, int(known.sum()), float(ranks["rating"].corr(ranks["cosine"])) if varies else 0.0
    )
