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

    stories = list(dict.fromkeys(curve.stimulus[0] for null in nulls for curve in null["r"]))
    labels = dict(zip(stories, story_labels(stories), strict=True))
    pooled = {score: list[ShiftCurve]() for score in TESTS}
    for table, null in zip(tables, nulls, strict=True):
        columns = group.index.get_indexer(table["region"])
        for score in TESTS:
            for curve in null[score]:
                values = np.zeros((len(curve.values), len(group)))
                values[:, columns] = curve.values / group["n_subjects"].to_numpy()[columns]
                story, block = curve.stimulus
                pooled[score].append(ShiftCurve((labels[story], block), curve.step, values))
    group = with_tests(group.reset_index(), pooled)
    return group.assign(subject=GROUP, n_targets=group["n_targets"].round().astype(int))


def group_means(tables: Sequence[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    """The mean over subjects of every number, for each value of `keys`."""
    means = pd.concat(tables).groupby(keys, sort=False).mean(numeric_only=True)
    return means.reset_index().assign(subject=GROUP)
