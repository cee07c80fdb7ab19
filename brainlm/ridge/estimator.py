"""The ridge as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from brainlm.ridge.products import choose_device, linear
from brainlm.ridge.search import fit_ridge, target_batches

_FLOATS = [np.float64, np.float32]


class VoxelwiseRidge(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Ridge regression with a penalty per target, chosen by exact leave-one-group-out squared error.

    Parameters
    ----------
    alphas : the positive penalties to try, as in scikit-learn's `Ridge`. By default 20 from 0.1 to 1e8.
    fit_intercept : add an unpenalised intercept, refitted in every fold.
    bands : the widths of consecutive groups of columns that each get their own penalty (banded ridge).
    device : a torch device; by default CUDA where there is one.

    Attributes
    ----------
    alpha_ : (n_targets,), or (n_bands, n_targets) with `bands`; infinite for a band that is left out.
    coef_ : (n_targets, n_features).
    intercept_ : (n_targets,).

    For a one-dimensional `y` the targets' axis is dropped.
    """

    def __init__(
        self,
        alphas: ArrayLike | None = None,
        *,
        fit_intercept: bool = True,
        bands: Sequence[int] | None = None,
        device: str | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.bands = bands
        self.device = device

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fits X (n_samples, n_features) to y (n_samples, n_targets), in the dtype of X.

        `groups` (n_samples,) labels the rows that are left out together, such as runs. Without it they are
        five contiguous blocks.
        """
        features, targets = validate_data(
            self, X, y, dtype=_FLOATS, multi_output=True, y_numeric=True, ensure_min_samples=2
        )
        alphas = np.logspace(-1, 8, 20) if self.alphas is None else np.ravel(self.alphas).astype(float)
        if not (len(alphas) and np.isfinite(alphas).all() and (alphas > 0).all()):
            raise ValueError(f"alphas must be finite and positive, got {self.alphas!r}.")
        order, sizes = _blocks(groups, len(features))
        bands = [features.shape[1]] if self.bands is None else list(self.bands)
        if sum(bands) != features.shape[1] or min(bands) < 1:
            raise ValueError(f"bands must be widths that add up to {features.shape[1]}, got {self.bands}.")

        # The intercept absorbs the means anyway; taking them out first keeps float32 precise.
        columns = _Centred(targets.reshape(len(targets), -1), order, features.dtype, self.fit_intercept)
        design = _Centred(features, order, features.dtype, self.fit_intercept)
        centred = design[:, :]
        scales = np.ones(len(bands))
        if len(bands) > 1:
            variances = np.add.reduceat(np.square(centred).sum(axis=0), np.cumsum([0, *bands[:-1]]))
            scales = np.divide(variances.sum(), variances, out=scales, where=variances > 0)
        column_scales = np.repeat(np.sqrt(scales), bands).astype(features.dtype)
        centred *= column_scales
        fixed = np.ones((len(features), int(self.fit_intercept)), dtype=features.dtype)
        fit = fit_ridge(
            centred, fixed, columns, sizes, alphas, bands=bands, device=choose_device(self.device)
        )

        weights = np.asarray(fit.weights)
        coef = weights[: features.shape[1]]
        coef *= column_scales[:, None]
        intercept = weights[features.shape[1] :].sum(axis=0) + columns.means - design.means @ coef
        alpha = fit.alphas[0] if self.bands is None else fit.alphas / scales[:, None]
        which = 0 if targets.ndim == 1 else slice(None)
        self.coef_, self.intercept_, self.alpha_ = coef.T[which], intercept[which], alpha[..., which][()]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """(n_samples, n_targets) predictions."""
        check_is_fitted(self)
        features = validate_data(self, X, dtype=self.coef_.dtype, reset=False)
        device = choose_device(self.device)
        design, coef = torch.tensor(np.ascontiguousarray(features), device=device), np.atleast_2d(self.coef_)
        predictions = np.empty((len(features), len(coef)), dtype=coef.dtype)
        for batch in target_batches(len(coef)):
            weights = torch.from_numpy(np.array(coef[batch].T, order="C")).to(device)
            predictions[:, batch] = linear(design, weights.T).cpu().numpy()
        predictions += self.intercept_
        return predictions[:, 0] if self.coef_.ndim == 1 else predictions


class _Centred:
    """Reordered, centred batches of columns, made on demand so that the whole is never copied."""

    def __init__(self, values: np.ndarray, order: np.ndarray, dtype: np.dtype, centre: bool) -> None:
        self.shape = values.shape
        self.means = (values.mean(axis=0, dtype=np.float64) * centre).astype(dtype)
        self._values, self._order = values, order

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        rows, columns = key
        return np.subtract(
            self._values[self._order[rows], columns], self.means[columns], dtype=self.means.dtype
        )


def _blocks(groups: ArrayLike | None, n_samples: int) -> tuple[np.ndarray, list[int]]:
    """The order of rows that makes the groups contiguous, and their sizes."""
    rows = np.arange(n_samples)
    if groups is None:
        return rows, [len(block) for block in np.array_split(rows, min(5, n_samples))]
    if np.shape(groups) != (n_samples,):
        raise ValueError(f"groups must have one label for each of {n_samples} rows, got {np.shape(groups)}.")
    _, labels, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ValueError("groups must hold at least two labels, so that one can be left out.")
    return np.argsort(labels, kind="stable"), sizes.tolist()
