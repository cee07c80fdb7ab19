"""From a run's words and regressors to the columns of its design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from brainlm.data.errors import InputError, unknown_choice
from brainlm.data.run import Run
from brainlm.data.transcript import Transcript
from brainlm.features.catalogue import FEATURES
from brainlm.features.resampling import resample, response_weights
from brainlm.features.source import Source


@dataclass(frozen=True, eq=False)
class Stimulus:
    """All that a design needs of a run: `times` and each of `regressors` are (n_volumes,)."""

    transcript: Transcript
    times: np.ndarray
    regressors: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Run) -> "Stimulus":
        if run.transcript is None:
            raise InputError(f"{run.source}: run {run.name!r} has no transcript, so it has no design.")
        if run.described:
            raise InputError(
                f"{run.transcript.source} times whole sentences, not words, so it can only score a decoded "
                "run. Align it word by word, or name it under `events` for one response per sentence."
            )
        return cls(run.transcript, run.times, run.regressors)

    def own_values(self, name: str) -> np.ndarray | None:
        """The user's regressor of this name, per volume or per word. None for a built-in feature."""
        return own_values(name, self.transcript.columns, self.regressors, self.transcript.source)


def own_values(
    name: str, columns: Mapping[str, np.ndarray], regressors: Mapping[str, np.ndarray], source: str
) -> np.ndarray | None:
    """The column of `source`, or the run's regressor, with this name. None for a built-in feature."""
    if name in FEATURES:
        return None
    own = {**columns, **regressors}
    if name not in own:
        raise InputError(f"{source}: {unknown_choice('feature', name, [*FEATURES, *own])}")
    if name in regressors and name in columns:
        raise InputError(f"{source}: {name!r} is both a column here and a regressor of the run. Rename one.")
    values = np.asarray(own[name])
    if values.dtype.kind not in "fiub" or np.isinf(values).any():
        raise InputError(f"{source}: column {name!r} must hold finite numbers or n/a to be a regressor.")
    return values.astype(float)


@dataclass(frozen=True, eq=False)
class Scaler:
    """Standardises a feature before it is resampled: (values - mean) * scale, each (n_units,)."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, values: Sequence[np.ndarray], centred: bool = True) -> "Scaler":
        """From (n_events, n_units) arrays. A unit that never varies gets a scale of 0."""
        n_units = values[0].shape[1]
        if not centred:
            return cls(np.zeros(n_units), np.ones(n_units))
        complete = [
            each if np.isfinite(each).all() else each[np.isfinite(each).all(axis=1)] for each in values
        ]
        count = max(1, sum(map(len, complete)))
        mean = np.sum([each.sum(axis=0, dtype=float) for each in complete], axis=0) / count
        deviations = (each - mean.astype(each.dtype) for each in complete)
        spread = np.sqrt(np.sum([np.einsum("ij,ij->j", each, each) for each in deviations], axis=0) / count)
        return cls(mean, 1 / np.where(spread > 1e-6 * np.abs(mean), spread, np.inf))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Standard values, in which a missing one is the mean."""
        standard = values - self.mean.astype(values.dtype)
        standard *= self.scale.astype(values.dtype)
        standard[np.isnan(standard)] = 0
        return standard


@dataclass(frozen=True)
class Designer:
    """Builds designs at one TR. Without `delays`, in seconds, it uses the canonical HRF."""

    source: Source
    tr: float
    delays: tuple[float, ...] | None

    def run_values(self, name: str, runs: Sequence[Run], layer: int | None) -> list[np.ndarray]:
        """`values` of what was shown in each run."""
        return self.values(name, [Stimulus.of(run) for run in runs], layer)

    def run_columns(self, name: str, run: Run, values: np.ndarray) -> np.ndarray:
        """`columns` at a run's volumes."""
        return self.columns(name, Stimulus.of(run), values)

    def values(self, name: str, stimuli: Sequence[Stimulus], layer: int | None) -> list[np.ndarray]:
        """A feature before resampling: (n_events, n_units) for each stimulus."""
        if name in FEATURES:
            feature, texts = FEATURES[name], [stimulus.transcript.words for stimulus in stimuli]
            source = self.source.knowing([stimulus.transcript for stimulus in stimuli])
            values = feature.compute(source, texts, *([layer] if feature.layered else []))
        else:
            values = [np.asarray(stimulus.own_values(name)) for stimulus in stimuli]
        return [each[:, None] if each.ndim == 1 else each for each in values]

    def columns(self, name: str, stimulus: Stimulus, values: np.ndarray) -> np.ndarray:
        """Scaled `values` as (n_volumes, n_delays * n_units), units varying fastest."""
        per_volume = name in stimulus.regressors and name not in FEATURES
        events = stimulus.times if per_volume else stimulus.transcript.midpoints
        weights = response_weights(events, stimulus.times, self.tr, self.delays)
        return resample(values, weights, len(stimulus.times))


def is_layered(name: str) -> bool:
    return name in FEATURES and FEATURES[name].layered


def is_centred(name: str) -> bool:
    return name not in FEATURES or FEATURES[name].centred
