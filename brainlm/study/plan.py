"""From a study file to its jobs, without loading a recording or a model."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from pathlib import Path

import joblib

from brainlm.data.errors import InputError
from brainlm.data.run import Exclusion, Run
from brainlm.io.cache import digest
from brainlm.io.outputs import checksum, file_label
from brainlm.io.runs import read_runs
from brainlm.study.data import DataSettings
from brainlm.study.file import Analysis, Study
from brainlm.study.jobs import Failure, Job
from brainlm.study.ledger import Part
from brainlm.study.model import ModelSettings
from brainlm.study.provenance import versions


def model_folder(analysis: Analysis, model: ModelSettings) -> str:
    """Named for the model's prefix, such as ``untrained:``, and the last part of its name."""
    name = re.sub(r"[^:]*/", "", model.model.rstrip("/")).replace(":", "-")
    return f"{file_label(analysis.name)}/{file_label(name)}"


class Plan:
    """All that a study has to do. Making it checks every setting and file, and finds what is done in `out`.

    Attributes
    ----------
    runs : by subject.
    parts : by analysis and model, each subject's part. Reading times have one, under the first model.
    features, jobs : what is left to do, in two rounds.
    stories : what the `features` read, so that nothing is read twice.
    failures : subjects whose files cannot be read.
    absent : subjects and runs that a BIDS folder has only in other spaces, and those with none to decode.
    """

    def __init__(self, study: Study, out: Path) -> None:
        folders = [model_folder(study.analyses[0], model).casefold() for model in study.models]
        if len(set(folders)) < len(folders):
            raise InputError(
                f"{study.path}: two models end in the same name, so they would share a folder. Rename one."
            )
        self.study, self.out = study, out
        self.runs: dict[str, list[Run]] = defaultdict(list)
        self.parts: dict[tuple[Analysis, ModelSettings], list[Part]] = {}
        self.features: list[Job] = []
        self.jobs: list[Job] = []
        self.stories: set[Hashable] = set()
        self.failures: list[Failure] = []
        self.absent: list[Exclusion] = []
        self._checksum = cache(checksum)
        self._revisions = {model: model.load().revision for model in study.models}
        self._inputs = self._read(study.data) if study.data else {}
        for analysis in study.analyses:
            analysis.module.add_jobs(self, analysis)

    def checksums(self, paths: Iterable[Path | str | None]) -> list[str]:
        return [self._checksum(str(path)) for path in paths if path and Path(path).is_file()]

    def part(self, name: str, analysis: Analysis, models: Sequence[ModelSettings], *inputs: object) -> Part:
        """The results folder `name`, keyed by all that it depends on."""
        settings = [each.model_dump(mode="json") for each in analysis.settings]
        named = [(model.model, self._revisions[model]) for model in models]
        return Part(
            self.out, name, digest(versions(), analysis.kind, settings, named, self.study.seed, inputs)
        )

    def add_subjects(
        self, analysis: Analysis, model: ModelSettings, subjects: Iterable[str], *inputs: object
    ) -> dict[str, Part]:
        """Plans a part for each subject, and gives those that are not done."""
        folder = f"{model_folder(analysis, model)}/subjects"
        parts = {
            name: self.part(f"{folder}/{file_label(name)}", analysis, [model], self._inputs[name], inputs)
            for name in subjects
        }
        self.parts[analysis, model] = list(parts.values())
        return {name: part for name, part in parts.items() if not part.done}

    def _read(self, data: DataSettings) -> dict[str, str]:
        """Fills `runs`, and gives a digest of each subject's inputs."""

        def skip(subject: str, error: InputError) -> None:
            self.failures.append(Failure.of(f"subject {subject}", error))

        decodings = [each for each in self.study.analyses if each.kind == "decode"]
        options = data.reading | {"trials": any(each.module.fitted_to_trials(each) for each in decodings)}
        for run in read_runs(
            data.data, data.subjects, on_error=skip, on_absent=self.absent.append, **options
        ):
            self.runs[run.subject].append(run)
        atlas = data.read_atlas()
        # The table itself is no input: editing one subject's row must not undo the others.
        shared = (
            data.model_dump(mode="json", exclude={"data", "subjects"}),
            self.checksums(atlas.files if atlas else ()),
        )
        return {
            subject: digest(shared, [(joblib.hash(run), self.checksums(run.files)) for run in runs])
            for subject, runs in self.runs.items()
        }
