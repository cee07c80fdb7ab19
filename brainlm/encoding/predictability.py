"""The signed response of each region to one number per word, with the controls held fixed.

This is ordinary least squares on every run: nothing is chosen, so nothing needs to be held out.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import fft
from scipy.linalg import orth

from brainlm.data.errors import InputError
from brainlm.data.run import CleanRun, Subject
from brainlm.encoding.findings import Findings, with_test
from brainlm.encoding.problem import Problem
from brainlm.features.design import Designer, Scaler, Stimulus, is_centred
from brainlm.features.resampling import delay_step
from brainlm.ridge.search import target_batches
from brainlm.stats.nulls import ShiftCurve
from brainlm.stats.scores import ratio

LAST_DELAY = 12.0
# The peak of `canonical_hrf`, by which an amplitude becomes the height of the response.
_HRF_PEAK = 0.1754


def predictability(problem: Problem, subjects: Sequence[Subject], name: str) -> list[Findings]:
    """Tables of the response to `name`, in standard deviations of BOLD per unit, such as a bit, of one word.

    "predictability" has the height of a response of the canonical shape, and "responses" one estimate for
    each delay, with the other delays held fixed.
    """
    step = delay_step(problem.designer.tr)
    delays = tuple(round(step * k, 6) for k in range(int(LAST_DELAY / step + 0.5) + 1))
    delayed, canonical = (replace(problem.designer, delays=each) for each in (delays, None))
    stories = {segment.run: segment.story for segment in (*problem.split.training, *problem.split.test)}
    runs = [problem.runs[k] for k in stories]
    controls = [_columns(delayed, control, runs) for control in problem.controls if control != name]
    curves, amplitudes = _columns(delayed, name, runs), _columns(canonical, name, runs)
    if amplitudes[0].shape[1] != 1:
        raise InputError(f"--predictor {name} has several numbers for each word. Name one that has one.")

    bases = [_basis(np.hstack([run.nuisance, *own])) for run, *own in zip(runs, *controls, strict=True)]
    designs = {
        "predictability": [
            _Design(each / _HRF_PEAK, basis) for each, basis in zip(amplitudes, bases, strict=True)
        ],
        "responses": [_Design(*pair) for pair in zip(curves, bases, strict=True)],
    }
    grams = {key: np.sum([each.gram for each in own], axis=0) for key, own in designs.items()}
    if min(np.linalg.eigvalsh(gram)[0] for gram in grams.values()) < 1e-9 * grams["responses"].max() + 1e-12:
        raise InputError(f"--predictor {name} does not vary once the controls are held fixed.")

    findings = []
    for subject in subjects:
        bolds = [_region_means(subject, k) for k in stories]
        rows = pd.DataFrame({"subject": subject.name, "region": subject.regions.names, "feature": name})
        by_delay = pd.concat([rows.assign(delay=delay) for delay in delays], ignore_index=True)
        found = Findings({})
        for key, table in (("predictability", rows), ("responses", by_delay)):
            inverse = np.linalg.inv(grams[key])
            null = found.nulls[f"{key}/effect"] = [
                ShiftCurve((story, 0), run.run.tr, (inverse @ design.products(bold)).reshape(len(bold), -1))
                for story, run, design, bold in zip(stories.values(), runs, designs[key], bolds, strict=True)
            ]
            effect = np.sum([curve.values[0] for curve in null], axis=0)
            found.tables[key] = with_test(table.assign(effect=effect), "effect", null)
        findings.append(found)
    return findings


class _Design:
    """One run's (n_volumes, n_columns) regressors under every circular shift, beside a fixed `basis`."""

    def __init__(self, columns: np.ndarray, basis: np.ndarray) -> None:
        self._basis, columns = basis, columns - columns.mean(axis=0)
        self._spectrum = fft.rfft(columns, axis=0).conj()
        shared = self._shifted(basis)
        grams = columns.T @ columns - shared @ shared.swapaxes(1, 2)
        self.gram = grams[0]
        # Each shift loses its own share to the basis. All are brought to the size of the true alignment.
        values, vectors = np.linalg.eigh(grams)
        roots = np.sqrt(np.maximum(values, 0))[:, None]
        inverse_roots = ratio(vectors, roots) @ vectors.swapaxes(1, 2)
        self._restored = (vectors[0] * roots[0]) @ vectors[0].T @ inverse_roots

    def products(self, bold: np.ndarray) -> np.ndarray:
        """(n_shifts, n_columns, n_regions) with (n_volumes, n_regions) BOLD. Shift 0 is the true one."""
        return self._restored @ self._shifted(bold - self._basis @ (self._basis.T @ bold))

    def _shifted(self, values: np.ndarray) -> np.ndarray:
        return fft.irfft(self._spectrum[:, :, None] * fft.rfft(values, axis=0)[:, None], len(values), axis=0)


def _basis(columns: np.ndarray) -> np.ndarray:
    return orth(ratio(columns, np.linalg.norm(columns, axis=0)), rcond=1e-5)


def _columns(designer: Designer, name: str, runs: Sequence[CleanRun]) -> list[np.ndarray]:
    """For each run, a feature in its own units at the kept volumes."""
    stimuli = [Stimulus.of(run.run) for run in runs]
    values = designer.values(name, stimuli, None)
    scaler = Scaler.fit(values, is_centred(name))
    centre = replace(scaler, scale=(scaler.scale > 0).astype(float))
    return [
        designer.columns(name, stimulus, centre(own))[run.volumes].astype(float)
        for run, stimulus, own in zip(runs, stimuli, values, strict=True)
    ]


def _region_means(subject: Subject, run: int) -> np.ndarray:
    bold = subject.runs[run].bold
    return np.sum(
        [subject.regions.mean(bold[:, each], each) for each in target_batches(bold.shape[1])], axis=0
    )
