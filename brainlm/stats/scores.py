"""Scores of predictions, their ceiling, and the correction of their p-values."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np


def column_dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(n_columns,) inner products of two (n_rows, n_columns) arrays."""
    return np.einsum("ij,ij->j", one, other)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, or 0 where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def unit_columns(values: np.ndarray) -> np.ndarray:
    """(n_rows, n_columns) values with mean 0 and length 1 in each column; 0 where one is constant."""
    centred = values - values.mean(axis=0)
    return ratio(centred, np.sqrt(column_dot(centred, centred)))


def correlation(recorded: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Pearson's r of each column of two (n_volumes, n_targets) arrays; 0 where one is constant."""
    recorded, predicted = recorded - recorded.mean(axis=0), predicted - predicted.mean(axis=0)
    lengths = np.sqrt(column_dot(recorded, recorded)) * np.sqrt(column_dot(predicted, predicted))
    return ratio(column_dot(recorded, predicted), lengths)


def explained_variance(recorded: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """R² of each column, about each array's own mean. Negative where a prediction does harm."""
    return ratio(recorded.var(axis=0) - (recorded - predicted).var(axis=0), recorded.var(axis=0))


def signal_share(repeats: Sequence[np.ndarray], nuisances: Sequence[np.ndarray]) -> np.ndarray:
    """The share of one run's variance that repeats. Its root is the ceiling on r against one run.

    `repeats` are (n_volumes, n_targets), and `nuisances` the (n_volumes, n_nuisance) signals that each lost.
    This is the signal power of Schoppe et al. (2016) over the total, written as the mean covariance of pairs.
    Each pair is first cleared of both runs' nuisance signals, since what one has lost it cannot share.
    """
    from scipy.linalg import orth

    shared, total = np.zeros((2, repeats[0].shape[1]))
    for pair in combinations(range(len(repeats)), 2):
        basis = orth(np.hstack([np.ones((len(repeats[0]), 1)), *(nuisances[k] for k in pair)]), rcond=1e-5)
        if basis.shape[1] < len(basis):
            one, other = (repeats[k] - basis @ (basis.T @ repeats[k]) for k in pair)
            shared += column_dot(one, other)
            total += (column_dot(one, one) + column_dot(other, other)) / 2
    return ratio(shared, total)


def false_discovery(p: np.ndarray) -> np.ndarray:
    """Benjamini-Hochberg q-values. A missing p-value stays missing and does not count."""
    from scipy.stats import false_discovery_control

    q, tested = np.full(len(p), np.nan), np.isfinite(p)
    if tested.any():
        q[tested] = false_discovery_control(p[tested])
    return q
