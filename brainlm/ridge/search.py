"""The choice of each target's penalties, streamed over batches of targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from typing import Literal

import numpy as np
import torch

from brainlm.data.progress import Progress, silent
from brainlm.data.run import Matrix, ReadableMatrix
from brainlm.ridge.leak import Leak, LeakFree
from brainlm.ridge.operators import Keep
from brainlm.ridge.path import RidgePath
from brainlm.ridge.products import within_memory

_BATCH_BYTES = 2**30
_MAX_BATCH = 1024


@dataclass(frozen=True)
class RidgeFit:
    """Ridge models of many targets.

    Attributes
    ----------
    weights : (n_features + n_fixed, n_targets), fitted to all rows, without those of nuisance signals.
    alphas : (n_bands, n_targets) penalty of each band of features.
    losses : (n_folds, n_targets) held-out squared error at the best penalties; see `RidgePath.losses`.
    held_out : (n_samples, n_targets) each block's prediction by a model trained without it, if asked for.
    """

    weights: Matrix
    alphas: np.ndarray
    losses: np.ndarray
    held_out: Matrix | None


def target_batches(n_targets: int, size: int = _MAX_BATCH) -> list[slice]:
    """Consecutive slices of at most `size` targets."""
    return [slice(first, min(first + size, n_targets)) for first in range(0, n_targets, size)]


def band_shares(n_bands: int) -> np.ndarray:
    """(n_candidates, n_bands) shares of prior variance: all alike, and subsets that lead or stand alone."""
    shares = [np.ones(n_bands)]
    # Single bands and their complements: the number of candidates stays linear in the number of bands.
    for size in sorted({1, n_bands - 1} - {0, n_bands}):
        for leaders in combinations(range(n_bands), size):
            for rest in (0.2, 0.03, 0.0) if n_bands == 2 else (0.1, 0.0) if size == 1 else (0.0,):
                shares.append(np.where(np.isin(np.arange(n_bands), leaders), 1.0, rest))
    return np.array(shares) / np.sum(shares, axis=1, keepdims=True)


def fit_ridge(
    features: np.ndarray,
    fixed: np.ndarray,
    targets: ReadableMatrix,
    sizes: Sequence[int],
    alphas: np.ndarray,
    *,
    bands: Sequence[int] | None = None,
    n_nuisance: int = 0,
    leak: Leak | None = None,
    held_out: Literal["nested", "plain"] | None = None,
    device: torch.device | None = None,
    allocate: Callable[[int, int], Matrix] | None = None,
    progress: Progress = silent,
) -> RidgeFit:
    """Fits every target with the penalty that predicts its left-out blocks best.

    Parameters
    ----------
    features, fixed : (n_samples, n_features) penalised and (n_samples, n_fixed) unpenalised columns.
    targets : (n_samples, n_targets).
    sizes : the number of rows in each consecutive block.
    bands : the widths of consecutive groups of features that each get their own penalty. They should have
        about the same total variance.
    n_nuisance : as for `RidgePath`.
    leak : with nuisance signals, the rows that `held_out` predicts.
    held_out : also predict each block from the others. "nested" chooses its penalties without it, as a
        score must; "plain" uses the final penalties.
    allocate : makes the large outputs; by default they are arrays of the dtype of `features`.
    """
    n_samples, n_targets = targets.shape
    bands = bands or [features.shape[1]]
    allocate = allocate or (lambda *shape: np.zeros(shape, dtype=features.dtype))
    nested = held_out == "nested"
    fit = RidgeFit(
        allocate(features.shape[1] + fixed.shape[1] - n_nuisance, n_targets),
        np.zeros((len(bands), n_targets)),
        np.full((len(sizes) * nested + 1, n_targets), np.inf),
        allocate(len(leak.design) if leak else n_samples, n_targets) if held_out else None,
    )
    # Nested validation holds a batch's residuals for every penalty.
    size = int(np.clip(_BATCH_BYTES // (4 * n_samples * (len(alphas) if nested else 8)), 64, _MAX_BATCH))
    keep: Keep = "pairs" if n_targets > size or leak else "blocks" if held_out else "nothing"

    def candidate(shares: np.ndarray) -> Callable[[Sequence[int]], None]:
        scale = _tensor(np.repeat(np.sqrt(shares), bands).astype(features.dtype), device)
        scaled, unpenalised = partial(_scaled, scale), _tensor(fixed, device)
        path = RidgePath(
            scaled(features), unpenalised, sizes, torch.as_tensor(alphas), nested, n_nuisance, keep
        )
        with np.errstate(divide="ignore"):
            penalties = alphas / shares[:, None]
        predictor = LeakFree(path, leak, scaled) if leak else path
        return partial(_improve, fit, path, predictor, scale, penalties, targets)

    steps = list(product(band_shares(len(bands)), target_batches(n_targets, size)))
    for shares, batch in progress(steps, "Fitting targets"):
        if batch.start == 0:
            improve = candidate(shares)
        list(within_memory(improve, range(batch.start, batch.stop)))
        if batch.stop == n_targets:
            del improve  # Frees this decomposition before the next is made.
    return fit


def _improve(
    fit: RidgeFit,
    path: RidgePath,
    predictor: RidgePath | LeakFree,
    scale: torch.Tensor,
    penalties: np.ndarray,
    targets: ReadableMatrix,
    columns: Sequence[int],
) -> None:
    """Takes one candidate's results into `fit`, for the consecutive `columns` and folds where they win.

    `scale` (n_features,) is what the features were multiplied by, and `penalties` is (n_bands, n_alphas).
    """
    batch = slice(columns[0], columns[-1] + 1)
    values = _tensor(targets[:, batch], scale.device)
    least, choice = path.losses(values).min(dim=1)
    better = least.cpu().numpy() < fit.losses[:, batch]
    if better[-1].any():
        improved = slice(None) if better[-1].all() else torch.as_tensor(better[-1], device=values.device)
        penalised, unpenalised = path.weights(values[:, improved], choice[-1, improved])
        if len(penalties) > 1:
            used, penalised = penalised, penalised.new_zeros(len(scale), penalised.shape[1])
            penalised[scale > 0] = used * scale[scale > 0, None]
        _update(
            fit.weights, slice(None), batch, better[-1], torch.cat([penalised, unpenalised]).cpu().numpy()
        )
        fit.alphas[:, batch][:, better[-1]] = penalties[:, choice[-1, improved].cpu().numpy()]
    if fit.held_out is not None and better.any():
        folds = list(range(len(path.rows))) if path.nested else [-1] * len(predictor.rows)
        predictions = predictor.held_out(values, choice[folds]).cpu().numpy()
        for rows, wanted in zip(predictor.rows, better[folds], strict=True):
            _update(fit.held_out, rows, batch, wanted, predictions[rows][:, wanted])
    # Last, so that a batch that ran out of memory can be tried again.
    np.copyto(fit.losses[:, batch], least.cpu().numpy(), where=better)


def _scaled(scale: torch.Tensor, array: np.ndarray) -> torch.Tensor:
    """(..., n_columns) values whose first columns are multiplied by `scale`, or dropped where it is 0."""
    columns = _tensor(array, scale.device)
    scale = torch.nn.functional.pad(scale, (0, array.shape[-1] - len(scale)), value=1)
    return columns if (scale == 1).all() else columns[..., scale > 0] * scale[scale > 0]


def _tensor(array: np.ndarray, device: torch.device | None) -> torch.Tensor:
    # torch warns of read-only arrays, though nothing here writes to its inputs.
    return torch.as_tensor(np.require(array, requirements=["C", "W"]), device=device)


def _update(matrix: Matrix, rows: slice, batch: slice, columns: np.ndarray, values: np.ndarray) -> None:
    """Writes `values` to the `columns` (a mask) of a batch."""
    if not columns.all():
        values, changed = matrix[rows, batch], values
        values[:, columns] = changed
    matrix[rows, batch] = values
