"""The decoding analysis, from files to a results folder."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from brainlm.data.errors import InputError, unknown_choice
from brainlm.data.progress import Progress, silent
from brainlm.data.run import Exclusion, Run, Subject
from brainlm.decoding.backward import told_span
from brainlm.decoding.decoder import TextDecoder
from brainlm.decoding.evaluation import Embedder, evaluate_text, null_texts, scoring_windows
from brainlm.decoding.export import AnyDecoder, export_decoder, restore_decoder
from brainlm.decoding.metrics import SharedWords
from brainlm.decoding.results import DecodingResult, SubjectDecoding
from brainlm.decoding.settings import SearchSettings
from brainlm.decoding.training import MAX_TARGETS, training_runs
from brainlm.decoding.trial_decoder import TrialDecoder
from brainlm.decoding.trial_results import TrialDecodingResult, decode_trials
from brainlm.encoding.settings import EncodingSettings
from brainlm.encoding.stories import story_labels
from brainlm.encoding.trials import split_trials
from brainlm.io.archive import read_archive, write_archive
from brainlm.io.files import read_text
from brainlm.io.outputs import file_label, output_folder, write_table, write_text
from brainlm.io.pictures import thumbnail
from brainlm.io.rows import ONLY_SUBJECT
from brainlm.lm.similarity import DEFAULT_EMBEDDER, TextEmbedder
from brainlm.lm.words import usual_case
from brainlm.report.decoding import decoding_sections
from brainlm.report.page import Section, render_page
from brainlm.report.trials import trial_sections
from brainlm.study.data import Dataset, DataSettings
from brainlm.study.model import ModelSettings
from brainlm.study.provenance import provenance
from brainlm.study.sample import is_simulated
from brainlm.study.saving import DECODER, saved_language_model
from brainlm.study.writing import write_exclusions

# New runs must be cleaned as the decoder's training runs were.
_CLEANING = {"detrend", "high_pass", "region_means", "confound_strategy"}
_SUFFIX = "_decoder.npz"


class DecodeSettings(SearchSettings):
    """What to decode, and how.

    Attributes
    ----------
    runs : the runs to decode; by default those marked `test`.
    fitted : a results folder of an earlier analysis, whose decoders are used as they are.
    vocabulary : a text file of the words that may be written; by default those of the training transcripts.
    max_targets : how many of the best-predicted targets are used.
    embedder : the text encoder that scores meaning, or "words" to count shared words instead.
    describe : for trials, write descriptions as well as ranking the candidate texts.
    """

    runs: tuple[str, ...] = ()
    fitted: Path | None = None
    vocabulary: Path | None = None
    max_targets: int = Field(default=MAX_TARGETS, ge=1, le=20_000)
    embedder: str = DEFAULT_EMBEDDER
    describe: bool = True


def run_decode(
    data: DataSettings,
    model: ModelSettings,
    encoding: EncodingSettings,
    settings: DecodeSettings,
    out: Path,
    *,
    seed: int = 0,
    progress: Progress = silent,
    say: Callable[[str], None] = lambda message: None,
) -> DecodingResult | TrialDecodingResult:
    """What `brainlm decode` does."""
    saved = _saved_settings(settings.fitted, out) if settings.fitted else {}
    asked, cleaning = data.model_dump(exclude_unset=True), saved.get("cleaning", {})
    data = for_decoding(data).model_copy(update=cleaning)
    dataset = Dataset(data, progress, trials="pooling" in saved)
    for name, own in cleaning.items():
        if asked.get(name, own) != own:
            why = f"Runs were cleaned as the fitted decoder's were, with {name} {own}, not {asked[name]}."
            dataset.absent.append(Exclusion("group", "cleaning", why))
    trials = dataset.runs[0].trials is not None
    if settings.fitted and trials != ("pooling" in saved):
        fitted, given = ("stories", "trials") if trials else ("trials", "transcripts")
        raise InputError(
            f"{settings.fitted} was fitted to {fitted}, but {data.data} has {given}. Fit a new decoder."
        )
    if not (trials or settings.describe):
        raise InputError(f"--no-describe only ranks the texts of trials, and {data.data} has none. Drop it.")
    dataset.runs = with_split(dataset.runs, settings, dataset.absent.append)
    tested = [run for run in dataset.runs if run.tested]
    names = [_file_name(run.subject, run.name) for run in tested]
    if repeated := [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]:
        raise InputError(f"{data.data}: two runs would both be written to {repeated[0]}. Rename one.")
    scored = [scoring_windows(run.transcript, told_span(run)) for run in tested if run.transcript]
    described = settings.describe and any(any(run.trials.texts) for run in tested if run.trials)
    embedder: Embedder = SharedWords()
    if (scored or described) and settings.embedder != embedder.name:
        embedder = TextEmbedder(settings.embedder, model.device)

    if settings.fitted:
        paths = {name: _decoder_file(settings.fitted, name) for name in dataset.names}
        decoders = {name: _fitted(path, model, encoding, settings, progress) for name, path in paths.items()}
        inputs, first = list(paths.values()), decoders[dataset.names[0]]
        subjects = dataset.subjects({name: decoder.space for name, decoder in decoders.items()})
    else:
        vocabulary = usual_case(read_text(settings.vocabulary).split()) if settings.vocabulary else None
        options = encoding.model_dump() | settings.model_dump(
            include={"max_targets", *SearchSettings.model_fields}, exclude_unset=True
        )
        kind = TrialDecoder if trials else TextDecoder
        first = kind(model.load(), vocabulary=vocabulary, progress=progress, **options)
        inputs, subjects = [settings.vocabulary] if settings.vocabulary else [], dataset.subjects()
    used = [data, model, first.encoder.settings, settings, first.settings]
    record = provenance(used, [first.lm], [*dataset.files, *inputs], seed)
    outputs = ["scores.tsv", "exclusions.tsv", f"*{_SUFFIX}", *names]
    with output_folder(out, "decode", record, outputs) as folder:
        stories, viewers, notes = [], [], list[Exclusion]()
        for subject in subjects:
            decoder = decoders[subject.name] if settings.fitted else first.fit(subject)
            if not settings.fitted:
                notes += (split_trials(subject) if trials else training_runs(subject)).exclusions
                exported, arrays = export_decoder(decoder)
                exported["cleaning"] = data.model_dump(include=_CLEANING)
                write_archive(folder / f"{file_label(subject.name)}{_SUFFIX}", DECODER, exported, arrays)
            if isinstance(decoder, TrialDecoder):
                viewers.append(
                    decode_trials(decoder, subject, embedder, describe=settings.describe, seed=seed)
                )
                tables = viewers[-1].tables
                notes += viewers[-1].exclusions
            else:
                stories.append(_decode_subject(decoder, subject, embedder, seed, notes))
                tables = {decoded.run: decoded.words for decoded in stories[-1].runs}
            for run, table in tables.items():
                write_table(folder / _file_name(subject.name, run), table)
        exclusions = tuple(dict.fromkeys([*dataset.left_out, *dataset.warnings, *notes]))
        about = first.lm.name, embedder.name, exclusions
        result = (
            TrialDecodingResult(tuple(viewers), *about) if trials else DecodingResult(tuple(stories), *about)
        )
        if len(result.scores):
            write_table(folder / "scores.tsv", result.scores)
        write_exclusions(exclusions, folder)
        simulated = is_simulated(data.data)
        page = render_page("Decoded language", decoded_sections(result, simulated), simulated=simulated)
        write_text(folder / "report.html", page)
    dataset.tell(say)
    return result


def for_decoding(data: DataSettings) -> DataSettings:
    """No high-pass unless asked for: a story's topic changes slowly, and is much of what is decoded."""
    return data if "high_pass" in data.model_fields_set else data.model_copy(update={"high_pass": 0.0})


def decoded_sections(result: DecodingResult | TrialDecodingResult, simulated: bool) -> list[Section]:
    """The report on either kind of result, with the trials' pictures."""
    if isinstance(result, DecodingResult):
        return decoding_sections(result, simulated=simulated)
    return trial_sections(result, lambda image: thumbnail(Path(image)), simulated=simulated)


def _decode_subject(
    decoder: TextDecoder, subject: Subject, embedder: Embedder, seed: int, notes: list[Exclusion]
) -> SubjectDecoding:
    trained = decoder.trained_
    runs = [run for run in subject.runs if run.run.split == "test"]
    decoded = [decoder.decode(run) for run in runs]
    notes += subject.exclusions
    references = {}
    for run in (each.run for each in runs):
        if run.transcript is not None:
            *known, own = story_labels([*trained.stories, run.transcript.words])
            if own in known:
                why = "The decoder was trained on this story, so it was not scored."
                notes.append(Exclusion(subject.name, f"run {run.name}", why))
            else:
                references[run.name] = run.transcript
    scored = [each for each in decoded if each.run in references]
    nulls = null_texts(decoder, max(len(each.words) for each in scored), seed) if scored else []
    return SubjectDecoding(
        subject=subject.name,
        runs=tuple(decoded),
        evaluations={
            each.run: evaluate_text(each, references[each.run], nulls, embedder)
            for each in decoder.progress(scored, "Scoring")
        },
        layer=trained.readout.layer,
        n_targets=len(trained.selected),
        n_directions=len(trained.channel.strength),
        n_vocabulary=len(trained.lexicon.words),
        n_training_words=len(trained.lexicon.heard),
        settings=decoder.settings.model_copy(update={"beam": decoder.beam}),
    )


def _file_name(subject: str, run: str) -> str:
    return f"{file_label(subject)}_{file_label(run)}.tsv"


def with_split(
    runs: Sequence[Run], settings: DecodeSettings, on_absent: Callable[[Exclusion], None]
) -> list[Run]:
    """The runs that are needed, with those to decode marked `test`. `on_absent` gets who has none."""
    everyone = dict.fromkeys(run.subject for run in runs)
    for name in settings.runs:
        if name not in {run.name for run in runs}:
            raise unknown_choice("run", name, dict.fromkeys(run.name for run in runs))
    if settings.runs:
        runs = [run for run in runs if run.name in settings.runs or run.split != "test"]
        runs = [replace(run, split="test") if run.name in settings.runs else run for run in runs]
    elif settings.fitted and not any(run.tested for run in runs):
        runs = [replace(run, split="test") for run in runs if run.split != "train"]
    tested = {run.subject for run in runs if run.tested}
    if not tested:
        raise InputError(
            "No run is marked for decoding. Write train or test in the runs table's split column, or name a "
            "run with --run."
        )
    for name in everyone:
        if name not in tested:
            on_absent(Exclusion(name, "the whole subject", f"Subject {name} has no run to decode."))
    return [run for run in runs if run.tested or (run.subject in tested and not settings.fitted)]


def decoder_files(folder: Path) -> list[Path]:
    """The saved decoders of a results folder."""
    paths = sorted(folder.glob(f"*{_SUFFIX}"))
    if not paths:
        raise InputError(f"{folder} holds no decoder. Give --fitted the results folder of `brainlm decode`.")
    return paths


def _decoder_file(folder: Path, subject: str) -> Path:
    paths, own = decoder_files(folder), folder / f"{file_label(subject)}{_SUFFIX}"
    if own in paths:
        return own
    if len(paths) == 1 and subject == ONLY_SUBJECT:
        return paths[0]
    fitted = ", ".join(path.name.removesuffix(_SUFFIX) for path in paths)
    raise InputError(
        f"{folder} has no decoder for subject {subject}, only for {fitted}. A decoder suits one person's "
        "targets: choose the subject with --subject, or fit a new one."
    )


def _saved_settings(folder: Path, out: Path) -> dict[str, Any]:
    if folder.resolve() == out.resolve():
        raise InputError(f"New results would replace the decoder in {folder}. Give -o another folder.")
    return read_archive(decoder_files(folder)[0], DECODER)[0]


def _fitted(
    path: Path, model: ModelSettings, encoding: EncodingSettings, settings: DecodeSettings, progress: Progress
) -> AnyDecoder:
    saved, arrays = read_archive(path, DECODER)
    fitted = EncodingSettings(
        **saved["encoding"] | {"layers": [saved["layer"] or 0], "pooling": saved.get("pooling")}
    )
    changed = [name for name in encoding.model_fields_set if getattr(encoding, name) != getattr(fitted, name)]
    if changed := [*changed, *settings.model_fields_set & {"vocabulary", "max_targets"}]:
        raise InputError(
            f"{path} was fitted with its own {', '.join(sorted(changed))}. Drop that option, or fit again."
        )
    lm = saved_language_model(saved, model.device) if model.model == ModelSettings().model else model.load()
    search = settings.model_dump(include=set(SearchSettings.model_fields), exclude_unset=True)
    return restore_decoder(saved, arrays, lm, progress=progress, **search)
