"""The encoding model: from words to the BOLD of every target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from brainlm.data.errors import InputError, unknown_choice
from brainlm.data.progress import Progress, silent
from brainlm.data.run import CleanRun, Run, Subject
from brainlm.data.space import BrainSpace
from brainlm.data.transcript import Transcript
from brainlm.data.trials import Trials
from brainlm.encoding.contrasts import Contrasts
from brainlm.encoding.evaluation import evaluate
from brainlm.encoding.interpretation import check_run, check_settings, interpret
from brainlm.encoding.layers import LayerSearch, search_layers
from brainlm.encoding.problem import Fit, Problem, apply_weights, join_trials
from brainlm.encoding.results import SubjectResult
from brainlm.encoding.settings import EncodingSettings
from brainlm.encoding.splits import split_runs
from brainlm.encoding.trials import split_trials
from brainlm.features.catalogue import CONTROLS
from brainlm.features.design import Designer, Scaler, Stimulus, is_layered, own_values
from brainlm.features.lexical import require_language
from brainlm.features.pooling import POOLINGS, Pooling, TrialDesigner
from brainlm.features.resampling import default_delays
from brainlm.features.source import Source
from brainlm.features.store import FeatureStore
from brainlm.lm.model import LanguageModel
from brainlm.ridge.path import block_slices
from brainlm.ridge.products import choose_device


@dataclass(frozen=True, eq=False)
class Readout:
    """What was learned of one subject.

    Attributes
    ----------
    scalers : for each feature and control, in the order of the weights.
    weights : (n_columns, n_targets). Each feature has n_delays * n_units rows, and the intercept is last.
    alphas : (n_features, n_targets) penalties, for features scaled to a total variance of 1.
    pooling : how the words of a trial become one row; None for a model of stories.
    """

    subject: str
    space: BrainSpace
    layer: int | None
    tr: float
    delays: tuple[float, ...] | None
    scalers: dict[str, Scaler]
    weights: np.ndarray
    alphas: np.ndarray
    pooling: Pooling | None = None


class EncodingModel:
    """Predicts each target of one subject from a language model's features and the controls.

    Parameters
    ----------
    lm : a language model, or its name.
    cache : the folder for cached features; by default `BRAINLM_CACHE` or the user's cache folder.
    **settings : the fields of `EncodingSettings`, such as ``layers=[8]``.

    Attributes
    ----------
    result_ : after `fit`, the held-out scores.
    readout_ : after `fit`, the layer and weights.
    """

    result_: SubjectResult
    readout_: Readout

    def __init__(
        self,
        lm: LanguageModel | str,
        *,
        cache: Path | str | None = None,
        progress: Progress = silent,
        **settings: Any,
    ) -> None:
        self.lm = LanguageModel(lm) if isinstance(lm, str) else lm
        self.settings = EncodingSettings(**settings)
        if not self.lm.layers and self.settings.features == ("activations",):
            # All that a model without activations, such as an n-gram, has to offer.
            self.settings = self.settings.model_copy(update={"features": ("surprisal",), "layers": None})
        for layer in self.settings.layers or ():
            if layer not in self.lm.layers:
                raise unknown_choice(f"layer of {self.lm.name}", layer, self.lm.layers)
        self.controls = tuple(dict.fromkeys((*CONTROLS, *self.settings.controls)))
        for name in self.settings.features:
            if name in self.controls:
                raise InputError(f"{name!r} is always fitted, as a control. Its score is r_baseline.")
        layered = any(map(is_layered, (*self.settings.features, *self.controls)))
        if layered and not self.lm.layers:
            raise InputError(f"{self.lm.name} has no activations. Use --features surprisal.")
        if any(map(is_layered, self.controls)):
            raise InputError("Controls have no penalty, so a layer's activations must be a feature instead.")
        require_language(self.settings.language)
        layers = tuple(sorted(set(self.settings.layers or self.lm.layers))) if layered else ()
        store = FeatureStore(self.lm, cache, progress)
        self.source = Source(
            store,
            layers,
            self.settings.context,
            self.settings.language,
            self.settings.feature_seed,
            self.settings.word_classes,
        )
        check_settings(self.settings, self.source)

    def check(self, runs: Sequence[Run]) -> None:
        """Refuses runs that lack a feature or control, without running the language model."""
        settings = self.settings
        for run in runs:
            check_run(settings, self.source, run)
            if run.trials is not None and (settings.hrf or settings.delays):
                raise InputError(
                    f"{run.trials.source}: trials have one response each. Drop --hrf and --delays."
                )
            if run.trials is None and settings.pooling:
                raise InputError(f"{run.source} has no trials, so it has no words to pool. Drop --pooling.")
            for name in (*settings.features, *self.controls):
                if run.transcript is not None:
                    Stimulus.of(run).own_values(name)
                elif run.trials is not None and any(run.trials.texts):
                    own_values(
                        name, run.trials.columns, {} if run.events else run.regressors, run.trials.source
                    )

    def cache_features(self, runs: Sequence[Run]) -> None:
        """Runs the language model over the transcripts now, so that later fits find its outputs."""
        designer = Designer(self.source, runs[0].tr, None)
        for name in self.settings.features:
            designer.run_values(name, runs, self.source.layers[0] if self.source.layers else None)

    def fit(self, subject: Subject) -> Self:
        """Fits the training runs, or all if none is marked `test`, and scores on held-out data."""
        [(self.readout_, self.result_)] = self.fit_together([subject])
        return self

    def fit_together(self, subjects: Sequence[Subject]) -> list[tuple[Readout, SubjectResult]]:
        """Fits subjects whose designs are equal (see `design_key`) from the same decompositions."""
        problem, search, owners = self.search(subjects)
        contrasts = Contrasts(problem, search, self.settings.features, subjects, owners)
        results = interpret(contrasts, self.settings, evaluate(contrasts))
        return [
            (make_readout(subject, problem, fit, targets), result)
            for subject, fit, targets, result in zip(subjects, search.fits, owners, results, strict=True)
        ]

    def search(
        self, subjects: Sequence[Subject], scored: bool = True
    ) -> tuple[Problem, LayerSearch, list[slice]]:
        """The problem that `subjects` share, its fits, and the targets of each. See `Problem` on `scored`."""
        runs = subjects[0].runs
        self.check([run.run for run in runs])
        if len(subjects) > 1:
            runs = tuple(
                replace(run, bold=np.hstack([subject.runs[index].bold[:, :] for subject in subjects]))
                for index, run in enumerate(runs)
            )
        poolings: Sequence[Pooling] = ()
        if subjects[0].has_trials:
            poolings = [self.settings.pooling] if self.settings.pooling else POOLINGS
            designer: Designer = TrialDesigner.of(self.source, poolings[0])
            runs, split = (join_trials(runs),), split_trials(subjects[0])
        else:
            tr = max(run.run.tr for run in runs)
            delays = None if self.settings.hrf else self.settings.delays or default_delays(tr)
            designer, split = Designer(self.source, tr, delays), split_runs(subjects[0])
        device, progress = choose_device(self.lm.device), self.source.store.progress
        problem = Problem(runs, split, designer, self.controls, device, progress, scored, poolings)
        owners = block_slices([subject.space.n_targets for subject in subjects])
        layers: Sequence[int | None] = self.source.layers or [None]
        return problem, search_layers(problem, self.settings.features, layers, owners), owners

    def predict(
        self,
        stimulus: Transcript | Trials | CleanRun,
        times: np.ndarray | None = None,
        regressors: Mapping[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """(n_volumes, n_targets) BOLD, in standard deviations of the cleaned training runs.

        For a transcript, volumes lie at `times` on its clock: by default every TR from 0 s until the response
        has passed. For a cleaned run they are its own, and its nuisance signals are removed. For trials there
        is a row for each, relative to the mean training trial.
        """
        trials = stimulus.run.trials if isinstance(stimulus, CleanRun) else stimulus
        if isinstance(trials, Trials) != bool(self.readout_.pooling):
            fitted = "trials" if self.readout_.pooling else "timed words"
            raise InputError(
                f"The model was fitted to {fitted}, and can predict the response to nothing else."
            )
        if isinstance(stimulus, Trials):
            run = Run.from_trials("new", np.empty((len(stimulus), 0)), stimulus, regressors=regressors or {})
            design = self._trial_design(run)
        elif isinstance(stimulus, CleanRun) and stimulus.run.trials:
            design = stimulus.without_nuisance(self._trial_design(stimulus.run)[stimulus.volumes])
        elif isinstance(stimulus, CleanRun):
            design = stimulus.without_nuisance(self.design(Stimulus.of(stimulus.run))[stimulus.volumes])
        else:
            if times is None:
                times = np.arange(
                    0, stimulus.offsets.max() + max(self.readout_.delays or [16]), self.readout_.tr
                )
            design = self.design(Stimulus(stimulus, np.asarray(times, dtype=float), regressors or {}))
            design -= design.mean(axis=0)
        return np.asarray(apply_weights(design, self.readout_.weights[:-1]))

    def _trial_design(self, run: Run) -> np.ndarray:
        readout, parts = self.readout_, []
        assert readout.pooling is not None
        # The layers that were not chosen need not be computed.
        source = replace(self.source, layers=())
        for name, scaler in readout.scalers.items():
            designer = TrialDesigner.of(source, "mean" if name in self.controls else readout.pooling)
            parts.append(
                designer.run_columns(name, run, scaler(designer.run_values(name, [run], readout.layer)[0]))
            )
        return np.hstack(parts)

    def design(self, stimulus: Stimulus) -> np.ndarray:
        """(n_volumes, n_columns) scaled features and controls, without the intercept."""
        readout = self.readout_
        designer = Designer(self.source, readout.tr, readout.delays)
        return np.hstack(
            [
                designer.columns(name, stimulus, scaler(designer.values(name, [stimulus], readout.layer)[0]))
                for name, scaler in readout.scalers.items()
            ]
        )


def make_readout(subject: Subject, problem: Problem, fit: Fit, targets: slice) -> Readout:
    """The part of a fit that belongs to one subject."""
    designer, ridge = problem.designer, fit.ridge
    return Readout(
        subject.name,
        subject.space,
        fit.layer,
        designer.tr,
        designer.delays,
        fit.scalers,
        ridge.weights[:, targets],
        ridge.alphas[:, targets],
        fit.pooling,
    )
