"""The choice of layer, which the held-out data have no part in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlm.data.run import Matrix, ReadableMatrix
from brainlm.encoding.problem import Fit, Problem
from brainlm.io.scratch import scratch_matrix
from brainlm.ridge.path import block_slices
from brainlm.ridge.search import target_batches
from brainlm.stats.scores import correlation


@dataclass(frozen=True, eq=False)
class LayerSearch:
    """The best layer for each owner (a subject) of some of the targets.

    Attributes
    ----------
    fits : each owner's fit at the layer that did best over all training folds.
    predictions : (n_volumes, n_targets) held out. Where folds rotate, each uses the layer that did best
        without it, which is nearly always that of `fits`.
    scores : for each layer, held-out r of each scored segment, (n_segments, n_targets).
    """

    fits: list[Fit]
    predictions: Matrix
    scores: dict[int | None, np.ndarray]


def search_layers(
    problem: Problem, features: Sequence[str], layers: Sequence[int | None], owners: Sequence[slice]
) -> LayerSearch:
    """Fits every layer, and keeps the one with the least validation error over each owner's targets."""
    if len(layers) == 1:
        fit = problem.fit(features, layers[0])
        return LayerSearch(
            [fit] * len(owners), fit.predictions, {fit.layer: segment_scores(problem, fit.predictions)}
        )
    predictions = scratch_matrix(*problem.recorded.shape)
    least: dict[tuple[int, int], float] = {}
    fits: dict[int, Fit] = {}
    scores = {}
    for layer in problem.progress(layers, "Layers"):
        fit = problem.fit(features, layer)
        scores[layer] = segment_scores(problem, fit.predictions)
        nested = len(fit.ridge.losses) > 1
        # The last row of losses is for all training data, and alone if the test data stand apart.
        fold_rows = [*block_slices(problem.split.fold_sizes), slice(0)] if nested else [slice(None)]
        for owner, targets in enumerate(owners):
            for fold, loss in enumerate(fit.ridge.losses[:, targets].sum(axis=1)):
                if loss < least.get((owner, fold), np.inf):
                    least[owner, fold] = loss
                    if fold == len(fold_rows) - 1:
                        fits[owner] = fit
                    for batch in batches_within(targets):
                        predictions[fold_rows[fold], batch] = fit.predictions[fold_rows[fold], batch]
    return LayerSearch([fits[owner] for owner in range(len(owners))], predictions, scores)


def segment_scores(problem: Problem, predictions: ReadableMatrix) -> np.ndarray:
    """(n_segments, n_targets) held-out r."""
    scores = []
    for batch in target_batches(predictions.shape[1]):
        recorded, predicted = problem.recorded[:, batch], predictions[:, batch]
        scores.append([correlation(recorded[rows], predicted[rows]) for rows in problem.scored_rows])
    return np.hstack(scores)


def batches_within(targets: slice) -> list[slice]:
    """Batches that cover a slice of the targets."""
    first = targets.start
    return [slice(first + each.start, first + each.stop) for each in target_batches(targets.stop - first)]
