"""The encoding analysis, from files to a results folder."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from brainlm.data.progress import Progress, silent
from brainlm.data.run import Subject
from brainlm.encoding.analysis import equal_designs, gather, require_subject_names
from brainlm.encoding.export import ENCODING_MODEL, export_model
from brainlm.encoding.findings import TABLES
from brainlm.encoding.model import EncodingModel, Readout
from brainlm.encoding.results import EncodingResult, SubjectResult
from brainlm.encoding.settings import EncodingSettings
from brainlm.io.archive import write_archive
from brainlm.io.outputs import file_label, output_folder, write_table, write_text
from brainlm.report.encoding import encoding_sections
from brainlm.report.page import render_page
from brainlm.study.data import Dataset, DataSettings
from brainlm.study.model import ModelSettings
from brainlm.study.provenance import provenance
from brainlm.study.sample import is_simulated
from brainlm.study.writing import write_exclusions, write_subject_map

# The columns of scores.tsv that become maps, with their value outside the mask.
MAPS = {"r": 0.0, "r_gain": 0.0, "q": 1.0, "q_gain": 1.0}
PARTITION_MAPS = {"r2_alone": 0.0, "r2_unique": 0.0, "q_unique": 1.0}
OUTPUTS = (
    *(f"{name}.tsv" for name in ("scores", "regions", "layers", "exclusions", *TABLES)),
    *(f"*_{column}.*" for column in MAPS),
    "*_model.npz",
    *(f"*_{column}_*" for column in PARTITION_MAPS),
    "*_preferred_*",
)


def run_encode(
    data: DataSettings,
    model: ModelSettings,
    settings: EncodingSettings,
    out: Path,
    *,
    seed: int = 0,
    progress: Progress = silent,
    say: Callable[[str], None] = lambda message: None,
) -> EncodingResult:
    """What `brainlm encode` does."""
    dataset = Dataset(data, progress)
    require_subject_names(dataset.names)
    encoder = EncodingModel(model.load(), progress=progress, **settings.seeded(seed).model_dump())
    encoder.check(dataset.runs)
    record = provenance([data, model, encoder.settings], [encoder.lm], dataset.files, seed)
    with output_folder(out, "encode", record, OUTPUTS) as folder:
        results = fit_and_save(encoder, dataset.subjects(), folder)
        result = gather(results, encoder.lm.name, encoder.settings, [*dataset.left_out, *dataset.warnings])
        write_tables(result, folder)
        simulated = is_simulated(data.data)
        sections = encoding_sections(result, simulated=simulated, preprocessing=data.cleaning)
        write_text(folder / "report.html", render_page("Encoding models", sections, simulated=simulated))
    dataset.tell(say)
    return result


def fit_and_save(encoder: EncodingModel, subjects: Iterable[Subject], folder: Path) -> list[SubjectResult]:
    """Writes each subject's model and maps as soon as it is fitted, and keeps only its scores."""
    results = []
    for group in equal_designs(subjects):
        for readout, result in encoder.fit_together(group):
            save_subject(encoder, readout, result, folder)
            results.append(result)
        del group, readout
    return results


def save_subject(encoder: EncodingModel, readout: Readout, result: SubjectResult, folder: Path) -> None:
    """The fitted model and the maps."""
    label = file_label(result.subject)
    write_archive(folder / f"{label}_model.npz", ENCODING_MODEL, *export_model(encoder, readout))
    for column, fill in MAPS.items():
        write_subject_map(folder / f"{label}_{column}", result, result.scores[column].to_numpy(), fill)
    if "partition_targets" in result.tables:
        for feature, own in result.tables["partition_targets"].groupby("feature", sort=False):
            for column, fill in PARTITION_MAPS.items():
                stem = folder / f"{label}_{column}_{file_label(feature)}"
                write_subject_map(stem, result, own[column].to_numpy(), fill)
    if "preferred_targets" in result.tables:
        for of, own in result.tables["preferred_targets"].groupby("of", sort=False):
            best = own["best"].to_numpy(float, na_value=np.nan)
            write_subject_map(folder / f"{label}_preferred_{of}", result, best, np.nan)


def write_tables(result: EncodingResult, folder: Path) -> None:
    for name in ("scores", "regions", "layers"):
        write_table(folder / f"{name}.tsv", getattr(result, name))
    for name, table in result.tables.items():
        write_table(folder / f"{name}.tsv", table)
    write_exclusions(result.exclusions, folder)
