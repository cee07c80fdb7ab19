"""What the decoders of stories and of trials have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.data.run import CleanRun
from brainlm.data.space import BrainSpace
from brainlm.decoding.channel import select_columns
from brainlm.decoding.settings import SearchSettings
from brainlm.decoding.training import MAX_TARGETS, Fitted
from brainlm.encoding.model import EncodingModel
from brainlm.lm.model import LanguageModel
from brainlm.lm.prefixes import Extension


class Decoder:
    """An encoding model of one subject, and the settings of a search through it."""

    settings_class: ClassVar[type[SearchSettings]] = SearchSettings
    trained_: Fitted

    def __init__(
        self,
        lm: LanguageModel | str,
        *,
        vocabulary: Sequence[str] | None = None,
        max_targets: int = MAX_TARGETS,
        cache: Path | str | None = None,
        progress: Progress = silent,
        **settings: Any,
    ) -> None:
        self.settings = self.settings_class(
            **{name: settings.pop(name) for name in SearchSettings.model_fields if name in settings}
        )
        self.encoder = EncodingModel(lm, cache=cache, progress=progress, **settings)
        self.lm, self.vocabulary = self.encoder.lm, vocabulary
        self.max_targets, self.progress = max_targets, progress
        self.lm.require_left_to_right()
        chosen = self.encoder.settings
        if chosen.analyses:
            raise InputError("Analyses belong to an encoding model. Ask for them under encode.")
        if chosen.controls or chosen.features != (("activations",) if self.lm.layers else ("surprisal",)):
            raise InputError(
                "The decoder chooses its own features and controls, since it must compute them for any text."
            )

    @property
    def space(self) -> BrainSpace:
        """The targets that a run must have."""
        return self.trained_.readout.space

    def _bold(self, run: CleanRun) -> np.ndarray:
        """(n_kept, n_selected)."""
        readout = self.trained_.readout
        if run.bold.shape[1] != readout.space.n_targets:
            raise InputError(
                f"{run.run.source} has {run.bold.shape[1]} usable targets, but the decoder was fitted to "
                f"{readout.space.n_targets}. Prepare it with space=decoder.space."
            )
        if (run.run.trials is None) != (readout.pooling is None):
            fitted, given = ("trials", "a time series") if readout.pooling else ("stories", "trials")
            raise InputError(f"{run.run.source} holds {given}, but the decoder was fitted to {fitted}.")
        return select_columns(run.bold, self.trained_.selected)

    def _features(self, read: Extension) -> Tensor:
        """(n, n_units) of words that have just been read: their activations or, without any, surprisal."""
        return read.activations if self.lm.layers else -read.log_probability[:, None] / np.log(2)
