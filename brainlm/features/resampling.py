"""From values at word times to values at volume times."""

import numpy as np
from scipy import sparse, special

LANCZOS_LOBES = 3
HRF_SECONDS = 32.0


def lanczos(lag: np.ndarray, step: float) -> np.ndarray:
    """The three-lobe Lanczos kernel with cutoff 1 / (2 step), unnormalised, at `lag` seconds."""
    x = lag / step
    return np.where(np.abs(x) < LANCZOS_LOBES, np.sinc(x) * np.sinc(x / LANCZOS_LOBES), 0.0)


def canonical_hrf(lag: np.ndarray) -> np.ndarray:
    """SPM's double-gamma response (peak at 5 s, undershoot at 15 s), `lag` seconds after an impulse."""
    t = np.where(lag < HRF_SECONDS, np.maximum(lag, 0.0), 0.0)
    return np.exp(-t) * (t**5 / special.gamma(6) - t**15 / special.gamma(16) / 6)


def delay_step(tr: float) -> float:
    """The whole number of volumes nearest to 2 s, in seconds."""
    return tr * max(1, int(2 / tr + 0.5))


def default_delays(tr: float) -> tuple[float, ...]:
    """Delays in seconds: whole volumes, about 2 s apart, from 2 to 8 s."""
    step = delay_step(tr)
    return tuple(round(step * count, 6) for count in range(1, max(1, int(8 / step + 0.5)) + 1))


def response_weights(
    event_times: np.ndarray, volume_times: np.ndarray, tr: float, delays: tuple[float, ...] | None
) -> sparse.csr_array:
    """How much each event adds to each volume: (n_volumes * n_delays, n_events), delays varying fastest.

    Without `delays` there is one row per volume, from the canonical HRF. The Lanczos kernel is as wide as
    the step between default delays: a narrower one, at a short TR, would leave holes between them.
    """
    samples = (volume_times[:, None] - np.array(delays or (0.0,))).ravel()
    reach = LANCZOS_LOBES * delay_step(tr)
    before, after = (reach, reach) if delays else (HRF_SECONDS, 0.0)
    order = np.argsort(event_times, kind="stable")
    first = np.searchsorted(event_times[order], samples - before)
    counts = np.searchsorted(event_times[order], samples + after) - first
    row_starts = np.concatenate([[0], np.cumsum(counts)])
    events = order[np.arange(row_starts[-1]) + np.repeat(first - row_starts[:-1], counts)]
    lag = np.repeat(samples, counts) - event_times[events]
    weights = lanczos(lag, delay_step(tr)) if delays else canonical_hrf(lag)
    shape = (len(samples), len(event_times))
    return sparse.csr_array((weights.astype(np.float32), events, row_starts), shape=shape)


def resample(values: np.ndarray, weights: sparse.csr_array, n_volumes: int) -> np.ndarray:
    """(n_events, n_features) values as a design (n_volumes, n_delays * n_features)."""
    return (weights @ values.astype(np.float32, copy=False)).reshape(n_volumes, -1)
