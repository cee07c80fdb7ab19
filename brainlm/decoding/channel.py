"""The noise model, folded once into a few directions in which words move the recording."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import linalg, sparse

from brainlm.data.run import ReadableMatrix
from brainlm.ridge.products import lower_gram, matmul
from brainlm.ridge.search import target_batches
from brainlm.stats.scores import column_dot, ratio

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
        values = bold @ self.filters
        return values * (self.power / (_power(values, self.strength) or 1.0)) ** 0.5


def select_columns(matrix: ReadableMatrix, columns: np.ndarray) -> np.ndarray:
    """Some increasing `columns` of a matrix that may be on disk."""
    chosen = np.empty((matrix.shape[0], len(columns)), dtype=np.float32)
    for batch in target_batches(matrix.shape[1]):
        inside = slice(*np.searchsorted(columns, [batch.start, batch.stop]))
        if inside.stop > inside.start:
            chosen[:, inside] = matrix[:, batch][:, columns[inside] - batch.start]
    return chosen


def fit_channel(
    recorded: np.ndarray,
    predicted: np.ndarray,
    weights: np.ndarray,
    follows: np.ndarray,
    n_directions: int = MAX_DIRECTIONS,
) -> tuple[Channel, np.ndarray]:
    """The channel, and the (n_columns, n_directions) weights that predict its directions.

    `recorded` and the held-out `predicted` are (n_volumes, n_selected), and `weights` is (n_columns, n_selected).
    `follows` (n_volumes,) marks the rows that come one volume after the row before.
    """
    factor = _noise_factor(torch.from_numpy(recorded - predicted))
    whitened = torch.linalg.solve_triangular(factor, torch.from_numpy(predicted).T, upper=False)
    directions = leading_directions(whitened.T, min(n_directions, MAX_DIRECTIONS))
    filters = torch.linalg.solve_triangular(factor.T, directions, upper=True).numpy()
    recorded, predicted = recorded @ filters, predicted @ filters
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
    autocorrelation = float(np.clip(np.average(lagged, weights=strength + 1e-12), 0, 0.9))
    innovations = noise[later] - autocorrelation * noise[later - 1] if len(later) else noise
    scale = ratio(np.ones_like(slopes), innovations.std(axis=0))
    channel = Channel(filters * scale, autocorrelation, strength, _power(recorded * scale, strength))
    return channel, weights @ filters * (slopes * scale)


def leading_directions(rows: torch.Tensor, n_directions: int) -> torch.Tensor:
    """(n_columns, at most n_directions) orthonormal directions that hold most of the rows' variance."""
    if rows.shape[1] <= 1024:
        basis = torch.eye(rows.shape[1], dtype=rows.dtype)
    else:
        generator = torch.Generator().manual_seed(0)
        basis = torch.randn(rows.shape[1], 2 * n_directions, generator=generator, dtype=rows.dtype)
        for _ in range(3):
            basis = torch.linalg.qr(matmul(matmul(rows, basis).T, rows).T)[0]
    variances, vectors = torch.linalg.eigh(lower_gram(matmul(rows, basis).T).double())
    kept = max(1, min(n_directions, int((variances > 1e-6 * variances[-1]).sum())))
    return basis @ vectors.flip(1)[:, :kept].to(rows.dtype)


def temporal_whitener(volumes: np.ndarray, autocorrelation: float) -> sparse.csr_array:
    """(n_kept, n_kept): removes lag-one autocorrelation, also across the gaps that censoring leaves."""
    carried = np.append(0.0, autocorrelation ** np.diff(volumes))
    scale = np.sqrt((1 - autocorrelation**2) / (1 - carried**2))
    return sparse.diags_array([scale, -(scale * carried)[1:]], offsets=[0, -1], format="csr")


def _power(values: np.ndarray, strength: np.ndarray) -> float:
    return float(np.average(values.var(axis=0), weights=strength + 1e-12))


def _noise_factor(residuals: torch.Tensor) -> torch.Tensor:
    """The Cholesky factor of the residuals' covariance, with correlations shrunk by the oracle approximation
    (Chen et al. 2010). Neighbouring volumes are alike, so only half of them are counted."""
    n_samples, n_targets = len(residuals) / 2, residuals.shape[1]
    lengths = residuals.norm(dim=0).clamp(min=1e-6)
    correlations = lower_gram(residuals.div_(lengths).T).tril_(-1)
    off_diagonal = 2 * float(torch.linalg.vector_norm(correlations, dim=1).square().sum())
    shrinkage = (off_diagonal + n_targets + n_targets**2) / ((n_samples + 1) * off_diagonal + 1e-12)
    correlations.mul_(1 - min(max(shrinkage, 0.01), 1.0)).fill_diagonal_(1)
    return torch.linalg.cholesky(correlations).mul_(lengths[:, None] / len(residuals) ** 0.5)
