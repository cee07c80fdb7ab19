"""The noise model, folded once into a few directions in which words move the recording."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from scipy import linalg, sparse

from brainlm.data.run import Matrix, ReadableMatrix
from brainlm.ridge.products import lower_gram, matmul
from brainlm.ridge.search import target_batches
from brainlm.stats.scores import column_dot, ratio

M = TypeVar("M", bound=Matrix)

MAX_DIRECTIONS = 128


@dataclass(frozen=True, eq=False)
class Channel:
    """``bold @ filters`` is the response to words plus noise that is independent between directions.

    Attributes
    ----------
    filters : (n_selected, n_directions), over the selected targets.
    autocorrelation : the noise's, from one volume to the next. Once that is removed, its variance is 1.
    strength : (n_directions,) variance of the held-out predictions over that of the noise.
    power : the training runs' variance, averaged over directions by `strength`.
    """

    filters: np.ndarray
    autocorrelation: float
    strength: np.ndarray
    power: float

    @property
    def reliability(self) -> float:
        """The held-out correlation of prediction and recording where words matter, but at least 0.5."""
        shares = self.strength / (1 + self.strength)
        return max(0.5, float(np.average(np.sqrt(shares), weights=self.strength + 1e-12)))

    def project(self, bold: np.ndarray) -> np.ndarray:
        """(n_volumes, n_selected) BOLD in the channel's directions, at the power of the training runs.

        A mean of repeats is scaled to unit variance like any run, which would inflate its signal.
        """
        return self.at_power(bold @ self.filters)

    def at_power(self, values: np.ndarray) -> np.ndarray:
        """(n_volumes, n_directions) values, scaled to the power of the training runs."""
        return values * (self.power / (_power(values, self.strength) or 1.0)) ** 0.5


def select_columns(matrix: ReadableMatrix, columns: np.ndarray) -> np.ndarray:
    """Some increasing `columns` of a matrix that may be on disk."""
    return copy_columns(matrix, columns, np.empty((matrix.shape[0], len(columns)), dtype=np.float32))


def copy_columns(matrix: ReadableMatrix, columns: np.ndarray, into: M) -> M:
    """As `select_columns`, into a matrix that may be on disk too."""
    for batch in target_batches(matrix.shape[1]):
        inside = slice(*np.searchsorted(columns, [batch.start, batch.stop]).tolist())
        if inside.stop > inside.start:
            into[:, inside] = matrix[:, batch][:, columns[inside] - batch.start]
    return into


def fit_channel(
    bold: ReadableMatrix,
    held_out: ReadableMatrix,
    weights: np.ndarray,
    follows: np.ndarray,
    n_directions: int = MAX_DIRECTIONS,
) -> tuple[Channel, np.ndarray]:
    """The channel, and the (n_columns, n_directions) weights that predict its directions.

    `bold` and its `held_out` prediction are (n_volumes, n_selected); `weights` is (n_columns, n_selected).
    `follows` (n_volumes,) marks the rows that come one volume after the row before.
    """
    factor = _noise_factor(bold, held_out)

    def unwhiten(directions: torch.Tensor) -> torch.Tensor:
        return torch.linalg.solve_triangular(factor.T, directions, upper=True)

    def through_covariance(directions: torch.Tensor) -> torch.Tensor:
        filters, total = unwhiten(directions), torch.zeros_like(directions)
        for rows in _row_chunks(held_out):
            total += matmul(rows.T, matmul(rows, filters))
        return torch.linalg.solve_triangular(factor, total, upper=False)

    found = unwhiten(leading_directions(through_covariance, len(factor), min(n_directions, MAX_DIRECTIONS)))
    recorded, predicted = (
        torch.cat([matmul(rows, found) for rows in _row_chunks(each)]).numpy() for each in (bold, held_out)
    )
    filters = found.numpy()
    # Shrinkage leaves some correlation. Among so few directions it can be estimated and removed.
    signal, noise = (np.atleast_2d(np.cov(each, rowvar=False)) for each in (predicted, recorded - predicted))
    turn = linalg.eigh(signal, noise + 1e-3 * np.eye(len(noise)))[1][:, ::-1].astype(np.float32)
    filters, recorded, predicted = filters @ turn, recorded @ turn, predicted @ turn
    # Each target's penalty suits that target alone, so along a direction the prediction can be too large or
    # small.
    slopes = ratio(column_dot(recorded, predicted), column_dot(predicted, predicted)).clip(0, 2)
    # Directions that words hardly move would only cost time.
    moved = ratio((predicted * slopes).var(axis=0), recorded.var(axis=0))
    kept = moved >= moved.max() / 300
    filters, recorded, predicted, slopes = (
        each[..., kept] for each in (filters, recorded, predicted, slopes)
    )
    noise, strength = recorded - predicted * slopes, (predicted * slopes).var(axis=0)
    strength = ratio(strength, noise.var(axis=0))
    later = np.flatnonzero(follows)
    lagged = ratio(column_dot(noise[later], noise[later - 1]), column_dot(noise[later - 1], noise[later - 1]))
    autocorrelation = float(np.clip(lagged.mean(), 0, 0.9))
    innovations = noise[later] - autocorrelation * noise[later - 1] if len(later) else noise
    scale = ratio(np.ones_like(slopes), innovations.std(axis=0))
    channel = Channel(filters * scale, autocorrelation, strength, _power(recorded * scale, strength))
    return channel, weights @ filters * (slopes * scale)


def leading_directions(
    through_covariance: Callable[[torch.Tensor], torch.Tensor], n_columns: int, n_directions: int
) -> torch.Tensor:
    """(n_columns, at most n_directions) leading eigenvectors of the matrix that a function multiplies by."""
    if n_columns <= 1024:
        basis = torch.eye(n_columns)
    else:
        basis = torch.randn(n_columns, 2 * n_directions, generator=torch.Generator().manual_seed(0))
        for _ in range(3):
            basis = torch.linalg.qr(through_covariance(basis))[0]
    variances, vectors = torch.linalg.eigh((basis.T @ through_covariance(basis)).double())
    kept = max(1, min(n_directions, int((variances > 1e-5 * variances[-1]).sum())))
    return basis @ vectors.flip(1)[:, :kept].float()


def temporal_whitener(volumes: np.ndarray, autocorrelation: float) -> sparse.csr_array:
    """(n_kept, n_kept): removes lag-one autocorrelation, also across the gaps that censoring leaves."""
    carried = np.append(0.0, autocorrelation ** np.diff(volumes))
    scale = np.sqrt((1 - autocorrelation**2) / (1 - carried**2))
    return sparse.diags_array([scale, -(scale * carried)[1:]], offsets=[0, -1], format="csr")


def _power(values: np.ndarray, strength: np.ndarray) -> float:
    return float(np.average(values.var(axis=0), weights=strength + 1e-12))


def _row_chunks(matrix: ReadableMatrix) -> Iterator[torch.Tensor]:
    return (torch.from_numpy(matrix[rows, :]) for rows in target_batches(matrix.shape[0], 2048))


def _noise_factor(bold: ReadableMatrix, held_out: ReadableMatrix) -> torch.Tensor:
    """The Cholesky factor of the residuals' covariance, with correlations shrunk by the oracle approximation
    (Chen et al. 2010). Neighbouring volumes are alike, so only half of them are counted."""
    n_volumes, n_targets = bold.shape
    correlations = torch.zeros(n_targets, n_targets)
    for recorded, predicted in zip(_row_chunks(bold), _row_chunks(held_out), strict=True):
        lower_gram((recorded - predicted).T, correlations)
    lengths = correlations.diagonal().sqrt().clamp(min=1e-6)
    correlations.tril_(-1).div_(lengths).div_(lengths[:, None])
    off_diagonal = 2 * float(torch.linalg.vector_norm(correlations, dim=1).square().sum())
    shrinkage = (off_diagonal + n_targets + n_targets**2) / ((n_volumes / 2 + 1) * off_diagonal + 1e-12)
    correlations.mul_(1 - min(max(shrinkage, 0.01), 1.0)).fill_diagonal_(1)
    # In place: for 10,000 targets a copy would be 400 MB.
    torch.linalg.cholesky(correlations.T, upper=True, out=correlations.T)
    return correlations.mul_(lengths[:, None] / n_volumes**0.5)
