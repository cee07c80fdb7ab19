"""Null distributions from circular shifts, which keep the autocorrelation of both signals."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft, special

from brainlm.stats.scores import column_dot, ratio


@dataclass(frozen=True, eq=False)
class ShiftCurve:
    """What one held-out stretch adds to a score under each shift of its prediction.

    Attributes
    ----------
    stimulus : a story and a block of it. Stretches that share it always get the same shift.
    step : seconds per shift.
    values : (n_shifts, n_columns).
    """

    stimulus: tuple[Any, int]
    step: float
    values: np.ndarray


ShiftNull = Sequence[ShiftCurve]


def shifted_scores(
    recorded: np.ndarray, predicted: np.ndarray, baseline: np.ndarray, nuisance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The null of r, and of its gain over the baseline, under every shift: each (n_volumes, n_targets).

    For the gain only ``predicted - baseline`` is shifted. `nuisance` (n_volumes, n_nuisance) is the basis
    that was removed from all three.
    """
    n_volumes = len(recorded)
    y, full, base, removed = (each - each.mean(axis=0) for each in (recorded, predicted, baseline, nuisance))
    extra = full - base
    y_spectrum, base_spectrum, extra_spectrum = (fft.rfft(each, axis=0) for each in (y, base, extra))
    # Cleaning takes a share of each frequency from the recording. The true prediction avoids just that
    # share, but a shifted one does not; without putting it back, the null is too narrow.
    lost = np.square(np.abs(fft.rfft(removed, axis=0))).sum(axis=1, keepdims=True) / n_volumes
    restored = 1 / np.sqrt(1 - np.minimum(lost, 0.95))

    def shifts(spectrum: np.ndarray) -> np.ndarray:
        return fft.irfft(spectrum, n_volumes, axis=0)

    y_length, base_square = np.sqrt(column_dot(y, y)), column_dot(base, base)
    moved = restored * (base_spectrum + extra_spectrum).conj()
    r = ratio(shifts(y_spectrum * moved), y_length * np.sqrt(column_dot(full, full)))
    moved, agreement = restored * extra_spectrum.conj(), column_dot(y, base)
    square = np.maximum(base_square + column_dot(extra, extra) + 2 * shifts(base_spectrum * moved), 0)
    with_extra = ratio(agreement + shifts(y_spectrum * moved), y_length * np.sqrt(square))
    return r, np.clip(with_extra, -1, 1) - ratio(agreement, y_length * np.sqrt(base_square))


def shift_p_values(observed: np.ndarray, null: ShiftNull) -> np.ndarray:
    """One-sided p-values for (n_columns,) scores, each the sum over the stretches of `null`.

    The null's tail is taken as Gaussian, which reaches the small values that FDR needs.
    A score that is not positive is never significant.
    """
    mean, variance = shift_moments(null)
    z = ratio(observed - mean, np.sqrt(variance))
    return special.ndtr(-np.where(observed > 0, z, np.minimum(z, 0)))


def shift_moments(null: ShiftNull) -> tuple[np.ndarray, np.ndarray]:
    """(n_columns,) mean and variance over all shifts. They are exact, as stimuli shift independently."""
    by_stimulus = defaultdict(list)
    for curve in null:
        by_stimulus[curve.stimulus].append(curve)
    mean, variance = np.zeros((2, null[0].values.shape[1]))
    for curves in by_stimulus.values():
        shortest = min(curves, key=lambda curve: len(curve.values) * curve.step)
        seconds = (np.arange(len(shortest.values)) - len(shortest.values) // 2) * shortest.step
        together = np.sum(
            [curve.values[np.rint(seconds / curve.step).astype(int) % len(curve.values)] for curve in curves],
            axis=0,
        )
        mean += together.mean(axis=0)
        variance += together.var(axis=0)
    return mean, variance
