"""Scores of predictions, their ceiling, and the correction of their p-values."""

import numpy as np


def column_dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(n_columns,) inner products of two (n_rows, n_columns) arrays."""
    return np.einsum("ij,ij->j", one, other)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, or 0 where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def correlation(recorded: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Pearson's r of each column of two (n_volumes, n_targets) arrays; 0 where one is constant."""
    recorded, predicted = recorded - recorded.mean(axis=0), predicted - predicted.mean(axis=0)
    lengths = np.sqrt(column_dot(recorded, recorded)) * np.sqrt(column_dot(predicted, predicted))
    return ratio(column_dot(recorded, predicted), lengths)


def explained_variance(recorded: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """R² of each column, about each array's own mean. Negative where a prediction does harm."""
    return ratio(recorded.var(axis=0) - (recorded - predicted).var(axis=0), recorded.var(axis=0))


def signal_share(repeats: np.ndarray) -> np.ndarray:
    """The share of one run's variance that repeats, from (n_repeats, n_volumes, n_targets).

    Unbiased, so it can be negative (Schoppe et al. 2016). Its root is the ceiling on r against one run.
    """
    n_repeats, total = len(repeats), repeats.var(axis=1).mean(axis=0)
    return ratio((n_repeats * repeats.mean(axis=0).var(axis=0) - total) / (n_repeats - 1), total)


def false_discovery(p: np.ndarray) -> np.ndarray:
    """Benjamini-Hochberg q-values. A missing p-value stays missing and does not count."""
    from scipy.stats import false_discovery_control

    q, tested = np.full(len(p), np.nan), np.isfinite(p)
    if tested.any():
        q[tested] = false_discovery_control(p[tested])
    return q
