"""A table of reading times, as ordered texts and the trials that belong to their words."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.settings import Settings
from brainlm.io.cells import name_key
from brainlm.io.tables import MISSING, find_column, numbers, read_table, require_rows, source
from brainlm.io.word_keys import (
    USUAL_NAMES,
    join_words,
    no_word_column,
    numbered,
    numeric,
    ordered_words,
    usual_column,
    word_key,
)

BUILT_IN_PREDICTORS = ("position", "sentence_final")
_MOST_LEVELS = 30


class TableSettings(Settings):
    """Which columns hold what. Those not named are found by their usual names, where that is unambiguous.

    Attributes
    ----------
    by : the columns that separate texts.
    surprisal : columns of the user's own surprisal, in bits.
    predictors : more columns for the baseline, and "position" or "sentence_final".
    unit : of the times; by default told from their size.
    """

    rt: str
    word: str | None = None
    by: tuple[str, ...] = ()
    position: str | None = None
    participant: str | None = None
    surprisal: tuple[str, ...] = ()
    predictors: tuple[str, ...] = ()
    unit: Literal["ms", "s"] | None = None


@dataclass(frozen=True, eq=False)
class ReadingTimes:
    """Whole texts in order, and trials in the order of their words, whatever the order of the table's rows.

    Attributes
    ----------
    words : (n_words,) rows: the columns that identify a word, and `word`.
    texts : (n_words,) the number of each word's text.
    word_of_trial : (n_trials,) rows of `words`.
    participants : (n_trials,) numbers, or None for word means.
    times : (n_trials,) ms, NaN where there is none.
    surprisals, word_predictors : (n_words,) each; `trial_predictors` are (n_trials,).
    notes : what was inferred, as sentences.
    """

    words: pd.DataFrame
    texts: np.ndarray
    word_of_trial: np.ndarray
    participants: np.ndarray | None
    times: np.ndarray
    surprisals: dict[str, np.ndarray]
    word_predictors: dict[str, np.ndarray]
    trial_predictors: dict[str, np.ndarray]
    built_in_predictors: tuple[str, ...]
    source: str
    notes: tuple[str, ...]


def read_reading_times(path: Path, settings: TableSettings, text: Path | None = None) -> ReadingTimes:
    """Reads the table of times and, if given, the full word list."""
    named = [settings.rt, settings.word, settings.position, settings.participant, *settings.by]
    expected = [*filter(None, named), *(name for names in USUAL_NAMES.values() for name in names)]
    return arrange_times(read_table(path, expected), settings, read_table(text, expected) if text else None)


def arrange_times(
    table: pd.DataFrame, settings: TableSettings, text: pd.DataFrame | None = None
) -> ReadingTimes:
    """Joins each trial to its word. The tables' cells may be text or numbers."""
    listing = table if text is None else text
    require_rows(table)
    require_rows(listing)
    notes: list[str] = []
    times = _milliseconds(table, find_column(table, settings.rt), settings.unit, notes)
    word, by, position = _key_columns(table, listing, settings, notes)
    words, texts, word_of_listed = ordered_words(
        listing, word, by, position, "Give the full word list with --text"
    )
    word_of_row = (
        word_of_listed if text is None else join_words(table, words, word, by, position, source(text))
    )
    participants = _participants(table, settings, words, word_of_row, position, notes)
    order = np.lexsort((word_of_row,) if participants is None else (participants, word_of_row))

    def located(name: str) -> tuple[pd.DataFrame, str, np.ndarray]:
        """The word list has the first claim to a column, since it has every word."""
        if text is not None and (column := find_column(text, name, required=False)):
            return text, column, word_of_listed
        return table, str(find_column(table, name)), word_of_row

    surprisals = {name: _surprisal(*located(name), words) for name in settings.surprisal}
    if not surprisals and find_column(table, "surprisal", required=False):
        notes.append("The table's own column of surprisal is not used. To use it, name it with --surprisal.")
    built_in = tuple(name for name in settings.predictors if name in BUILT_IN_PREDICTORS)
    built_in = tuple(
        name for name in built_in if not any(find_column(t, name, required=False) for t in (table, listing))
    )
    word_predictors, trial_predictors = {}, {}
    for name in settings.predictors:
        if re.fullmatch(r"intercept|(surprisal|entropy)(_lag\d)?|(length|frequency)_lag\d|rt|word", name):
            raise InputError(f"--predictors {name}: brainlm has a term of that name. Rename the column.")
        if name_key(name) == name_key(settings.rt):
            raise InputError(f"--predictors {name}: that is the reading time itself. Leave it out.")
        if name not in built_in:
            holder, column, word_of = located(name)
            for term, values in _coded(holder, column, name).items():
                per_word, clash = _per_word(values, word_of, len(words))
                if clash is None:
                    word_predictors[term] = per_word
                elif holder is table and term not in ("length", "frequency"):
                    trial_predictors[term] = values[order]
                else:
                    raise _two_values(holder, column, words, clash)
    return ReadingTimes(
        words,
        texts,
        word_of_row[order],
        None if participants is None else participants[order],
        times[order],
        surprisals,
        word_predictors,
        trial_predictors,
        built_in,
        source(table),
        tuple(notes),
    )


def _milliseconds(table: pd.DataFrame, column: str, unit: str | None, notes: list[str]) -> np.ndarray:
    times, place = numeric(table, column), f"{source(table)}, column {column!r}"
    if not np.any(times > 0):
        raise InputError(f"{place}: there is no time above zero. Check --rt.")
    # A few negative values are codes for a missing time. Many are residuals, of which half would be lost.
    if np.mean(times < 0) > 0.05 and len(np.unique(times[times < 0])) > 3:
        raise InputError(f"{place}: many times are negative, as residuals are. Give the raw reading times.")
    median = np.median(times[times > 0])
    if unit is None and 0.05 <= median < 2:
        unit = "s"
        notes.append(f"The times were taken as seconds (their median is {median:.3g}), and are given in ms.")
    if unit is None and median < 30:
        raise InputError(
            f"{place}: a median of {median:.3g} is no usual reading time in ms or seconds. Give raw times "
            "(--log takes their logarithm), or state their unit with --unit ms or --unit s."
        )
    return (times * 1000).round(6) if unit == "s" else times


def _key_columns(
    table: pd.DataFrame, listing: pd.DataFrame, settings: TableSettings, notes: list[str]
) -> tuple[str, list[str], str | None]:
    """The names in `listing` of the columns of words, texts and positions."""
    taken = [settings.rt, settings.word, settings.position, settings.participant, *settings.by]
    word = settings.word or usual_column(listing, "word", taken, notes)
    if word is None:
        raise no_word_column(listing)
    by = settings.by or filter(None, [usual_column(listing, "by", taken, notes)])
    position = settings.position or usual_column(listing, "position", taken, notes)
    if position is None and listing is not table:
        raise InputError(
            f"{source(listing)}: trials are joined to the word list by position. Name that column with "
            "--position."
        )
    return (
        find_column(listing, word),
        [find_column(listing, name) for name in dict.fromkeys(by)],
        position and find_column(listing, position),
    )


def _participants(
    table: pd.DataFrame,
    settings: TableSettings,
    words: pd.DataFrame,
    word_of: np.ndarray,
    position: str | None,
    notes: list[str],
) -> np.ndarray | None:
    """Each row's participant. Rows that share a word are never taken for word means."""
    name = settings.participant
    if name is None and (position is None or len(np.unique(word_of)) < len(word_of)):
        name = usual_column(table, "participant", [settings.rt, settings.word, *settings.by], notes)
    column = name and find_column(table, name)
    codes, labels = numbered(table, column) if column else (np.zeros_like(word_of), np.array([""]))
    if position is None:
        if len(labels) > 1 or _repeats_itself(words["word"].to_numpy()):
            raise InputError(
                f"{source(table)} seems to have several rows for each word, so their order does not give the "
                "text. Name the columns of positions and of participants with --position and --participant."
            )
        notes.append("There is no column of positions, so each text was read in the order of its rows.")
    keys = word_of * len(labels) + codes
    if np.any(twice := pd.Series(keys).duplicated().to_numpy()):
        row = twice.argmax()
        who = f"{column} {labels[codes[row]]}, " if column else ""
        remedy = "Keep one" if column else "If rows are trials, name the readers' column with --participant"
        raise InputError(
            f"{source(table)}, lines {table.index[np.argmax(keys == keys[row])]} and {table.index[row]}: two "
            f"rows for {who}{word_key(words, word_of[row])}. {remedy}, or name all the columns that "
            "separate texts with --by."
        )
    return codes if column else None


def _repeats_itself(words: np.ndarray) -> bool:
    """Whether most rows repeat the row above, or a long run of earlier rows, as readers' trials do."""
    runs = pd.DataFrame({lag: words[lag : lag + max(len(words) - 30, 0)] for lag in range(0, 30, 2)})
    return bool(np.mean(np.append(words[1:] == words[:-1], False)) > 0.4 or runs.duplicated().mean() > 0.3)


def _per_word(values: np.ndarray, word_of: np.ndarray, n_words: int) -> tuple[np.ndarray, int | None]:
    """(n_words,) the value that a word's rows share, and the first word whose rows disagree."""
    groups = pd.Series(values).groupby(word_of)
    low, high = (each.reindex(range(n_words)).to_numpy() for each in (groups.min(), groups.max()))
    differ = np.flatnonzero(~np.isclose(low, high, equal_nan=True))
    return low, int(differ[0]) if len(differ) else None


def _two_values(table: pd.DataFrame, column: str, words: pd.DataFrame, row: int) -> InputError:
    return InputError(
        f"{source(table)}, column {column!r}: the word at {word_key(words, row)} has two values. Give it one."
    )


def _surprisal(table: pd.DataFrame, column: str, word_of: np.ndarray, words: pd.DataFrame) -> np.ndarray:
    bits, clash = _per_word(numeric(table, column), word_of, len(words))
    if clash is not None:
        raise _two_values(table, column, words, clash)
    known = bits[np.isfinite(bits)]
    if not np.any(known > 1) or np.mean(known < 0) > 0.25:
        raise InputError(
            f"{source(table)}, column {column!r}: surprisal in bits is positive and often above 1, and these "
            "values are not. For probabilities give -log2(p), after smoothing any zeros."
        )
    return bits


def _coded(table: pd.DataFrame, column: str, name: str) -> dict[str, np.ndarray]:
    """A column of numbers as it is; one of labels as indicators against its first label."""
    if pd.api.types.is_numeric_dtype(table[column]):
        return {name: numeric(table, column)}
    cells = table[column].astype(str).fillna("")
    labels = sorted(label for label in cells.unique() if label.casefold() not in MISSING - {"none"})
    if sum(bool(re.match(r"[-+−.,]*\d[\d.,eE+-]*$", label)) for label in labels) >= len(labels) / 2:
        return {name: numbers(table, column)}
    if len(labels) > _MOST_LEVELS:
        raise InputError(
            f"{source(table)}, column {column!r}: {len(labels)} labels are too many for a predictor. Give "
            f"numbers, or at most {_MOST_LEVELS} labels."
        )
    known = np.where(cells.isin(labels), 1, np.nan)
    return {f"{name}[{label}]": known * (cells == label).to_numpy() for label in labels[1:] or labels}
