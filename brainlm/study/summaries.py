"""Each analysis of a study across its subjects: the group's tables, and its sections of the report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from brainlm.data.errors import InputError
from brainlm.decoding.results import DecodingResult
from brainlm.encoding.analysis import gather
from brainlm.encoding.comparison import compare_models, text_scores
from brainlm.encoding.results import EncodingResult
from brainlm.io.cache import digest
from brainlm.io.outputs import file_label, output_folder, write_table
from brainlm.report.comparison import comparison_sections
from brainlm.report.encoding import encoding_sections
from brainlm.report.page import Section, titled
from brainlm.study import compare, encode
from brainlm.study.data import group_warnings
from brainlm.study.decode import decoded_sections, for_decoding
from brainlm.study.file import Analysis, Study
from brainlm.study.jobs import Encoded, Failure
from brainlm.study.ledger import Part
from brainlm.study.model import ModelSettings
from brainlm.study.plan import Plan, model_folder
from brainlm.study.provenance import provenance
from brainlm.study.sample import is_simulated


class Summaries:
    """Summarises the parts that are done. What cannot be summarised is added to `failures`."""

    def __init__(self, study: Study, plan: Plan, out: Path) -> None:
        self.study, self.out, self.failures = study, out, list[Failure]()
        self.done = {key: [part for part in parts if part.done] for key, parts in plan.parts.items()}
        self.simulated = bool(study.data and is_simulated(study.data.data))

    def sections(self, analysis: Analysis) -> list[Section]:
        models = [model for model in self.study.models if self.done.get((analysis, model))]
        if analysis.kind == "reading-times":
            return titled(analysis.name, self.done[analysis, models[0]][0].result()) if models else []
        sections = []
        for model in models:
            write = self._encoding if analysis.kind == "encode" else self._decoding
            own = self._once(model_folder(analysis, model), analysis, [model], write)
            sections += titled(f"{analysis.name}, {model.model}" if len(models) > 1 else analysis.name, own)
        if analysis.kind == "encode" and len(models) > 1:
            sections[:0] = titled(
                analysis.name, self._once(file_label(analysis.name), analysis, models, self._comparison)
            )
        return sections

    def _once(
        self,
        name: str,
        analysis: Analysis,
        models: Sequence[ModelSettings],
        write: Callable[[Analysis, Sequence[ModelSettings], Path], list[Section]],
    ) -> list[Section]:
        """Writes a summary, unless there is one of just these parts."""
        keys = [[part.key for part in self.done[analysis, model]] for model in models]
        part = Part(self.out, name, digest(keys, self.simulated))
        try:
            with part.claimed():
                if not part.done:
                    assert self.study.data
                    data = for_decoding(self.study.data) if analysis.kind == "decode" else self.study.data
                    settings = [data, models[0], *analysis.settings]
                    record = provenance(
                        settings, [model.load() for model in models], [self.study.path], self.study.seed
                    )
                    with output_folder(
                        part.folder, "run", record, (*encode.OUTPUTS, *compare.OUTPUTS)
                    ) as folder:
                        sections = write(analysis, models, folder)
                    part.finish(sections)
                return part.result()
        except (InputError, OSError) as error:
            self.failures.append(Failure.of(name, error))
            return []

    def _gathered(
        self, analysis: Analysis, model: ModelSettings, only: set[str] | None = None
    ) -> EncodingResult:
        parts = [part for part in self.done[analysis, model] if only is None or part.folder.name in only]
        encoded: list[Encoded] = [part.result() for part in parts]
        notes = [note for each in encoded for note in each.notes]
        results = [each.result for each in encoded if each.result]
        if not results:
            raise InputError(" ".join(["No subject has a result.", *(note.why for note in notes)]))
        notes += group_warnings([each.lags for each in encoded if each.lags])
        return gather(
            results, model.model, compare.compared_encoder(model, *analysis.settings).settings, notes
        )

    def _encoding(self, analysis: Analysis, models: Sequence[ModelSettings], folder: Path) -> list[Section]:
        assert self.study.data
        result = self._gathered(analysis, models[0])
        encode.write_tables(result, folder)
        return encoding_sections(result, simulated=self.simulated, preprocessing=self.study.data.cleaning)

    def _comparison(self, analysis: Analysis, models: Sequence[ModelSettings], folder: Path) -> list[Section]:
        shared = set.intersection(
            *({part.folder.name for part in self.done[analysis, model]} for model in models)
        )
        results = [self._gathered(analysis, model, shared) for model in models]
        texts = {
            model.model: text_scores(compare.compared_encoder(model, *analysis.settings), result)
            for model, result in zip(models, results, strict=True)
        }
        comparison = compare_models(results, texts)
        compare.write_comparison(comparison, folder)
        return comparison_sections(comparison, simulated=self.simulated)[:1]

    def _decoding(self, analysis: Analysis, models: Sequence[ModelSettings], folder: Path) -> list[Section]:
        results: list[DecodingResult] = [part.result() for part in self.done[analysis, models[0]]]
        result = replace(
            max(results, key=lambda each: len(each.scores)),
            subjects=tuple(subject for each in results for subject in each.subjects),
            exclusions=tuple(note for each in results for note in each.exclusions),
        )
        write_table(folder / "scores.tsv", result.scores)
        return decoded_sections(result, simulated=self.simulated)
