"""A held-out score as a sum over stretches, which paired tests of two models treat as their draws."""

from dataclasses import dataclass

import numpy as np

from brainlm.data.run import ReadableMatrix
from brainlm.data.space import Regions
from brainlm.data.trials import Trials
from brainlm.encoding.layers import batches_within
from brainlm.encoding.problem import Problem
from brainlm.encoding.splits import Segment
from brainlm.encoding.trials import Links, text_key
from brainlm.stats.scores import unit_columns

# Long enough that neighbouring stretches are nearly independent.
STRETCH_VOLUMES = 20

Place = tuple[tuple[str, ...], int, int]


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
    places: tuple[Place, ...]
    parts: np.ndarray
    sizes: np.ndarray
    rotating: bool


def cut_scores(problem: Problem, predictions: ReadableMatrix, targets: slice, regions: Regions) -> Stretches:
    """Splits the regions' r."""
    segments = problem.split.scored
    links = Links.of(trials) if (trials := problem.runs[0].run.trials) else None
    cuts = [
        _clusters(trials, links, each) if trials and links else _in_time(problem, each) for each in segments
    ]
    parts = np.zeros((sum(map(len, cuts)), len(regions.names)))
    for batch, own in batches_within(targets):
        recorded, predicted = problem.recorded[:, batch], predictions[:, batch]
        sums = []
        for rows, cut in zip(problem.scored_rows, cuts, strict=True):
            terms = unit_columns(recorded[rows]) * unit_columns(predicted[rows])
            sums += [terms[stretch].sum(axis=0) for stretch in cut.values()]
        parts += regions.mean(np.array(sums), own)
    return Stretches(
        texts=tuple(problem.scored_texts),
        places=tuple(place for cut in cuts for place in cut),
        parts=parts / len(segments),
        sizes=np.array(
            [
                len(rows) / len(each.rows)
                for each, cut in zip(segments, cuts, strict=True)
                for rows in cut.values()
            ]
        ),
        rotating=problem.split.rotating,
    )


def _in_time(problem: Problem, segment: Segment) -> dict[Place, np.ndarray]:
    """Each stretch's positions in the segment. A short TR gives it more volumes, so that it lasts 40 s."""
    count = max(1, int(len(segment.rows) / (STRETCH_VOLUMES * max(1, 2 / problem.designer.tr))))
    stretches = np.array_split(np.arange(len(segment.rows)), count)
    return {(*segment.stimulus, k): stretch for k, stretch in enumerate(stretches)}


def _clusters(trials: Trials, links: Links, segment: Segment) -> dict[Place, np.ndarray]:
    """Trials that share a text, picture or group are one draw. Its name is a text, which subjects share."""
    clusters = links.clusters[segment.rows]
    members = [np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)]
    return {
        ((min(text_key(trials.texts[row]) for row in segment.rows[each]),), 0, 0): each for each in members
    }
