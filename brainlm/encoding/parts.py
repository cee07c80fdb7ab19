"""Each target's held-out r in a fixed number of parts, from which the uncertainty of a peak follows."""

from collections import Counter

import numpy as np

from brainlm.data.run import ReadableMatrix
from brainlm.encoding.problem import Problem
from brainlm.ridge.search import target_batches
from brainlm.stats.scores import column_dot, unit_columns

N_STRETCHES = 16


def score_parts(problem: Problem, predictions: ReadableMatrix) -> np.ndarray:
    """(N_STRETCHES, n_targets) parts that add up to the mean r of the scored segments.

    The stretches weigh alike. A moment of a story falls in the same one in every repeat, and for every
    subject who heard the same stories.
    """
    segments = problem.split.scored
    counts = Counter(segment.stimulus for segment in segments)
    order = sorted(counts)
    before = dict(zip(order, np.cumsum([0, *(counts[each] for each in order[:-1])]), strict=True))
    parts = np.zeros((N_STRETCHES, predictions.shape[1]), dtype=np.float32)
    for batch in target_batches(predictions.shape[1]):
        recorded, predicted = problem.recorded[:, batch], predictions[:, batch]
        for segment, rows in zip(segments, problem.scored_rows, strict=True):
            n_rows = len(segment.rows)
            place = before[segment.stimulus] + counts[segment.stimulus] * (np.arange(n_rows) + 0.5) / n_rows
            stretches, starts = np.unique((place * N_STRETCHES / len(segments)).astype(int), True)
            one, other = unit_columns(recorded[rows]), unit_columns(predicted[rows])
            # Each row's influence on r: through the product, and through the two variances.
            terms = one * other + column_dot(one, other) * (1 / n_rows - (one**2 + other**2) / 2)
            parts[stretches, batch] += np.add.reduceat(terms, starts) / len(segments)
    return parts
