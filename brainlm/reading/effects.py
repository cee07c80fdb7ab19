"""The regression's coefficients, and the check that times belong to their words."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from brainlm.reading.mixed import MixedFit, fit_mixed
from brainlm.reading.observations import Observations
from brainlm.reading.regression import Estimates, Layout, regress, renumber
from brainlm.reading.results import Method

# The side of the matrix that each step of the mixed model factorises: a fit this large takes minutes.
LARGEST_MIXED_MODEL = 8000
_RANDOM_COLUMNS = ["group", "term", "value"]


@dataclass(frozen=True, eq=False)
class Effects:
    """The parts of `ReadingResult` that one regression gives."""

    table: pd.DataFrame
    method: Method
    random: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_RANDOM_COLUMNS))
    warnings: tuple[str, ...] = ()


def fit_effects(observations: Observations, predictors: np.ndarray, names: list[str], log: bool) -> Effects:
    """Regresses the times on (n_words, k) `predictors`, of which surprisal is the first, and the baseline."""
    design, layout = observations.design(predictors), observations.layout
    terms = ["intercept", *names, *observations.names]
    robust, independent = regress(design, observations.times, layout)
    blocks = layout.n_blocks, layout.whole_texts
    if layout.n_participants == 1:
        return Effects(
            _table(terms, robust, independent, observations, log), Method(None, None, None, *blocks)
        )

    words = renumber(observations.words)
    varies = np.append(False, layout.centred(design).std(axis=0) > 1e-8 * design.std(axis=0))
    if min(2 * layout.n_participants, words[-1] + 1) > LARGEST_MIXED_MODEL:
        converged, failure = None, "There are too many participants and words for a mixed model"
    else:
        # Where no word has two readers, a word's intercept is the residual by another name.
        crossed = words[-1] + 1 < len(words)
        design -= design.mean(axis=0)
        fit = fit_mixed(
            np.column_stack([np.ones(len(words)), design]),
            observations.times,
            design[:, 0],
            layout.participants,
            words if crossed else None,
        )
        if fit.converged:
            # Participants are the sample for the intercept, surprisal, and whatever is constant for each.
            of_participants = ~varies | (np.arange(len(terms)) == 1)
            df = np.where(of_participants, np.minimum(robust.df, layout.n_participants - 1), robust.df)
            # The model takes words as independent, and every slope but one as the same for all readers.
            estimates = Estimates(fit.estimates, np.maximum(fit.se, robust.se), df)
            formula = (
                f"{'log(rt)' if log else 'rt'} ~ {' + '.join(terms[1:])} + (1 + surprisal | participant)"
            )
            return Effects(
                _table(terms, estimates, fit.se, observations, log),
                Method(formula + " + (1 | word)" * bool(crossed), True, fit.singular, *blocks),
                _random_effects(fit),
            )
        converged, failure = False, "The mixed model did not converge"

    # Participants' intercepts absorb the mean, and whatever is constant for each of them.
    table = _table(terms, robust, independent, observations, log)[varies].reset_index(drop=True)
    warning = (
        f"{failure}, so none is reported. The effects are from least squares with an intercept for each "
        "participant, and errors clustered by participant and by passage."
    )
    return Effects(table, Method(None, converged, None, *blocks), warnings=(warning,))


def next_word_effect(observations: Observations, surprisal: np.ndarray, following: np.ndarray) -> Estimates:
    """The slopes, in ms per bit, of the next word's surprisal and of the word's own, fitted together.

    `following` is (n_words, k): the next word's surprisal, and then its controls.
    """
    rows = np.isfinite(following).all(axis=1)[observations.words]
    design, layout = observations.design(following, surprisal)[rows], observations.layout
    if len(np.unique(observations.words[rows])) <= design.shape[1] + 2:
        return Estimates(*np.full((3, 2), np.nan))
    contrasts = np.eye(design.shape[1])[[0, following.shape[1]]] * observations.ms_per_unit
    layout = Layout.of(observations.words[rows], layout.texts[rows], layout.participants[rows])
    return regress(design, observations.times[rows], layout, contrasts)[0]


def misalignment(slopes: Estimates) -> list[str]:
    """A warning if the next word matters nearly as much as the word itself. A little is ordinary preview."""
    following, own = slopes.values
    if not (slopes.p[0] < 0.01 and following > max(own / 2, 0)):
        return []
    return [
        f"The next word's surprisal predicts the time ({following:.2f} ms per bit, p = {slopes.p[0]:.1g}, "
        f"against {own:.2f} for the word's own), so the rows may be misaligned: check whether each time "
        "belongs to the word after it."
    ]


def _table(
    terms: list[str], estimates: Estimates, model_se: np.ndarray, observations: Observations, log: bool
) -> pd.DataFrame:
    low, high = estimates.interval
    table = pd.DataFrame({"term": terms, "estimate": estimates.values, "se": estimates.se, "p": estimates.p})
    table = table.assign(low=low, high=high, t=estimates.t, df=estimates.df, se_model=model_se)
    if log:
        table = table.assign(log_estimate=estimates.values, log_se=estimates.se)
        table[["estimate", "se", "low", "high", "se_model"]] *= observations.ms_per_unit
        table.loc[0, ["estimate", "low", "high"]] = np.exp([estimates.values[0], low[0], high[0]])
    return table


def _random_effects(fit: MixedFit) -> pd.DataFrame:
    """On the scale of the analysis: ms, or log ms."""
    intercept, slope = np.sqrt(np.diag(fit.participant_covariance))
    correlation = np.nan if fit.singular else fit.participant_covariance[0, 1] / (intercept * slope)
    rows = [
        ("participant", "SD of the intercept", intercept),
        ("participant", "SD of the surprisal slope", slope),
        ("participant", "correlation of the two", correlation),
        ("word", "SD of the intercept", fit.word_sd),
        ("residual", "SD", fit.residual_sd),
    ]
    return pd.DataFrame(rows, columns=_RANDOM_COLUMNS)
