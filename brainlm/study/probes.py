"""The checks of a model, from files to tables."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.io.cells import read_rows
from brainlm.io.files import read_text, reading
from brainlm.io.tables import find_column, numbers, read_table
from brainlm.lm.model import LanguageModel
from brainlm.lm.probes import minimal_pairs, word_similarity

_GOOD = ("sentence_good", "good", "grammatical", "acceptable")
_BAD = ("sentence_bad", "bad", "ungrammatical", "unacceptable")
_GAP = re.compile(r"(?<!\w)_+(?!\w)|\[MASK\]|<mask>")


def score_sentences(path: Path, lm: LanguageModel, progress: Progress = silent) -> pd.DataFrame:
    """Each line of a plain text, with its log-probability in nats."""
    sentences = [line.strip() for line in read_text(path).split("\n") if line.strip()]
    return pd.DataFrame({"sentence": sentences, "log_probability": lm.log_probability(sentences, progress)})


def score_pairs(
    paths: Sequence[Path], lm: LanguageModel, progress: Progress = silent
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each file of minimal pairs, with its accuracy; and a row for each pair."""
    files = {str(path): _read_pairs(path) for path in paths}
    results = {name: minimal_pairs(lm, good, bad, progress) for name, (good, bad) in files.items()}
    summary = [(name, len(result.pairs), result.accuracy) for name, result in results.items()]
    pairs = pd.concat([result.pairs.assign(file=name) for name, result in results.items()])
    return pd.DataFrame(summary, columns=["file", "n_pairs", "accuracy"]), pairs


def score_similarity(path: Path, lm: LanguageModel) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row for a file whose first columns are two words and their rating; and a row for each pair."""
    rows, separator = read_rows(path)
    body = {line: cells[:3] for line, cells in rows.items() if not cells[0].startswith("#")}
    if short := [line for line, cells in body.items() if len(cells) < 3 or not all(cells[:2])]:
        raise InputError(f"{path}, line {short[0]}: expected two words and their rating.")
    table = pd.DataFrame(list(body.values()), index=list(body), columns=["first", "second", "rating"])
    table.attrs = {"source": str(path), "separator": separator}
    if len(table) and re.search(r"[^\W\d]", table["rating"].iloc[0]):
        table = table.iloc[1:]  # A header.
    result = word_similarity(lm, table["first"].tolist(), table["second"].tolist(), numbers(table, "rating"))
    summary = {
        "file": str(path),
        "n_pairs": len(table),
        "n_known": result.n_known,
        "spearman_r": result.spearman_r,
    }
    return pd.DataFrame([summary]), result.pairs


def fill_gap(text: str, lm: LanguageModel, n: int = 10) -> pd.DataFrame:
    """The likeliest tokens at the underscore in `text`, or else after its end."""
    before, *after = _GAP.split(text)
    if len(after) > 1:
        raise InputError(f"{text!r} has {len(after)} gaps. Mark one word with an underscore.")
    likely = lm.likely_words(before.split(), "".join(after).split(), n)
    return pd.DataFrame(likely, columns=["word", "probability"])


def _read_pairs(path: Path) -> tuple[list[str], list[str]]:
    if path.suffix.lower() == ".jsonl":
        lines = read_text(path).split("\n")
        with reading(path, "JSON lines"):
            records = {number: dict(json.loads(line)) for number, line in enumerate(lines, 1) if line.strip()}
        table = pd.DataFrame(list(records.values()), index=list(records)).fillna("")
        table.attrs["source"] = str(path)
    else:
        table = read_table(path, (*_GOOD, *_BAD))
    good, bad = (table[find_column(table, names[0], names[1:])].astype(str) for names in (_GOOD, _BAD))
    if (empty := (good == "") | (bad == "")).any():
        raise InputError(f"{path}, line {empty.idxmax()}: a sentence of the pair is missing. Fill it in.")
    return good.tolist(), bad.tolist()
