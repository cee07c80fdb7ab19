"""Nuisance removal, as a projection that the design can share."""

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.run import Run
from brainlm.preprocessing.settings import PreprocessingSettings

LEAST_FREEDOM = 3
# What is left of a target is rounding error below this share of its spread.
RESIDUAL_TOLERANCE = 1e-5


def kept_volumes(run: Run) -> np.ndarray:
    """(n_kept,) numbers of the volumes that are not censored."""
    return np.setdiff1d(np.arange(run.n_volumes), run.censored)


def nuisance_basis(run: Run, settings: PreprocessingSettings) -> np.ndarray:
    """(n_kept, n_nuisance) orthonormal basis of the mean, the drift and the confounds.

    Responses to trials are no time series, so they keep their drift.
    """
    responses, kept = run.trials is not None and run.events is None, kept_volumes(run)
    confounds = np.empty((run.n_volumes, 0)) if run.confounds is None else run.confounds
    regressors = np.hstack([confounds, *([] if responses else [_drift(run, settings)])])[kept]
    basis = np.empty((0, 0))
    if len(kept):
        varying = regressors[:, np.ptp(regressors, axis=0) > 0]
        scaled = np.column_stack([np.ones(len(kept)), (varying - varying.mean(axis=0)) / varying.std(axis=0)])
        directions, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
        basis = directions[:, sizes > 1e-8 * sizes[0]]
    if len(basis) - basis.shape[1] < LEAST_FREEDOM:
        if responses:
            raise InputError(
                f"{run.source}: {len(kept)} trials are too few to remove their mean and {confounds.shape[1]} "
                f"confounds from. Put at least {confounds.shape[1] + LEAST_FREEDOM + 1} trials in one run."
            )
        raise InputError(
            f"{run.source}: {1 + regressors.shape[1]} nuisance regressors leave nothing of its {len(kept)} "
            "usable volumes. Use fewer confounds, or a lower --high-pass (in Hz, such as 0.008)."
        )
    return basis


def _drift(run: Run, settings: PreprocessingSettings) -> np.ndarray:
    """(n_volumes, n_regressors) the trend, and the cosines of nilearn's filter that the confounds lack.

    nilearn's own `clean` drops the whole filter if one confound, such as a slow movement, resembles a cosine.
    """
    phase = np.pi * (np.arange(run.n_volumes)[:, None] + 0.5) / run.n_volumes
    n_cosines = min(int(2 * run.n_volumes * run.tr * settings.high_pass), run.n_volumes - 1)
    cosines = np.cos(phase * np.arange(run.n_cosines + 1, n_cosines + 1))
    return np.hstack([phase, cosines]) if settings.detrend else cosines


def clean(raw: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Removes `basis` from (n_kept, n_targets) values, and scales them to unit sample variance.

    Returns the float32 result and the (n_targets,) standard deviations before scaling. These are NaN for a
    target with a missing value, and 0 for one that is constant or all nuisance; such targets come back as 0.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        # Subtracting a volume is exact for a constant, and spares float32 the baseline.
        values = np.subtract(raw, raw[0], dtype=np.result_type(raw, np.float32)).astype(
            np.float32, copy=False
        )
        basis = basis.astype(np.float32)
        weights = basis.T @ values
        values -= basis @ weights
        squares = np.einsum("ij,ij->j", values, values)
        deviations = np.sqrt(squares / (len(raw) - 1))
        removed = np.sqrt(np.einsum("ij,ij->j", weights, weights) / len(raw))
        rounding = np.finfo(np.result_type(raw, np.float32)).eps * np.abs(raw[0])
        usable = deviations > RESIDUAL_TOLERANCE * removed + rounding
        values /= np.where(usable, deviations, 1)
    values[:, ~usable] = 0
    return values, np.where(usable, deviations, np.where(np.isfinite(deviations), 0, np.nan))
