"""One response per trial, estimated from a raw run by nilearn's general linear model."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.run import Run
from brainlm.preprocessing.cleaning import LEAST_FREEDOM, kept_volumes, nuisance_basis
from brainlm.preprocessing.settings import PreprocessingSettings

# A trial is lost if it keeps less than this share of its regressor's length after censoring.
LEAST_RESPONSE = 0.5
# Beyond this variance inflation, a trial's estimate is noise borrowed from its neighbours.
MAX_INFLATION = 1000.0
_BATCH = 8192


@dataclass(frozen=True, eq=False)
class TrialModel:
    """A regressor for each trial, beside the other events, the drift and the confounds.

    Attributes
    ----------
    run : the run as one row per trial. It loads nothing: `estimate` gives its values.
    design : (n_kept, n_columns), the trials first.
    """

    run: Run
    design: np.ndarray

    @classmethod
    def of(cls, scan: Run, settings: PreprocessingSettings) -> "TrialModel":
        """From a run with `events`."""
        from nilearn.glm.first_level import make_first_level_design_matrix

        assert scan.events is not None and scan.trials is not None
        events, n_trials = scan.events, len(scan.trials)
        kinds = events.others.astype(object)
        kinds[kinds == ""] = names = [f"trial {number}" for number in range(n_trials)]
        table = pd.DataFrame(
            {"onset": events.onsets - scan.start, "duration": events.durations, "trial_type": kinds}
        )
        with warnings.catch_warnings():
            # Of events without a duration, and of a rank that is checked below.
            warnings.simplefilter("ignore")
            matrix = make_first_level_design_matrix(scan.times - scan.start, table, "spm", drift_model=None)
        whole, kept = matrix[names].to_numpy(), kept_volumes(scan)
        trials = whole[kept]
        usable = np.linalg.norm(trials, axis=0) > LEAST_RESPONSE * np.linalg.norm(whole, axis=0)
        others = [matrix.drop(columns=names).to_numpy()[kept], trials[:, ~usable]]
        rest, sizes, _ = np.linalg.svd(np.hstack([nuisance_basis(scan, settings), *others]), False)
        rest = rest[:, sizes > 1e-6 * sizes[0]]
        design = np.hstack([trials[:, usable], rest])
        _require_separable(design, int(usable.sum()), scan)
        notes = []
        if lost := np.count_nonzero(~usable):
            notes.append(f"Run {scan.name}: {lost} trials were left out, as their volumes were censored.")
        run = replace(
            scan,
            n_volumes=n_trials,
            tr=1.0,
            start=1.0,
            events=None,
            estimated=True,
            confounds=None,
            regressors={},
            censored=tuple(np.flatnonzero(~usable).tolist()),
            notes=(*scan.notes, *notes),
        )
        return cls(run, design)

    def estimate(self, raw: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(n_kept_trials, n_columns) from those columns of the kept volumes. NaN for one with a NaN."""
        from nilearn.glm.first_level import run_glm

        n_trials = len(kept_volumes(self.run))
        responses = np.zeros((n_trials, len(columns)), dtype=np.float32)
        for first in range(0, len(columns), _BATCH):
            values = raw[:, columns[first : first + _BATCH]].astype(float)
            finite = np.isfinite(values).all(axis=0)
            responses[:, first + np.flatnonzero(~finite)] = np.nan
            varying = np.flatnonzero(finite & (values != values[0]).any(axis=0))
            if len(varying):
                labels, fits = run_glm(values[:, varying] - values[0, varying], self.design, "ar1")
                for label, fit in fits.items():
                    responses[:, first + varying[labels == label]] = fit.theta[:n_trials]
        return responses


def _require_separable(design: np.ndarray, n_trials: int, scan: Run) -> None:
    unit = design / np.linalg.norm(design, axis=0)
    inflation = np.linalg.inv(unit.T @ unit + 1e-10 * np.eye(unit.shape[1])).diagonal()[:n_trials]
    if len(design) - design.shape[1] < LEAST_FREEDOM or inflation.max(initial=0) > MAX_INFLATION:
        raise InputError(
            f"{scan.source}: its {len(design)} usable volumes cannot tell apart the responses to {n_trials} "
            "trials, as they follow each other too closely. Estimate the responses with a regularised method "
            "and give them with `trials`, or time each word and give a `transcript`."
        )
