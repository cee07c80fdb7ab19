"""The best of some ordered levels, such as layers, with those that cannot be told from it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from brainlm.data.run import Subject
from brainlm.encoding.findings import FDR, Findings, target_columns
from brainlm.encoding.splits import ROTATION_WIDENING
from brainlm.stats.paired import paired_test
from brainlm.stats.scores import false_discovery


def best_level(levels: Sequence[int], parts: np.ndarray, q: np.ndarray) -> pd.DataFrame:
    """The columns best, low and high, from (n_levels, n_stretches, n_columns) parts of each level's r.

    `low` to `high` spans the levels that are not significantly worse than the best, which is a 95%
    confidence set for the truly best. All three are missing where the (n_columns,) `q` shows no gain.
    """
    values = np.asarray(levels)
    best = parts.sum(axis=1).argmax(axis=0)
    leader = np.take_along_axis(parts, best[None, None], axis=0)[0]
    p = np.array([paired_test(leader - own, np.ones(len(own)))[1] for own in parts])
    close = p / 2 >= 0.05 / (len(values) - 1)
    table = pd.DataFrame(
        {
            "best": values[best],
            "low": np.where(close, values[:, None], values.max()).min(axis=0),
            "high": np.where(close, values[:, None], values.min()).max(axis=0),
        }
    ).astype("Int64")
    table.loc[~(np.asarray(q) < FDR)] = pd.NA
    return table


def any_level(p: np.ndarray) -> np.ndarray:
    """(n_columns,) q that some level has a gain, from (n_levels, n_columns) p-values."""
    return false_discovery(np.minimum(1, len(p) * p.min(axis=0)))


def preference(
    of: str,
    levels: Sequence[int],
    parts: np.ndarray,
    subject: Subject,
    q: tuple[np.ndarray, np.ndarray],
    rotating: bool,
) -> Findings:
    """Each region's and each target's preferred level. `q` is that of the regions, and of the targets."""
    if rotating:
        parts = parts + (ROTATION_WIDENING - 1) * (parts - parts.mean(axis=1, keepdims=True))
    names, by_region = subject.regions.names, subject.regions.mean(parts)
    regions = pd.DataFrame({"subject": subject.name, "region": names, "of": of})
    targets = target_columns(subject).assign(of=of)
    index = pd.MultiIndex.from_product(
        [levels, range(parts.shape[1]), names], names=["level", "stretch", "region"]
    )
    return Findings(
        {
            "preferred": regions.join(best_level(levels, by_region, q[0])),
            "preferred_targets": targets.join(best_level(levels, parts, q[1])),
            "stretches": pd.DataFrame({"of": of, "r": by_region.ravel()}, index).reset_index(),
        }
    )


def group_preference(of: str, stretches: pd.DataFrame, gains: pd.DataFrame) -> pd.DataFrame:
    """From all subjects' stretches, and the group's `gains`, with a p_gain for each region at each level.

    The subjects' mean is compared over stretches of the stimulus, so the range is for these subjects.
    """
    p = gains.groupby("region", sort=False)["p_gain"].agg(list)
    means = stretches.pivot_table("r", ["level", "stretch"], "region")[p.index]
    levels = list(means.index.unique("level"))
    table = best_level(
        levels, means.to_numpy().reshape(len(levels), -1, len(p)), any_level(np.array(list(p)).T)
    )
    return pd.DataFrame({"region": p.index, "of": of}).join(table)
