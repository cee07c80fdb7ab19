"""A study's `[[decode]]`: a job for each subject and model, and their summary."""

from dataclasses import dataclass, replace
from pathlib import Path

from brainlm.decoding.metrics import SharedWords
from brainlm.encoding.settings import EncodingSettings
from brainlm.io.archive import read_archive
from brainlm.io.outputs import write_table
from brainlm.lm.similarity import TextEmbedder
from brainlm.report.page import Section
from brainlm.study.data import DataSettings
from brainlm.study.decode import (
    DecodeSettings,
    decoded_sections,
    decoder_files,
    for_decoding,
    run_decode,
    with_split,
)
from brainlm.study.encode_jobs import add_features
from brainlm.study.file import Analysis
from brainlm.study.jobs import Failure
from brainlm.study.ledger import Part
from brainlm.study.model import ModelSettings
from brainlm.study.plan import Plan
from brainlm.study.saving import DECODER
from brainlm.study.summaries import Summaries

SETTINGS = (EncodingSettings, DecodeSettings)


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


def fitted_to_trials(analysis: Analysis) -> bool:
    """Whether the analysis reuses decoders of trials, whose runs need no timing."""
    return any("pooling" in read_archive(path, DECODER)[0] for path in _decoders(analysis.settings[1])[:1])


def _decoders(settings: DecodeSettings) -> list[Path]:
    return decoder_files(settings.fitted) if settings.fitted else []


def add_jobs(plan: Plan, analysis: Analysis) -> None:
    study, (encoding, settings) = plan.study, analysis.settings
    assert study.data
    if not plan.runs:
        return
    needed = with_split([run for runs in plan.runs.values() for run in runs], settings, plan.absent.append)
    # A setting that is not written follows the design or the fitted decoder, whatever its default here.
    written = sorted(encoding.model_fields_set | settings.model_fields_set)
    scored = settings.embedder != SharedWords.name and any(
        run.tested and (run.transcript or run.trials) for run in needed
    )
    inputs = (
        plan.checksums([settings.vocabulary, *_decoders(settings)]),
        written,
        for_decoding(study.data).high_pass,
        TextEmbedder(settings.embedder).revision if scored else None,
    )
    subjects = dict.fromkeys(run.subject for run in needed)
    for model in study.models:
        model.load().require_left_to_right()
        for name, part in plan.add_subjects(analysis, model, subjects, inputs).items():
            own = [run for run in needed if run.subject == name]
            add_features(plan, model, encoding, [run for run in own if run.split != "test"])
            data = study.data.model_copy(update={"subjects": (name,)})
            chosen = settings.model_copy(update={"runs": tuple(r.name for r in own if r.split == "test")})
            plan.jobs.append(DecodeJob(data, model, encoding, chosen, study.seed, (part,)))


def summarise(summaries: Summaries, analysis: Analysis) -> list[Section]:
    """Each model's decoding of all subjects."""
    assert summaries.study.data
    done = summaries.done(analysis)

    def write(model: ModelSettings, folder: Path) -> list[Section]:
        results = [part.result() for part in done[model]]
        result = replace(
            max(results, key=lambda each: len(each.scores)),
            subjects=tuple(subject for each in results for subject in each.subjects),
            exclusions=tuple(note for each in results for note in each.exclusions),
        )
        write_table(folder / "scores.tsv", result.scores)
        return decoded_sections(result, simulated=summaries.simulated)

    return summaries.by_model(analysis, for_decoding(summaries.study.data), ["scores.tsv"], write)
