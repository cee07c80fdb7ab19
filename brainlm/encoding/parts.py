"""Each target's held-out r in a fixed number of parts, from which the uncertainty of a peak follows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from brainlm.data.run import ReadableMatrix
from brainlm.data.trials import Trials
from brainlm.encoding.problem import Problem
from brainlm.encoding.splits import Segment
from brainlm.encoding.trials import Links, text_key
from brainlm.ridge.search import target_batches
from brainlm.stats.scores import column_dot, unit_columns

N_STRETCHES = 16


def score_parts(problem: Problem, predictions: ReadableMatrix) -> np.ndarray:
    """(N_STRETCHES, n_targets) parts that add up to the mean r of the scored segments.

    The stretches weigh alike. A moment of a story, or a trial's stimulus, falls in the same one in every
    repeat, and for every subject who had the same stimuli.
    """
    segments, trials = problem.split.scored, problem.runs[0].run.trials
    places = _trial_places(trials, segments) if trials else _story_places(segments)
    stretches = (places * N_STRETCHES / len(segments)).astype(int)
    members = (stretches == np.arange(N_STRETCHES)[:, None]).astype(np.float32)
    parts = np.zeros((N_STRETCHES, predictions.shape[1]), dtype=np.float32)
    for batch in target_batches(predictions.shape[1]):
        recorded, predicted = problem.recorded[:, batch], predictions[:, batch]
        for rows in problem.scored_rows:
            one, other = unit_columns(recorded[rows]), unit_columns(predicted[rows])
            # Each row's influence on r: through the product, and through the two variances.
            terms = one * other + column_dot(one, other) * (1 / len(one) - (one**2 + other**2) / 2)
            parts[:, batch] += members[:, rows] @ terms / len(segments)
    return parts


def _story_places(segments: Sequence[Segment]) -> np.ndarray:
    """(n_rows,) positions from 0 to the number of segments, with the tellings of a story side by side."""
    counts = Counter(segment.stimulus for segment in segments)
    order = sorted(counts)
    before = dict(zip(order, np.cumsum([0, *(counts[each] for each in order[:-1])]), strict=True))
    return np.concatenate(
        [
            before[each.stimulus] + counts[each.stimulus] * (np.arange(len(each.rows)) + 0.5) / len(each.rows)
            for each in segments
        ]
    )


def _trial_places(trials: Trials, segments: Sequence[Segment]) -> np.ndarray:
    """The same for trials: by group and then by text, whatever the order shown."""
    links, rows = Links.of(trials), np.concatenate([each.rows for each in segments])
    table = pd.DataFrame(
        {
            "text": [text_key(trials.texts[row]) for row in rows],
            "weight": np.concatenate([np.full(len(each.rows), 1 / len(each.rows)) for each in segments]),
        }
    )
    names = [
        table["text"].groupby(labels[rows]).transform("min") for labels in (links.clusters, links.stimuli)
    ]
    stimuli = table["weight"].groupby(names)
    weights = stimuli.sum().to_numpy()
    return (weights.cumsum() - weights / 2)[stimuli.ngroup()]
