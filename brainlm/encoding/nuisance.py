"""The nuisance signals of runs that a split cuts, which tie one part of such a run to the others."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import orth

from brainlm.data.run import CleanRun
from brainlm.encoding.splits import Split
from brainlm.ridge.leak import Leak
from brainlm.ridge.path import block_slices
from brainlm.stats.scores import ratio

# A column that is nearly all nuisance gets huge weights. It counts as having lost at most this many times
# what is left of it, lest the differences between the folds' weights swamp the predictions.
_MOST_REMOVED = 2


class SharedNuisance:
    """Those nuisance signals that reach more than one segment, or a training segment and rows left out.

    A trial is left out if it repeats a test stimulus, and cleaning has mixed it into the rest of its run.

    Attributes
    ----------
    basis : (n_training_volumes, n_independent), orthonormal, to be refitted in every fold.
    reaches_test : whether they reach test rows too.
    """

    def __init__(self, runs: Sequence[CleanRun], split: Split) -> None:
        self._split, segments = split, (*split.training, *split.test)
        self._signals: dict[int, np.ndarray] = {}
        for run in dict.fromkeys(segment.run for segment in split.training):
            own, used = runs[run].nuisance, [each.rows for each in segments if each.run == run]
            reach = np.sum([own[rows].any(axis=0) for rows in used], axis=0)
            trained = own[np.concatenate([each.rows for each in split.training if each.run == run])]
            reach += trained.any(axis=0) & np.delete(own, np.concatenate(used), axis=0).any(axis=0)
            self._signals[run] = own[:, reach > 1]
        places = block_slices([len(segment.rows) for segment in segments])
        columns = block_slices([each.shape[1] for each in self._signals.values()])
        self._stacked = np.zeros((places[-1].stop, columns[-1].stop))
        for (run, signals), own_columns in zip(self._signals.items(), columns, strict=True):
            for segment, place in zip(segments, places, strict=True):
                if segment.run == run:
                    self._stacked[place, own_columns] = signals[segment.rows]
        training = self._stacked[: sum(split.fold_sizes)]
        self.reaches_test = bool(self._stacked[len(training) :].any())
        self.basis = orth(training, rcond=1e-5) if training.size else training.astype(np.float32)

    def removed(self, run: int, raw: np.ndarray, cleaned: np.ndarray) -> np.ndarray:
        """(n_signals of the run, n_columns) how much of each the cleaning took from the run's columns."""
        if run not in self._signals or not self._signals[run].size:
            return np.zeros((0, raw.shape[1]))
        weights = self._signals[run].T @ (raw - raw.mean(axis=0))
        most = _MOST_REMOVED * np.linalg.norm(cleaned, axis=0)
        return weights * np.minimum(ratio(most, np.linalg.norm(weights, axis=0)), 1)

    def leak(self, design: np.ndarray, removed: np.ndarray, corrected: bool) -> Leak:
        """From the cleaned design, training rows and then test, and all runs' `removed` in their order."""
        blocks, n_signals = block_slices(self._split.fold_sizes), len(removed) * corrected
        signals, removed = self._stacked[:, :n_signals], removed[:n_signals]
        shares = [signals[rows].T @ (design[rows] + signals[rows] @ removed) for rows in blocks]
        scored = slice(0 if self._split.rotating else blocks[-1].stop, None)
        return Leak(design[scored], signals[scored], np.array(shares), self._split.rotating)
