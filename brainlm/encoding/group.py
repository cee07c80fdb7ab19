"""Results across subjects."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from brainlm.encoding.scoring import TESTS, with_tests
from brainlm.encoding.stories import story_labels
from brainlm.stats.nulls import ShiftCurve, ShiftNull

GROUP = "group"


def group_regions(tables: Sequence[pd.DataFrame], nulls: Sequence[dict[str, ShiftNull]]) -> pd.DataFrame:
    """Each region's mean over the subjects that have it, tested against the mean of their nulls.

    Subjects who heard the same story are not independent draws of the stimulus, so they get the same shift.
    The test is of these subjects' mean: it does not treat them as a sample of a population.
    """
    stacked = pd.concat(tables).drop(columns=["subject", "p", "q", "p_gain", "q_gain"])
    by_region = stacked.groupby("region", sort=False)
    group = by_region.mean().assign(n_subjects=by_region.size())
    for score in TESTS:
        group[f"{score}_sem"] = by_region[score].sem()

    places, counts = (
        [group.index.get_indexer(table["region"]) for table in tables],
        by_region.size().to_numpy(),
    )
    pooled = {score: pooled_null([null[score] for null in nulls], places, counts) for score in TESTS}
    group = with_tests(group.reset_index(), pooled)
    return group.assign(subject=GROUP, n_targets=group["n_targets"].round().astype(int))


def pooled_null(
    nulls: Sequence[ShiftNull], places: Sequence[np.ndarray], counts: np.ndarray
) -> list[ShiftCurve]:
    """The null of means over (n_columns,) `counts` subjects. `places` are the columns that each one has."""
    stories = list(dict.fromkeys(curve.stimulus[0] for null in nulls for curve in null))
    labels = dict(zip(stories, story_labels(stories), strict=True))
    pooled = []
    for null, columns in zip(nulls, places, strict=True):
        for curve in null:
            values = np.zeros((len(curve.values), len(counts)))
            values[:, columns] = curve.values / counts[columns]
            story, block = curve.stimulus
            pooled.append(ShiftCurve((labels[story], block), curve.step, values))
    return pooled


def group_means(tables: Sequence[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    """The mean over subjects of every number, for each value of `keys`."""
    means = pd.concat(tables).groupby(keys, sort=False).mean(numeric_only=True)
    return means.reset_index().assign(subject=GROUP)
