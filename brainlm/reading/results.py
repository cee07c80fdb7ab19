"""What an analysis of reading times gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from brainlm.reading.settings import ReadingSettings

SUMMARY_FORMAT = 1


@dataclass(frozen=True)
class Method:
    """How the effects were estimated.

    Attributes
    ----------
    formula : of the mixed model; None for least squares.
    converged, singular : of the mixed model; None if none was tried. One that did not converge is not used.
    n_blocks, whole_texts : the independent units behind every test, and whether they are made of whole texts.
    """

    formula: str | None
    converged: bool | None
    singular: bool | None
    n_blocks: int
    whole_texts: bool


@dataclass(frozen=True, eq=False)
class ReadingResult:
    """The tables are for the first source of surprisal, but for `models`, which has a row for each.

    Attributes
    ----------
    words : every word of the texts in order, with its mean time `rt` in ms and its predictors.
    effects : `term`, `estimate` and `se` in ms per unit, `p`, and the 95% interval.
    random_effects : standard deviations and a correlation; empty without a mixed model.
    models : perplexity per word, correlations, slopes and the held-out gain.
    linking : each linking function's held-out gain; `chosen` marks the one that the data favour, if any.
    curve : the effect of surprisal in ms, summed over lags, under a spline and the simple alternatives.
    bins : the adjusted time, in ms from the mean, by tenth of the word's own surprisal.
    exclusions : how many rows each `reason` removed.
    texts : (n_words,) the number of each word's text.
    n : observations analysed: words, or trials.
    next_word : the slope of the next word's surprisal, in ms per bit, and its p.
    entropy_gain : held-out nats per observation that entropy adds to surprisal, and its p; if asked for.
    """

    words: pd.DataFrame
    effects: pd.DataFrame
    random_effects: pd.DataFrame
    models: pd.DataFrame
    linking: pd.DataFrame
    curve: pd.DataFrame
    bins: pd.DataFrame
    exclusions: pd.DataFrame
    texts: np.ndarray
    n: int
    n_participants: int | None
    next_word: tuple[float, float]
    entropy_gain: tuple[float, float] | None
    method: Method
    settings: ReadingSettings
    warnings: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def linking_function(self) -> str | None:
        """None if no function of surprisal predicts held-out times."""
        return next(iter(self.linking["function"][self.linking["chosen"]]), None)

    @property
    def summary(self) -> dict[str, Any]:
        """The headline numbers, as JSON values. A number that could not be computed is None."""
        entropy, p_entropy = self.entropy_gain or (None, None)
        first = self.models.to_dict("records")[0]
        summary = {
            "format": SUMMARY_FORMAT,
            "n": self.n,
            "n_words": int(self.words["used"].sum()),
            "n_texts": len(np.unique(self.texts[self.words["used"]])),
            "n_participants": self.n_participants,
            **{key: value for key, value in first.items() if not key.endswith("vs_first")},
            "delta_loglik_entropy": entropy,
            "p_entropy": p_entropy,
            "linking_function": self.linking_function,
            "next_word_slope": self.next_word[0],
            "p_next_word": self.next_word[1],
            "scale": "log" if self.settings.log else "ms",
            "mixed_model": self.method.formula,
            "converged": self.method.converged,
            "singular": self.method.singular,
            "held_out": "texts" if self.method.whole_texts else "blocks",
            "excluded": dict(self.exclusions.itertuples(index=False)),
            "warnings": list(self.warnings),
            "notes": list(self.notes),
        }
        return {k: None if isinstance(v, float) and not np.isfinite(v) else v for k, v in summary.items()}
