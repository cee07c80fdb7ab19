"""A study's `[[reading-times]]`: one job, with all models."""

from dataclasses import dataclass

from brainlm.io.outputs import file_label
from brainlm.reading.settings import ReadingSettings
from brainlm.report.page import Section, titled
from brainlm.report.reading import reading_sections
from brainlm.study.file import Analysis
from brainlm.study.jobs import Failure
from brainlm.study.ledger import Part
from brainlm.study.model import ModelSettings
from brainlm.study.plan import Plan
from brainlm.study.reading import ReadingFiles, run_reading_times
from brainlm.study.sample import is_simulated
from brainlm.study.summaries import Summaries

SETTINGS = (ReadingFiles, ReadingSettings)


@dataclass(frozen=True)
class ReadingJob:
    """`brainlm reading-times`."""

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


def add_jobs(plan: Plan, analysis: Analysis) -> None:
    (files, settings), models = analysis.settings, plan.study.models
    part = plan.part(file_label(analysis.name), analysis, models, plan.checksums([files.table, files.text]))
    plan.parts[analysis, models[0]] = [part]
    if not part.done:
        plan.jobs.append(ReadingJob(files, models, settings, plan.study.seed, (part,)))


def summarise(summaries: Summaries, analysis: Analysis) -> list[Section]:
    """The job's own sections, if it is done."""
    return titled(
        analysis.name, [each for [part] in summaries.done(analysis).values() for each in part.result()]
    )
