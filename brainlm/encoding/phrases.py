"""The held-out phrases to which a fitted region is predicted to respond most and least."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from brainlm.data.run import Subject
from brainlm.encoding.findings import Findings
from brainlm.encoding.layers import batches_within
from brainlm.encoding.problem import Fit, Problem
from brainlm.features.design import Stimulus

PHRASE_WORDS = 6
N_PHRASES = 5
_COLUMNS = ["subject", "region", "direction", "rank", "phrase", "run", "onset", "drive"]


def phrases(problem: Problem, fit: Fit, subject: Subject, targets: slice, shown: np.ndarray) -> Findings:
    """For the regions that the mask `shown` marks. `drive` is the features' part of the predicted response,
    summed over the phrase's words and the delays, as a z-score among all phrases."""
    runs = list({segment.story: subject.runs[segment.run].run for segment in problem.split.scored}.values())
    stimuli = [Stimulus.of(run) for run in runs]
    drives = _word_drives(problem, fit, subject, targets, stimuli)
    starts = [
        (k, first) for k, own in enumerate(drives) for first in range(max(0, len(own) - PHRASE_WORDS + 1))
    ]
    rows = []
    for region in np.flatnonzero(shown) if starts else ():
        sums = np.concatenate(
            [
                np.convolve(own[:, region], np.ones(PHRASE_WORDS), "valid")
                for own in drives
                if len(own) >= PHRASE_WORDS
            ]
        )
        z = (sums - sums.mean()) / (sums.std() or 1)
        for direction, sign in (("most", 1), ("least", -1)):
            left = sign * z
            for rank in range(1, N_PHRASES + 1):
                best = int(left.argmax())
                if not left[best] > 0:
                    break
                left[max(0, best - PHRASE_WORDS + 1) : best + PHRASE_WORDS] = -np.inf
                k, first = starts[best]
                told = stimuli[k].transcript
                words = " ".join(told.words[first : first + PHRASE_WORDS])
                name = subject.regions.names[region]
                rows.append(
                    (subject.name, name, direction, rank, words, runs[k].name, told.onsets[first], z[best])
                )
    return Findings({"phrases": pd.DataFrame(rows, columns=_COLUMNS)})


def _word_drives(
    problem: Problem, fit: Fit, subject: Subject, targets: slice, stimuli: Sequence[Stimulus]
) -> list[np.ndarray]:
    """(n_words, n_regions) for each stimulus."""
    regions, designer = subject.regions, problem.designer
    weights = np.zeros((fit.ridge.weights.shape[0], len(regions.names)))
    for batch, own in batches_within(targets):
        weights += regions.mean(fit.ridge.weights[:, batch], own)
    drives = [np.zeros((len(stimulus.transcript), len(regions.names))) for stimulus in stimuli]
    n_delays = len(designer.delays or [0])
    for name, scaler in fit.scalers.items():
        band, weights = np.split(weights, [n_delays * len(scaler.mean)])
        # A regressor with a value for each volume belongs to no word.
        if name not in problem.controls and name not in stimuli[0].regressors:
            summed = band.reshape(n_delays, len(scaler.mean), -1).sum(axis=0)
            for drive, values in zip(drives, designer.values(name, stimuli, fit.layer), strict=True):
                drive += scaler(values) @ summed
    return drives
