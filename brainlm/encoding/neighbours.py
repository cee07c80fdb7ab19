"""The gap between test trials and the training trials around them.

Slow noise makes neighbouring responses alike. If neighbouring texts are alike too, as the sentences of a
passage are, a model learns a test trial's noise from its neighbours. In a random order it cannot.
"""

from collections.abc import Sequence

import numpy as np

# Standard errors by which neighbours must share more words than any training and test trial do.
_ALIKE = 3.0
_N_RANDOM_PAIRS = 5000


def too_near(texts: Sequence[str], runs: np.ndarray, training: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The rows of `training` that lie within the gap around the rows of `test`.

    The gap widens, a trial at a time, while the texts that far apart across the split are alike. `runs`
    (n_trials,) numbers each trial's run. No response has a part in this.
    """
    near = np.zeros(0, dtype=int)
    if not np.isin(runs[test], runs[training]).any():
        return near
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectors = TfidfVectorizer(token_pattern=r"\w+|\S").fit_transform(texts)

    def overlap(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.asarray(vectors[ones].multiply(vectors[others]).sum(axis=1)).ravel()

    rng = np.random.default_rng(0)
    chance = overlap(rng.choice(training, _N_RANDOM_PAIRS), rng.choice(test, _N_RANDOM_PAIRS))
    for distance in range(1, len(texts)):
        tested, beside = np.tile(test, 2), np.concatenate([test - distance, test + distance])
        paired = np.isin(beside, training) & (runs.take(beside, mode="clip") == runs[tested])
        tested, beside = tested[paired], beside[paired]
        if not len(beside):
            break
        if overlap(tested, beside).mean() <= chance.mean() + _ALIKE * chance.std() / np.sqrt(len(beside)):
            break
        near = np.union1d(near, beside)
    return near
