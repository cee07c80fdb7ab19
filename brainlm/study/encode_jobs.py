"""A study's `[[encode]]`: its jobs, and their summary across subjects and models."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import joblib

from brainlm.data.errors import InputError
from brainlm.data.run import Exclusion, Run
from brainlm.encoding.analysis import MAX_SHARED_TARGETS, equal_designs, gather, require_subject_names
from brainlm.encoding.comparison import compare_models, text_scores
from brainlm.encoding.results import EncodingResult, SubjectResult
from brainlm.encoding.settings import EncodingSettings
from brainlm.io.outputs import file_label, output_folder
from brainlm.preprocessing.lags import LagCheck
from brainlm.report.comparison import comparison_sections
from brainlm.report.encoding import encoding_sections
from brainlm.report.page import Section, titled
from brainlm.study import compare
from brainlm.study.compare import compared_encoder, require_layers, write_comparison
from brainlm.study.data import Dataset, DataSettings, NoSubjects, group_warnings
from brainlm.study.encode import OUTPUTS, save_subject, write_tables
from brainlm.study.file import Analysis
from brainlm.study.jobs import Failure, failures
from brainlm.study.ledger import Part
from brainlm.study.model import ModelSettings
from brainlm.study.plan import Plan
from brainlm.study.provenance import provenance
from brainlm.study.summaries import Summaries

SETTINGS = (EncodingSettings,)

_RUNS_PER_FEATURE_JOB = 8
_SUBJECTS_PER_JOB = 32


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


def add_features(plan: Plan, model: ModelSettings, settings: EncodingSettings, runs: Iterable[Run]) -> None:
    """Plans the reading of those stories that no other job of `plan` reads."""
    new = []
    for run in runs:
        if run.transcript and (key := (model, settings, tuple(run.transcript.words))) not in plan.stories:
            plan.stories.add(key)
            new.append(run)
    for first in range(0, len(new), _RUNS_PER_FEATURE_JOB):
        plan.features.append(FeatureJob(model, settings, tuple(new[first : first + _RUNS_PER_FEATURE_JOB])))


def add_jobs(plan: Plan, analysis: Analysis) -> None:
    study, [settings] = plan.study, analysis.settings
    assert study.data
    require_subject_names(plan.runs)
    require_layers(study.models, settings)
    for model in study.models if plan.runs else ():
        compared_encoder(model, settings).check([run for runs in plan.runs.values() for run in runs])
        alike: dict[str, list[tuple[str, Part]]] = defaultdict(list)
        for name, part in plan.add_subjects(analysis, model, plan.runs).items():
            runs = plan.runs[name]
            add_features(plan, model, settings, runs)
            small = study.data.region_means or runs[0].space.n_targets <= MAX_SHARED_TARGETS / 2
            designs = [
                (run.transcript and run.transcript.words, run.trials, run.times, run.confounds)
                for run in runs
            ]
            alike[joblib.hash(designs) if small else name].append((name, part))
        for group in alike.values():
            for first in range(0, len(group), _SUBJECTS_PER_JOB):
                subjects = dict(group[first : first + _SUBJECTS_PER_JOB])
                plan.jobs.append(EncodeJob(study.data, model, settings, study.seed, subjects))


def summarise(summaries: Summaries, analysis: Analysis) -> list[Section]:
    """The comparison of the models, if there are several, and each one's results."""
    data, done = summaries.study.data, summaries.done(analysis)
    assert data

    def write_one(model: ModelSettings, folder: Path) -> list[Section]:
        result = _gathered(analysis, model, done[model])
        write_tables(result, folder)
        return encoding_sections(result, simulated=summaries.simulated, preprocessing=data.cleaning)

    sections = summaries.by_model(analysis, data, OUTPUTS, write_one)
    if len(done) < 2:
        return sections
    write = partial(_write_comparison, analysis, done, summaries.simulated)
    compared = summaries.once(file_label(analysis.name), analysis, data, done, compare.OUTPUTS, write)
    return titled(analysis.name, compared) + sections


def _gathered(analysis: Analysis, model: ModelSettings, parts: Sequence[Part]) -> EncodingResult:
    encoded: list[Encoded] = [part.result() for part in parts]
    notes = [note for each in encoded for note in each.notes]
    results = [each.result for each in encoded if each.result]
    if not results:
        raise InputError(" ".join(["No subject has a result.", *(note.why for note in notes)]))
    notes += group_warnings([each.lags for each in encoded if each.lags])
    return gather(results, model.model, compared_encoder(model, *analysis.settings).settings, notes)


def _write_comparison(
    analysis: Analysis, done: Mapping[ModelSettings, list[Part]], simulated: bool, folder: Path
) -> list[Section]:
    shared = set.intersection(*({part.folder.name for part in parts} for parts in done.values()))
    results = [
        _gathered(analysis, model, [part for part in parts if part.folder.name in shared])
        for model, parts in done.items()
    ]
    texts = {
        model.model: text_scores(compared_encoder(model, *analysis.settings), result)
        for model, result in zip(done, results, strict=True)
    }
    comparison = compare_models(results, texts)
    write_comparison(comparison, folder)
    return comparison_sections(comparison, simulated=simulated)[:1]
