"""The comparison of language models, from files to a results folder."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from brainlm.data.errors import InputError, unknown_choice
from brainlm.data.progress import Progress, silent
from brainlm.encoding.analysis import equal_designs, gather, require_subject_names
from brainlm.encoding.comparison import ComparisonResult, compare_models, text_scores
from brainlm.encoding.model import EncodingModel
from brainlm.encoding.settings import EncodingSettings
from brainlm.io.outputs import file_label, output_folder, write_table, write_text
from brainlm.report.comparison import comparison_sections
from brainlm.report.page import render_page
from brainlm.study.data import Dataset, DataSettings
from brainlm.study.model import ModelSettings
from brainlm.study.provenance import provenance
from brainlm.study.sample import is_simulated
from brainlm.study.writing import write_exclusions, write_subject_map

OUTPUTS = ("models.tsv", "pairs.tsv", "exclusions.tsv", "*_winner.*")


def run_compare(
    data: DataSettings,
    models: Sequence[ModelSettings],
    settings: EncodingSettings,
    out: Path,
    *,
    seed: int = 0,
    progress: Progress = silent,
    say: Callable[[str], None] = lambda message: None,
) -> ComparisonResult:
    """What `brainlm compare` does."""
    if len({model.model for model in models}) < max(2, len(models)):
        raise InputError("A comparison needs two or more different models. Give each with -m.")
    dataset = Dataset(data, progress)
    require_subject_names(dataset.names)
    settings = settings.seeded(seed)
    require_layers(models, settings)
    encoders = [compared_encoder(model, settings, progress) for model in models]
    encoders[0].check(dataset.runs)
    record = provenance(
        [data, models[0], settings], [encoder.lm for encoder in encoders], dataset.files, seed
    )
    with output_folder(out, "compare", record, OUTPUTS) as folder:
        results, texts = [], {}
        for model in progress(models, "Models"):
            # Taken from the list, so that each model's weights are freed once it is done.
            encoder = encoders.pop(0)
            fits = (fit for group in equal_designs(dataset.subjects()) for fit in encoder.fit_together(group))
            subjects = [result for _, result in fits]
            results.append(
                gather(subjects, model.model, encoder.settings, [*dataset.left_out, *dataset.warnings])
            )
            texts[model.model] = text_scores(encoder, results[-1])
        result, simulated = compare_models(results, texts), is_simulated(data.data)
        write_comparison(result, folder)
        sections = comparison_sections(result, simulated=simulated)
        write_text(
            folder / "report.html", render_page("Language models compared", sections, simulated=simulated)
        )
    dataset.tell(say)
    return result


def write_comparison(result: ComparisonResult, folder: Path) -> None:
    """The tables and the maps. In a map, 1 is the first model and 0 is no significant gain."""
    write_table(folder / "models.tsv", result.models)
    write_table(folder / "pairs.tsv", result.pairs)
    write_exclusions(result.results[0].exclusions, folder)
    for position, subject in enumerate(result.results[0].subjects):
        best, significant = result.winners(position)
        write_subject_map(
            folder / f"{file_label(subject.subject)}_winner", subject, np.where(significant, best + 1, 0), 0
        )


def require_layers(models: Sequence[ModelSettings], settings: EncodingSettings) -> None:
    """Refuses a layer that no model has, which `compared_encoder` would pass over."""
    known = sorted({layer for model in models for layer in model.load().layers})
    for layer in settings.layers or ():
        if len(known) > 1 and layer not in known:
            raise unknown_choice("layer of these models", layer, known)


def compared_encoder(
    model: ModelSettings, settings: EncodingSettings, progress: Progress = silent
) -> EncodingModel:
    """Each model chooses among those of the layers that it has. Word vectors have but one."""
    lm, options = model.load(), settings.model_dump()
    shared = [layer for layer in settings.layers or () if layer in lm.layers]
    if shared or len(lm.layers) < 2:
        options["layers"] = shared or None
    return EncodingModel(lm, progress=progress, **options)
