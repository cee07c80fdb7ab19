"""What is read straight from the recording, before any search: how many words there were, and their topic."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from brainlm.data.run import CleanRun, Run
from brainlm.decoding.channel import Channel
from brainlm.encoding.splits import Split
from brainlm.features.resampling import delay_step, resample, response_weights
from brainlm.ridge.search import fit_ridge

# A volume is matched with the moment this long before it, and a moment is read from the BOLD this long after.
RESPONSE_SECONDS = 4.0
_LAGS = (0.0, 2.0, 4.0, 6.0, 8.0, 10.0)
_TOPIC_SECONDS = 3.0
_ALPHAS = np.logspace(0, 7, 15)


@dataclass(frozen=True, eq=False)
class BackwardModel:
    """A ridge regression from the channel's directions, so it needs no list of regions.

    Attributes
    ----------
    weights : (n_lags * n_directions, 1 + n_units): words per second, then the topic, as deviations.
    rate : words per second, as the median over training runs.
    """

    weights: np.ndarray
    rate: float

    def read(self, run: CleanRun, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (n_kept, n_directions) values, at each of the run's `moments`: words per second, and the
        (n_moments, n_units) mean topic of a word."""
        outputs = _design(run, values) @ self.weights
        return np.maximum(outputs[:, 0] + self.rate, 0), outputs[:, 1:] / self.rate


def moments(run: Run) -> np.ndarray:
    """(n_volumes,) the times that a run's volumes tell of, censored ones included."""
    return run.times - RESPONSE_SECONDS


def told_span(run: Run) -> tuple[float, float]:
    """The first and last second that a run tells of."""
    return moments(run)[0] - run.tr / 2, moments(run)[-1] + run.tr / 2


def fit_backward(
    runs: Sequence[CleanRun],
    split: Split,
    channel: Channel,
    recorded: Sequence[np.ndarray],
    predicted: Sequence[np.ndarray],
    topics: Sequence[np.ndarray],
) -> BackwardModel:
    """From each run's (n_kept, n_directions) values, as recorded and as the encoding model predicts them,
    and the (n_words, n_units) topics of its words."""

    def stacked(arrays: Iterable[np.ndarray]) -> np.ndarray:
        clean = [run.without_nuisance(each[run.volumes]) for run, each in zip(runs, arrays, strict=True)]
        return np.concatenate([clean[segment.run][segment.rows] for segment in split.training])

    def regress(values: Iterable[np.ndarray], outputs: Iterable[np.ndarray]) -> np.ndarray:
        design = stacked(map(_design, runs, values))
        fit = fit_ridge(design, design[:, :0], stacked(outputs), split.fold_sizes, _ALPHAS)
        return np.asarray(fit.weights)

    rates, local = zip(*map(_spoken, (run.run for run in runs), topics), strict=True)
    # The topic has many units to learn from noisy data, so the encoding model helps: its prediction is added
    # to the recording, and directions that words hardly move are penalised more.
    scale = (channel.strength / channel.strength.max()).astype("f4") ** 0.25
    cleaner = (channel.at_power(one + other) * scale for one, other in zip(recorded, predicted, strict=True))
    weights = [regress(recorded, rates), regress(cleaner, local) * np.tile(scale, len(_LAGS))[:, None]]
    return BackwardModel(np.hstack(weights), float(np.median([rate.mean() for rate in rates])))


def _spoken(run: Run, topics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each of the `moments`: (n_moments, 1) words per second, and the (n_moments, n_units) sum of their
    topics."""
    assert run.transcript is not None
    times, words = moments(run), run.transcript.midpoints
    rate = np.histogram(words, np.append(times, times[-1] + run.tr) - run.tr / 2)[0] / run.tr
    nearness = np.exp(-0.5 * np.square((times[:, None] - words) / _TOPIC_SECONDS, dtype="f4"))
    return rate.astype("f4")[:, None], (nearness @ topics / (_TOPIC_SECONDS * np.sqrt(2 * np.pi))).astype(
        "f4"
    )


def word_times(times: np.ndarray, rate: np.ndarray, tr: float) -> tuple[np.ndarray, np.ndarray]:
    """Onsets and offsets of words spoken at `rate` per second during the `tr` seconds around `times`."""
    spoken = np.append(0, np.cumsum(rate * tr + 1e-9))
    edges = np.append(times, times[-1] + tr) - tr / 2
    starts = np.arange(int(spoken[-1]))
    middles = np.interp(starts + 0.5, spoken, edges)
    # A word at the edge of a silence must not stretch across it.
    half = np.minimum(
        np.minimum(
            middles - np.interp(starts, spoken, edges), np.interp(starts + 1, spoken, edges) - middles
        ),
        0.5,
    )
    return middles - half, middles + half


def _design(run: CleanRun, values: np.ndarray) -> np.ndarray:
    tr = run.run.tr
    weights = response_weights(run.times, moments(run.run), tr, tuple(-lag for lag in _LAGS))
    return resample(values, weights, run.run.n_volumes) * np.float32(tr / delay_step(tr))
