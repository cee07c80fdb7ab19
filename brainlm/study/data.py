"""From DATA to cleaned subjects, one at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.data.run import Exclusion, Run, Subject
from brainlm.io.atlases import read_atlas
from brainlm.io.runs import read_runs
from brainlm.preprocessing.settings import PreprocessingSettings
from brainlm.preprocessing.subject import EmptySubject, prepare_subject


class DataSettings(PreprocessingSettings):
    """Which recordings to read, and how to clean them.

    Attributes
    ----------
    data : a runs table or a dataset folder.
    subjects : by default all.
    atlas, labels : what defines the regions, and the table of their names.
    """

    data: Path
    subjects: tuple[str, ...] = ()
    atlas: str | None = None
    labels: Path | None = None


class Dataset:
    """The runs of DATA, checked but not yet loaded. `left_out` gathers the subjects that proved empty."""

    def __init__(self, settings: DataSettings, progress: Progress = silent) -> None:
        if settings.labels and not settings.atlas:
            raise InputError("--labels names the regions of an atlas. Give --atlas too.")
        self.settings, self.progress = settings, progress
        self.runs: Sequence[Run] = read_runs(settings.data, settings.subjects)
        self.atlas = read_atlas(settings.atlas, settings.labels) if settings.atlas else None
        self.left_out: list[Exclusion] = []

    @property
    def names(self) -> list[str]:
        """The subjects' labels, in the table's order."""
        return list(dict.fromkeys(run.subject for run in self.runs))

    @property
    def files(self) -> list[Path | str]:
        """Every input."""
        named = (self.settings.data, self.settings.atlas, self.settings.labels)
        return [*(path for path in named if path), *(file for run in self.runs for file in run.files)]

    def subjects(self) -> Iterator[Subject]:
        """Loads and cleans each usable subject when it is asked for."""
        self.left_out = []
        for name in self.progress(self.names, "Subjects"):
            runs = [run for run in self.runs if run.subject == name]
            try:
                yield prepare_subject(runs, self.settings, self.atlas, progress=self.progress)
            except EmptySubject as error:
                self.left_out.append(Exclusion(name, "the whole subject", str(error)))
        if len(self.left_out) == len(self.names):
            raise InputError("\n".join(each.why for each in self.left_out))


def load_subjects(data: Path | str, **settings: Any) -> list[Subject]:
    """Reads and cleans the usable subjects of a runs table or folder. `settings` are those of `DataSettings`."""
    return list(Dataset(DataSettings(data=Path(data), **settings)).subjects())
