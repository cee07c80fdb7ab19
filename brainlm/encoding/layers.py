"""The choice of layer, which the held-out data have no part in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlm.data.run import Matrix, ReadableMatrix
from brainlm.encoding.parts import score_parts
from brainlm.encoding.problem import Fit, Problem
from brainlm.features.design import is_layered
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
        While layers are searched, several features share one penalty.
    chosen : for each owner, the layer of each fold that rotates, and last the layer of `fits`.
    parts : where layers were searched, the `score_parts` of each.
    """

    fits: list[Fit]
    predictions: Matrix
    scores: dict[int | None, np.ndarray]
    chosen: list[list[int | None]]
    parts: dict[int, np.ndarray]


def search_layers(
    problem: Problem, features: Sequence[str], layers: Sequence[int | None], owners: Sequence[slice]
) -> LayerSearch:
    """Fits every layer, and keeps the one with the least validation error over each owner's targets.

    Each set of penalties costs a decomposition, so features get their own only at the chosen layers.
    """
    if len(layers) == 1:
        fit = problem.fit(features, layers[0])
        scores = {fit.layer: segment_scores(problem, fit.predictions)}
        return LayerSearch([fit] * len(owners), fit.predictions, scores, [[fit.layer]] * len(owners), {})
    predictions = scratch_matrix(*problem.recorded.shape)
    least: dict[tuple[int, int], float] = {}
    choices: list[dict[int, int | None]] = [{} for _ in owners]
    fits: dict[int, Fit] = {}
    scores, parts = {}, {}
    for layer in problem.progress(layers, "Layers"):
        fit = problem.fit(features, layer, banded=False)
        scores[layer] = segment_scores(problem, fit.predictions)
        parts[layer or 0] = score_parts(problem, fit.predictions)
        fold_rows = _fold_rows(problem, len(fit.ridge.losses))
        for owner, targets in enumerate(owners):
            for fold, loss in enumerate(fit.ridge.losses[:, targets].sum(axis=1)):
                if loss < least.get((owner, fold), np.inf):
                    least[owner, fold], choices[owner][fold] = loss, layer
                    if fold == len(fold_rows) - 1:
                        fits[owner] = fit
                    for batch, _ in batches_within(targets):
                        predictions[fold_rows[fold], batch] = fit.predictions[fold_rows[fold], batch]
    chosen, best = [list(each.values()) for each in choices], [fits[owner] for owner in range(len(owners))]
    if len(features) > 1:
        best, predictions = fit_chosen(problem, features, chosen, owners)
    return LayerSearch(best, predictions, scores, chosen, parts)


def fit_chosen(
    problem: Problem, features: Sequence[str], chosen: Sequence[Sequence[int | None]], owners: Sequence[slice]
) -> tuple[list[Fit], Matrix]:
    """The `fits` and `predictions` of a `LayerSearch`, for any features at the layers that it chose."""
    layers = list(dict.fromkeys(layer for own in chosen for layer in own))
    if len(layers) == 1 or not any(map(is_layered, features)):
        fit = problem.fit(features, layers[0])
        return [fit] * len(owners), fit.predictions
    predictions, fits = scratch_matrix(*problem.recorded.shape), {}
    for layer in layers:
        fit = problem.fit(features, layer)
        for owner, (targets, own) in enumerate(zip(owners, chosen, strict=True)):
            if own[-1] == layer:
                fits[owner] = fit
            for rows, wanted in zip(_fold_rows(problem, len(own)), own, strict=True):
                for batch, _ in batches_within(targets) if wanted == layer else ():
                    predictions[rows, batch] = fit.predictions[rows, batch]
    return [fits[owner] for owner in range(len(owners))], predictions


def _fold_rows(problem: Problem, n_choices: int) -> list[slice]:
    """The rows that each choice predicts. The last is for all training data, and alone with test runs."""
    return [*block_slices(problem.split.fold_sizes), slice(0)] if n_choices > 1 else [slice(None)]


def segment_scores(problem: Problem, predictions: ReadableMatrix) -> np.ndarray:
    """(n_segments, n_targets) held-out r."""
    scores = []
    for batch in target_batches(predictions.shape[1]):
        recorded, predicted = problem.recorded[:, batch], predictions[:, batch]
        scores.append([correlation(recorded[rows], predicted[rows]) for rows in problem.scored_rows])
    return np.hstack(scores)


def batches_within(targets: slice) -> list[tuple[slice, slice]]:
    """Batches that cover one owner's targets: each among all targets, and among the owner's."""
    first = targets.start
    return [(slice(first + own.start, first + own.stop), own) for own in target_batches(targets.stop - first)]
