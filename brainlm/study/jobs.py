"""The units of work of a study. Each can run in any process that sees the same files."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Protocol

from brainlm.data.errors import InputError
from brainlm.data.run import Exclusion, Run
from brainlm.encoding.analysis import equal_designs
from brainlm.encoding.results import SubjectResult
from brainlm.encoding.settings import EncodingSettings
from brainlm.io.outputs import output_folder
from brainlm.preprocessing.lags import LagCheck
from brainlm.reading.settings import ReadingSettings
from brainlm.report.reading import reading_sections
from brainlm.study.compare import compared_encoder
from brainlm.study.data import Dataset, DataSettings, NoSubjects
from brainlm.study.decode import DecodeSettings, run_decode
from brainlm.study.encode import OUTPUTS, save_subject
from brainlm.study.ledger import Part
from brainlm.study.model import ModelSettings
from brainlm.study.provenance import provenance
from brainlm.study.reading import ReadingFiles, run_reading_times
from brainlm.study.sample import is_simulated


@dataclass(frozen=True)
class Failure:
    """Why a part of a study has no result. `bad_input` tells the user's fault from the machine's or ours."""

    part: str
    why: str
    bad_input: bool = False

    @classmethod
    def of(cls, part: str, error: BaseException) -> "Failure":
        bad_input = isinstance(error, InputError)
        return cls(part, str(error) if bad_input else f"{type(error).__name__}: {error}", bad_input)


class Job(Protocol):
    """Work that finishes some parts, or skips those that are done."""

    @property
    def parts(self) -> tuple[Part, ...]: ...

    def run(self) -> list[Failure]: ...


def attempt(job: Job) -> list[Failure]:
    """Runs a job, and turns whatever stops it into failures of its unfinished parts."""
    try:
        with ExitStack() as claims:
            for part in job.parts:
                claims.enter_context(part.claimed())
            return [] if job.parts and all(part.done for part in job.parts) else job.run()
    except Exception as error:
        return failures(job, error)


def failures(job: Job, error: BaseException) -> list[Failure]:
    return [Failure.of(part.name, error) for part in job.parts if not part.done]


@dataclass(frozen=True)
class FeatureJob:
    """Fills the cache for some runs, so that no two subjects' jobs read the same story at once."""

    model: ModelSettings
    settings: EncodingSettings
    runs: tuple[Run, ...]
    parts: tuple[Part, ...] = ()

    def run(self) -> list[Failure]:
        compared_encoder(self.model, self.settings).cache_features(self.runs)
        return []


@dataclass(frozen=True, eq=False)
class Encoded:
    """One subject's part of an encoding analysis. An empty subject has no `result`."""

    result: SubjectResult | None
    notes: tuple[Exclusion, ...]
    lags: LagCheck | None


@dataclass(frozen=True)
class EncodeJob:
    """Subjects whose designs may be equal, each with its own part."""

    data: DataSettings
    model: ModelSettings
    settings: EncodingSettings
    seed: int
    subjects: Mapping[str, Part]

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(self.subjects.values())

    def run(self) -> list[Failure]:
        pending = {name: part for name, part in self.subjects.items() if not part.done}
        try:
            if pending:
                self._fit(pending)
        except Exception as error:
            if len(pending) == 1:
                return failures(self, error)
            # One subject's bad file must not cost the others their results.
            return [
                each for name, part in pending.items() for each in replace(self, subjects={name: part}).run()
            ]
        return []

    def _fit(self, parts: Mapping[str, Part]) -> None:
        dataset = Dataset(self.data.model_copy(update={"subjects": tuple(parts)}))
        encoder = compared_encoder(self.model, self.settings)
        try:
            for group in equal_designs(dataset.subjects()):
                for readout, result in encoder.fit_together(group):
                    name = result.subject
                    record = provenance(
                        [self.data, self.model, encoder.settings],
                        [encoder.lm],
                        dataset.files_of(name),
                        self.seed,
                    )
                    with output_folder(parts[name].folder, "run", record, OUTPUTS) as folder:
                        save_subject(encoder, readout, result, folder)
                    notes = tuple(each for each in dataset.warnings if each.subject == name)
                    parts[name].finish(Encoded(result, notes, dataset.lags.get(name)))
        except NoSubjects:
            pass  # They are named below, and the study has others.
        for each in dataset.left_out:
            parts[each.subject].finish(Encoded(None, (each,), None))


@dataclass(frozen=True)
class DecodeJob:
    """`brainlm decode` on one subject."""

    data: DataSettings
    model: ModelSettings
    encoding: EncodingSettings
    settings: DecodeSettings
    seed: int
    parts: tuple[Part]

    def run(self) -> list[Failure]:
        [part] = self.parts
        part.finish(
            run_decode(self.data, self.model, self.encoding, self.settings, part.folder, seed=self.seed)
        )
        return []


@dataclass(frozen=True)
class ReadingJob:
    """`brainlm reading-times` with all models."""

    files: ReadingFiles
    models: tuple[ModelSettings, ...]
    settings: ReadingSettings
    seed: int
    parts: tuple[Part]

    def run(self) -> list[Failure]:
        [part] = self.parts
        result = run_reading_times(self.files, self.models, self.settings, part.folder, seed=self.seed)
        part.finish(reading_sections(result, simulated=is_simulated(self.files.table)))
        return []
