"""From a study file to its jobs, without loading a recording or a model."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import joblib

from brainlm.data.errors import InputError
from brainlm.data.run import Exclusion, Run
from brainlm.decoding.metrics import SharedWords
from brainlm.encoding.analysis import MAX_SHARED_TARGETS, require_subject_names
from brainlm.encoding.settings import EncodingSettings
from brainlm.io.cache import digest
from brainlm.io.outputs import checksum, file_label
from brainlm.io.runs import read_runs
from brainlm.lm.similarity import TextEmbedder
from brainlm.study.compare import compared_encoder, require_layers
from brainlm.study.data import DataSettings
from brainlm.study.decode import for_decoding, with_split
from brainlm.study.file import Analysis, Study
from brainlm.study.jobs import DecodeJob, EncodeJob, Failure, FeatureJob, Job, ReadingJob
from brainlm.study.ledger import Part
from brainlm.study.model import ModelSettings
from brainlm.study.provenance import versions
from brainlm.study.saving import decodes_trials

_RUNS_PER_FEATURE_JOB = 8
_SUBJECTS_PER_JOB = 32


@dataclass
class Plan:
    """All that a study has to do.

    Attributes
    ----------
    parts : by analysis and model, each subject's part. Reading times have one, under the first model.
    features, jobs : what is left to do, in two rounds.
    failures : subjects whose files cannot be read.
    absent : subjects and runs that a BIDS folder has only in other spaces.
    """

    parts: dict[tuple[Analysis, ModelSettings], list[Part]] = field(default_factory=dict)
    features: list[Job] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    absent: list[Exclusion] = field(default_factory=list)


def model_folder(analysis: Analysis, model: ModelSettings) -> str:
    """Named for the model's prefix, such as ``untrained:``, and the last part of its name."""
    name = re.sub(r"[^:]*/", "", model.model.rstrip("/")).replace(":", "-")
    return f"{file_label(analysis.name)}/{file_label(name)}"


class _Planner:
    def __init__(self, study: Study, out: Path) -> None:
        self.study, self.out, self.plan = study, out, Plan()
        self.checksum = cache(checksum)
        self.revisions = {model: model.load().revision for model in study.models}
        self.runs: dict[str, list[Run]] = defaultdict(list)
        self.inputs: dict[str, str] = {}
        self._cached: set[tuple[ModelSettings, EncodingSettings, tuple[str, ...]]] = set()

    def read(self, data: DataSettings) -> None:
        def skip(subject: str, error: InputError) -> None:
            self.plan.failures.append(Failure.of(f"subject {subject}", error))

        fitted = [each.settings[1].fitted for each in self.study.analyses if each.kind == "decode"]
        options = data.reading | {"trials": any(map(decodes_trials, filter(None, fitted)))}
        for run in read_runs(
            data.data, data.subjects, on_error=skip, on_absent=self.plan.absent.append, **options
        ):
            self.runs[run.subject].append(run)
        require_subject_names(self.runs)
        atlas = data.read_atlas()
        # The table itself is no input: editing one subject's row must not undo the others.
        shared = (
            data.model_dump(mode="json", exclude={"data", "subjects"}),
            self.checksums(atlas.files if atlas else ()),
        )
        for subject, runs in self.runs.items():
            files = (file for run in runs for file in run.files)
            self.inputs[subject] = digest(shared, [joblib.hash(run) for run in runs], self.checksums(files))

    def checksums(self, paths: Iterable[Path | str | None]) -> list[str]:
        return [self.checksum(str(path)) for path in paths if path and Path(path).is_file()]

    def part(self, name: str, analysis: Analysis, models: Sequence[ModelSettings], *inputs: object) -> Part:
        settings = [each.model_dump(mode="json") for each in analysis.settings]
        named = [(model.model, self.revisions[model]) for model in models]
        return Part(
            self.out, name, digest(versions(), analysis.kind, settings, named, self.study.seed, inputs)
        )

    def subject_parts(
        self, analysis: Analysis, model: ModelSettings, subjects: Iterable[str], *inputs: object
    ) -> dict[str, Part]:
        """Plans every subject's part, and the features of those that are not done. Gives these."""
        folder = model_folder(analysis, model)
        parts = {
            name: self.part(
                f"{folder}/subjects/{file_label(name)}", analysis, [model], self.inputs[name], inputs
            )
            for name in subjects
        }
        self.plan.parts[analysis, model] = list(parts.values())
        return {name: part for name, part in parts.items() if not part.done}

    def add_features(self, model: ModelSettings, settings: EncodingSettings, runs: Iterable[Run]) -> None:
        new = []
        for run in runs:
            if run.transcript and (key := (model, settings, tuple(run.transcript.words))) not in self._cached:
                self._cached.add(key)
                new.append(run)
        for first in range(0, len(new), _RUNS_PER_FEATURE_JOB):
            self.plan.features.append(
                FeatureJob(model, settings, tuple(new[first : first + _RUNS_PER_FEATURE_JOB]))
            )

    def add_encoding(self, analysis: Analysis, data: DataSettings, model: ModelSettings) -> None:
        [settings] = analysis.settings
        require_layers(self.study.models, settings)
        compared_encoder(model, settings).check([run for runs in self.runs.values() for run in runs])
        alike: dict[str, list[tuple[str, Part]]] = defaultdict(list)
        for name, part in self.subject_parts(analysis, model, self.runs).items():
            runs = self.runs[name]
            self.add_features(model, settings, runs)
            small = data.region_means or runs[0].space.n_targets <= MAX_SHARED_TARGETS / 2
            designs = [
                (run.transcript and run.transcript.words, run.trials, run.times, run.confounds)
                for run in runs
            ]
            alike[joblib.hash(designs) if small else name].append((name, part))
        for group in alike.values():
            for first in range(0, len(group), _SUBJECTS_PER_JOB):
                subjects = dict(group[first : first + _SUBJECTS_PER_JOB])
                self.plan.jobs.append(EncodeJob(data, model, settings, self.study.seed, subjects))

    def add_decoding(self, analysis: Analysis, data: DataSettings, model: ModelSettings) -> None:
        encoding, settings = analysis.settings
        model.load().require_left_to_right()
        needed = with_split([run for runs in self.runs.values() for run in runs], settings)
        decoders = sorted(settings.fitted.glob("*.npz")) if settings.fitted else []
        # A setting that is not written follows the design or the fitted decoder, whatever its default here.
        written = sorted(encoding.model_fields_set | settings.model_fields_set)
        scored = settings.embedder != SharedWords.name and any(
            run.tested and (run.transcript or run.trials) for run in needed
        )
        embedder = TextEmbedder(settings.embedder).revision if scored else None
        inputs = (
            self.checksums([settings.vocabulary, *decoders]),
            written,
            for_decoding(data).high_pass,
            embedder,
        )
        subjects = dict.fromkeys(run.subject for run in needed)
        for name, part in self.subject_parts(analysis, model, subjects, inputs).items():
            own = [run for run in needed if run.subject == name]
            self.add_features(model, encoding, [run for run in own if run.split != "test"])
            tested = tuple(run.name for run in own if run.split == "test")
            chosen = (
                data.model_copy(update={"subjects": (name,)}),
                model,
                encoding,
                settings.model_copy(update={"runs": tested}),
            )
            self.plan.jobs.append(DecodeJob(*chosen, self.study.seed, (part,)))

    def add_reading_times(self, analysis: Analysis) -> None:
        (files, settings), models = analysis.settings, self.study.models
        part = self.part(
            file_label(analysis.name), analysis, models, self.checksums([files.table, files.text])
        )
        self.plan.parts[analysis, models[0]] = [part]
        if not part.done:
            self.plan.jobs.append(ReadingJob(files, models, settings, self.study.seed, (part,)))


def plan_study(study: Study, out: Path) -> Plan:
    """Checks every setting and file, and finds what is already done in `out`."""
    folders = [model_folder(study.analyses[0], model).casefold() for model in study.models]
    if len(set(folders)) < len(folders):
        raise InputError(
            f"{study.path}: two models end in the same name, so they would share a folder. Rename one."
        )
    planner = _Planner(study, out)
    if study.data:
        planner.read(study.data)
    for analysis in study.analyses:
        if analysis.kind == "reading-times":
            planner.add_reading_times(analysis)
        elif study.data and planner.runs:
            for model in study.models:
                (planner.add_encoding if analysis.kind == "encode" else planner.add_decoding)(
                    analysis, study.data, model
                )
    return planner.plan
