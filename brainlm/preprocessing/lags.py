"""How BOLD follows the word rate at each lag. A peak far from 5 s betrays a transcript that is off.

Responses may have either sign, as principal components do, so they are compared by size or by their pattern
over targets. Chance is measured by shifting the word rate circularly, which keeps its autocorrelation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from brainlm.data.run import CleanRun, Subject

LAGS = np.arange(-20.0, 31.0)
"""Seconds by which BOLD follows the words."""
USUAL_PEAK, USUAL_RANGE = 5.0, (1.0, 9.0)

N_SHIFTS = 120
# Neighbouring targets are summed into at most this many pools, so that a whole brain costs little.
N_POOLS = 1024
SMOOTHING_SECONDS, PACE_SECONDS = 1.5, 8.0
# A peak elsewhere is suspicious if it is this far above chance, and this many times the best usual one.
LEAST_Z, LEAST_RATIO = 4.5, 1.5
# Less will do for a group, which is tested once, and for a run that lacks its subject's clear response.
CLEAR_Z = 3.5

_USUAL = (USUAL_RANGE[0] <= LAGS) & (USUAL_RANGE[1] >= LAGS)


@dataclass(frozen=True, eq=False)
class LagCheck:
    """The word-rate response of a subject, or of a group.

    Attributes
    ----------
    curves : `subject`, `run` (empty for all runs together), `lag` in seconds, and `z` against chance.
    warnings : a sentence for each response that peaks at an unusual lag.
    energy : (n_lags + n_shifts,) mean squared response at each lag, then under each shift.
    """

    curves: pd.DataFrame
    warnings: tuple[str, ...]
    energy: np.ndarray


def check_lags(subject: Subject) -> LagCheck | None:
    """Checks a subject's runs together, and each against the others. None if no run has a transcript."""
    runs = [run for run in subject.runs if run.run.transcript is not None and not run.run.described]
    if not runs:
        return None
    # Subjects share their shifts, so that a group's chance level allows for having heard one story.
    stories = sorted({tuple(run.run.transcript.words) for run in runs if run.run.transcript})
    responses = [
        _responses(run, stories.index(tuple(run.run.transcript.words))) for run in runs if run.run.transcript
    ]
    total = np.sum(responses, axis=0)
    together = _check_energy(np.mean(total**2, axis=1) / len(runs), subject.name, f"Subject {subject.name}")
    curves, warnings = [together.curves], list(together.warnings)
    least_z = CLEAR_Z if together.curves["z"].max() >= LEAST_Z else LEAST_Z
    for run, own in zip(runs, responses, strict=True) if len(runs) > 1 else ():
        others = (total - own)[: len(LAGS)][_USUAL]
        match = own @ others[np.argmax(np.sum(others**2, axis=1))]
        z = match[: len(LAGS)] / max(np.sqrt(np.mean(match[len(LAGS) :] ** 2)), 1e-12)
        curves.append(pd.DataFrame({"subject": subject.name, "run": run.run.name, "lag": LAGS, "z": z}))
        if not together.warnings:
            warnings += _suspicion(z, z, f"Subject {subject.name}, run {run.run.name}", least_z)
    return LagCheck(pd.concat(curves, ignore_index=True), tuple(warnings), together.energy)


def check_group_lags(checks: Sequence[LagCheck]) -> LagCheck:
    """Checks subjects together, which shows an error that they share where each has too little data."""
    return _check_energy(
        np.mean([check.energy for check in checks], axis=0), "group", "All subjects together", CLEAR_Z
    )


def _check_energy(energy: np.ndarray, subject: str, who: str, least_z: float = LEAST_Z) -> LagCheck:
    observed, chance = energy[: len(LAGS)], energy[len(LAGS) :]
    z = np.zeros(len(LAGS))
    if chance.std() > 0:
        # A sum of squares has a long tail, but its cube root is nearly normal.
        z = (np.cbrt(observed) - np.cbrt(chance).mean()) / np.cbrt(chance).std()
    curves = pd.DataFrame({"subject": subject, "run": "", "lag": LAGS, "z": z})
    return LagCheck(curves, tuple(_suspicion(observed - chance.mean(), z, who, least_z)), energy)


def _suspicion(size: np.ndarray, z: np.ndarray, who: str, least_z: float) -> list[str]:
    peak = np.argmax(size)
    if _USUAL[peak] or z[peak] < least_z or size[peak] < LEAST_RATIO * size[_USUAL].max():
        return []
    error = LAGS[peak] - USUAL_PEAK
    return [
        f"{who}: the response to words peaks at a lag of {LAGS[peak]:g} s, where {USUAL_RANGE[0]:g} to "
        f"{USUAL_RANGE[1]:g} s is usual. The transcript seems shifted: its times are about "
        f"{abs(error):g} s too {'early' if error > 0 else 'late'}. Check `start`, `stimulus_onset` and `tr`."
    ]


def _responses(run: CleanRun, seed: int) -> np.ndarray:
    """(n_lags + n_shifts, n_pools) correlations with the word rate, times the root of the run's length."""
    assert run.run.transcript is not None
    step, times, words = 0.25, run.times, run.run.transcript.midpoints
    edges = np.arange(times[0] - LAGS[-1] - 40, times[-1] - LAGS[0] + 40, step)
    centres, counts = edges[1:] - step / 2, np.histogram(words, edges)[0].astype(float)
    # The silence around a story, and slow changes of pace, match the BOLD's settling at almost any lag.
    during = ((centres > words.min() - step) & (centres < words.max() + step)).astype(float)
    pace, cover = (ndimage.gaussian_filter1d(each, PACE_SECONDS / step) for each in (counts, during))
    rate = ndimage.gaussian_filter1d(
        during * (counts - pace / np.maximum(cover, 1e-6)), SMOOTHING_SECONDS / step
    )
    lagged = np.interp(times[:, None] - LAGS, centres, rate)
    # Short shifts would keep part of a true response, wherever among the lags it lies.
    margin = min(40 / run.run.tr, len(times) / 4)
    shifts = (margin + np.random.default_rng(seed).random(N_SHIFTS) * (len(times) - 2 * margin)).astype(int)
    usual = lagged[:, np.searchsorted(LAGS, USUAL_PEAK)]
    shifted = usual[(np.arange(len(times))[:, None] - shifts) % len(times)]
    design = _unit(run.without_nuisance(np.hstack([lagged, shifted]))).astype(np.float32)
    return np.sqrt(len(times), dtype=np.float32) * (design.T @ _unit(_pools(run)))


def _pools(run: CleanRun) -> np.ndarray:
    n_targets = run.bold.shape[1]
    size = -(-n_targets // N_POOLS)
    batches = (run.bold[:, first : first + 256 * size] for first in range(0, n_targets, 256 * size))
    return np.hstack(
        [np.add.reduceat(b, np.arange(0, b.shape[1], size), axis=1) if size > 1 else b for b in batches]
    )


def _unit(columns: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(columns, axis=0)
    return columns / np.where(norms > 1e-6, norms, np.inf)
