"""The tables that interpret a fit, and their tests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from brainlm.data.run import Subject
from brainlm.stats.nulls import ShiftNull, shift_moments, shift_p_values
from brainlm.stats.scores import false_discovery, ratio

FDR = 0.05
# The tables that have tests, each with the column that tells a region's rows apart.
LEVELS = {
    "partition": "feature",
    "predictability": "feature",
    "responses": "delay",
    "context": "context",
    "forecast": "distance",
    "lens": "layer",
    "heads": "head",
}
TABLES = (*LEVELS, "partition_targets", "preferred", "preferred_targets", "phrases", "attention")


@dataclass(frozen=True, eq=False)
class Findings:
    """One subject's tables. A null's key is ``table/score``, with a column for each row of the table."""

    tables: dict[str, pd.DataFrame]
    nulls: dict[str, ShiftNull] = field(default_factory=dict)


def combined(parts: Iterable[Findings]) -> Findings:
    """Tables of the same name are stacked."""
    parts = list(parts)
    names = dict.fromkeys(name for part in parts for name in part.tables)
    tables = {
        name: pd.concat([part.tables[name] for part in parts if name in part.tables], ignore_index=True)
        for name in names
    }
    return Findings(tables, {name: null for part in parts for name, null in part.nulls.items()})


def target_columns(subject: Subject) -> pd.DataFrame:
    """The subject, target and region of each target."""
    regions = np.array([*subject.regions.names, None], dtype=object)[subject.regions.labels]
    return pd.DataFrame({"subject": subject.name, "target": subject.space.target_names, "region": regions})


def side_by_side(nulls: Sequence[ShiftNull]) -> ShiftNull:
    """The null of stacked tables, from that of each."""
    return [
        replace(curves[0], values=np.hstack([curve.values for curve in curves], dtype=np.float32))
        for curves in zip(*nulls, strict=True)
    ]


def with_test(table: pd.DataFrame, score: str, null: ShiftNull) -> pd.DataFrame:
    """Adds p and q, over all rows: two-sided for the score "effect", and as p_x and q_x for a score r_x."""
    observed, suffix = table[score].to_numpy(), score.removeprefix("r")
    if score == "effect":
        error = np.sqrt(shift_moments(null)[1])
        table, suffix = table.assign(se=error), ""
        p = 2 * ndtr(-np.abs(ratio(observed, error)))
    else:
        p = shift_p_values(observed, null)
    return with_p(table, suffix, p)


def with_p(table: pd.DataFrame, suffix: str, p: np.ndarray) -> pd.DataFrame:
    """Adds p and q. A part of the variance that is not positive is never significant, even if r gains."""
    if suffix in ("_alone", "_unique"):
        p = np.where(table[f"r2{suffix}"] > 0, p, np.maximum(p, 0.5))
    return table.assign(**{f"p{suffix}": p, f"q{suffix}": false_discovery(p)})
