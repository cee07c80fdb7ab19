"""Which trials are analysed, and their predictors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.features.lexical import log_frequency, word_length
from brainlm.io.reading_times import ReadingTimes
from brainlm.reading.regression import Layout, independent_columns
from brainlm.reading.settings import ReadingSettings

SHORTEST_TRIAL = 80.0
OUT_OF_RANGE = ("too short", "too long")
_LACKING = ("too early in its text for spillover", "a predictor is missing")
_SPARE_WORDS = 10
_SENTENCE_END = re.compile(r"[.!?…。！？؟।]\W*$")

Columns = dict[str, np.ndarray]


def shifted(values: np.ndarray, texts: np.ndarray, lag: int) -> np.ndarray:
    """(n_words,) the value `lag` words earlier in the same text, or NaN."""
    source = np.arange(len(values)) - lag
    inside = source.clip(0, len(values) - 1)
    return np.where((source == inside) & (texts[inside] == texts), values[inside], np.nan)


def term(name: str, lag: int) -> str:
    return f"{name}_lag{lag}" if lag else name


def lagged(columns: Mapping[str, np.ndarray], texts: np.ndarray, spillover: int) -> Columns:
    """Each (n_words,) column at every lag from 0 to `spillover`."""
    return {
        term(name, lag): shifted(values, texts, lag)
        for name, values in columns.items()
        for lag in range(spillover + 1)
    }


def word_controls(data: ReadingTimes, settings: ReadingSettings) -> Columns:
    """(n_words,) length and frequency, unless the user brings a predictor of that name."""
    words = data.words["word"].tolist()
    own = data.word_predictors
    return {
        "length": own["length"] if "length" in own else word_length(words),
        "frequency": own["frequency"] if "frequency" in own else log_frequency(words, settings.language),
    }


def word_baseline(data: ReadingTimes, controls: Columns, settings: ReadingSettings) -> Columns:
    """The controls at every lag, and the other predictors that belong to a word."""
    optional = {
        "position": np.arange(len(data.texts)) - np.searchsorted(data.texts, data.texts) + 1.0,
        "sentence_final": np.array([bool(_SENTENCE_END.search(word)) for word in data.words["word"]], float),
    }
    asked = {name: values for name, values in optional.items() if name in data.built_in_predictors}
    return lagged(controls, data.texts, settings.spillover) | asked | data.word_predictors


def exclusion_reasons(
    data: ReadingTimes, settings: ReadingSettings, needed: Sequence[np.ndarray]
) -> pd.Categorical:
    """Why each trial is left out, by the first rule that applies; NaN if it is kept.

    `needed` are the (n_words,) predictors that a word must have.
    """
    times, words = data.times, data.word_of_trial
    shortest = settings.min_rt
    if shortest is None:
        shortest = 0 if data.participants is None else SHORTEST_TRIAL
    complete = np.logical_and.reduce(np.isfinite(needed))[words]
    for values in data.trial_predictors.values():
        complete &= np.isfinite(values)
    opening = np.isnan(shifted(data.texts, data.texts, settings.spillover))
    rules = {
        "no time": ~(times >= 0),
        "skipped (a time of 0)": (times == 0) & (settings.skipped == "drop"),
        f"{OUT_OF_RANGE[0]} ({f'under {shortest:g} ms' if shortest else 'no limit'})": (times > 0)
        & (times < shortest),
        f"{OUT_OF_RANGE[1]} (over {settings.max_rt:g} ms)": times > settings.max_rt,
        _LACKING[0]: opening[words],
        _LACKING[1]: ~complete,
    }
    return pd.Categorical.from_codes(np.select(list(rules.values()), range(len(rules)), -1), list(rules))


def valid_times(reasons: pd.Categorical) -> np.ndarray:
    """(n_trials,) whether the time itself is sound, though its word may lack a predictor."""
    return reasons.isna() | reasons.isin(_LACKING)


def require_enough(data: ReadingTimes, reasons: pd.Categorical, n_predictors: int) -> None:
    kept = reasons.isna()
    n_words = len(np.unique(data.word_of_trial[kept]))
    if n_words < n_predictors + _SPARE_WORDS:
        lost = "; ".join(f"{reason}: {n:,}" for reason, n in reasons.value_counts().items() if n) or "none"
        raise InputError(
            f"{data.source}: {n_words} words can be analysed, and {n_predictors + _SPARE_WORDS} are needed. "
            f"Rows left out: {lost}. Check the columns, --min-rt, --max-rt and --spillover."
        )
    if np.ptp(data.times[kept]) == 0:
        raise InputError(f"{data.source}: every time is the same. Check --rt.")


@dataclass(frozen=True, eq=False)
class Observations:
    """The trials that are analysed, in the order of the texts.

    Attributes
    ----------
    words : (n_observations,) each one's row among all the words.
    times : (n_observations,) ms, or their logarithm.
    ms_per_unit : turns a change in `times` into ms: 1, or the geometric mean time.
    baseline : (n_observations, n_controls), named by `names`.
    redundant : controls that were left out, being constant or a sum of others.
    """

    words: np.ndarray
    times: np.ndarray
    ms_per_unit: float
    baseline: np.ndarray
    names: list[str]
    redundant: list[str]
    layout: Layout

    @classmethod
    def of(cls, data: ReadingTimes, kept: np.ndarray, baseline: Columns, log: bool) -> "Observations":
        words = data.word_of_trial[kept]
        columns = {name: values[words] for name, values in baseline.items()}
        columns |= {name: values[kept] for name, values in data.trial_predictors.items()}
        names, design = np.array(list(columns)), np.column_stack(list(columns.values()))
        useful = independent_columns(design)
        times = np.log(data.times[kept]) if log else data.times[kept]
        participants = np.zeros_like(words) if data.participants is None else data.participants[kept]
        return cls(
            words,
            times,
            float(np.exp(times.mean())) if log else 1.0,
            design[:, useful],
            names[useful].tolist(),
            names[~useful].tolist(),
            Layout.of(words, data.texts[words], participants),
        )

    def design(self, *blocks: np.ndarray) -> np.ndarray:
        """The (n_words, k) `blocks` for each observation, and then the baseline."""
        return np.column_stack([*(block[self.words] for block in blocks), self.baseline])
