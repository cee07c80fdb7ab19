"""A run as it is on disk, a run after cleaning, and one subject's cleaned runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.space import BrainSpace, Regions
from brainlm.data.transcript import Transcript
from brainlm.data.trials import Events, Trials


class ReadableMatrix(Protocol):
    """An array on disk, in memory or made on demand. Read it in batches: ``matrix[rows, first:last]``."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, key: Any, /) -> np.ndarray: ...


class Matrix(ReadableMatrix, Protocol):
    """One that can be written in the same way."""

    def __setitem__(self, key: Any, value: Any, /) -> None: ...


@dataclass(frozen=True, eq=False)
class Run:
    """One scan, whose BOLD loads on demand.

    Attributes
    ----------
    load : returns the raw (n_volumes, space.n_targets) BOLD.
    space : the targets that `load` returns.
    tr : seconds between volumes.
    start : when the first volume was sampled, in seconds on the transcript's clock.
    confounds : (n_volumes, n_confounds) nuisance regressors, finite but for censored volumes.
    censored : numbers of the volumes to leave out.
    regressors : the user's own predictors by name, each (n_volumes,).
    masked : whether the user's mask chose the targets. If not, a volume's mask is computed.
    source : the BOLD file, and which of its arrays or repeats, for messages.
    files : every file that the run was read from, for checksums.
    notes : what the readers changed or inferred, as sentences for the report.
    localiser : (space.n_targets,) responses in a separate experiment, by which regions are narrowed.
    trials : in place of a transcript. Each row is then one trial's response, and `times` count the trials.
    events : when the `trials` were shown, if the rows are still volumes.
    estimated : whether the rows are responses that were estimated from such volumes.
    n_cosines : how many of the slowest cosines of the drift the confounds hold already, as fMRIPrep's do.
    described : whether the transcript was made of timed descriptions, so that it can score but not fit.
    """

    name: str
    load: Callable[[], np.ndarray]
    space: BrainSpace
    n_volumes: int
    tr: float
    start: float = 0.0
    transcript: Transcript | None = None
    subject: str = "subject"
    split: Literal["train", "test"] | None = None
    confounds: np.ndarray | None = None
    censored: tuple[int, ...] = ()
    regressors: Mapping[str, np.ndarray] = field(default_factory=dict)
    masked: bool = False
    source: str = "array"
    files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    localiser: np.ndarray | None = None
    trials: Trials | None = None
    events: Events | None = None
    estimated: bool = False
    described: bool = False
    n_cosines: int = 0

    def __post_init__(self) -> None:
        def require(sound: object, rule: str) -> None:
            if not sound:
                raise InputError(f"Run {self.name}: {rule}.")

        n, censored = self.n_volumes, np.asarray(self.censored)
        require(0 < self.tr < np.inf, "`tr` must be a positive number of seconds")
        require(self.split in ("train", "test", None), "`split` must be 'train', 'test' or None")
        numbered = censored.dtype != bool and set(self.censored) <= set(range(n))
        require(numbered, f"`censored` must list the numbers of volumes, from 0 to {n - 1}")
        if self.confounds is not None:
            require(np.shape(self.confounds)[:-1] == (n,), f"`confounds` must have shape ({n}, n_confounds)")
            kept = np.delete(self.confounds, censored.astype(int), axis=0)
            require(np.isfinite(kept).all(), "`confounds` has missing values. Fill them in")

    @classmethod
    def from_array(
        cls, name: str, bold: np.ndarray, tr: float, names: tuple[str, ...] | None = None, **fields: Any
    ) -> "Run":
        """A run from (n_volumes, n_targets) BOLD in memory. Columns with `names` are regions."""
        bold = np.asarray(bold)
        if bold.ndim != 2:
            raise InputError(
                f"Run {name}: expected (n_volumes, n_targets) BOLD, but its shape is {bold.shape}."
            )
        n_volumes, n_targets = bold.shape
        if names is not None and not len(names) == len(set(names)) == n_targets:
            raise InputError(
                f"Run {name} has {n_targets} columns and {len(names)} names. Give each a name of its own."
            )
        space = BrainSpace(
            "columns", (n_targets,), np.arange(n_targets), names=None if names is None else tuple(names)
        )
        return cls(name, lambda: bold, space, n_volumes, tr, **fields)

    @classmethod
    def from_trials(
        cls, name: str, bold: np.ndarray, trials: Trials, names: tuple[str, ...] | None = None, **fields: Any
    ) -> "Run":
        """A run from (n_trials, n_targets) responses in memory."""
        if len(bold) != len(trials):
            raise InputError(f"Run {name} has {len(bold)} responses but {len(trials)} trials. Give one each.")
        return cls.from_array(name, bold, 1.0, names, start=1.0, trials=trials, **fields)

    @property
    def tested(self) -> bool:
        """Whether the run, or any of its trials, is marked `test`."""
        return "test" in self.trial_splits if self.trials else self.split == "test"

    @property
    def trial_splits(self) -> list[str]:
        """For each trial "train", "test" or "": its own split, or else the run's."""
        return [own or self.split or "" for own in (self.trials.splits if self.trials else ())]

    @property
    def times(self) -> np.ndarray:
        """(n_volumes,) seconds on the transcript's clock."""
        return self.start + self.tr * np.arange(self.n_volumes)


@dataclass(frozen=True, eq=False)
class CleanRun:
    """A run with its nuisance signals removed, scaled to unit variance.

    Attributes
    ----------
    volumes : (n_kept,) numbers of the volumes of `run` that were kept.
    bold : (n_kept, n_targets), over the targets of the `Subject` that holds it.
    nuisance : (n_kept, n_nuisance) orthonormal basis of all that was removed, the mean included.
    """

    run: Run
    volumes: np.ndarray
    bold: Matrix
    nuisance: np.ndarray

    @property
    def times(self) -> np.ndarray:
        """(n_kept,) seconds on the transcript's clock."""
        return self.run.times[self.volumes]

    def without_nuisance(self, values: np.ndarray) -> np.ndarray:
        """Removes from (n_kept, n_columns) values what was removed from the BOLD."""
        basis = self.nuisance.astype(values.dtype)
        return values - basis @ (basis.T @ values)


@dataclass(frozen=True)
class Exclusion:
    """Something left out of an analysis or changed on the way in: `what` names it, `why` is a sentence."""

    subject: str
    what: str
    why: str


@dataclass(frozen=True, eq=False)
class Subject:
    """One person's cleaned runs, over the targets that are usable in all of them.

    Attributes
    ----------
    parcels : where the targets are region means, the geometry and regions that they were taken from.
    """

    name: str
    runs: tuple[CleanRun, ...]
    space: BrainSpace
    regions: Regions
    exclusions: tuple[Exclusion, ...] = ()
    parcels: tuple[BrainSpace, Regions] | None = None

    @property
    def has_trials(self) -> bool:
        """Whether each row is the response to one trial, and not a volume."""
        return self.runs[0].run.trials is not None
