"""Nuisance removal. Cleaning is linear, so nilearn is asked once per run what it removes."""

import warnings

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
    from nilearn import signal

    if run.trials is not None and run.events is None:
        settings = PreprocessingSettings(detrend=False, high_pass=0)
    kept = kept_volumes(run)
    confounds = np.empty((run.n_volumes, 0)) if run.confounds is None else run.confounds
    if settings.detrend:
        # As a confound, since nilearn's own trend would close the gaps that censored volumes leave.
        confounds = np.column_stack([confounds, np.arange(run.n_volumes)])
    n_cosines = int(2 * run.n_volumes * run.tr * (settings.high_pass or 0))
    basis = np.empty((0, 0))
    if len(kept) > n_cosines + LEAST_FREEDOM:
        confounds = confounds[:, np.ptp(confounds[kept], axis=0) > 0]
        # What is removed from a few more random signals than there are regressors spans all that is removed.
        probe = np.random.default_rng(0).standard_normal((run.n_volumes, confounds.shape[1] + n_cosines + 9))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It warns of cosines that the confounds hold already.
            left = signal.clean(
                probe.copy(),
                detrend=False,
                standardize=None,
                confounds=confounds if confounds.size else None,
                sample_mask=kept if run.censored else None,
                filter="cosine" if n_cosines else False,
                high_pass=settings.high_pass if n_cosines else None,
                t_r=run.tr,
            )
        directions, sizes, _ = np.linalg.svd(probe[kept] - (left - left.mean(axis=0)), full_matrices=False)
        basis = directions[:, sizes > 1e-8 * sizes[0]]
    if len(basis) - basis.shape[1] < LEAST_FREEDOM:
        if run.trials is not None and run.events is None:
            raise InputError(
                f"{run.source}: {len(kept)} trials are too few to remove their mean and {confounds.shape[1]} "
                f"confounds from. Put at least {confounds.shape[1] + LEAST_FREEDOM + 1} trials in one run."
            )
        raise InputError(
            f"{run.source}: {1 + confounds.shape[1] + n_cosines} nuisance regressors leave nothing of its "
            f"{len(kept)} usable volumes. Use fewer confounds, or a lower --high-pass (in Hz, such as 0.008)."
        )
    return basis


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
