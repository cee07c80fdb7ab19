"""Held-out predictions where cleaning has mixed the blocks.

Removing nuisance signals N from all rows at once subtracts ``N_B N_j' y_j`` from a scored block B, for each
training block j, and the like from its design. Unless the noise is white, weights that were fitted to block j
predict that share of its noise. So each block's share is predicted by weights that were fitted without it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from brainlm.ridge.path import RidgePath


@dataclass(frozen=True, eq=False)
class Leak:
    """The rows to predict, and how the training blocks entered them.

    Columns are the features and then the fixed columns that are no nuisance.

    Attributes
    ----------
    design : (n_scored, n_columns), cleaned.
    nuisance : (n_scored, n_removed) those rows of N.
    shares : (n_blocks, n_removed, n_columns) each training block's ``N_j' X_j``, from before the cleaning.
        With n_removed = 0 nothing is corrected.
    rotating : whether the scored rows are the blocks themselves, each held out in turn, and not new ones.
    """

    design: np.ndarray
    nuisance: np.ndarray
    shares: np.ndarray
    rotating: bool


class LeakFree:
    """Stands in for `path.held_out`. `scaled` turns columns into those that `path` was given."""

    def __init__(self, path: RidgePath, leak: Leak, scaled: Callable[[np.ndarray], Tensor]) -> None:
        self._path, self._rotating = path, leak.rotating
        self.rows = path.rows if leak.rotating else [slice(None)]
        self._design, self._shares = (path.readout(scaled(each)) for each in (leak.design, leak.shares))
        self._nuisance = torch.as_tensor(leak.nuisance).to(self._design)

    def held_out(self, targets: Tensor, choice: Tensor) -> Tensor:
        """(n_scored, n_targets) predictions. `choice` has a row for each of `rows`."""
        refit, predictions = self._path.refitter(targets), []
        for index, (rows, alphas) in enumerate(zip(self.rows, choice, strict=True)):
            left_out = [index] * self._rotating
            model = refit(left_out, alphas)
            leaked = model.new_zeros(self._nuisance.shape[1], model.shape[1])
            for block, share in enumerate(self._shares):
                if block not in left_out and share[self._nuisance[rows].any(dim=0)].any():
                    leaked.addmm_(share, model - refit([*left_out, block], alphas))
            predictions.append(self._design[rows] @ model + self._nuisance[rows] @ leaked)
        return torch.cat(predictions)
