"""From DATA to cleaned subjects, one at a time."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.data.run import Exclusion, Run, Subject
from brainlm.data.space import BrainSpace
from brainlm.io.atlases import Atlas, read_atlas
from brainlm.io.confounds import Strategy
from brainlm.io.runs import read_runs
from brainlm.preprocessing.checks import run_warnings
from brainlm.preprocessing.lags import LagCheck, check_group_lags, check_lags
from brainlm.preprocessing.settings import PreprocessingSettings
from brainlm.preprocessing.subject import EmptySubject, prepare_subject


class DataSettings(PreprocessingSettings):
    """Which recordings to read, and how to clean them.

    Attributes
    ----------
    data : a runs table or a dataset folder.
    subjects : by default all.
    atlas, labels : what defines the regions, and the table of their names.
    space, confound_strategy, localiser : as for `survey_runs`.
    """

    data: Path
    subjects: tuple[str, ...] = ()
    atlas: str | None = None
    labels: Path | None = None
    space: str | None = None
    confound_strategy: Strategy = "auto"
    localiser: str | None = None

    @property
    def reading(self) -> dict[str, Any]:
        """The options of `read_runs`."""
        return self.model_dump(include={"space", "confound_strategy", "localiser"})

    @property
    def cleaning(self) -> str:
        """A phrase for the methods paragraph."""
        removed = ["the mean", *["a linear trend"] * self.detrend]
        removed += [f"cosines slower than {self.high_pass:.2g} Hz"] * bool(self.high_pass)
        return (
            f"{', '.join(removed)} and any confounds were regressed out of each run, and each target was "
            "scaled to unit variance"
        )

    def read_atlas(self) -> Atlas | None:
        if self.labels and not self.atlas:
            raise InputError("--labels names the regions of an atlas. Give --atlas too.")
        return read_atlas(self.atlas, self.labels) if self.atlas else None


class NoSubjects(InputError):
    """Every subject proved empty."""


class Dataset:
    """The runs of DATA, checked but not yet loaded.

    `left_out` gathers the subjects that proved empty, and `warnings` the absent runs and doubts about timing.
    """

    def __init__(self, settings: DataSettings, progress: Progress = silent, trials: bool = False) -> None:
        self.settings, self.progress = settings, progress
        self.absent: list[Exclusion] = []
        self.runs: Sequence[Run] = read_runs(
            settings.data, settings.subjects, trials=trials, on_absent=self.absent.append, **settings.reading
        )
        self.atlas = settings.read_atlas()
        self.left_out: list[Exclusion] = []
        self.warnings: list[Exclusion] = []
        self.lags: dict[str, LagCheck] = {}

    @property
    def names(self) -> list[str]:
        """The subjects' labels, in the table's order."""
        return list(dict.fromkeys(run.subject for run in self.runs))

    @property
    def files(self) -> list[Path | str]:
        """Every input."""
        return [file for name in self.names for file in self.files_of(name)]

    def files_of(self, subject: str) -> list[Path | str]:
        """The inputs of one subject."""
        own = (file for run in self.runs if run.subject == subject for file in run.files)
        return [self.settings.data, *(self.atlas.files if self.atlas else ()), *own]

    def subjects(self, spaces: Mapping[str, BrainSpace] | None = None) -> Iterator[Subject]:
        """Loads and cleans each usable subject when it is asked for, over a fitted model's `spaces` if
        given."""
        self.left_out, self.warnings, self.lags = [], [*self.absent], {}
        for name in self.progress(self.names, "Subjects"):
            runs = [run for run in self.runs if run.subject == name]
            try:
                space = spaces[name] if spaces else None
                yield self._checked(
                    prepare_subject(runs, self.settings, self.atlas, space=space, progress=self.progress),
                    runs,
                )
            except EmptySubject as error:
                self.left_out.append(Exclusion(name, "the whole subject", str(error)))
        if len(self.left_out) == len(self.names):
            raise NoSubjects("\n".join(each.why for each in self.left_out))
        self.warnings += group_warnings(list(self.lags.values()))

    def tell(self, say: Callable[[str], None]) -> None:
        """Says who was left out, and what is in doubt."""
        for each in self.left_out:
            say(f"Left out: {each.why}")
        for each in self.warnings:
            say(f"Warning: {each.why}")

    def _checked(self, subject: Subject, runs: Sequence[Run]) -> Subject:
        """`runs` are as they were read, before any trial's response was estimated."""
        self.warnings += [Exclusion(subject.name, "recordings", why) for why in run_warnings(runs)]
        if lags := check_lags(subject):
            self.lags[subject.name] = lags
            self.warnings += [Exclusion(subject.name, "timing", why) for why in lags.warnings]
        return subject


def group_warnings(lags: Sequence[LagCheck]) -> list[Exclusion]:
    """The doubts about timing that several subjects raise together."""
    return (
        [Exclusion("group", "timing", why) for why in check_group_lags(lags).warnings]
        if len(lags) > 1
        else []
    )


def load_subjects(data: Path | str, **settings: Any) -> list[Subject]:
    """Reads and cleans the usable subjects of a runs table or folder, with the fields of `DataSettings`.

    It warns of subjects who are left out, and of doubts about timing.
    """
    settings |= {name: str(value) for name, value in settings.items() if isinstance(value, Path)}
    dataset = Dataset(DataSettings(data=Path(data), **settings))
    subjects = list(dataset.subjects())
    for each in (*dataset.left_out, *dataset.warnings):
        warnings.warn(each.why, stacklevel=2)
    return subjects
