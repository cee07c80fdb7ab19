"""Trains a language model and saves it where `-m` finds it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from brainlm.data.progress import Progress, silent
from brainlm.io.files import refuse, why_absent
from brainlm.io.outputs import output_folder, write_table, write_text
from brainlm.io.texts import TextSettings, read_texts
from brainlm.lm.family import Words
from brainlm.lm.sources import TRAINED_SETTINGS, TRAINED_WEIGHTS
from brainlm.lm.training import Training, TrainingSettings, train
from brainlm.report.page import Section, render_page, table_html
from brainlm.study.provenance import provenance

_FILES = (TRAINED_SETTINGS, TRAINED_WEIGHTS, "training.tsv")
_CAPTION = (
    "Perplexities are per word, on the held-out words at the end of the texts. Every unknown word counts as "
    "the same word, so compare perplexities only between models that were trained on the same texts."
)


def run_train(
    paths: Sequence[Path],
    columns: TextSettings,
    settings: TrainingSettings,
    out: Path,
    device: str | None = None,
    progress: Progress = silent,
) -> Training:
    """What `brainlm train` does."""
    refuse(map(why_absent, paths))
    texts = [words for path in paths for words in read_texts(path, columns).texts]
    record = provenance([columns, settings], [], paths, settings.seed)
    return _train_into(out, texts, settings, record, device, progress)


def train_model(
    kind: str,
    texts: Sequence[Words],
    out: Path | str,
    *,
    device: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Training:
    """Trains an "ngram", "lstm" or "embeddings" model on lists of words. `LanguageModel(out)` loads it."""
    settings["kind"] = kind
    chosen = TrainingSettings(**settings)
    return _train_into(Path(out), texts, chosen, provenance([chosen], [], [], chosen.seed), device, progress)


def training_table(training: Training) -> pd.DataFrame:
    """The counts and perplexities, as one row."""
    return pd.DataFrame(
        [{name: value for name, value in vars(training).items() if name not in ("model", "curve")}]
    )


def _train_into(
    out: Path,
    texts: Sequence[Words],
    settings: TrainingSettings,
    record: dict[str, Any],
    device: str | None,
    progress: Progress,
) -> Training:
    with output_folder(out, "train", record, _FILES) as folder:
        training = train(texts, settings, device, progress)
        training.model.write(folder)
        write_table(folder / "training.tsv", training_table(training))
        sections = [Section("Held-out perplexity", table_html(training_table(training), _CAPTION))]
        if training.curve:
            curve = pd.DataFrame(enumerate(training.curve, 1), columns=["epoch", "perplexity"])
            caption = "On a twentieth of the training words, set aside to choose the epoch that is kept."
            sections.append(Section("Training", table_html(curve, caption)))
        write_text(folder / "report.html", render_page(f"Trained model: {settings.kind}", sections))
    return training
