"""Held-out predictions against the recording and against a baseline, per target and per region."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from brainlm.data.run import ReadableMatrix
from brainlm.data.space import Regions
from brainlm.encoding.flips import ALL_TRIALS, N_DRAWS, SignFlips
from brainlm.encoding.layers import batches_within
from brainlm.encoding.problem import Problem, Rows
from brainlm.encoding.splits import ROTATION_WIDENING
from brainlm.stats.nulls import ShiftCurve, ShiftNull, shift_p_values, shifted_scores
from brainlm.stats.scores import correlation, explained_variance, false_discovery, signal_share

# Each tested score, with the suffix of its p and q columns.
TESTS = {"r": "", "r_gain": "_gain"}


@dataclass(frozen=True, eq=False)
class Comparison:
    """Tables with the columns r, r_baseline, r_gain, r2, r2_gain, p, q, p_gain and q_gain.

    `nulls` are those of the regions' scores, by the keys of `TESTS`.
    """

    targets: pd.DataFrame
    regions: pd.DataFrame
    nulls: dict[str, ShiftNull]


def compare(
    problem: Problem, predictions: ReadableMatrix, baseline: ReadableMatrix, targets: slice, regions: Regions
) -> Comparison:
    """Scores one subject's `targets`, as means over the scored segments."""
    segments = problem.split.scored
    widening = ROTATION_WIDENING if problem.split.rotating else 1.0
    flips = SignFlips(problem.runs[0], segments) if problem.runs[0].run.trials else None
    if flips:
        shapes = [(ALL_TRIALS, 1.0, N_DRAWS)]
    else:
        shapes = [(each.stimulus, problem.runs[each.run].run.tr, len(each.rows)) for each in segments]
    region_nulls = {
        score: [
            ShiftCurve(key, step, np.zeros((n_draws, len(regions.names)))) for key, step, n_draws in shapes
        ]
        for score in TESTS
    }
    tables = []
    for batch, own in batches_within(targets):
        signals = problem.recorded[:, batch], predictions[:, batch], baseline[:, batch]
        scores, draws = [], [flips.scores(*signals)] if flips else []
        for segment, rows in zip(segments, problem.scored_rows, strict=True):
            recorded, full, base = (signal[rows].astype(float) for signal in signals)
            scores.append(
                [
                    score(recorded, each)
                    for score in (correlation, explained_variance)
                    for each in (full, base)
                ]
            )
            if not flips:
                draws.append(
                    shifted_scores(recorded, full, base, problem.runs[segment.run].nuisance[segment.rows])
                )
        nulls = {score: list[ShiftCurve]() for score in TESTS}
        for column, score in enumerate(TESTS):
            for curve, each in zip(region_nulls[score], draws, strict=True):
                values = (widening * each[column] - (widening - 1) * each[column].mean(axis=0)) / len(
                    segments
                )
                nulls[score].append(replace(curve, values=values))
                curve.values[:] += regions.mean(values, own)
        r, r_base, r2, r2_base = np.mean(scores, axis=0)
        table = pd.DataFrame(
            {"r": r, "r_baseline": r_base, "r_gain": r - r_base, "r2": r2, "r2_gain": r2 - r2_base}
        )
        tables.append(table.assign(**_p_values(table, nulls)))
    by_target = pd.concat(tables, ignore_index=True)
    means = by_target.drop(columns=["p", "p_gain"])
    by_region = pd.DataFrame(regions.mean(means.to_numpy().T).T, columns=means.columns)
    return Comparison(_with_q(by_target), with_tests(by_region, region_nulls), dict(region_nulls))


def with_tests(table: pd.DataFrame, nulls: dict[str, list[ShiftCurve]]) -> pd.DataFrame:
    """Adds p and q columns for the scores of `TESTS`."""
    return _with_q(table.assign(**_p_values(table, nulls)))


def _p_values(table: pd.DataFrame, nulls: dict[str, list[ShiftCurve]]) -> dict[str, np.ndarray]:
    return {
        f"p{suffix}": shift_p_values(table[score].to_numpy(), nulls[score]) for score, suffix in TESTS.items()
    }


def _with_q(table: pd.DataFrame) -> pd.DataFrame:
    for suffix in TESTS.values():
        q = false_discovery(table[f"p{suffix}"].to_numpy())
        table.insert(table.columns.get_loc(f"p{suffix}") + 1, f"q{suffix}", q)
    return table


def noise_ceiling(problem: Problem, targets: slice) -> np.ndarray:
    """The highest r that any model could reach against one run; NaN without repeats or without signal."""
    if not problem.split.repeats:
        return np.full(targets.stop - targets.start, np.nan)
    shares = [
        [
            signal_share(
                [Rows(problem.runs, [each])[:, batch] for each in story],
                [problem.runs[each.run].nuisance[each.rows] for each in story],
            )
            for story in problem.split.repeats
        ]
        for batch, _ in batches_within(targets)
    ]
    share = np.hstack(shares).mean(axis=0)
    return np.sqrt(np.where(share > 0, share, np.nan))
