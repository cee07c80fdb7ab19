"""A held-out score as a sum over stretches, which paired tests of two models treat as their draws."""

from dataclasses import dataclass

import numpy as np

from brainlm.data.run import ReadableMatrix
from brainlm.data.space import Regions
from brainlm.encoding.layers import batches_within
from brainlm.encoding.problem import Problem
from brainlm.stats.paired import correlation_terms

# Long enough that neighbouring stretches are nearly independent.
STRETCH_VOLUMES = 20


@dataclass(frozen=True, eq=False)
class Stretches:
    """One subject's held-out data.

    Attributes
    ----------
    texts : the words that were held out.
    places : each stretch's story, its block, and its number within that.
    parts, sizes : (n_stretches, n_regions) what each adds to r, and (n_stretches,) its weight.
    """

    texts: tuple[tuple[str, ...], ...]
    places: tuple[tuple[tuple[str, ...], int, int], ...]
    parts: np.ndarray
    sizes: np.ndarray
    rotating: bool


def cut_scores(problem: Problem, predictions: ReadableMatrix, targets: slice, regions: Regions) -> Stretches:
    """Splits the regions' r. A short TR gives stretches more volumes, so that they still last 40 s."""
    segments = problem.split.scored
    length = STRETCH_VOLUMES * max(1, 2 / problem.designer.tr)
    counts = [max(1, int(len(each.rows) / length)) for each in segments]
    parts = np.zeros((sum(counts), len(regions.names)))
    for batch in batches_within(targets):
        recorded, predicted = problem.recorded[:, batch], predictions[:, batch]
        sums = [
            stretch.sum(axis=0)
            for rows, count in zip(problem.scored_rows, counts, strict=True)
            for stretch in np.array_split(correlation_terms(recorded[rows], predicted[rows]), count)
        ]
        parts += regions.mean(np.array(sums), slice(batch.start - targets.start, batch.stop - targets.start))
    return Stretches(
        texts=tuple(dict.fromkeys(segment.story for segment in segments)),
        places=tuple(
            (*each.stimulus, k) for each, count in zip(segments, counts, strict=True) for k in range(count)
        ),
        parts=parts / len(segments),
        sizes=1 / np.repeat(counts, counts),
        rotating=problem.split.rotating,
    )
