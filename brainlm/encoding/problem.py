"""One split of one set of runs, to which any set of features can be fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, cast

import numpy as np
import torch
from scipy.linalg import block_diag

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.data.run import CleanRun, Matrix, ReadableMatrix, Run
from brainlm.encoding.nuisance import SharedNuisance
from brainlm.encoding.splits import Segment, Split
from brainlm.encoding.trials import kept_trials
from brainlm.features.design import Designer, Scaler, is_centred, is_layered
from brainlm.features.pooling import Pooling, TrialDesigner
from brainlm.io.scratch import scratch_matrix
from brainlm.ridge.path import block_slices
from brainlm.ridge.products import matmul
from brainlm.ridge.search import RidgeFit, fit_ridge, target_batches

# For features scaled to a total variance of 1 per volume.
ALPHAS = np.logspace(-2, 5, 20)


class Rows:
    """The BOLD of some segments, stacked, and read a batch of targets at a time."""

    def __init__(self, runs: Sequence[CleanRun], segments: Sequence[Segment]) -> None:
        self._runs, self._segments = runs, segments
        self.shape = (sum(len(segment.rows) for segment in segments), runs[0].bold.shape[1])

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        bold = {run: self._runs[run].bold[:, key[1]] for run in {segment.run for segment in self._segments}}
        return np.concatenate([bold[segment.run][segment.rows] for segment in self._segments])[key[0]]


@dataclass(frozen=True, eq=False)
class Fit:
    """Some features at one layer, fitted beside the controls.

    Attributes
    ----------
    scalers : for the features and then the controls, in the order of the weights. The intercept is last.
    predictions : (n_volumes, n_targets) held out, for the split's scored segments.
    pooling : for trials, how a text's words became one row.
    """

    layer: int | None
    scalers: dict[str, Scaler]
    ridge: RidgeFit
    predictions: Matrix
    pooling: Pooling | None = None


class Band(NamedTuple):
    """One feature of a design.

    Attributes
    ----------
    scaler : from the training runs.
    columns : (n_volumes, n_columns), cleaned: training rows, then test.
    removed : (n_signals, n_columns) as in `SharedNuisance`.
    """

    scaler: Scaler
    columns: np.ndarray
    removed: np.ndarray


class Problem:
    """Runs, their split and their controls. With `scored=False`, held-out predictions of the training data
    use the final penalties: they then describe the noise, but are no longer a fair score.

    For trials, each fit chooses among `poolings` as it does among penalties.
    """

    def __init__(
        self,
        runs: Sequence[CleanRun],
        split: Split,
        designer: Designer,
        controls: Sequence[str],
        device: torch.device,
        progress: Progress = silent,
        scored: bool = True,
        poolings: Sequence[Pooling] = (),
    ) -> None:
        self.runs, self.split, self.designer, self.progress = runs, split, designer, progress
        self.controls, self._poolings = tuple(controls), tuple(poolings)
        self.recorded: ReadableMatrix = Rows(runs, split.scored)
        self.scored_rows = block_slices([len(segment.rows) for segment in split.scored])
        self._device = device
        self._scored = scored
        self._segments = (*split.training, *split.test)
        self._n_training = sum(split.fold_sizes)
        self._nuisance = SharedNuisance(runs, split)
        self._unlayered: dict[tuple[str, Pooling | None], Band] = {}

    def fit(self, features: Sequence[str], layer: int | None = None, banded: bool = True) -> Fit:
        """Fits each feature with its own penalty, or unless `banded` with one, and the controls with none."""
        fits = [
            self.fit_pooled(features, layer, each, banded)
            for each in self._poolings[: None if features else 1] or [None]
        ]
        # The last row of losses is for all training data. Any other chooses for the fold that it leaves out.
        *by_fold, overall = np.argmin([fit.ridge.losses.sum(axis=1) for fit in fits], axis=0)
        best = fits[overall]
        for fold, (choice, rows) in enumerate(zip(by_fold, self.scored_rows, strict=False)):
            if choice != overall:
                best.ridge.losses[fold] = fits[choice].ridge.losses[fold]
                for batch in target_batches(best.predictions.shape[1]):
                    best.predictions[rows, batch] = fits[choice].predictions[rows, batch]
        return best

    @property
    def scored_texts(self) -> list[tuple[str, ...]]:
        """The words of each story or trial that is held out."""
        trials, segments = self.runs[0].run.trials, self.split.scored
        if trials is None:
            return list(dict.fromkeys(segment.story for segment in segments))
        return list(dict.fromkeys(tuple(trials.texts[row].split()) for each in segments for row in each.rows))

    def fit_pooled(
        self, features: Sequence[str], layer: int | None, pooling: Pooling | None, banded: bool = True
    ) -> Fit:
        """`fit` with one pooling, or with None for stories."""
        bands = {name: self.band(name, layer, pooling) for name in features}
        bands |= {name: self.band(name, layer, pooling and "mean") for name in self.controls}
        parts = [bands[name].columns for name in features]
        n_rows = sum(len(segment.rows) for segment in self._segments)
        design = parts[0] if len(parts) == 1 else np.hstack([np.zeros((n_rows, 0), "f4"), *parts])
        fixed = np.hstack([*(bands[name].columns for name in self.controls), np.ones((n_rows, 1), "f4")])
        train, test = slice(self._n_training), slice(self._n_training, None)
        nuisance, rotating, leak = self._nuisance.basis, self.split.rotating, None
        if nuisance.size and (rotating or self._nuisance.reaches_test):
            columns = np.hstack([band.columns for band in bands.values()])
            removed = np.hstack([band.removed for band in bands.values()])
            # The intercept is cleaned to zeros. Its weight is arbitrary, as the nuisance holds the mean.
            columns, removed = (np.pad(each, [(0, 0), (0, 1)]) for each in (columns, removed))
            leak = self._nuisance.leak(columns, removed, self._scored)
        held_out: Literal["nested", "plain"] = "nested" if rotating and features and self._scored else "plain"
        ridge = fit_ridge(
            design[train],
            np.hstack([nuisance, fixed[train]]),
            Rows(self.runs, self.split.training),
            self.split.fold_sizes,
            ALPHAS if features else ALPHAS[:1],
            bands=[part.shape[1] for part in parts] if banded else None,
            n_nuisance=nuisance.shape[1],
            leak=leak,
            held_out=held_out if rotating or leak else None,
            device=self._device,
            allocate=scratch_matrix,
            progress=self.progress,
        )
        predictions = ridge.held_out
        if predictions is None:
            predictions = apply_weights(np.hstack([design[test], fixed[test]]), ridge.weights)
        return Fit(layer, {name: band.scaler for name, band in bands.items()}, ridge, predictions, pooling)

    def band(self, name: str, layer: int | None, pooling: Pooling | None = None) -> Band:
        """A feature's part of the design."""
        if (name, pooling) in self._unlayered:
            return self._unlayered[name, pooling]
        designer = TrialDesigner.of(self.designer.source, pooling) if pooling else self.designer
        used = list(dict.fromkeys(segment.run for segment in self._segments))
        values = dict(
            zip(used, designer.run_values(name, [self.runs[k].run for k in used], layer), strict=True)
        )
        if isinstance(designer, TrialDesigner):
            trained = [values[segment.run][segment.rows] for segment in self.split.training]
        else:
            trained = [values[run] for run in dict.fromkeys(segment.run for segment in self.split.training)]
        scaler = Scaler.fit(trained, is_centred(name) or isinstance(designer, TrialDesigner))
        del trained
        places = block_slices([len(segment.rows) for segment in self._segments])
        width = len(scaler.mean) * len(self.designer.delays or [0])
        design = np.empty((places[-1].stop, width), dtype=np.float32)
        removed = []
        for run in used:
            clean = self.runs[run]
            raw = designer.run_columns(name, clean.run, scaler(values.pop(run)))[clean.volumes]
            columns = clean.without_nuisance(raw)
            removed.append(self._nuisance.removed(run, raw, columns))
            for segment, place in zip(self._segments, places, strict=True):
                if segment.run == run:
                    design[place] = columns[segment.rows]
        training = design[: self._n_training]
        spread = float(np.sqrt(np.einsum("ij,ij->i", training, training).mean()))
        if spread < 1e-4:
            if name not in self.controls:
                raise InputError(
                    f"Feature {name!r} does not vary in the training runs once nuisance signals are removed."
                )
            spread = np.inf
        design /= spread
        band = Band(replace(scaler, scale=scaler.scale / spread), design, np.vstack(removed) / spread)
        if not is_layered(name):
            self._unlayered[name, pooling] = band
        return band


def join_trials(runs: Sequence[CleanRun]) -> CleanRun:
    """Runs of trials as one, so that a fold can take trials from any. Each keeps its own nuisance signals."""
    trials = kept_trials(runs)
    bold = Rows(runs, [Segment(number, np.arange(len(run.volumes)), ()) for number, run in enumerate(runs)])
    run = Run("trials", lambda: bold[:, :], runs[0].run.space, len(trials), 1.0, 1.0, trials=trials)
    return CleanRun(
        run, np.arange(len(trials)), cast(Matrix, bold), block_diag(*(run.nuisance for run in runs))
    )


def apply_weights(design: np.ndarray, weights: ReadableMatrix) -> Matrix:
    """(n_volumes, n_targets) predictions."""
    predictions = scratch_matrix(len(design), weights.shape[1])
    for batch in target_batches(weights.shape[1]):
        predictions[:, batch] = matmul(torch.from_numpy(design), torch.from_numpy(weights[:, batch])).numpy()
    return predictions
