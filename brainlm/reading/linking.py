"""The shape of the relation between surprisal and time."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from brainlm.reading.observations import Observations
from brainlm.reading.regression import held_out_likelihood, mean_gain, regress

LINEAR, SPLINE = "linear", "spline"
Link = Callable[[np.ndarray], np.ndarray]
SIMPLE: dict[str, Link] = {
    LINEAR: lambda bits: bits,
    "probability": lambda bits: np.exp2(-bits.clip(0)),
    **{f"power {k:g}": lambda bits, k=k: bits.clip(0) ** k for k in (0.5, 1.5, 2)},
}
_KNOT_QUANTILES = (0, 0.15, 0.4, 0.75, 1)
_LEVEL = 0.05


def compare_links(
    observations: Observations, surprisal: np.ndarray, baseline: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each function's held-out gain, and curves to draw.

    `surprisal` is (n_words, n_lags), and `baseline` the baseline's held-out log-likelihoods. A function is
    applied at every lag.
    """
    layout, own = observations.layout, surprisal[observations.words, 0]
    links = dict(SIMPLE)
    knots = np.unique(np.quantile(own, _KNOT_QUANTILES))
    if len(knots) > 2:
        spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
        links[SPLINE] = lambda bits: spline(bits.clip(knots[0], knots[-1]))

    grid = np.linspace(own.min(), np.quantile(own, 0.99), 60)
    curves, likelihoods = {"surprisal": grid}, {}
    for name, link in links.items():
        design = observations.design(link(surprisal).reshape(len(surprisal), -1))
        likelihoods[name] = held_out_likelihood(design, observations.times, layout)
        # The whole cost of a word, over all lags, against that of the average word.
        change = np.tile((link(grid) - link(own).mean(axis=0)).reshape(len(grid), -1), surprisal.shape[1])
        contrasts = np.pad(change, ((0, 0), (0, len(observations.names)))) * observations.ms_per_unit
        curve, _ = regress(design, observations.times, layout, contrasts)
        curves[name] = curve.values
        if name == SPLINE:
            curves["spline_low"], curves["spline_high"] = curve.interval

    rows = []
    for likelihood in likelihoods.values():
        gain, edge = (mean_gain(likelihood - other, layout) for other in (baseline, likelihoods[LINEAR]))
        rows.append(np.concatenate([gain.values, gain.p_positive, edge.values, *edge.interval, edge.p]))
    columns = ["delta_loglik", "p_gain", "vs_linear", "vs_linear_low", "vs_linear_high", "p_vs_linear"]
    table = pd.DataFrame(rows, index=pd.Index(likelihoods, name="function"), columns=columns)

    # A more flexible account must win clearly, or chance would often pick it on linear data.
    chosen = LINEAR
    for rival in (table["delta_loglik"][list(SIMPLE)].idxmax(), *table.index[len(SIMPLE) :]):
        if mean_gain(likelihoods[rival] - likelihoods[chosen], layout).p_positive < _LEVEL:
            chosen = rival
    table["chosen"] = (table.index == chosen) & (table["p_gain"] < _LEVEL)
    return table.reset_index(), pd.DataFrame(curves)


def binned_effect(observations: Observations, surprisal: np.ndarray) -> pd.DataFrame:
    """Time against the mean, by tenth of the word's own surprisal, with all other predictors held fixed."""
    own = surprisal[observations.words, 0]
    n_bins = int(np.clip(len(np.unique(observations.words)) // 20, 2, 10))
    edges = np.quantile(own, np.arange(1, n_bins) / n_bins)
    bins = np.unique(np.searchsorted(edges, own), return_inverse=True)[1]
    counts = np.bincount(bins)
    members = np.eye(len(counts))[:, 1:]
    design = np.column_stack([members[bins], observations.design(surprisal[:, 1:])])
    contrasts = np.pad(members - counts[1:] / len(own), ((0, 0), (0, design.shape[1] - len(counts) + 1)))
    effect, _ = regress(design, observations.times, observations.layout, contrasts * observations.ms_per_unit)
    low, high = effect.interval
    means = np.bincount(bins, own) / counts
    return pd.DataFrame({"surprisal": means, "effect": effect.values, "low": low, "high": high, "n": counts})
