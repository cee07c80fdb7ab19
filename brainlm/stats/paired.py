"""A paired test of two models' scores, over stretches of held-out data."""

import numpy as np
from scipy import special

from brainlm.stats.scores import ratio


def paired_test(parts: np.ndarray, sizes: np.ndarray, widening: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Standard errors and two-sided p-values of differences that are sums over independent stretches.

    `parts` is (n_stretches, n_columns), and `sizes` (n_stretches,) is each stretch's weight in the sum.
    """
    n_stretches, total = len(parts), parts.sum(axis=0)
    if n_stretches < 2:
        return np.full(len(total), np.nan), np.full(len(total), np.nan)
    deviations = parts - np.outer(sizes / sizes.sum(), total)
    error = widening * np.sqrt(np.square(deviations).sum(axis=0) * n_stretches / (n_stretches - 1))
    return error, 2 * special.stdtr(n_stretches - 1, -np.abs(ratio(total, error)))
