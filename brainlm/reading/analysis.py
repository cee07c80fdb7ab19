"""From a table of reading times to the result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.features.lexical import RAREST, require_language
from brainlm.features.store import FeatureStore
from brainlm.io.reading_times import ReadingTimes, arrange_times
from brainlm.lm.model import DEFAULT_MODEL, LanguageModel
from brainlm.reading import observations as obs
from brainlm.reading.effects import Effects, fit_effects, misalignment, next_word_effect
from brainlm.reading.linking import binned_effect, compare_links
from brainlm.reading.observations import Columns, Observations
from brainlm.reading.regression import Layout, correlate, held_out_likelihood, independent_columns, mean_gain
from brainlm.reading.results import ReadingResult
from brainlm.reading.settings import ReadingSettings


def fit_reading_times(
    table: pd.DataFrame,
    rt: str,
    *,
    models: LanguageModel | str | Sequence[LanguageModel | str] = (),
    text: pd.DataFrame | None = None,
    cache: Path | str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> ReadingResult:
    """Relates surprisal to the reading times in the column `rt`.

    Parameters
    ----------
    table : word means, or one row for each participant and word, in any order.
    models : language models or their names. By default GPT-2, unless `surprisal` names a column of your own.
    text : the full word list under the same column names, if `table` lacks some words.
    cache : a folder for the models' outputs, in place of the usual one.
    options : the fields of `ReadingSettings`, such as `word`, `by`, `position`, `participant` and `log`.
    """
    settings = ReadingSettings(rt=rt, **options)
    given = [models] if isinstance(models, LanguageModel | str) else list(models)
    analysis = ReadingAnalysis(arrange_times(table, settings, text), settings)
    names = given or ([] if settings.surprisal else [DEFAULT_MODEL])
    return analysis.run((LanguageModel(lm) if isinstance(lm, str) else lm for lm in names), cache, progress)


@dataclass(frozen=True, eq=False)
class _Source:
    """A language model's or the user's values, each (n_words,) in bits."""

    name: str
    surprisal: np.ndarray
    entropy: np.ndarray | None = None


class ReadingAnalysis:
    """Refuses what it can when it is made, before any language model has to load."""

    def __init__(self, data: ReadingTimes, settings: ReadingSettings) -> None:
        self.data, self.settings = data, settings
        if "frequency" not in data.word_predictors:
            require_language(settings.language)
        self.controls = obs.word_controls(data, settings)
        self.baseline = obs.word_baseline(data, self.controls, settings)
        self._reasons([])

    def run(
        self, models: Iterable[LanguageModel], cache: Path | str | None = None, progress: Progress = silent
    ) -> ReadingResult:
        """The first of `models`, or else of the user's columns, gets the full analysis."""
        data, settings = self.data, self.settings
        sources = [self._read(FeatureStore(lm, cache, progress)) for lm in models]
        if settings.entropy and not sources:
            raise InputError("--entropy needs a language model. Name one with -m.")
        sources += [_Source(name, values) for name, values in data.surprisals.items()]
        predictors = [self._predictors(source) for source in sources]
        reasons = self._reasons([values for columns in predictors for values in columns.values()])
        observations = Observations.of(data, reasons.isna(), self.baseline, settings.log)
        layout, times, n_lags = observations.layout, observations.times, settings.spillover + 1
        blocks = [np.column_stack(list(columns.values())) for columns in predictors]
        for source, block in zip(sources, blocks, strict=True):
            _require_informative(source.name, observations.baseline, block[observations.words])

        baseline = held_out_likelihood(observations.baseline, times, layout)
        full = [held_out_likelihood(observations.design(b[:, :n_lags]), times, layout) for b in blocks]
        fits = [
            fit_effects(observations, blocks[index], list(predictors[index]), settings.log)
            for index in progress(range(len(sources)), "Fitting")
        ]
        words = self._words(sources, predictors[0], obs.valid_times(reasons), observations)
        scored = np.isfinite([source.surprisal for source in sources]).all(axis=0)
        rows = [
            {"model": source.name}
            | _perplexity(source.surprisal[scored])
            | self._correlations(source.surprisal, observations)
            | dict(fit.table.set_index("term")["estimate"][list(predictors[0])[:n_lags]])
            | _gains(likelihood - baseline, likelihood - full[0], layout)
            for source, fit, likelihood in zip(sources, fits, full, strict=True)
        ]
        entropy_gain = None
        if settings.entropy:
            gain = mean_gain(
                held_out_likelihood(observations.design(blocks[0]), times, layout) - full[0], layout
            )
            entropy_gain = gain.values.item(), gain.p_positive.item()

        surprisal = blocks[0][:, :n_lags]
        following = [obs.shifted(v, data.texts, -1) for v in (sources[0].surprisal, *self.controls.values())]
        next_word = next_word_effect(observations, surprisal, np.column_stack(following))
        linking, curve = compare_links(observations, surprisal, baseline)
        exclusions = reasons.value_counts().rename_axis("reason").reset_index(name="n")
        return ReadingResult(
            words=words,
            effects=fits[0].table,
            random_effects=fits[0].random,
            models=pd.DataFrame(rows),
            linking=linking,
            curve=curve,
            bins=binned_effect(observations, surprisal),
            exclusions=exclusions.astype({"reason": str}),
            texts=data.texts,
            n=len(times),
            n_participants=None if data.participants is None else layout.n_participants,
            next_word=(next_word.values[0].item(), next_word.p[0].item()),
            entropy_gain=entropy_gain,
            method=fits[0].method,
            settings=settings,
            warnings=(*misalignment(next_word), *self._warnings(sources, fits, exclusions)),
            notes=(*data.notes, *_notes(observations, fits[0])),
        )

    def _reasons(self, predictors: Sequence[np.ndarray]) -> pd.Categorical:
        reasons = obs.exclusion_reasons(self.data, self.settings, [*self.baseline.values(), *predictors])
        n_of_source = (self.settings.spillover + 1) * (1 + self.settings.entropy)
        obs.require_enough(
            self.data, reasons, len(self.baseline) + len(self.data.trial_predictors) + n_of_source
        )
        return reasons

    def _read(self, store: FeatureStore) -> _Source:
        words = np.split(self.data.words["word"].to_numpy(), np.flatnonzero(np.diff(self.data.texts)) + 1)
        texts = [text.tolist() for text in words]
        options = self.settings.model_dump(include={"context", "boundary_correction", "leading_space"})
        values = (np.concatenate(store.values(texts, name, **options)) for name in ("surprisal", "entropy"))
        return _Source(store.lm.name, *(each.astype(float) for each in values))

    def _predictors(self, source: _Source) -> Columns:
        columns = {"surprisal": source.surprisal}
        if self.settings.entropy and source.entropy is not None:
            columns["entropy"] = source.entropy
        return obs.lagged(columns, self.data.texts, self.settings.spillover)

    def _correlations(self, surprisal: np.ndarray, observations: Observations) -> dict[str, float]:
        """With the mean time of each analysed word."""
        means = pd.Series(observations.times).groupby(observations.words).mean()
        words = means.index.to_numpy()
        layout = Layout.of(words, self.data.texts[words], np.zeros_like(words))
        pair = pd.DataFrame({"surprisal": surprisal[words], "time": means.to_numpy()})
        found: dict[str, float] = {}
        for name, values in (("pearson", pair), ("spearman", pair.rank())):
            keys = f"{name}_r", f"{name}_low", f"{name}_high"
            found.update(
                zip(
                    keys,
                    correlate(values["surprisal"].to_numpy(), values["time"].to_numpy(), layout),
                    strict=True,
                )
            )
        return found

    def _words(
        self, sources: Sequence[_Source], predictors: Columns, valid: np.ndarray, observations: Observations
    ) -> pd.DataFrame:
        data, index = self.data, range(len(self.data.words))
        trials = pd.Series(data.times[valid]).groupby(data.word_of_trial[valid])
        columns = {
            "rt": trials.mean().reindex(index),
            "n_trials": trials.size().reindex(index, fill_value=0),
            "used": np.isin(index, observations.words),
            **predictors,
            **({} if sources[0].entropy is None else {"entropy": sources[0].entropy}),
            **{f"surprisal_model{n}": source.surprisal for n, source in enumerate(sources[1:], 2)},
            **self.baseline,
        }
        keys = data.words.rename(columns=lambda name: f"{name}_given" if name in columns else name)
        return pd.concat([keys, pd.DataFrame(columns)], axis=1)

    def _warnings(
        self, sources: Sequence[_Source], fits: Sequence[Effects], exclusions: pd.DataFrame
    ) -> list[str]:
        warnings = [
            f"{source.name}: {warning}" if len(sources) > 1 else warning
            for source, fit in zip(sources, fits, strict=True)
            for warning in fit.warnings
        ]
        outliers = exclusions["n"][exclusions["reason"].astype(str).str.startswith(obs.OUT_OF_RANGE)].sum()
        if (share := outliers / len(self.data.times)) > 0.1:
            warnings.append(
                f"{share:.0%} of the times were left out as outliers. Check --min-rt and --max-rt."
            )
        if (share := np.mean(self.controls["frequency"] == RAREST)) > 0.2:
            warnings.append(
                f"{share:.0%} of the words have no frequency in the language {self.settings.language!r}, "
                "which weakens the baseline. Check --language."
            )
        return warnings


def _require_informative(name: str, baseline: np.ndarray, predictors: np.ndarray) -> None:
    if not independent_columns(np.column_stack([baseline, predictors])).all():
        raise InputError(
            f"The surprisal or entropy of {name!r} is constant, or follows exactly from the other "
            "predictors, so its effect cannot be estimated. Check --surprisal and --predictors."
        )


def _perplexity(surprisal: np.ndarray) -> dict[str, float]:
    """Per word, not per token, so that models with different tokenizers can be compared."""
    return {"perplexity": np.exp2(surprisal.mean().clip(max=1000)), "bits_per_word": surprisal.mean()}


def _gains(over_baseline: np.ndarray, over_first: np.ndarray, layout: Layout) -> dict[str, float]:
    gain, edge = mean_gain(over_baseline, layout), mean_gain(over_first, layout)
    keys = "delta_loglik", "delta_loglik_low", "delta_loglik_high", "p_gain", "vs_first", "p_vs_first"
    values = np.concatenate([gain.values, *gain.interval, gain.p_positive, edge.values, edge.p])
    return dict(zip(keys, values, strict=True))


def _notes(observations: Observations, fit: Effects) -> list[str]:
    notes = []
    if observations.redundant:
        notes.append(
            f"Left out, as constant or a sum of other predictors: {', '.join(observations.redundant)}."
        )
    if fit.method.singular:
        notes.append(
            "The mixed model's fit is singular: a variance is zero or a correlation perfect. The fixed "
            "effects stand, but the data say little about how participants or words differ."
        )
    return notes
